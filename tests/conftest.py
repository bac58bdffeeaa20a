import zipfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real scans, which lies beside the checkout where there is one."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no real scans beside the checkout")
    return folder


@pytest.fixture(scope="session")
def real_dicom(data, tmp_path_factory):
    """The two real DICOM downloads, unpacked. Shared between tests, so read only."""
    folder = tmp_path_factory.mktemp("real")
    for name in ("LIDC-IDRI-0001", "Lung_Dx-A0001"):
        with zipfile.ZipFile(data / "dicom" / f"{name}.zip") as archive:
            archive.extractall(folder / name)
    return folder
