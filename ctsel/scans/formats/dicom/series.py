"""Gather DICOM files into series, and series into volumes."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from ctsel.errors import ScanError
from ctsel.plural import count
from ctsel.scans.formats.dicom.acquisitions import SAME_PLACE_MM, Labels, separate, stitched
from ctsel.scans.formats.dicom.header import Frames, Series
from ctsel.scans.formats.dicom.phases import phase_labels
from ctsel.scans.formats.dicom.scattered import rejoined
from ctsel.scans.formats.dicom.source import Piece, frame_bytes, open_frame
from ctsel.scans.formats.dicom.survey import Part
from ctsel.scans.formats.dicom.tolerant import standard_tags
from ctsel.scans.formats.dicom.volume import MIN_IMAGES_TO_TURN, is_axial, normal_of, volume
from ctsel.scans.formats.folder import common_folder
from ctsel.scans.options import ReadOptions
from ctsel.scans.problem import Entry, OfAnExam, Settled, reading
from ctsel.scans.scan import Indices, Scan

SAME_DIRECTION = 0.01  # largest difference between direction cosines
MAX_SCOUTS = 3


def dicom_entries(parts: list[Part], options: ReadOptions) -> list[Entry]:
    """One entry for each volume, and for each thing left out or refused."""
    groups = defaultdict(list)
    for part in rejoined(parts):
        uid, study, patient, number, description, _, person = part.series
        groups[study, patient, person, uid or (part.folder, number, description)].append(part)
    return [entry for group in groups.values() for entry in _series_entries(group, options)]


def _series_entries(parts: list[Part], options: ReadOptions) -> Iterator[Entry]:
    series = parts[0].series
    damaged = {part.folder for part in parts if part.damage}
    if damaged:
        bad = [part for part in parts if part.folder in damaged]
        good = [part for part in parts if part.folder not in damaged]
        reasons = [reason for part in bad for reason in part.damage]
        more = f" {count(len(reasons) - 1, 'more file')} failed too." if reasons[1:] else ""
        is_copy = _uids(bad) < _uids(good) and bool(_uids(bad) - {0})
        yield _entry(series, _path(bad if is_copy else parts), ScanError(reasons[0] + more))
        if not is_copy:
            return
        parts = good

    numbers: dict[Piece, int] = {}
    for part in parts:
        for layout, frames in part.frames.items():
            frames["piece"] = numbers.setdefault(Piece(part.folder, layout), len(numbers))
    pieces, path = list(numbers), _path(parts)
    every = np.concatenate([frames for part in parts for frames in part.frames.values()])
    stacks = _by_direction(pieces, every)
    if sum(is_axial(pieces[frames["piece"][0]].layout) for frames in stacks) > 1:
        reason = "its slices are not all parallel. Export each orientation as a series."
        yield _entry(series, path, ScanError(reason))
        return
    for frames in stacks:
        try:
            _check_stray(pieces[frames["piece"][0]], len(frames), main=frames is stacks[0])
            yield from _stack_entries(series, pieces, frames, options)
        except ScanError as error:
            yield _entry(series, path, error)


def _check_stray(piece: Piece, n: int, *, main: bool) -> None:
    """A few images that face another way than their series does are no volume."""
    if not is_axial(piece.layout) and n <= (MAX_SCOUTS if main else MIN_IMAGES_TO_TURN):
        raise OfAnExam(f"a scout or key image ({count(n, 'file')})")


def _stack_entries(
    series: Series, pieces: list[Piece], frames: Frames, options: ReadOptions
) -> Iterator[Entry]:
    normal = normal_of(pieces[frames["piece"][0]].layout)
    frames = frames[np.argsort(frames["position"] @ normal, kind="stable")]
    copies = _copies(pieces, frames, frames["position"] @ normal)
    if copies.any():
        reason = f"{count(int(copies.sum()), 'duplicate slice')} of series {series.number}"
        yield _entry(series, _path_of(pieces, frames[copies]), Settled(reason))
    frames = frames[~copies]

    def labels(values: list[Any]) -> Indices:
        ranks = {value: rank for rank, value in enumerate(sorted(set(values)))}
        return np.array([ranks[value] for value in values])[frames["piece"]]

    tags = [labels([piece.layout.variant for piece in pieces]), frames["acquisition"]]
    hints = [
        labels([piece.folder.archive + piece.folder.location for piece in pieces]),
        labels([piece.layout.thickness_mm for piece in pieces]),
    ]
    depth = frames["position"] @ normal

    def more(indices: Indices) -> Iterator[Labels]:
        yield from phase_labels(depth[indices], _standard_tags(pieces, frames[indices]))

    volumes = separate(depth, frames["instance"], tags, hints, more)
    for trait in (attrgetter("variant"), attrgetter("kernel")):  # slabs of one phase first
        alike = defaultdict(list)
        for members in volumes:
            layout = pieces[frames["piece"][members[0]]].layout
            alike[trait(layout), layout.spacing_mm, layout.encoding.frame_bytes].append(members)
        volumes = [members for slabs in alike.values() for members in stitched(depth, slabs)]
    uids = frames["uid"]
    uid = series.uid if uids.all() and len(set(uids.tolist())) == len(uids) else ""
    for i, members in enumerate(volumes, 1):
        named = series._replace(number=f"{series.number}.{i}") if volumes[1:] else series
        path = _path_of(pieces, frames[members])
        try:
            entry = _entry(named, path, volume(named, path, uid, pieces, frames[members], options))
        except ScanError as error:
            entry = _entry(named, path, error)
        yield replace(entry, one_file=path.name == os.fsdecode(frames["name"][members[0]]))


def _standard_tags(pieces: list[Piece], frames: Frames) -> list[dict[str, str]]:
    @cache
    def of_file(piece: int, name: str) -> list[dict[str, str]]:
        with reading(name), pieces[piece].folder.open(name) as stream:
            return standard_tags(stream)

    files = (of_file(frame["piece"], os.fsdecode(frame["name"])) for frame in frames)
    # In a file of several frames, `instance` is the frame's index.
    return [
        tags[int(i) if tags[1:] else 0] for tags, i in zip(files, frames["instance"], strict=True)
    ]


def _by_direction(pieces: list[Piece], frames: Frames) -> list[Frames]:
    """Frames of one orientation each, the most numerous first."""
    directions = np.array([piece.layout.orientation for piece in pieces])[frames["piece"]]
    stacks = []
    while len(frames):
        same = np.abs(directions - directions[0]).max(axis=1) <= SAME_DIRECTION
        stacks.append(frames[same])
        frames, directions = frames[~same], directions[~same]
    return sorted(stacks, key=len, reverse=True)


def _copies(pieces: list[Piece], frames: Frames, depth: np.ndarray) -> np.ndarray:
    """Mark frames that repeat one before them: the same place, and the same bytes or UID."""
    copies = np.zeros(len(frames), bool)
    repeats = np.flatnonzero(np.diff(depth) < SAME_PLACE_MM)
    if not len(repeats):
        return copies
    places = np.concatenate([[0], np.cumsum(np.diff(depth) >= SAME_PLACE_MM)])
    contents = set()
    encodings: dict[tuple[int, int], str] = {}
    for i in np.union1d(repeats, repeats + 1):
        frame = frames[i]
        piece = pieces[frame["piece"]]
        with open_frame(piece, frame) as stream:
            digest = xxhash.xxh3_128_digest(frame_bytes(stream, frame))
        content = (places[i], digest, frame["slope"], str(frame["intercept"]))
        syntax = encodings.setdefault((places[i], frame["uid"]), piece.layout.encoding.syntax)
        copies[i] = content in contents or (frame["uid"] and syntax != piece.layout.encoding.syntax)
        contents.add(content)
    return copies


def _entry(series: Series, path: Path, outcome: Scan | ScanError) -> Entry:
    return Entry(path, "dicom", outcome, series.patient, series.study, series.number, series.person)


def _uids(parts: list[Part]) -> set[int]:
    return {uid for part in parts for f in part.frames.values() for uid in f["uid"].tolist()}


def _path(parts: list[Part]) -> Path:
    return common_folder({part.folder.path for part in parts})


def _path_of(pieces: list[Piece], frames: Frames) -> Path:
    """Their folder, or their file if there is only one."""
    folders = {pieces[i].folder.path for i in set(frames["piece"].tolist())}
    one_file = len(folders) == 1 and (frames["name"] == frames["name"][0]).all()
    return common_folder(folders) / (os.fsdecode(frames["name"][0]) if one_file else "")
