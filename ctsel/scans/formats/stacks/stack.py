"""Gather a folder's images into stacks by their names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.formats.extensions import DICOM, IMAGES, bare
from ctsel.scans.formats.folder import DIGITS, Folder, natural
from ctsel.scans.formats.stacks.image import Header
from ctsel.scans.formats.stacks.source import StackSource
from ctsel.scans.geometry import check_gaps
from ctsel.scans.limits import check_shape
from ctsel.scans.options import ReadOptions
from ctsel.scans.problem import Entry, NotAScan, count
from ctsel.scans.scan import Scan

MIN_IMAGES = 4
COMPANION = re.compile(
    r"(^|[^a-z])(mask|label|seg|segmentation|preview|thumb|thumbnail|overlay)s?[-_ #]*$", re.I
)

Images = dict[str, Header | str]
"""A file's name to its header, or to why it cannot be read."""


def stack_entries(folder: Folder, images: Images, options: ReadOptions) -> Iterator[Entry]:
    stacks = [stack for stack in _stacks(images) if len(stack[1]) >= MIN_IMAGES]
    if loose := len(images) - sum(len(files) for _, files in stacks):
        reason = f"{count(loose, 'image')} in no numbered stack of {MIN_IMAGES} or more"
        yield Entry(folder.path, "stack", NotAScan(reason))
    companions = {label for label, _ in stacks if COMPANION.search(label)}
    for label, files in stacks:
        series = label.replace("#", "").strip("-_. ") if len(stacks) > len(companions) + 1 else ""
        outcome: Scan | ScanError
        try:
            if label in companions or COMPANION.search(folder.path.name):
                raise NotAScan(f"{len(files)} masks or previews, by their name")
            outcome = replace(_scan(folder, files, images, options), series=series)
        except ScanError as error:
            outcome = error
        yield Entry(folder.path, "stack", outcome, series=series)


def check_content(source: StackSource) -> tuple[ScanError | None]:
    """A job for a worker. Its verdict is wrapped, since a bare error means that it died."""
    try:
        source.check_content()
    except ScanError as error:
        return (type(error)(str(error)),)
    return (None,)


def stem(name: str) -> str:
    return bare(name, IMAGES + DICOM)


def is_preview(scan: Scan, slices_by_folder: dict[Path, list[np.ndarray]]) -> bool:
    """Whether the images are a few of a nearby DICOM series, named after its files."""
    assert isinstance(scan.source, StackSource)
    nearby = slices_by_folder.get(scan.path.parent)
    if not nearby:
        return False
    stems = [stem(os.fsdecode(name)) for name in scan.source.names]
    if int(DIGITS.findall(stems[0])[-1]) <= 1:  # A stack of its own is numbered from the start.
        return False
    return set(stems) < {stem(os.fsdecode(name)) for names in nearby for name in names}


def _stacks(images: Images) -> Iterator[tuple[str, list[tuple[int, str]]]]:
    """Each stack's pattern of names, with its files by slice number."""
    patterns = defaultdict(list)
    for name in images:
        parts = DIGITS.split(stem(name))
        if parts[1:]:
            patterns[tuple(part.lower() for part in parts[::2])].append((name, parts))
    for files in patterns.values():
        fields = range(1, len(files[0][1]), 2)
        distinct = {i: len({int(parts[i]) for _, parts in files}) for i in fields}
        field = max((i for i in fields if distinct[i] > 1), default=fields[-1])
        labels = ["".join([*p[:field], "#", *p[field + 1 :]]).lower() for _, p in files]
        if len(files) < MIN_IMAGES * len(set(labels)):  # Several numbers vary, as in `007_z120`.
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
    if not options.allow_gaps and np.mean(steps == steps.min()) > 1 / 2:
        check_gaps(steps, " numbers")
    names = np.array([os.fsencode(name) for _, name in files])
    return Scan(
        id="",
        path=folder.path,
        format="stack",
        shape=shape,
        source=StackSource(folder, names, headers[0], options),
        windowed=headers[0].bits == 8,
    )
