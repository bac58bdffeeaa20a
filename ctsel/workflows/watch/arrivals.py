"""The files that are still coming, by the series or volume that they are part of."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ctsel.digest import digest
from ctsel.scans.formats import extensions
from ctsel.scans.formats.dicom.survey import series_in

Stamp = str
"""Differs whenever a file may."""


class Group(NamedTuple):
    """Files that come as one: a DICOM series, a volume and its voxels, or a folder's others."""

    key: str
    series_uid: str = ""
    study: str = ""
    kind: str = ""
    """Shared by slices that may be one scan, even if each has UIDs of its own."""


@dataclass
class Arrival:
    group: Group
    last_s: float
    files: dict[Path, Stamp | None] = field(default_factory=dict)
    """None for a file that has gone."""


class Arrivals:
    def __init__(self, quiet_s: float) -> None:
        self.quiet_s = quiet_s
        self.by_key: dict[str, Arrival] = {}
        self.by_folder: dict[Path, dict[str, Arrival]] = {}

    def __contains__(self, path: Path) -> bool:
        return path.name in self.by_folder.get(path.parent, ())

    def stamps(self, folder: Path) -> dict[str, Stamp | None]:
        arrivals = self.by_folder.get(folder, {})
        return {name: arrival.files[folder / name] for name, arrival in arrivals.items()}

    def note(self, path: Path, stamp: Stamp | None, group: Group, at_s: float) -> None:
        neighbours = self.by_folder.setdefault(path.parent, {})
        if before := neighbours.get(path.name):  # half a file may have passed for something else
            del before.files[path]
            if not before.files:
                del self.by_key[before.group.key]
        arrival = neighbours[path.name] = self.by_key.setdefault(group.key, Arrival(group, at_s))
        arrival.files[path], arrival.last_s = stamp, max(arrival.last_s, at_s)

    def due_times(self) -> list[tuple[float, Arrival]]:
        """When each will have been quiet for long enough, the soonest first."""
        # Where every slice has UIDs of its own, they wait for each other.
        last: dict[object, float] = {}
        for arrival in self.by_key.values():
            clock = _clock(arrival)
            last[clock] = max(arrival.last_s, last.get(clock, 0))
        times = [(last[_clock(one)] + self.quiet_s, one) for one in self.by_key.values()]
        return sorted(times, key=lambda pair: pair[0])

    def remove(self, arrival: Arrival) -> None:
        del self.by_key[arrival.group.key]
        for path in arrival.files:
            del self.by_folder[folder := path.parent][path.name]
            if not self.by_folder[folder]:
                del self.by_folder[folder]


def group_of(path: Path) -> Group:
    name, series = path.name, None
    if not name.lower().endswith(extensions.RAW_VOXELS):  # Bare voxels may start like anything.
        with suppress(OSError), path.open("rb") as stream:
            series = series_in(stream, path.stat().st_size)
    if series:
        key = digest([series.uid or [path.parent, series.number], series.patient], 24)
        study = series.study and digest([series.study, series.patient], 24)
        return Group(key, series.uid, study, digest([series.patient, series.number], 8))
    is_whole = extensions.stem(name) != name and not name.lower().endswith(extensions.DICOM)
    return Group(digest([path.parent, extensions.stem(name) if is_whole else None], 24))


def _clock(arrival: Arrival) -> object:
    is_lone_slice = arrival.group.kind and len(arrival.files) == 1
    return (next(iter(arrival.files)).parent, arrival.group.kind) if is_lone_slice else id(arrival)
