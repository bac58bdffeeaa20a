"""Parallel DICOM frames, in order, to a `Scan`."""

from pathlib import Path

import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.formats.dicom.acquisitions import even_share
from ctsel.scans.formats.dicom.header import Frames, Layout, Series
from ctsel.scans.formats.dicom.source import DicomSource, Piece
from ctsel.scans.formats.unconfirmed import unconfirmed
from ctsel.scans.geometry import Matrix, Orientation, check_gaps, even_positions
from ctsel.scans.options import ReadOptions
from ctsel.scans.scan import Scan

SPACING_TOLERANCE = 0.01  # relative, between the slices of one scan
MAX_SHIFT_PIXELS = 2  # of a slice from the line between the first and the last
MIN_IMAGES_TO_TURN = 8
MAX_SHEAR_TO_TURN = 0.02


def normal_of(layout: Layout) -> Matrix:
    a, b, c, d, e, f = layout.orientation
    return np.array([b * f - c * e, c * d - a * f, a * e - b * d])


def is_axial(layout: Layout) -> bool:
    return bool(np.abs(normal_of(layout)).argmax() == 2)


def volume(
    series: Series, path: Path, uid: str, pieces: list[Piece], frames: Frames, options: ReadOptions
) -> Scan:
    """`frames` ascend along their normal, and no two share a place."""
    used, frames["piece"] = np.unique(frames["piece"], return_inverse=True)
    pieces = [pieces[i] for i in used]
    layout = _one_layout([piece.layout for piece in pieces])
    _fill_intercepts(frames)
    n, normal, origins = len(frames), normal_of(layout), frames["position"]
    step = (origins[-1] - origins[0]) / (n - 1) if n > 1 else normal * (layout.thickness_mm or 1)
    along_row, along_column = np.reshape(layout.orientation, (2, 3))
    between_rows, between_columns = layout.spacing_mm
    stored = np.eye(4)
    stored[:3] = np.column_stack(
        [step, along_column * between_rows, along_row * between_columns, origins[0]]
    )
    orientation = Orientation.of(stored, (n, layout.encoding.rows, layout.encoding.columns))
    affine = orientation.affine(stored)

    depth = (origins - origins[0]) @ normal
    shifts = origins - origins[0] - np.outer(depth, step / (step @ normal))
    if np.abs(shifts).max() > MAX_SHIFT_PIXELS * max(layout.spacing_mm):
        raise ScanError(
            f"its slices are shifted sideways against each other by up to "
            f"{np.abs(shifts).max():.1f} mm. Export one reconstruction as a series."
        )
    if orientation.axial:
        z = origins[:: orientation.steps[0], 2]
        positions = z + (affine[2, 3] - z[0])
        if not options.allow_gaps:
            check_gaps(np.diff(depth)[:: orientation.steps[0]])
    else:
        _check_turnable(depth, step, normal)
        positions = even_positions(affine, orientation.shape[0])
    return Scan(
        id="",
        path=path,
        format="dicom",
        shape=orientation.shape,
        source=DicomSource(
            orientation,
            tuple(pieces),
            frames,
            uid,
            unconfirmed=unconfirmed(affine, orientation.shape, axes=False),
        ),
        positions_mm=positions,
        affine=affine,
        series=series.number,
        series_uid=series.uid,
        description=series.description,
        scanner=series.scanner,
    )


def _one_layout(layouts: list[Layout]) -> Layout:
    sizes = sorted({f"{layout.encoding.rows}×{layout.encoding.columns}" for layout in layouts})
    if len(sizes) > 1:
        raise ScanError(
            f"its slices have mixed sizes ({', '.join(sizes)}). Remove those that do not belong."
        )
    spacings = np.array([layout.spacing_mm for layout in layouts])
    if (np.ptp(spacings, axis=0) > SPACING_TOLERANCE * spacings[0]).any():
        raise ScanError(
            f"its slices have mixed pixel sizes ({spacings.min():.3g} to {spacings.max():.3g} mm). "
            "Export one reconstruction as a series."
        )
    return layouts[0]


def _fill_intercepts(frames: Frames) -> None:
    """Without any, the values are taken as they are; they are checked when they are read."""
    absent = np.isnan(frames["intercept"])
    if absent.any() and frames["intercept"][~absent].any():
        raise ScanError(
            "only some of its slices have a RescaleIntercept, so the others cannot be turned into "
            "Hounsfield units. Export the series again."
        )
    frames["intercept"][absent] = 0


def _check_turnable(depth: Matrix, step: Matrix, normal: Matrix) -> None:
    if len(depth) < MIN_IMAGES_TO_TURN:
        why = "has too few images"
    elif even_share(np.diff(depth)) < 1:
        why = "is unevenly spaced"
    elif np.linalg.norm(np.cross(step, normal)) > MAX_SHEAR_TO_TURN * np.linalg.norm(step):
        why = "is sheared"
    else:
        return
    plane = "sagittal" if np.abs(normal).argmax() == 0 else "coronal"
    raise ScanError(f"it is {plane} and {why}, so it cannot be turned axial. Use the axial series.")
