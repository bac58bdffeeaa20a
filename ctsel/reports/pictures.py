"""Which pictures show a scan, and their captions: for the contact sheet and the report alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ctsel.extension.compressor import Mark
from ctsel.reports.drawing import Outline, Painter, body_box, side_by_side
from ctsel.scans.scan import Pixels, Scan
from ctsel.store.rows import Finding, Slice
from ctsel.store.wording import described, is_diffuse, likelihood, measured, opaque, worth_showing

MAX_NAMED = 3


@dataclass(frozen=True)
class Evidence:
    """What a run records of one scan."""

    slices: Sequence[Slice]
    findings: Sequence[Finding] = ()
    opacity: float | None = None
    worst_slices: Sequence[tuple[int, float]] = ()
    key_slices: Sequence[int] = ()

    @classmethod
    def of(
        cls, result: Mapping[str, Any], slices: Sequence[Slice], findings: Sequence[Finding]
    ) -> "Evidence":
        worst, heaviest = (result.get(name) or () for name in ("worst_slices", "key_slices"))
        return cls(slices, findings, result.get("opacity"), worst, heaviest)


class Room(NamedTuple):
    """How many pictures a scan may have, and how many pixels high."""

    findings: int
    finding_pixels: int
    slices: int
    slice_pixels: int


class Picture(NamedTuple):
    image: Image.Image
    caption: str
    detail: str = ""


class Pictures(NamedTuple):
    findings: list[Picture]
    """The strongest first."""
    worst: list[Picture]
    """Of diffuse disease."""
    kept: list[Picture]
    notes: list[str]


def pictures_of(
    scan: Scan, evidence: Evidence, room: Room, resampled: Pixels | None = None
) -> Pictures:
    """Reads only the slices that it shows. An interpolation's are `resampled`, else the nearest."""
    findings = worth_showing(evidence.findings)
    zoomed = findings[: room.findings]
    worst = dict(evidence.worst_slices[: room.slices] if is_diffuse(evidence.opacity) else ())
    nearest = [round(row["place"]) for row in evidence.slices]
    kept = _kept(nearest, evidence.key_slices, room.slices)
    indices = sorted({*(f["slice_index"] for f in zoomed), *worst, *(nearest[i] for i in kept)})
    pixels, images = dict(zip(indices, scan.pixels(indices), strict=True)), scan.image_numbers()
    body = body_box(list(pixels.values()), (b for f in findings for b in _outline(f)))
    large, small = Painter(scan, room.finding_pixels), Painter(scan, room.slice_pixels)

    def findings_in(index: int) -> list[Finding]:
        return [seen for finding in findings if (seen := _as_seen_in(index, finding))]

    def of_finding(finding: Finding) -> Picture:
        plane, outline = pixels[finding["slice_index"]], _outline(finding)
        views = [large.zoomed(plane, outline)]
        if finding is findings[0]:
            views.append(large.whole(plane, body, [outline]))
        return Picture(side_by_side(views), described(finding), likelihood(finding))

    def of_worst(index: int, share: float) -> Picture:
        view = small.whole(pixels[index], body, [_outline(f) for f in findings_in(index)])
        return Picture(view, f"image {images[index]}", f"{share:.0%} of its lung opaque")

    def of_kept(number: int) -> Picture:
        row, index = evidence.slices[number], nearest[number]
        plane, shown, caption = pixels[index], findings_in(index), f"image {images[index]}"
        if row["slice_index"] is None and resampled is not None:
            plane, shown, caption = resampled[number], [], f"near {caption}"
        elif row["slice_index"] is None:
            caption += ", nearest to an interpolation"
        elif row["position_mm"] is not None:
            caption += f", z = {row['position_mm']:z.0f} mm"
        marks = [Mark(*row["mark"])] if row["mark"] else []
        # Where the compressor marked a finding, its reason names it, and the outline is enough.
        unnamed = [f for f in shown if not (marks and row["reason"] and _is_about(marks[0], f))]
        words = [row["reason"], *(f"{measured(f)}, {likelihood(f)}" for f in unnamed)]
        view = small.whole(
            plane, body, list(map(_outline, shown)), marks if unnamed == shown else []
        )
        return Picture(view, caption, "; ".join(filter(None, words)))

    return Pictures(
        [of_finding(finding) for finding in zoomed],
        [of_worst(index, share) for index, share in worst.items()],
        [of_kept(number) for number in kept],
        list(_notes(scan, evidence, findings[len(zoomed) :], len(kept))),
    )


def _notes(scan: Scan, evidence: Evidence, others: Sequence[Finding], kept: int) -> Iterator[str]:
    if is_diffuse(evidence.opacity):
        yield f"{opaque(evidence.opacity)}."
    if others:
        named = [f"{described(f)}, {likelihood(f)}" for f in others[:MAX_NAMED]]
        more = [f"and {len(others) - MAX_NAMED} more"] if others[MAX_NAMED:] else []
        yield f"Not enlarged: {'; '.join(named + more)}."
    if kept < len(evidence.slices):
        yield f"Kept slices shown: {kept} of {len(evidence.slices)}."
    if scan.windowed:
        yield "An 8-bit scan has only the window that it was saved in."
    if scan.spacing_mm is None:
        yield "It has no geometry: sizes assume an ordinary chest, and R and L the usual view."


def _kept(indices: Sequence[int], key_slices: Sequence[int], most: int) -> list[int]:
    """Which kept slices to draw: those that weighed most, and an even spread of the others."""
    heaviest = list(dict.fromkeys(indices.index(i) for i in key_slices if i in indices))[:most]
    others = [number for number in range(len(indices)) if number not in heaviest]
    count = min(len(others), most - len(heaviest))
    return sorted(
        heaviest + [others[(2 * i + 1) * len(others) // (2 * count)] for i in range(count)]
    )


def _as_seen_in(index: int, finding: Finding) -> Finding | None:
    """With the outline and the middle that it has in this slice."""
    if finding["slice_index"] == index:
        return finding
    if not (borders := (finding.get("sections") or {}).get(str(index))):
        return None
    row, column = np.mean(max(borders, key=len), axis=0).tolist()
    return {**finding, "outline": borders, "row": row, "column": column}


def _outline(finding: Finding) -> Outline:
    """A finding too faint for one has its middle."""
    borders = finding["outline"] or [[[finding["row"], finding["column"]]]]
    return [np.array(border, float) for border in borders]


def _is_about(mark: Mark, finding: Finding) -> bool:
    """Whether it holds the finding's middle, and is not a far larger thing's."""
    distance = np.hypot(mark.row - finding["row"], mark.column - finding["column"])
    width = np.ptp(np.vstack(_outline(finding)), axis=0).max()
    return bool(distance <= abs(mark.radius) <= width + 1)
