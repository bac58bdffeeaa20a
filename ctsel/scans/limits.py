"""How large an input may be. Each limit lies well above any real scan."""

import math

from ctsel.errors import ScanError

MAX_SLICES = 10_000
MAX_SIDE = 4096
MAX_VOXELS = 2**31
MAX_FILE_BYTES = 2**33
MAX_IMAGE_BYTES = 2**28
MAX_HEADER_BYTES = 2**26
MAX_FOLDER_DEPTH = 32


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse (slices, rows, columns) that no scanner makes, before memory is spent on them."""
    size = " × ".join(map(str, shape))
    if min(shape) < 1:
        raise ScanError(f"the header is damaged: it gives a size of {size}. Copy the scan again.")
    if shape[0] > MAX_SLICES or max(shape[1:]) > MAX_SIDE or math.prod(shape) > MAX_VOXELS:
        raise ScanError(
            f"its size, {size}, is past the limit of {MAX_SLICES:,} slices, {MAX_SIDE:,} pixels "
            f"a side or {MAX_VOXELS:,} in all. If the header is right, crop or split the scan."
        )
