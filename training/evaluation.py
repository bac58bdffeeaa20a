"""The detector's figures, from hosts and nodules of patients that its networks never saw."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from ctsel.annotations.lesions import Annotation, KnownLesion
from ctsel.compressors.focus.selection import SPREAD, choose
from ctsel.detection.detector import LIKELY, detect
from ctsel.detection.findings import Finding
from ctsel.detection.weights import Weights
from ctsel.scans.coarse import in_plane
from ctsel.scans.formats.array import from_array
from ctsel.scans.imaging import lung_window
from ctsel.scans.implant import Lesion, Sites
from ctsel.scans.lungs import find_lungs
from ctsel.scans.scan import Pixels, Scan
from ctsel.screening.froc import FALSE_RATES, lies_on, match, share_found, threshold
from ctsel.screening.retention import keeps
from ctsel.synthetic.transplant import Nodule, transplant
from training import disease, variation
from training.hosts import FULLY_READ, Host, rows_of

COPIES, NODULES_IN_COPY = 4, 12
CHANGED_COPIES = 2
PAIRS = 8
DIFFUSE_COPIES = 3
BOXED = {"Lung_Dx-A0001": (42.0, 200.0)}  # the middle of its radiologists' boxes
PLAIN = "as they are"


def _thick(hu: Pixels, scan: Scan) -> tuple[Scan, int]:
    step, row, column = scan.spacing_mm
    n = max(1, round(5.5 / step))
    merged = hu[: len(hu) // n * n].reshape(-1, n, *hu.shape[1:]).mean(axis=1).astype(np.int16)
    return from_array(merged, (n * step, row, column)), n


def _noisy(hu: Pixels, scan: Scan) -> tuple[Scan, int]:
    sharp = 1.7 * hu - 0.7 * in_plane(cv2.GaussianBlur, hu, (5, 5), 1)
    noise = 50 * np.random.default_rng(0).standard_normal(hu.shape, np.float32)
    return from_array((sharp + noise).astype(np.int16), scan.spacing_mm), 1


# Each gives the changed scan, and how many slices became one.
CHANGES: dict[str, Callable[[Pixels, Scan], tuple[Scan, int]]] = {
    PLAIN: lambda hu, scan: (from_array(hu, scan.spacing_mm), 1),
    "slices of 5 to 6 mm": _thick,
    "sharpened, with 50 HU of noise": _noisy,
    "softened": lambda hu, scan: (
        from_array(in_plane(cv2.GaussianBlur, hu, (5, 5), 0.8), scan.spacing_mm),
        1,
    ),
    "8-bit, no geometry": lambda hu, scan: (from_array(lung_window(hu)), 1),
}


@dataclass(frozen=True)
class Transplanted(KnownLesion):
    """Its `diameter_mm` is the table's, which sets the strata and how near a finding must be."""

    longest_mm: float = 0.0


@dataclass
class Tally:
    """Of one kind of scan. False findings count only where every nodule was marked."""

    lesions: list[tuple[str, KnownLesion, Finding | None]] = field(default_factory=list)
    false: list[tuple[str, Finding]] = field(default_factory=list)
    n_read: int = 0

    def hits(self, from_mm: float = 0) -> list[float]:
        chosen = (hit for _, lesion, hit in self.lesions if lesion.diameter_mm >= from_mm)
        return [hit.probability if hit else 0 for hit in chosen]

    @property
    def false_probabilities(self) -> list[float]:
        return [finding.probability for _, finding in self.false]


@dataclass
class Results:
    tallies: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    kept: list[tuple[float, bool, bool]] = field(default_factory=list)
    opacities: list[tuple[float, float]] = field(default_factory=list)


def evaluate(
    data: Path, host: Host, nodules: Sequence[Nodule], weights: Weights, results: Results
) -> None:
    rng, lungs = np.random.default_rng(list(host.name.encode())), find_lungs(host.scan)
    own, marks, sites = list(_own_lesions(data, host)), list(_marks(data, host)), Sites(lungs)

    def count(name: str, scan: Scan, lesions: list[KnownLesion], others: list[KnownLesion]) -> None:
        findings, tally = detect(scan, weights=weights).findings, results.tallies[name]
        matching = match(findings, lesions, host.scan.spacing_mm)
        tally.lesions += [(host.name, *pair) for pair in zip(lesions, matching.hits, strict=True)]
        if host.name.startswith(FULLY_READ):
            tally.n_read += 1
            tally.false += [
                (host.name, finding)
                for finding in matching.false
                if not any(lies_on(finding, other, host.scan.spacing_mm) for other in others)
            ]

    def copy_with(number: int) -> tuple[Pixels, list[KnownLesion]]:
        hu, chosen = host.hu.copy(), rng.choice(len(nodules), number)
        lesions: list[KnownLesion] = []
        for nodule in (nodules[i] for i in chosen):
            x = _known(transplant(hu, sites, nodule, rng))
            place = x.slices, None, x.centre
            lesions.append(
                Transplanted("", x.kind, nodule.diameter_mm, *place, longest_mm=nodule.longest_mm)
            )
        return hu, lesions

    count("real", host.scan, own, marks)
    for copy in range(COPIES):
        hu, lesions = copy_with(NODULES_IN_COPY)
        for name in CHANGES if copy < CHANGED_COPIES else [PLAIN]:
            scan, n = CHANGES[name](hu, host.scan)
            count(name, scan, _thinned(lesions, n), _thinned(own + marks, n))
    for _ in range(PAIRS):
        hu, lesions = copy_with(2)
        found = detect(from_array(hu, host.scan.spacing_mm), weights=weights)
        four, eight = (choose(found, m, SPREAD)[0] for m in (4, 8))
        results.kept += [(x.diameter_mm, keeps(four, x), keeps(eight, x)) for x in lesions]
    for _ in range(DIFFUSE_COPIES):
        canvas = variation.varied(host, rng)
        disease.add_diffuse(canvas)
        truth = (canvas.diffuse | (canvas.focal > 0.5))[canvas.lung].mean()
        scan = from_array(canvas.hu.astype(np.int16), tuple(canvas.spacing))
        results.opacities.append((truth, detect(scan, weights=weights).opacity))


