"""Grey levels in a lung window, and in others."""

import io

import numpy as np
import pytest
from PIL import Image

from ctsel.errors import ScanError
from ctsel.scans.discovery.search import find_scans, read
from ctsel.scans.formats.planes import spread
from ctsel.scans.formats.window import in_a_lung_window
from ctsel.scans.imaging import resize
from ctsel.scans.lungs import find_lungs
from ctsel.scans.options import ReadOptions
from ctsel.synthetic.phantom import phantom
from tests.writers import write_nifti, write_stack

LUNG = [(-1350, 150), (-1250, 250), (-1000, 400), (-1200, 600)]
OTHER = [(-1000, 1000), (-1024, 3071), (-3024, 1500), (-160, 240), (-150, 150), (-450, 1050)]
SCAN = phantom(1, n_slices=16).scan


def shown(pixels, window):
    return np.rint(np.interp(pixels, window, (0, 255))).astype(np.uint8)


def as_jpeg(grey):
    files = [io.BytesIO() for _ in grey]
    for image, file in zip(grey, files, strict=True):
        Image.fromarray(image).save(file, "JPEG")
    return np.array([Image.open(file) for file in files])


@pytest.mark.parametrize("direction", ["auto", "head-first"])
@pytest.mark.parametrize("window", LUNG + OTHER)
def test_a_stack_is_read_in_any_window_and_says_if_it_is_no_lung_window(
    tmp_path, window, direction
):
    grey = shown(SCAN.pixels(), window)
    scan = read(write_stack(tmp_path, grey), ReadOptions(stack_direction=direction))
    np.testing.assert_array_equal(scan.pixels(), grey)
    assert scan.source.inferred().get("window") == (None if window in LUNG else "not a lung window")


def test_a_stack_of_hounsfield_units_has_no_window(tmp_path):
    write_stack(tmp_path, (SCAN.pixels() + 2048).astype("u2"))
    assert "window" not in read(tmp_path, ReadOptions(stack_offset=-2048)).source.inferred()


@pytest.mark.parametrize("window", [(-160, 240), (-150, 150)])
def test_a_volume_in_a_soft_tissue_window_is_refused(tmp_path, window):
    with pytest.raises(ScanError, match="lung window"):
        read(write_nifti(tmp_path / "p1.nii", shown(SCAN.pixels(), window)))


def test_real_scans_show_their_window_as_jpeg_and_lung_masked_too(data):
    for scan in find_scans(data / "covid", data / "findings" / "scans" / "cap001.nii.gz"):
        sample = spread(len(scan), 12)
        pixels = scan.pixels(sample)
        lungs = resize(find_lungs(scan).mask[sample].view(np.uint8), *scan.shape[1:])
        for window in [*LUNG, *OTHER, (pixels.min(), pixels.max())]:
            grey = shown(pixels, window)
            for images in (grey, grey * lungs) if window in LUNG else (grey,):
                verdicts = {in_a_lung_window(images), in_a_lung_window(as_jpeg(images))}
                assert verdicts == {window in LUNG}, (scan.id, window)
