"""Folders of numbered images."""

import os

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from ctsel.errors import ScanError
from ctsel.scans.discovery.search import find_scans, read
from ctsel.scans.formats.direction import starts_at_head
from ctsel.scans.options import ReadOptions
from tests.writers import chest, windowed, write_dicom, write_stack

HU = chest(12, 80, 96)
GREY = windowed(HU)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *(("{}.png", mode) for mode in ("L", "LA", "RGB", "RGBA", "P")),
        ("ct 7 ({}).BMP", "L"),
        ("{:03}_512.bmp", "RGB"),
        ("{0}_z{0}0.tif", "L"),
    ],
)
def test_any_mode_and_naming_gives_the_same_grey_levels(tmp_path, name, mode):
    scan = read(write_stack(tmp_path, HU, name, first=1, mode=mode))
    np.testing.assert_array_equal(scan.pixels(), GREY)
    assert (scan.windowed, scan.positions_mm, scan.pixels([0]).dtype) == (True, None, np.uint8)


def test_a_palette_is_applied(tmp_path):
    for i, image in enumerate(GREY):
        picture = Image.fromarray(255 - image).convert("P")
        picture.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
        picture.save(tmp_path / f"{i}.png")
    np.testing.assert_array_equal(read(tmp_path).pixels(), GREY)


def test_jpeg_files_of_mixed_extensions_are_one_stack(tmp_path):
    write_stack(tmp_path, HU[:6], "{}.jpg")
    write_stack(tmp_path, HU[6:], "{}.JPG", first=6)
    assert np.abs(read(tmp_path).pixels() - GREY.astype(int)).mean() < 5


@pytest.mark.parametrize("offset", [-1024, -32768])
def test_16_bit_images_need_their_offset(tmp_path, offset):
    write_stack(tmp_path, (HU.astype(int) - offset).astype("u2"))
    for wrong in (None, 0):
        with pytest.raises(ScanError, match="--stack-offset"):
            read(tmp_path, ReadOptions(stack_offset=wrong))
    scan = read(tmp_path, ReadOptions(stack_offset=offset))
    np.testing.assert_array_equal(scan.pixels(), HU)
    assert not scan.windowed


def test_the_direction_is_inferred_recorded_and_can_be_set(tmp_path):
    write_stack(tmp_path, HU[::-1])
    inferred, told = read(tmp_path), read(tmp_path, ReadOptions(stack_direction="head-first"))
    np.testing.assert_array_equal(inferred.pixels(), GREY)
    np.testing.assert_array_equal(told.pixels(), GREY[::-1])
    assert inferred.source.inferred()["stack_direction"] == "base-first"
    assert inferred.key == told.key
    assert inferred.source.fingerprint() != told.source.fingerprint()


def test_a_direction_that_the_anatomy_does_not_show_is_called_assumed(tmp_path):
    findings = read(write_stack(tmp_path, HU[[5] * 8])).source.inferred()
    assert findings["stack_direction_basis"].startswith("assumed")


def test_real_scans_show_their_direction_in_any_window_and_lung_masked(data):
    for scan in find_scans(data / "annotated", data / "covid"):
        pixels = scan.pixels(np.linspace(0, len(scan) - 1, 14).astype(int)[1:-1])
        bodies = [ndimage.binary_opening(image > -400, iterations=2) for image in pixels]
        lungs = np.array([ndimage.binary_fill_holes(body) & ~body for body in bodies])
        soft = (np.clip(pixels + 160, 0, 400) * (255 / 400)).astype(np.uint8)
        for grey in (windowed(pixels), windowed(pixels) * lungs, soft):
            assert (starts_at_head(grey), starts_at_head(grey[::-1])) == (True, False), scan.id


def test_masks_and_previews_are_not_scans(tmp_path):
    write_stack(tmp_path / "p1", HU)
    write_stack(tmp_path / "p1", HU[:1], "thumbnail.png")
    write_stack(tmp_path / "p1", HU, "{}_mask.jpg")
    write_stack(tmp_path / "p1" / "lungs", (HU < -500).astype("u1") * 255)
    write_stack(tmp_path / "p1" / "body", (HU > -500).astype("u1") * 255, "{}.jpg")
    write_stack(tmp_path / "p1" / "marked", np.stack([GREY, GREY, GREY // 2], axis=-1))
    write_dicom(tmp_path / "p2" / "ct", HU)
    write_stack(tmp_path / "p2" / "ct", HU)
    write_stack(tmp_path / "p2" / "result", HU[4:9], first=4)
    found = find_scans(tmp_path)
    assert [(scan.id, scan.format) for scan in found] == [("p1", "stack"), ("p2/ct", "dicom")]
    assert (len(found.skipped), found.failed) == (7, [])


def test_stacks_that_share_a_folder_are_told_apart_by_name(tmp_path):
    for patient in (1, 2):
        write_stack(tmp_path / "NCP", HU, f"p{patient}_{{}}.png")
    found = find_scans(tmp_path)
    assert [(scan.id, scan.patient) for scan in found] == [("NCP/p1", "p1"), ("NCP/p2", "p2")]


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp"])
@pytest.mark.parametrize("size", [0, 20, 700])
def test_a_truncated_image_fails_its_stack(tmp_path, suffix, size):
    os.truncate(write_stack(tmp_path, HU, f"{{}}.{suffix}") / f"11.{suffix}", size)
    with pytest.raises(ScanError, match=f"11.{suffix} cannot be read"):
        read(tmp_path)


def test_a_corrupt_png_is_refused(tmp_path):
    file = write_stack(tmp_path, HU) / "0001.png"
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    with pytest.raises(ScanError, match=r"0001\.png cannot be read"):
        read(tmp_path).pixels()


def test_gaps_repeats_and_mixed_sizes_are_refused(tmp_path):
    (write_stack(tmp_path, HU) / "0005.png").unlink()
    with pytest.raises(ScanError, match="--allow-gaps"):
        read(tmp_path)
    assert len(read(tmp_path, ReadOptions(allow_gaps=True))) == 11
    with pytest.raises(ScanError, match="same number"):
        read(write_stack(tmp_path, HU[5:7], "{:04}.bmp", first=5))
    with pytest.raises(ScanError, match="mixed sizes"):
        read(write_stack(tmp_path, HU[:1, :50]))


@pytest.mark.parametrize(
    "numbers", [[0, 2, 3, 5, 8, 10, 13, 14, 17, 19], [30, 32, 35, 38, 90, 93, 95], [1, 2, 4, 6, 8]]
)
def test_images_lost_at_random_are_gaps(tmp_path, numbers):
    for number in numbers:
        write_stack(tmp_path, HU[:1], first=number)
    with pytest.raises(ScanError, match=r"numbers jump from .*--allow-gaps"):
        read(tmp_path)
