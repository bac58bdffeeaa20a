"""Running the survey's network in little memory.

Its finest layers see a run of slices at a time, which changes no bit of the result.
"""

from math import ceil

import numpy as np

from ctsel.cores import in_threads
from ctsel.detection.chest import Floats
from ctsel.detection.cues import Shades, cues
from ctsel.detection.weights import Network, Steps

MAPS = ("lung", "opaque", "focal", "centre", "z", "y", "x", "size")
MULTIPLES = (8, 16, 16)  # of voxels, for the network's halvings
SLAB = 4  # slices that the first layer sees at once
NEAR_FEATURES, HALVED_FEATURES = 16, 24
REACH = 2  # slices that the finest layers see beyond their own
CELL_BYTES = 250  # what those need for each cell
MIN_ROOM_BYTES = 15_000_000


def maps_of(steps: Steps, shades: Shades, room_bytes: int = 0) -> Floats:
    """`MAPS`, for each cell of 2×2×2 voxels. The last slices may be padding.

    With more room for the finest layers, fewer slices are seen twice.
    """
    near, halved = _near(steps.near, *inputs(shades), max(room_bytes, MIN_ROOM_BYTES))
    for step in (steps.middle, steps.far):
        halved = _stacked(step(halved[None])[0], halved.shape[2])
    maps = np.empty((len(MAPS), len(near), *near.shape[2:]), np.float32)

    def finish(i: int) -> None:  # one slice stays in the processor's cache
        maps[:, i] = steps.maps(near[None, i], halved[None, :, i])[0][0]

    in_threads(finish, range(len(near)))
    return maps


def inputs(shades: Shades) -> tuple[Shades, Shades]:
    """For each pair of slices: the one before, the two and the one after; and the cues."""
    count = ceil(len(shades) / MULTIPLES[0]) * MULTIPLES[0]
    padded = shades[np.arange(-1, count + 1).clip(0, len(shades) - 1)]
    slabs = np.lib.stride_tricks.sliding_window_view(padded, SLAB, axis=0)[::2]
    return np.moveaxis(slabs, -1, 0), cues(padded[1:-1])


def _near(network: Network, slabs: Shades, hints: Shades, room: int) -> tuple[Floats, Floats]:
    """Each slice's fine features; and the halved ones, by feature."""
    _, slices, rows, columns = hints.shape
    near = np.empty((slices, NEAR_FEATURES, rows, columns), np.float32)
    halved = np.empty((HALVED_FEATURES, slices, rows // 2, columns // 2), np.float32)
    count = min(ceil(hints[0].size * CELL_BYTES / room), slices)

    def run(number: int) -> None:
        start, stop = number * slices // count, (number + 1) * slices // count
        first = max(start - REACH, 0)
        answers = network(*(one[None, :, first : stop + REACH] for one in (slabs, hints)))
        for whole, tall in zip((near.swapaxes(0, 1), halved), answers, strict=True):
            whole[:, start:stop] = _stacked(tall, whole.shape[2])[:, start - first : stop - first]

    for number in range(count):
        run(number)  # which frees its arrays before the next one makes its own
    return near, halved


def _stacked(tall: Floats, rows: int) -> Floats:
    """The network lays its slices one below the other."""
    return tall.reshape(tall.shape[1], -1, rows, tall.shape[3])
