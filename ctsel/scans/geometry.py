"""From the axes that a file stores to head first, anterior up, the patient's left on the right."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsel.errors import ScanError
from ctsel.plural import count
from ctsel.scans.limits import check_shape
from ctsel.scans.scan import Pixels

Matrix = NDArray[np.float64]

MAX_TILT_DEGREES = 40  # gantries tilt up to 30°; near 45° no axis is the head's
GAP_RATIO = 1.5
MIN_DIP = 0.45  # between two lungs
MM_PER_UNIT = {"": 1, "mm": 1, "cm": 10, "m": 1000, "um": 0.001, "µm": 0.001}
SPELT_OUT = re.compile(r"(?:(m)illi|(c)enti)?(m)et(?:er|re)s?")
SLICE_ROW_COLUMN = np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]])  # where each points, in LPS


@dataclass(frozen=True, slots=True)
class Orientation:
    """For slices, rows and columns: the stored axis that they run along, and its direction."""

    axes: tuple[int, ...]
    steps: tuple[int, ...]
    shape: tuple[int, int, int]

    @classmethod
    def of(cls, affine: Matrix, stored_shape: tuple[int, ...]) -> "Orientation":
        """`affine` takes an index of the stored array, slowest axis first, to LPS mm."""
        lengths = np.linalg.norm(affine[:3, :3], axis=0)
        if not (np.isfinite(affine).all() and lengths.all()):
            raise ScanError("its spacing or orientation is zero or missing. Export it again.")
        cosines = SLICE_ROW_COLUMN @ affine[:3, :3] / lengths
        axes = np.abs(cosines).argmax(axis=1)
        nearest = cosines[range(3), axes]
        if len(set(axes)) < 3 or np.abs(nearest).min() < np.cos(np.radians(MAX_TILT_DEGREES)):
            raise ScanError(
                f"it is oblique by over {MAX_TILT_DEGREES}°, so it cannot be turned axial. "
                "Use the axial series."
            )
        slices, rows, columns = (int(stored_shape[axis]) for axis in axes)
        check_shape((slices, rows, columns))
        steps = np.sign(nearest).astype(int)
        return cls(tuple(axes.tolist()), tuple(steps.tolist()), (slices, rows, columns))

    @property
    def axial(self) -> bool:
        """Whether each stored plane is one slice."""
        return self.axes[0] == 0

    def as_stored(self, pixels: Pixels) -> Pixels:
        """A view of these slices, still in their order, with the file's axes."""
        return pixels[:, :: self.steps[1], :: self.steps[2]].transpose(np.argsort(self.axes))

    def turned(self, stored: NDArray[Any]) -> NDArray[Any]:
        """A view of a whole stored array as (slices, rows, columns)."""
        return stored.transpose(self.axes)[tuple(slice(None, None, step) for step in self.steps)]

    def unturned(self, volume: NDArray[Any]) -> NDArray[Any]:
        """A view of a whole volume of (slices, rows, columns) as it is stored."""
        return self.as_stored(volume[:: self.steps[0]])

    def affine(self, stored: Matrix) -> Matrix:
        """The affine of (column, row, slice)."""
        to_stored = np.diag([0.0, 0.0, 0.0, 1.0])
        for i, (axis, step, n) in enumerate(zip(self.axes, self.steps, self.shape, strict=True)):
            to_stored[axis, 2 - i] = step
            to_stored[axis, 3] = n - 1 if step < 0 else 0
        return stored @ to_stored


def millimetres(unit: str) -> float:
    """How long a header's unit is. None stated means millimetres."""
    short = SPELT_OUT.sub(r"\1\2\3", unit.lower().strip("? "))
    if short not in MM_PER_UNIT:
        raise ScanError("its geometry is in an unknown unit. Save it in millimetres.")
    return MM_PER_UNIT[short]


def even_positions(affine: Matrix, n: int) -> Matrix:
    return affine[2, 3] + affine[2, 2] * np.arange(n, dtype=np.float64)


def dip(profile: Pixels) -> float:
    """How deep it sinks between two humps, as a share of its height."""
    rim = np.minimum(np.maximum.accumulate(profile), np.maximum.accumulate(profile[::-1])[::-1])
    return float((rim - profile).max() / max(1, profile.max()))


def check_gaps(steps: NDArray[Any], unit: str = " mm") -> None:
    """Refuse a step, or two in a row, well above the steps on both sides."""
    if len(steps) < 2:
        return
    padded = np.concatenate([[0], steps, [0]])
    beside = np.maximum(padded[:-2], padded[2:])
    beside_pair = np.maximum(steps[:-3], steps[3:])
    pairs = np.flatnonzero(np.minimum(steps[1:-2], steps[2:-1]) > GAP_RATIO * beside_pair)
    beside[pairs + 1] = beside[pairs + 2] = beside_pair[pairs]
    gaps = np.flatnonzero(steps > GAP_RATIO * beside)
    if len(gaps):
        i, missing = gaps[0], int((np.rint(steps[gaps] / beside[gaps]) - 1).sum())
        raise ScanError(
            f"slices {i} and {i + 1} lie {steps[i]:.4g}{unit} apart, their neighbours "
            f"{beside[i]:.4g}{unit}: a gap of {count(missing, 'missing slice')} in all. "
            "Copy the scan again, or accept it with --allow-gaps."
        )
