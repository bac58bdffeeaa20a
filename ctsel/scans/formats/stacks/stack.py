"""Gather a folder's images into stacks by their names."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctsel.errors import ScanError
from ctsel.plural import count
from ctsel.scans.formats.extensions import DICOM, IMAGES, bare
from ctsel.scans.formats.folder import DIGITS, Folder, natural
from ctsel.scans.formats.stacks.image import Header
from ctsel.scans.formats.stacks.source import StackSource
from ctsel.scans.geometry import GAP_RATIO
from ctsel.scans.limits import check_shape
from ctsel.scans.options import ReadOptions
from ctsel.scans.problem import Entry, NotAScan
from ctsel.scans.scan import Scan

MIN_IMAGES = 4

Images = dict[str, Header | str]
"""A file's name to its header, or to why it cannot be read."""


def stack_entries(
    folder: Folder,
    images: Images,
    options: ReadOptions,
    is_companion: Callable[[str], bool],
    *,
    named: bool,
) -> Iterator[Entry]:
    """If `named`, even a folder's only stack is known by the names of its files."""
    every = list(_stacks(images))
    kinds = {DIGITS.sub("#", label) for label, files in every if len(files) >= MIN_IMAGES}
    # A few images that are named as the stacks beside them are what is left of one.
    stacks = [(label, files) for label, files in every if DIGITS.sub("#", label) in kinds]
    if loose := len(images) - sum(len(files) for _, files in stacks):
        reason = f"{count(loose, 'image')} in no numbered stack of {MIN_IMAGES} or more"
        yield Entry(folder.path, "stack", NotAScan(reason))
    companions = {label for label, _ in stacks if is_companion(label)}
    named |= (len(stacks) - len(companions) or len(stacks)) > 1
    for label, files in stacks:
        series = label.replace("#", "").strip("-_. ") if named else ""
        outcome: Scan | ScanError
        try:
            outcome = replace(_scan(folder, files, images, options), series=series)
        except ScanError as error:
            outcome = error
        by_name = label in companions or is_companion(folder.path.name)
        doubt = f"{len(files)} masks or previews, by their name" if by_name else ""
        yield Entry(folder.path, "stack", outcome, series=series, doubt=doubt)


def check_content(source: StackSource) -> tuple[ScanError | str]:
    """A job for a worker. Its verdict is wrapped, since a bare error means that it died."""
    try:
        return (source.check_content(),)
    except ScanError as error:
        return (type(error)(str(error)),)


def _bare(name: str) -> str:
    return bare(name, IMAGES + DICOM)


def is_preview(scan: Scan, slices_by_folder: dict[Path, list[np.ndarray]]) -> bool:
    """Whether the images are a few of a nearby DICOM series, named after its files."""
    assert isinstance(scan.source, StackSource)
    nearby = slices_by_folder.get(scan.path.parent)
    if not nearby:
        return False
    stems = [_bare(os.fsdecode(name)) for name in scan.source.names]
    if int(DIGITS.findall(stems[0])[-1]) <= 1:  # A stack of its own is numbered from the start.
        return False
    return set(stems) < {_bare(os.fsdecode(name)) for names in nearby for name in names}


def _stacks(images: Images) -> Iterator[tuple[str, list[tuple[int, str]]]]:
    """Each stack's pattern of names, with its files by slice number."""
    patterns = defaultdict(list)
    for name in images:
        parts = DIGITS.split(_bare(name))
        if parts[1:]:
            patterns[tuple(part.lower() for part in parts[::2])].append((name, parts))
    for files in patterns.values():
        fields = range(1, len(files[0][1]), 2)
        distinct = {i: len({int(parts[i]) for _, parts in files}) for i in fields}
        field = max((i for i in fields if distinct[i] > 1), default=fields[-1])
        labels = ["".join([*p[:field], "#", *p[field + 1 :]]).lower() for _, p in files]
        if max(Counter(labels).values()) < MIN_IMAGES:  # Several numbers vary: `007_z120`.
            field = max(fields, key=distinct.__getitem__)
            labels = ["#".join(parts[::2]).lower() for _, parts in files]
        stacks = defaultdict(list)
        for label, (name, parts) in zip(labels, files, strict=True):
            stacks[label].append((int(parts[field]), name))
        for label in sorted(stacks, key=natural):
            yield label, sorted(stacks[label])


def _scan(
    folder: Folder, files: list[tuple[int, str]], images: Images, options: ReadOptions
) -> Scan:
    if len(files) < MIN_IMAGES:
        raise ScanError(f"it has only {count(len(files), 'image')}. Copy the scan again.")
    headers = []
    for _, name in files:
        if isinstance(header := images[name], str):
            raise ScanError(header)
        headers.append(header)
    if len(kinds := set(headers)) > 1:
        sizes = ", ".join(
            f"{rows}×{columns} {bits}-bit" for rows, columns, bits in sorted(kinds)[:3]
        )
        raise ScanError(f"its images have mixed sizes ({sizes}). Remove those that do not belong.")
    shape = (len(files), headers[0].rows, headers[0].columns)
    check_shape(shape)
    steps = np.diff(np.array([number - files[0][0] for number, _ in files], float))
    if not steps.all():
        i = int(steps.argmin())
        raise ScanError(f"{files[i][1]} and {files[i + 1][1]} have the same number. Remove one.")
    if not options.allow_gaps and steps.max() > GAP_RATIO * steps.min():
        i, missing = int(steps.argmax()), int((np.rint(steps / steps.min()) - 1).sum())
        raise ScanError(
            f"its numbers jump from {files[i][1]} to {files[i + 1][1]}: a gap of "
            f"{count(missing, 'missing slice')} in all. "
            "Copy the scan again, or accept it with --allow-gaps."
        )
    names = np.array([os.fsencode(name) for _, name in files])
    return Scan(
        id="",
        path=folder.path,
        format="stack",
        shape=shape,
        source=StackSource(
            folder, names, tuple(number for number, _ in files), headers[0], options
        ),
        windowed=headers[0].bits == 8,
    )
