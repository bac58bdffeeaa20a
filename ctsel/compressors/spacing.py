"""Selections that depend on the number of slices alone."""

from ctsel.extension.compressor import Context, Selection
from ctsel.scans.scan import Scan


def even(scan: Scan, m: int, context: Context) -> Selection:
    """Even slice selection: the centres of m equal runs."""
    return Selection([(2 * run + 1) * len(scan) // (2 * m) for run in range(m)])


def three_blocks(scan: Scan, m: int, context: Context) -> Selection:
    """Subset slice selection: equal blocks from the first, middle and last slices."""
    n, outer = len(scan), (m + 1) // 3
    middle = m - 2 * outer
    start = (n - middle) // 2
    return Selection([*range(outer), *range(start, start + middle), *range(n - outer, n)])


def every(scan: Scan, m: int, context: Context) -> Selection:
    """Every slice: no compression."""
    return Selection(range(len(scan)))
