"""Gather DICOM files into series, and series into volumes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import xxhash

from ctsel.errors import ScanError
from ctsel.scans.dicom.acquisitions import SAME_PLACE_MM, separate
from ctsel.scans.dicom.header import Frames, Series
from ctsel.scans.dicom.source import Piece, frame_bytes, open_frame
from ctsel.scans.dicom.survey import Part
from ctsel.scans.dicom.volume import MIN_IMAGES_TO_TURN, normal_of, volume
from ctsel.scans.naming import Entry, common_folder
from ctsel.scans.options import ReadOptions
from ctsel.scans.problem import NotAScan, count

SAME_DIRECTION = 0.01  # largest difference between direction cosines
MAX_SCOUTS = 3


def dicom_entries(parts: list[Part], options: ReadOptions) -> list[Entry]:
    """One entry for each volume, and for each thing left out or refused."""
    groups = defaultdict(list)
    for part in parts:
        uid, study, patient, number, description, _ = part.series
        groups[study, patient, uid or (part.folder, number, description)].append(part)
    entries = [entry for group in groups.values() for entry in _series_entries(group, options)]

    # A lone image is a scan only where the user has nothing more of its study.
    studies = {entry.study for entry in entries if entry.scan and len(entry.scan) > 1} - {""}
    return [
        replace(entry, outcome=NotAScan(f"series {entry.series} is a single image, no volume"))
        if entry.scan and len(entry.scan) == 1 and entry.study in studies
        else entry
        for entry in entries
    ]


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
    for frames in stacks:
        try:
            normal = normal_of(pieces[frames["piece"][0]].layout)
            if (frames is not stacks[0] and len(frames) < MIN_IMAGES_TO_TURN) or (
                len(frames) <= MAX_SCOUTS and np.abs(normal).argmax() != 2
            ):
                if np.abs(normal).argmax() == 2:
                    raise ScanError("its slices are not all parallel. Export the series again.")
                raise NotAScan(f"a scout or key image ({count(len(frames), 'file')})")
            yield from _stack_entries(series, pieces, frames, options)
        except ScanError as error:
            yield _entry(series, path, error)


def _stack_entries(
    series: Series, pieces: list[Piece], frames: Frames, options: ReadOptions
) -> Iterator[Entry]:
    normal = normal_of(pieces[frames["piece"][0]].layout)
    frames = frames[np.argsort(frames["position"] @ normal, kind="stable")]
    copies = _copies(pieces, frames, frames["position"] @ normal)
    if copies.any():
        reason = f"{count(int(copies.sum()), 'duplicate slice')} of series {series.number}"
        yield _entry(series, _folder_of(pieces, frames[copies]), NotAScan(reason))
    frames = frames[~copies]

    variant = np.unique([piece.layout.variant for piece in pieces], return_inverse=True)[1]
    folder = np.unique([str(piece.folder) for piece in pieces], return_inverse=True)[1]
    tags = [variant[frames["piece"]], frames["acquisition"]]
    volumes = separate(
        frames["position"] @ normal, frames["instance"], tags, folder[frames["piece"]]
    )
    uids = frames["uid"]
    uid = series.uid if uids.all() and len(set(uids.tolist())) == len(uids) else ""
    for i, members in enumerate(volumes, 1):
        named = series._replace(number=f"{series.number}.{i}") if volumes[1:] else series
        entry = _entry(named, _folder_of(pieces, frames[members]), ScanError())
        try:
            scan = volume(named, entry.path, uid, pieces, frames[members], options)
            yield replace(entry, outcome=scan)
        except ScanError as error:
            yield replace(entry, outcome=error)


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
    places = np.concatenate([[0], np.cumsum(np.diff(depth) >= SAME_PLACE_MM)])
    contents, encodings = set(), {}
    for i in np.union1d(repeats, repeats + 1):
        frame = frames[i]
        piece = pieces[frame["piece"]]
        with open_frame(piece, frame) as stream:
            digest = xxhash.xxh3_128_digest(frame_bytes(stream, frame))
        content = (places[i], digest, frame["slope"], frame["intercept"])
        syntax = encodings.setdefault((places[i], frame["uid"]), piece.layout.encoding.syntax)
        copies[i] = content in contents or (frame["uid"] and syntax != piece.layout.encoding.syntax)
        contents.add(content)
    return copies


def _entry(series: Series, path: Path, error: ScanError) -> Entry:
    return Entry(path, "dicom", error, series.patient, series.study, series.number)


def _uids(parts: list[Part]) -> set[int]:
    return {uid for part in parts for f in part.frames.values() for uid in f["uid"].tolist()}


def _path(parts: list[Part]) -> Path:
    return common_folder({part.folder.path for part in parts})


def _folder_of(pieces: list[Piece], frames: Frames) -> Path:
    return common_folder({pieces[i].folder.path for i in set(frames["piece"].tolist())})