def _known(lesion: Lesion) -> KnownLesion:
    centre = lesion.voxels[1].mean(), lesion.voxels[2].mean()
    return KnownLesion("", lesion.kind, lesion.diameter_mm, lesion.slices, centre=centre)


def _thinned(lesions: list[KnownLesion], n: int) -> list[KnownLesion]:
    return [replace(x, slices=range(x.slices[0] // n, x.slices[-1] // n + 1)) for x in lesions]


def _own_lesions(data: Path, host: Host) -> Iterator[KnownLesion]:
    for number, diameter in host.diameters_mm.items():
        if (voxels := np.nonzero(host.lesions == number))[0].size:
            yield _known(Lesion("solid", diameter, voxels, host.hu.shape))
    if host.name in BOXED:
        (row,) = rows_of(data / "annotated/lesions.csv", host.name)
        z_mm, diameter = (float(row["z_min_mm"]), float(row["z_max_mm"])), float(row["diameter_mm"])
        yield from Annotation("", "", diameter, z_mm, xy_mm=BOXED[host.name]).place(host.scan)


def _marks(data: Path, host: Host) -> Iterator[KnownLesion]:
    """The readers' other marks, where a finding is neither true nor false."""
    for row in rows_of(data / "findings/other-marks.csv", host.name):
        x, y, z = (float(row[f"{axis}_mm"]) for axis in "xyz")
        yield from Annotation("", "", 10.0, (z - 2.5, z + 2.5), xy_mm=(x, y)).place(host.scan)


def report(folds: Sequence[Results]) -> str:
    tallies = defaultdict(Tally)
    for name, tally in (item for fold in folds for item in fold.tallies.items()):
        tallies[name].lesions += tally.lesions
        tallies[name].false += tally.false
        tallies[name].n_read += tally.n_read

    lines = [f"Percent found at {FALSE_RATES} false findings a scan"]
    for name, tally in tallies.items():
        for from_mm in (0, 6, 8) if name == PLAIN else (0,) if name == "real" else (6,):
            hits, false = tally.hits(from_mm), tally.false_probabilities
            shares = (share_found(hits, false, tally.n_read, rate) for rate in (*FALSE_RATES, 99))
            *found, ever = (f"{100 * share:.1f}" for share in shares)
            lines.append(f"  {name}, {len(hits)} from {from_mm} mm: {' '.join(found)}; ever {ever}")
    plain, real = tallies[PLAIN], tallies["real"]
    errors = np.array(
        [
            hit.diameter_mm - x.longest_mm
            for _, x, hit in plain.lesions
            if hit and x.diameter_mm >= 6
        ]
    )
    kept = np.array([row for fold in folds for row in fold.kept])
    for from_mm in (0, 6):
        rows = kept[kept[:, 0] >= from_mm, 1:]
        shares = (100 * rows.mean(axis=0)).round(1)
        lines.append(f"Kept at m = 4 and 8, {len(rows)} from {from_mm} mm: {shares}")
    truth, measured = 100 * np.transpose([pair for fold in folds for pair in fold.opacities])
    least = threshold(real.false_probabilities, real.n_read, 1)
    lines += [
        f"One false finding a scan is at p = {least:.2f}",
        f"Likely false findings: {sum(p >= LIKELY for p in real.false_probabilities)} "
        f"in {real.n_read} scans",
        f"Size from 6 mm: error {np.median(np.abs(errors)):.1f} mm, bias {errors.mean():+.1f}",
        f"Opacity of {len(truth)} scans, on average {truth.mean():.0f}: mean error "
        f"{np.abs(measured - truth).mean():.1f} points, bias {(measured - truth).mean():+.1f}",
        "Real lesions:",
    ]
    for name, lesion, hit in real.lesions:
        said = (
            f"{hit.kind}, {hit.diameter_mm:.0f} mm, p = {hit.probability:.2f}" if hit else "missed"
        )
        lines.append(f"  {name}, {lesion.diameter_mm:.0f} mm: {said}")
    return "\n".join(lines)
