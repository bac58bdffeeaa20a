"""Hold a header that a script may have made up to the chest that its voxels show."""

import numpy as np

from ctsel.errors import ScanError
from ctsel.scans.formats.direction import SIDE, head_evidence, lungs_in
from ctsel.scans.formats.unconfirmed import SLICES, Unconfirmed, is_misordered, is_square_elsewhere
from ctsel.scans.geometry import MIN_DIP, Matrix, dip
from ctsel.scans.imaging import hounsfield, resize
from ctsel.scans.scan import Pixels

# The span of both lungs from side to side, and their height over it. The first pair is any
# patient's; the second is what a header of 1×1×1 mm must show to be believed.
ANY_LUNGS = (60, 900), 0.42
USUAL_LUNGS = (60, 380), 0.62
MAX_END_SHARE = 0.35  # of the largest lung area, where the lungs end inside the scan
MIN_CUT_SHARE = 0.1  # of a face of the volume, where it cuts through the body
MIN_EVIDENCE = 0.1
MIN_LUNG_SHARE = 0.02  # of the volume
TISSUE_HU = -400
# Where bone starts, and how much more must lie in front. A window shows contrast as white too.
BONE_IN_FRONT = {False: (200, 1.15), True: (254, 2.0)}
REMEDY = "Convert it again from DICOM, or put its true geometry into the header."


def check_anatomy(pixels: Pixels, n: int, doubts: Unconfirmed) -> None:
    """Refuse a scan whose `sampled` slices plainly contradict what is in doubt."""

    small = resize(pixels, SIDE, SIDE)
    lungs, hu = lungs_in(small), hounsfield(small)
    shape, spacing = (n, *pixels.shape[1:]), doubts.spacing_mm
    extent = spacing * shape
    lungs &= lungs.mean() > MIN_LUNG_SHARE
    if doubts.axes and (sign := _not_axial(hu, lungs, shape) or _turned_over(small, lungs, extent)):
        raise ScanError(f"its orientation contradicts its anatomy: {sign}. {REMEDY}")
    if doubts.spacing and (sign := _wrong_size(lungs, shape, spacing)):
        stated = " × ".join(f"{mm:.3g}" for mm in spacing)
        raise ScanError(f"its spacing, {stated} mm, contradicts its anatomy: {sign}. {REMEDY}")


def _not_axial(hu: Pixels, lungs: Pixels, shape: tuple[int, ...]) -> str:
    """A scan cuts through the body at its two ends, and has air to its front and sides."""
    tissue = hu > TISSUE_HU
    ends, rows, columns = (
        tissue.take([0, -1], axis).mean(axis=tuple({0, 1, 2} - {axis})) for axis in range(3)
    )
    cut = max(rows.min(), columns.min())
    if is_square_elsewhere(shape):
        # The scanner's square lies in another plane, so the slices must show that they are axial.
        upright = _are_side_by_side(lungs) and head_evidence(lungs) > 0
        slab = upright and ends.min() > MIN_CUT_SHARE  # a true coronal series may be cut so
        across = (ends.max() < cut and not slab) or not (ends.any() or upright)
    else:
        across = cut > max(MIN_CUT_SHARE, 4 * ends.max()) and bool(np.ptp(hu[0]))  # not padding
    return "the body runs across its slices, which are sagittal or coronal" if across else ""


def _turned_over(small: Pixels, lungs: Pixels, extent_mm: Matrix) -> str:
    """Only lungs that are wholly in view can tell."""
    if not _ends_inside(lungs) or lungs[:, [0, -1]].any() or lungs[..., [0, -1]].any():
        return ""
    by_row, by_column = lungs.sum(axis=(0, 2)), lungs.sum(axis=(0, 1))
    deep = np.ptp(_span(by_row)) > np.ptp(_span(by_column))
    if deep and dip(by_row) > max(0.6 * MIN_DIP, dip(by_column)):
        return "one lung lies in front of the other"
    if not _are_side_by_side(lungs):
        return ""
    if _faces_down(small, lungs):
        return "the spine lies in front"
    width, height = _size_mm(lungs, extent_mm)
    if height > width / 2 and head_evidence(lungs) < -MIN_EVIDENCE:
        return "the bases of the lungs lie toward the head"
    return ""


def _faces_down(small: Pixels, lungs: Pixels) -> bool:
    """Most of the lungs lie at the back, clear of the heart, and so does the bone between them."""
    by_row = lungs.sum(axis=(0, 2))
    (front, back), (right, left) = _span(by_row), _span(lungs.sum(axis=(0, 1)))
    middle, reach, quarter = (right + left) // 2, (left - right) // 8, (back - front) // 4
    between = small[lungs.any(axis=(1, 2)), :, middle - reach : middle + reach]
    brightest, ratio = BONE_IN_FRONT[small.dtype == np.uint8]
    bone = (between > brightest).sum(axis=(0, 2))
    in_front = bone[: front + quarter].sum() > ratio * bone[back - quarter :].sum() + SLICES
    return bool(in_front and np.average(range(SIDE), weights=by_row) < (front + back - 1) / 2)


def _wrong_size(lungs: Pixels, shape: tuple[int, ...], spacing: Matrix) -> str:
    if is_misordered(shape, spacing):
        return "its square slices would have oblong pixels, so the three seem to be out of order"
    if not _are_side_by_side(lungs):
        return ""
    width, height = _size_mm(lungs, spacing * shape)
    unset = (spacing == 1).all()
    (narrowest, widest), flattest = USUAL_LUNGS if unset else ANY_LUNGS
    if not narrowest <= width <= widest:
        return f"the lungs would be {width:.0f} mm wide"
    fill = np.count_nonzero(lungs.any(axis=(1, 2))) > SLICES / 3  # more than the tips of the bases
    if fill and _ends_inside(lungs) and height < flattest * width:
        return f"the lungs would be {width:.0f} mm wide and only {height:.0f} mm tall"
    return ""


def _size_mm(lungs: Pixels, extent_mm: Matrix) -> tuple[float, float]:
    """The width and height of both lungs."""
    width, height = (np.ptp(_span(lungs.sum(axis=others))) for others in ((0, 1), (1, 2)))
    return width / SIDE * extent_mm[2], height / (SLICES - 1) * extent_mm[0]


def _span(profile: Pixels) -> tuple[int, int]:
    present = np.flatnonzero(profile > 0.03 * profile.max())
    return int(present[0]), int(present[-1]) + 1


def _are_side_by_side(lungs: Pixels) -> bool:
    return dip(lungs.sum(axis=(0, 1))) > MIN_DIP


def _ends_inside(lungs: Pixels) -> bool:
    area = lungs.sum(axis=(1, 2))
    return bool(area[[0, -1]].max() < MAX_END_SHARE * area.max())
