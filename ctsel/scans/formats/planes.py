"""What all formats share: stored planes go straight into an oriented volume."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from ctsel.cores import cached_property
from ctsel.scans.formats.unconfirmed import Unconfirmed, sampled
from ctsel.scans.geometry import Orientation
from ctsel.scans.hounsfield import looks_hounsfield, not_hounsfield
from ctsel.scans.scan import Indices, Pixels, Source, Wrapped

SAMPLE_SLICES = 7

Put = Callable[[int, Callable[[Pixels], None]], None]
"""Takes a plane's number and a function that writes that plane into the array given to it."""


def spread(n: int, k: int = SAMPLE_SLICES) -> Indices:
    """Up to k indices, evenly over n slices."""
    return np.unique((2 * np.arange(k) + 1) * n // (2 * k))


@dataclass(frozen=True, eq=False)
class PlaneSource(Source):
    """Hounsfield units stored plane by plane, along any axis."""

    orientation: Orientation
    unconfirmed: Unconfirmed | None = field(default=None, kw_only=True)
    windowed: bool = field(default=False, kw_only=True)
    remedy: ClassVar[str] = "Use the scan as the scanner wrote it, not windowed or normalised."

    @abstractmethod
    def decode(self, planes: list[int], put: Put) -> None:
        """Call `put` for each of these planes, which are distinct and ascending."""

    def read(self, indices: Indices) -> Pixels:
        if not self.unconfirmed or vars(self).get("confirmed"):
            return self._in_its_units(self.unchecked(indices))
        from ctsel.scans.formats.anatomy import check_anatomy  # imports OpenCV

        # The slices that show the anatomy come along, since a second pass would unpack again.
        n = self.orientation.shape[0]
        both = np.concatenate([indices, np.setdiff1d(sampled(n), indices)])
        pixels = self._in_its_units(self.unchecked(both))
        check_anatomy(pixels[(both == sampled(n)[:, None]).argmax(axis=1)], n, self.unconfirmed)
        vars(self)["confirmed"] = True
        return pixels if len(both) == len(indices) else pixels[: len(indices)]

    def _in_its_units(self, pixels: Pixels) -> Pixels:
        if self.windowed:
            return pixels.clip(0, 255, out=pixels).astype(np.uint8)
        # A few slices may hold no air or no tissue, so only the whole scan can be refused.
        if len(pixels) and not looks_hounsfield(pixels):
            sample = self.unchecked(spread(self.orientation.shape[0]))
            if not looks_hounsfield(sample):
                raise not_hounsfield(sample, self.remedy)
        return pixels

    def image_numbers(self, indices: Indices) -> list[int]:
        return np.arange(1, self.orientation.shape[0] + 1)[:: self.orientation.steps[0]][
            indices
        ].tolist()

    def unchecked(self, indices: Indices) -> Pixels:
        n, rows, columns = self.orientation.shape
        along = indices if self.orientation.steps[0] > 0 else n - 1 - indices
        pixels = np.empty((len(indices), rows, columns), np.int16)
        stored = self.orientation.as_stored(pixels)
        if self.orientation.axial:
            slots = {plane: slot for slot, plane in enumerate(along.tolist())}
            self.decode(sorted(slots), lambda plane, write: write(stored[slots[plane]]))
            for slot, plane in enumerate(along.tolist()):
                if slots[plane] != slot:
                    pixels[slot] = pixels[slots[plane]]
            return pixels

        axis, shape = self.orientation.axes[0], list(stored.shape)
        shape[axis] = n

        def put(plane: int, write: Callable[[Pixels], None]) -> None:
            whole = np.empty(shape[1:], np.int16)
            write(whole)
            stored[plane] = whole.take(along, axis - 1)

        self.decode(list(range(len(stored))), put)
        return pixels


@dataclass(frozen=True, eq=False)
class Kept(Wrapped):
    """A source that is decoded whole at the first read, and then served from memory."""

    source: PlaneSource

    @cached_property
    def volume(self) -> Pixels:
        return self.source.read(np.arange(self.source.orientation.shape[0]))

    def held(self) -> Pixels:
        return self.volume

    def read(self, indices: Indices) -> Pixels:
        volume = self.volume
        most = len(indices) > len(volume) / 2 and (np.diff(indices) == 1).all()
        if most and volume.flags.writeable:  # handed over, not held twice
            pixels, kept = volume[indices[0] : indices[-1] + 1], vars(self).pop("volume", None)
        else:
            pixels, kept = volume[indices], vars(self).get("volume")
        # Another thread may have been handed it meanwhile, and be changing it.
        return pixels if kept is volume else self.read(indices)
