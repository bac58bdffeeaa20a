"""ZIP archives as Windows writes them, and as disks damage them."""

import zipfile

import numpy as np
import pytest

from ctsel.errors import ScanError
from ctsel.scans.discovery.search import find_scans, read
from tests.writers import chest, write_dicom

HU = chest(6)
DIRECTORY_ENTRY = b"PK\1\2"


def archive_of(tmp_path, *folders):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for i, folder in enumerate(folders):
            for file in sorted(write_dicom(tmp_path / str(i), HU).iterdir()):
                archive.writestr(folder + file.name, file.read_bytes())
    return tmp_path / "a.zip"


def test_backslashes_part_folders(tmp_path):
    found = find_scans(archive_of(tmp_path, "ill\\p1\\", "well\\p2\\"))
    assert [scan.id for scan in found] == ["ill/p1", "well/p2"]
    np.testing.assert_array_equal(read(found[1].path).pixels(), HU)


def test_damage_anywhere_in_the_directory_never_loses_a_slice_unnoticed(tmp_path):
    whole = archive_of(tmp_path, "p1/").read_bytes()
    for at in range(whole.index(DIRECTORY_ENTRY), len(whole)):
        damaged = bytearray(whole)
        damaged[at] ^= 1
        (path := tmp_path / f"{at}.zip").write_bytes(damaged)
        found = find_scans(path)
        assert [len(scan) for scan in found] == [6] or (found.failed and not found), at


@pytest.mark.parametrize(("at", "value", "cause"), [(10, 9, "Deflate64"), (8, 1, "password")])
def test_what_cannot_be_unpacked_in_place_is_named_with_the_way_out(tmp_path, at, value, cause):
    before, *entries = archive_of(tmp_path, "p1/").read_bytes().split(DIRECTORY_ENTRY)
    entries = [entry[: at - 4] + bytes([value]) + entry[at - 3 :] for entry in entries]
    (tmp_path / "a.zip").write_bytes(DIRECTORY_ENTRY.join([before, *entries]))
    with pytest.raises(ScanError, match=f"{cause}.*Unpack the archive first.$"):
        read(tmp_path / "a.zip")
