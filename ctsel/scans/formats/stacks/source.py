"""The pixels of an image stack."""

import os
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from ctsel.cores import cached_property, in_threads
from ctsel.errors import ScanError
from ctsel.scans.formats.folder import Folder, content_hash
from ctsel.scans.formats.planes import spread
from ctsel.scans.formats.stacks.image import Header, grey, read_image
from ctsel.scans.formats.window import in_a_lung_window
from ctsel.scans.hounsfield import (
    black_and_white,
    looks_hounsfield,
    looks_like_labels,
    not_hounsfield,
    rescale,
)
from ctsel.scans.options import ReadOptions
from ctsel.scans.problem import Derived, reading
from ctsel.scans.scan import Indices, Pixels, Source

SAMPLE_SLICES = 12
MAX_GREY_SPREAD = 16  # between channels; JPEG leaves a little
MIN_COLOUR_SHARE = 0.002  # below it, JPEG noise
MAX_COLOUR_SHARE = 0.05  # up to it, a caption or an outline on a grey image


class Shown(NamedTuple):
    """What a sample of the images tells."""

    head_first: bool | None
    other_window: bool


@dataclass(frozen=True, eq=False)
class StackSource(Source):
    folder: Folder
    names: NDArray[np.bytes_]
    """In the order of their numbers."""
    numbers: tuple[int, ...]
    header: Header
    options: ReadOptions

    def read(self, indices: Indices) -> Pixels:
        return self._decode(self._files(indices))

    def image_numbers(self, indices: Indices) -> list[int]:
        return [self.numbers[file] for file in self._files(indices)]

    def _files(self, indices: Indices) -> Indices:
        return len(self.names) - 1 - indices if self._direction[0] == "base-first" else indices

    def _decode(self, files: Indices) -> Pixels:
        rows, columns, bits = self.header
        pixels = np.empty((len(files), rows, columns), np.uint8 if bits == 8 else np.int16)

        def decode(i: int) -> None:
            name = os.fsdecode(self.names[files[i]])
            image = grey(read_image(self.folder, name))
            if image.shape != (rows, columns) or (image.dtype == np.uint8) != (bits == 8):
                raise ScanError(f"{name} has changed since its header was read. Run this again.")
            if bits == 8:
                pixels[i] = image
            else:
                rescale(image, 1, self.options.stack_offset or 0, pixels[i])

        in_threads(decode, range(len(files)))
        return pixels

    def check_content(self) -> str:
        """Refuse what no header shows: masks, colour, a wrong offset. Return any doubt."""
        n, doubt = len(self.names), ""
        for i in dict.fromkeys([n // 2, n // 4, 3 * n // 4]):
            image = read_image(self.folder, os.fsdecode(self.names[i]))
            coloured = (
                (np.ptp(image[::2, ::2], axis=2) > MAX_GREY_SPREAD).mean() if image.ndim == 3 else 0
            )
            if coloured > MIN_COLOUR_SHARE:
                doubt = f"{n} colour images, such as previews or overlays"
            if coloured > MAX_COLOUR_SHARE:
                raise Derived(doubt)
            if not (looks_like_labels(grey(image)) or black_and_white(grey(image))):
                break
        else:
            raise Derived(f"{n} masks or blank images")
        if self.header.bits == 16:
            self._check_offset()
        return doubt

    def _check_offset(self) -> None:
        remedy = "Give --stack-offset, so that HU = stored + offset; often -1024 or -32768."
        if self.options.stack_offset is None:
            raise ScanError(f"16-bit images have no standard offset to Hounsfield units. {remedy}")
        if not looks_hounsfield(sample := self._decode(spread(len(self.names), 3))):
            raise not_hounsfield(sample, remedy)

    @cached_property
    def _direction(self) -> tuple[str, str]:
        if self.options.stack_direction != "auto":
            return self.options.stack_direction, "--stack-direction"
        if (head_first := self._shown.head_first) is None:
            return "head-first", "assumed, as the anatomy does not show it; see --stack-direction"
        return "head-first" if head_first else "base-first", "inferred from the lungs"

    @cached_property
    def _shown(self) -> Shown:
        from ctsel.scans.formats.direction import starts_at_head  # imports OpenCV

        sample = self._decode(spread(len(self.names), SAMPLE_SLICES))
        return Shown(starts_at_head(sample), self.header.bits == 8 and not in_a_lung_window(sample))

    def inferred(self) -> dict[str, str]:
        direction, basis = self._direction
        inferred = {"stack_direction": direction, "stack_direction_basis": basis}
        return inferred | {"window": "not a lung window"} if self._shown.other_window else inferred

    def key(self) -> str:
        return self._key

    @cached_property
    def _key(self) -> str:
        with reading("an image"):
            return content_hash((self.folder, os.fsdecode(name)) for name in self.names)

    def fingerprint(self) -> str:
        offset = self.options.stack_offset if self.header.bits == 16 else None
        choices = f"{self.key()} {self.options.stack_direction} {offset}"
        return xxhash.xxh3_128_hexdigest(choices.encode())
