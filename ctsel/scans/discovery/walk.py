"""Every folder under the given paths, once each, with ZIP archives opened in place."""

import os
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from zipfile import BadZipFile

from ctsel.errors import UsageError
from ctsel.scans.formats.folder import Folder, open_archive
from ctsel.scans.limits import MAX_FOLDER_DEPTH
from ctsel.scans.problem import OWN_OUTPUT, Problem, cause

OUTPUT_MARKER = ".ctsel-output"
CLUTTER = ("._", ".DS_Store", "__MACOSX", "Thumbs.db", "desktop.ini")
ZIP_MAGIC = b"PK\x03\x04"
TOO_DEEP = f"it lies past the limit of {MAX_FOLDER_DEPTH} nested folders. Give its path directly."

Listing = tuple[Folder, list[str]]


class Walk:
    """Iterate for the folders and their file names; what cannot be entered lands in the lists."""

    def __init__(
        self, roots: Sequence[Path], skipped: list[Problem], failed: list[Problem]
    ) -> None:
        self.roots, self.skipped, self.failed = roots, skipped, failed
        self.visited: set[Path] = set()
        self.pending: deque[tuple[Path, int]] = deque()

    def __iter__(self) -> Iterator[Listing]:
        files = defaultdict(list)
        zipped = []
        for root in self.roots:
            if not root.exists():
                zipped.append((_archive_of(root), root))
            elif any((folder / OUTPUT_MARKER).exists() for folder in root.parents):
                self.skipped.append(Problem(root, OWN_OUTPUT))
            elif root.is_dir():
                self.pending.append((root, 0))
            else:
                files[root.parent].append(root)
        while self.pending:
            yield from self.tree(*self.pending.popleft())
        for parent, paths in files.items():
            if parent.resolve() not in self.visited:
                archives = [path.name for path in paths if _starts_like_zip(path)]
                yield from self.listing(parent, [path.name for path in paths], archives)
        for archive, root in zipped:
            yield from self.archive(archive, root)

    def tree(self, path: Path, depth: int) -> Iterator[Listing]:
        real = path.resolve()
        if real in self.visited:
            return
        self.visited.add(real)
        if depth > MAX_FOLDER_DEPTH:
            self.failed.append(Problem(path, TOO_DEEP))
            return
        try:
            entries = sorted(os.scandir(path), key=lambda entry: entry.name)
        except OSError as error:
            self.failed.append(Problem(path, f"the folder cannot be listed: {cause(error)}."))
            return
        if any(entry.name == OUTPUT_MARKER for entry in entries):
            self.skipped.append(Problem(path, OWN_OUTPUT))
            return
        names = []
        for entry in entries:
            if entry.name.startswith(CLUTTER):
                continue
            if entry.is_symlink():
                link = Path(entry)
                if link.is_dir():  # Links come last, so that a scan is known by its real path.
                    if not real.is_relative_to(link.resolve()):
                        self.pending.append((link, depth + 1))
                elif link.is_file() or not link.exists():
                    names.append(entry.name)
            elif entry.is_file():
                names.append(entry.name)
            elif entry.is_dir() and entry.name.startswith("."):
                self.skipped.append(Problem(Path(entry), "a hidden folder"))
            elif entry.is_dir():
                yield from self.tree(Path(entry), depth + 1)
        yield from self.listing(path, names, [])

    def listing(self, path: Path, names: list[str], archives: list[str]) -> Iterator[Listing]:
        zips = {*archives, *(name for name in names if name.lower().endswith(".zip"))}
        if plain := sorted(set(names) - zips):
            yield Folder(f"{path}{os.sep}"), plain
        for name in sorted(zips):
            yield from self.archive(path / name, path / name)

    def archive(self, path: Path, root: Path) -> Iterator[Listing]:
        """The part of an archive that lies at `root`."""
        try:
            members = open_archive(str(path)).namelist()
        except (OSError, BadZipFile, ValueError, NotImplementedError) as error:
            reason = f"the ZIP archive cannot be read: {cause(error)}. Copy it again."
            self.failed.append(Problem(path, reason))
            return
        within = root.relative_to(path)
        real = path.resolve()
        if any(real / part in self.visited for part in (within, *within.parents)):
            return
        self.visited.add(real / within)
        inside = "".join(f"{part}/" for part in within.parts)
        members = sorted({member for member in members if f"{member}/".startswith(inside)})
        if inside and not members:
            raise UsageError(f"{root}: no such file or folder.")
        folders = defaultdict(list)
        for member in members:
            name = member.rpartition("/")[2]
            if name and not name.startswith(CLUTTER) and "__MACOSX/" not in member:
                folders[member.removesuffix(name)].append(name)
        outputs = tuple(inner for inner, names in folders.items() if OUTPUT_MARKER in names)
        self.skipped += [Problem(Folder(inner, str(path)).path, OWN_OUTPUT) for inner in outputs]
        for inner, names in folders.items():
            folder = Folder(inner, str(path))
            if inner.count("/") > MAX_FOLDER_DEPTH:
                self.failed.append(Problem(folder.path, TOO_DEEP))
            elif not inner.startswith(outputs):
                yield folder, names


def _archive_of(path: Path) -> Path:
    """The ZIP archive that a path leads into, as the path of a scan inside one does."""
    for parent in path.parents:
        if _starts_like_zip(parent):
            return parent
    raise UsageError(f"{path}: no such file or folder.")


def _starts_like_zip(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as stream:
        return stream.read(len(ZIP_MAGIC)) == ZIP_MAGIC
