"""Only a whole chest can be negative."""

from dataclasses import replace

import numpy as np
import pytest

import ctsel
from ctsel.scans.completeness import what_is_missing
from ctsel.scans.imaging import lung_window
from ctsel.scans.lungs import find_lungs
from tests.writers import write_stack

PHANTOM = ctsel.phantom(0).scan


def missing(pixels, spacing_mm=None):
    scan = ctsel.from_array(np.ascontiguousarray(pixels), spacing_mm)
    return what_is_missing(scan, find_lungs(scan))


def check_whole_and_cut(scan):
    pixels, spacing, lungs = scan.pixels(), scan.spacing_mm, find_lungs(scan)
    span, slight = lungs.span(0), round(10 / spacing[0])
    top, bottom, third = span.start, span.stop, len(span) // 3
    assert missing(pixels, spacing) is None
    assert missing(lung_window(pixels)) is None
    assert missing(pixels[top + slight : bottom - slight], spacing) is None
    assert "off the top" in missing(pixels[top + third :], spacing)
    assert "off the bottom" in missing(pixels[: bottom - third], spacing)
    assert "off the bottom" in missing(lung_window(pixels[: len(pixels) // 2]))
    assert missing(pixels[: len(pixels) // 6], spacing)
    assert missing(pixels[:, :, : pixels.shape[2] // 2], spacing)
    assert missing(pixels[:, : pixels.shape[1] // 2], spacing)


def test_a_phantom_whole_and_cut():
    check_whole_and_cut(PHANTOM)


def test_every_real_scan_whole_and_cut(data):
    for scan in ctsel.find_scans(data / "annotated", data / "covid", data / "findings/scans"):
        if "ACRIN" in scan.id:  # it ends in the middle of the chest
            assert "off the bottom" in what_is_missing(scan, find_lungs(scan))
        else:
            check_whole_and_cut(scan)


@pytest.mark.parametrize("value", [0, -1024])
@pytest.mark.parametrize(
    "part", [np.s_[19:], np.s_[:30], np.s_[36:40], np.s_[:, 70:], np.s_[:, :, 64:], np.s_[..., :36]]
)
def test_a_blank_part_is_noticed(part, value):
    pixels = PHANTOM.pixels()
    pixels[part] = value
    assert missing(pixels, PHANTOM.spacing_mm)


def test_a_lung_masked_stack_is_whole_unless_it_ends_in_the_lungs():
    lungs = find_lungs(PHANTOM)
    masked = lung_window(lungs.volume) * lungs.mask
    assert missing(masked) is None
    masked[40:] = 0
    assert "off the bottom" in missing(masked)


def test_an_accepted_gap_in_the_lungs_is_still_missing():
    kept = np.r_[:30, 38 : len(PHANTOM)]
    scan = ctsel.from_array(PHANTOM.pixels(kept), PHANTOM.spacing_mm)
    scan = replace(scan, positions_mm=PHANTOM.positions_mm[kept])
    assert "slices are missing" in what_is_missing(scan, find_lungs(scan))


def test_so_is_one_in_a_stack(tmp_path):
    for file in sorted(write_stack(tmp_path, PHANTOM.pixels()).iterdir())[30:38]:
        file.unlink()
    scan = ctsel.read(tmp_path, ctsel.ReadOptions(allow_gaps=True))
    assert "slices are missing" in what_is_missing(scan, find_lungs(scan))
