"""What to make of a series that has only one image."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.problem import Entry, NotAScan
from ctsel.scans.scan import Scan

TOLERANCE_MM = 0.1


def settle_lone_images(entries: list[Entry]) -> Iterator[Entry]:
    """A lone image is a scan only where the user has nothing more of its study."""
    studies = {entry.study for entry in entries if entry.scan and len(entry.scan) > 1} - {""}
    lone = defaultdict(list)
    for entry in entries:
        if entry.scan and len(entry.scan) == 1:
            lone[entry.path.parent].append(entry.scan)

    strays: set[Scan] = set()
    for entry in entries:
        scan = entry.scan
        if scan and len(scan) == 1:
            continue
        if scan and (ends := [image for image in lone[scan.path] if _continues(scan, image)]):
            strays.update(ends)
            reason = (
                f"{ends[0].path.name} continues it but names another series, study or patient, "
                "so its header may be corrupt. Copy it again, or move it away."
            )
            entry = replace(entry, outcome=ScanError(reason))
        yield entry

    for entry in entries:
        if entry.scan and len(entry.scan) == 1 and entry.scan not in strays:
            skipped = NotAScan(f"series {entry.series} is a single image, no volume")
            yield replace(entry, outcome=skipped) if entry.study in studies else entry


def _continues(scan: Scan, image: Scan) -> bool:
    """Whether the image lies just where the slice before the first or after the last would."""
    assert scan.affine is not None and image.affine is not None
    places = scan.affine[:3, 3] + np.outer([-1, len(scan)], scan.affine[:3, 2])
    distance = np.abs(places - image.affine[:3, 3]).max(axis=1).min()
    return scan.shape[1:] == image.shape[1:] and bool(distance < TOLERANCE_MM)
