"""Give each scan an id that people can read, from where it lies."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from ctsel.scans.formats.extensions import bare
from ctsel.scans.problem import Entry

EASY_LENGTH, UID_END = 32, 12
UID = re.compile(r"\d+(\.\d+){4,}")
# A UID, or a folder as TCIA's downloader names it.
MACHINE_NAME = re.compile(UID.pattern + r"|(\d\d-\d\d-\d{4}|\d+\.\d{6})-.*\d{5}(\.\d+)?")


def depths(paths: Sequence[Path], roots: Collection[Path]) -> list[int]:
    """How many names of each path lie below the outermost root that holds it."""
    known = {root.parts for root in roots}
    return [
        next((len(parts) - i for i in range(len(parts)) if parts[:i] in known), 0)
        for parts in (path.parts for path in paths)
    ]


def scan_ids(entries: Sequence[Entry], roots: Collection[Path]) -> list[str]:
    """The path below the root, shortened; with several roots, each root's name comes first."""
    levels = depths([entry.path for entry in entries], roots)
    return distinct(
        [
            _candidates(entry, max(1, depth + (len(roots) > 1)))
            for entry, depth in zip(entries, levels, strict=True)
        ]
    )


def _candidates(entry: Entry, depth: int) -> list[str]:
    parts = entry.path.parts[1:] or ("root",)
    names = [bare(part) for part in parts[-depth:]]
    names = [name for i, name in enumerate(names) if not i or name != names[i - 1]]
    short = names
    if entry.format == "dicom" and any(map(MACHINE_NAME.fullmatch, names)):
        above = [part for part in parts if not MACHINE_NAME.fullmatch(part)][-1:]
        short = [name for name in names if not MACHINE_NAME.fullmatch(name)] or above
        short = [*short, entry.series] if entry.series else names
    longer = [parts[-n:] for n in (depth, depth + 1, depth + 2, len(parts))]
    ways = [_brief(short), short, [*names, entry.series], *([*way, entry.series] for way in longer)]
    return ["/".join(filter(None, way)) for way in ways]


def _brief(names: list[str]) -> list[str]:
    """A long id without its first folders, and with only the end of a UID."""
    if len("/".join(names)) > EASY_LENGTH:
        names = [name[-UID_END:] if UID.fullmatch(name) else name for name in names]
    while len("/".join(names)) > EASY_LENGTH and names[1:]:
        if not (names[2:] or names[1].startswith(names[0])):
            break
        names = names[1:]
    return names


def distinct(candidates: Sequence[Sequence[str]]) -> list[str]:
    """For each thing, the first of its names that no other has; failing that, a numbered one."""
    names = [ways[0] for ways in candidates]
    for step in range(1, max(map(len, candidates), default=0) + 1):
        counts = Counter(name.casefold() for name in names)  # Some disks ignore case.
        if len(counts) == len(names):
            return names
        names = [
            ways[step if step < len(ways) else 0] if counts[name.casefold()] > 1 else name
            for name, ways in zip(names, candidates, strict=True)
        ]
    seen: Counter[str] = Counter()
    for i, name in enumerate(names):
        seen[name.casefold()] += 1
        if seen[name.casefold()] > 1:
            names[i] = f"{name}~{seen[name.casefold()]}"
    return names
