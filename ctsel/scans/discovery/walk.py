"""Every folder under the given paths, once each, with ZIP archives opened in place."""

import os
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise
from pathlib import Path
from zipfile import BadZipFile

from ctsel.errors import ScanError, UsageError
from ctsel.scans.formats import extensions
from ctsel.scans.formats.archive import open_archive
from ctsel.scans.formats.folder import Folder
from ctsel.scans.limits import MAX_FOLDER_DEPTH
from ctsel.scans.problem import OWN_OUTPUT, Entry, NotAScan, Settled, Unopened, cause

OUTPUT_MARKER = ".ctsel-output"
CLUTTER = (
    "._",
    ".DS_Store",
    "__MACOSX",
    "Thumbs.db",
    "desktop.ini",
    "@eaDir",
    "lost+found",
    "System Volume Information",
    "$RECYCLE.BIN",
    ".Trash",
    ".Spotlight",
    ".fseventsd",
)
ZIP_MAGIC = b"PK\x03\x04"
FILES_TO_PEEK_AT = 1000
EMPTY = "an empty folder"
TOO_DEEP = f"it lies past the limit of {MAX_FOLDER_DEPTH} nested folders. Give its path directly."

Listing = tuple[Folder, list[str]]


class Walk:
    """Iterate for the folders and their file names; what is not entered lands in `entries`."""

    def __init__(self, roots: Sequence[Path], *, enters_output: bool = False) -> None:
        self.roots, self.skips_output = roots, not enters_output
        self.entries: list[Entry] = []
        self.visited: set[Path] = set()
        self.pending: deque[tuple[Path, int]] = deque()

    def __iter__(self) -> Iterator[Listing]:
        files = defaultdict(list)
        zipped = []
        for root in self.roots:
            if self.roots[1:] and root.name.startswith(CLUTTER):  # swept up by a `*`
                continue
            if not os.path.lexists(root):
                zipped.append((_archive_of(root), root))
            elif self.skips_output and any((up / OUTPUT_MARKER).exists() for up in root.parents):
                self.leave(root, Settled(OWN_OUTPUT))
            elif root.is_dir():
                self.pending.append((root, 0))
            else:
                files[root.parent].append(root)
        while self.pending:
            path, depth = self.pending.popleft()
            yield from self.tree(path, path.resolve(), depth)
        for parent, paths in files.items():
            if parent.resolve() not in self.visited:
                archives = [path.name for path in paths if _starts_like_zip(path)]
                yield from self.listing(parent, [path.name for path in paths], archives)
        for archive, root in zipped:
            yield from self.archive(archive, root)

    def leave(self, path: Path, why: ScanError) -> None:
        self.entries.append(Entry(path, "", why))

    def tree(self, path: Path, real: Path, depth: int) -> Iterator[Listing]:
        if real in self.visited:
            return
        self.visited.add(real)
        if depth > MAX_FOLDER_DEPTH:
            self.leave(path, ScanError(TOO_DEEP))
            return
        try:
            entries = sorted(os.scandir(path), key=lambda entry: entry.name)
        except OSError as error:
            self.leave(path, ScanError(f"the folder cannot be listed: {cause(error)}."))
            return
        if self.skips_output and any(entry.name == OUTPUT_MARKER for entry in entries):
            self.leave(path, Settled(OWN_OUTPUT))
            return
        entries = [e for e in entries if not (e.name.startswith(CLUTTER) or _is_sidecar(e.path))]
        if not entries:
            self.leave(path, NotAScan(EMPTY))
        names = []
        for entry in entries:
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
                self.leave(Path(entry), _hidden(Path(entry)))
            elif entry.is_dir():
                yield from self.tree(path / entry.name, real / entry.name, depth + 1)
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
            members = list(open_archive(str(path)).members)
        except (OSError, BadZipFile, ValueError, RuntimeError) as error:
            reason = f"the ZIP archive cannot be read: {cause(error)}. Copy it again."
            self.leave(path, ScanError(reason))
            return
        within = root.relative_to(path)
        real = path.resolve()
        if any(real / part in self.visited for part in (within, *within.parents)):
            return
        self.visited.add(real / within)
        inside = "".join(f"{part}/" for part in within.parts)
        members = sorted({m for m in members if f"{m}/".startswith(inside) and not _is_clutter(m)})
        if inside and not members:
            raise UsageError(f"{root}: no such file or folder.")
        folders = defaultdict(list)
        for member in members:
            if name := member.rpartition("/")[2]:
                folders[member.removesuffix(name)].append(name)
        outputs = tuple(i for i in folders if self.skips_output and OUTPUT_MARKER in folders[i])
        for inner in outputs:
            self.leave(Folder(inner, str(path)).path, Settled(OWN_OUTPUT))
        # In sorted order, whatever a folder holds comes straight after it.
        for inner, following in pairwise([*(members or [""]), "\0"]):
            if inner.rpartition("/")[2] == "" and not (inner and following.startswith(inner)):
                self.leave(Folder(inner, str(path)).path, NotAScan(EMPTY))
        for inner, names in folders.items():
            folder = Folder(inner, str(path))
            if inner.count("/") > MAX_FOLDER_DEPTH:
                self.leave(folder.path, ScanError(TOO_DEEP))
            elif not inner.startswith(outputs):
                yield folder, names


class Chosen(Walk):
    """Only these files of these folders, as if nothing else lay under the root."""

    def __init__(self, root: Path, names: Mapping[Path, list[str]]) -> None:
        super().__init__([root])
        self.names = names

    def __iter__(self) -> Iterator[Listing]:
        for folder, names in sorted(self.names.items()):
            yield from self.listing(folder, names, [])


def _is_clutter(member: str) -> bool:
    return any(name.startswith(CLUTTER) for name in member.split("/"))


def _is_sidecar(path: str) -> bool:
    return path.endswith(".json") and Path(path.removesuffix(".json"), OUTPUT_MARKER).exists()


def _hidden(path: Path) -> NotAScan:
    """Hidden folders are programs' own, unless they hold files that are named as scans are."""
    names = islice((name for _, _, files in os.walk(path) for name in files), FILES_TO_PEEK_AT)
    if not path.name.startswith(".ctsel") and any(
        extensions.may_be_a_scan(name) or name.lower().endswith(extensions.IMAGES) for name in names
    ):
        return Unopened("a hidden folder, which is read only if its own path is given")
    return Settled("a hidden folder")


def _archive_of(path: Path) -> Path:
    """The ZIP archive that a path leads into, as the path of a scan inside one does."""
    for parent in path.parents:
        if _starts_like_zip(parent):
            return parent
    raise UsageError(f"{path}: no such file or folder.")


def _starts_like_zip(path: Path) -> bool:
    if extensions.is_document(path.name) or not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as stream:
        return stream.read(len(ZIP_MAGIC)) == ZIP_MAGIC
