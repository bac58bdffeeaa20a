"""One scan while it is worked on: each thing about it is computed once, timed and cached."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from ctsel.cores import cached_property
from ctsel.detection.findings import Findings
from ctsel.errors import CtselError
from ctsel.pipeline.cache import Cache, Entry, key_of
from ctsel.pipeline.embedding import describe, embed
from ctsel.pipeline.recipe import EncoderChoice
from ctsel.pipeline.stopwatch import Stopwatch
from ctsel.scans.coarse import read_coarse
from ctsel.scans.completeness import what_is_missing
from ctsel.scans.imaging import squares
from ctsel.scans.lungs import Lungs, find_lungs
from ctsel.scans.scan import Indices, Pixels, Scan, Wrapped

Features = NDArray[np.float32]

MAX_SIZE_FROM_COARSE = 128  # px; the coarse volume has more detail than that
BLOCK_SLICES = 16


@dataclass(frozen=True)
class Anatomy:
    """What is worth caching of `Lungs`."""

    found: bool
    masked: bool
    span: Sequence[int]
    """Start and stop of the lung range."""
    holding: Sequence[int]
    """The same without a margin."""


@dataclass(frozen=True, eq=False)
class TimedSource(Wrapped):
    stopwatch: Stopwatch

    def read(self, indices: Indices) -> Pixels:
        with self.stopwatch("read"):
            return self.source.read(indices)

    def held(self) -> Pixels | None:
        with self.stopwatch("read"):
            return self.source.held()


class Workspace:
    def __init__(self, scan: Scan, cache: Cache, device: str = "auto") -> None:
        self.cache, self.device, self.stopwatch = cache, device, Stopwatch()
        self.source = scan.source.opened()
        self.scan = replace(scan, source=TimedSource(self.source, self.stopwatch))
        self.weights_hashes: dict[str, str] = {}
        """Of each encoder that a result rests on, by name."""
        self.device_used = "cpu"
        self.detected = False
        """Whether a result rests on the findings, which then belong in the record."""

    @cached_property
    def fingerprint(self) -> str:
        with self.stopwatch("read"):
            return self.source.fingerprint()

    def key(self, *parts: object) -> str:
        if self.cache.folder is None:
            return ""  # a fingerprint may cost a pass over the file
        return key_of(self.fingerprint, self.scan.first, len(self.scan), *parts)

    @cached_property
    def lungs(self) -> Lungs:
        with self.stopwatch("lungs"):
            return find_lungs(self.scan)

    @cached_property
    def anatomy(self) -> Anatomy:
        def measure() -> Entry:
            lungs = self.lungs
            span, holding = ([r.start, r.stop] for r in (lungs.span(), lungs.span(0)))
            return Entry(asdict(Anatomy(lungs.found, lungs.masked, span, holding)))

        return Anatomy(**self.cache.remember("lungs", self.key(), measure).facts)

    @cached_property
    def missing(self) -> str | None:
        """What it lacks of a whole chest."""

        def measure() -> Entry:
            return Entry({"missing": what_is_missing(self.scan, self.lungs)})

        return self.cache.remember("completeness", self.key(), measure).facts["missing"]

    @cached_property
    def findings(self) -> Findings:
        from ctsel.detection.detector import detect

        def measure() -> Entry:
            lungs = self.lungs
            with self.stopwatch("detect"):
                return Entry(*detect(self.scan, lungs).packed())

        entry = self.cache.remember("findings", self.key(), measure)
        self.detected = True
        return Findings.unpacked(entry.facts, entry.arrays)

    @cached_property
    def likeness(self) -> str:
        """Equal for copies of one scan, whatever their format, UIDs or slice order."""

        def digest() -> Entry:
            last = len(self.scan) - 1
            indices = sorted({i for step in (last // 3, last // 2) for i in (step, last - step)})
            digests = sorted(
                xxhash.xxh3_64_hexdigest(s.tobytes()) for s in self.scan.pixels(indices)
            )
            return Entry({"likeness": xxhash.xxh3_64_hexdigest("".join(digests).encode())})

        return self.cache.remember("likeness", self.key(), digest).facts["likeness"]

    @property
    def kind(self) -> str:
        """The kind of input, of which a model knows those that it trained on."""
        values = "8-bit" if self.scan.windowed else "Hounsfield"
        if "window" in self.source.inferred():
            values += " in no lung window"
        return f"lung-masked {values}" if self.anatomy.masked else values

    @property
    def aspect(self) -> float:
        """A pixel's height over its width."""
        _, row_mm, column_mm = self.scan.spacing_mm or (1, 1, 1)
        return row_mm / column_mm

    def squares(self, indices: Sequence[int], size: int, *, bicubic: bool = False) -> Pixels:
        """These slices as a network sees them, read a few at a time."""
        return _in_blocks(self.scan.pixels, indices, size, aspect=self.aspect, bicubic=bicubic)

    def features(self, encoder: EncoderChoice, indices: Sequence[int]) -> Features:
        """Embeddings of these slices. The cache holds NaN for those never asked for."""
        key = self.key(encoder.identity)
        entry = self.cache.get("features", key)
        known = entry.arrays["features"] if entry else np.full((len(self.scan), 1), np.nan)
        missing = [index for index in indices if np.isnan(known[index, 0])]
        if entry:
            self.rests_on(encoder, entry.facts["weights_hash"])
        if missing:
            new = self.embed(encoder, missing)
            known = np.broadcast_to(known, (len(known), new.shape[1])).astype(np.float32)
            known[missing] = new
            facts = {"weights_hash": self.weights_hashes[encoder.name]}
            self.cache.put("features", key, Entry(facts, {"features": known}))
        return known[list(indices)]

    def embed(self, encoder: EncoderChoice, slices: list[int] | Pixels) -> Features:
        """Run the encoder on slices of the scan, or on new pixels."""
        with self.stopwatch("load"):
            size, bicubic, weights_hash, self.device_used = describe(encoder, self.device)
        self.rests_on(encoder, weights_hash)
        with self.stopwatch("embed"):
            if not isinstance(slices, list):
                images = squares(slices, size, aspect=self.aspect, bicubic=bicubic)
            elif size > MAX_SIZE_FROM_COARSE or bicubic:
                images = self.squares(slices, size, bicubic=bicubic)
            else:
                images = self._coarse_squares(slices, size)
            return embed(encoder, self.device, images)

    def rests_on(self, encoder: EncoderChoice, weights_hash: str) -> None:
        if encoder.required_hash not in (None, weights_hash):
            raise CtselError(
                f"The weights of {encoder.name} are not those that the model was trained with. "
                "Give the original file with --weights."
            )
        if self.weights_hashes.setdefault(encoder.name, weights_hash) != weights_hash:
            raise CtselError(
                f"The weights of {encoder.name} have changed since they filled the cache. "
                "Run `ctsel cache prune --all`."
            )

    def _coarse_squares(self, indices: list[int], size: int) -> Pixels:
        if "lungs" in vars(self):  # the scan was read for them already
            volume, (_, row_mm, column_mm) = self.lungs.volume, self.lungs.spacing_mm
        else:
            volume, (_, row_mm, column_mm) = read_coarse(self.scan)
        return _in_blocks(volume.__getitem__, indices, size, aspect=row_mm / column_mm)


def _in_blocks(
    read: Callable[[Any], Pixels], indices: Sequence[int], size: int, **how: Any
) -> Pixels:
    blocks = (indices[i : i + BLOCK_SLICES] for i in range(0, len(indices), BLOCK_SLICES))
    return np.concatenate([squares(read(block), size, **how) for block in blocks])
