import importlib
import os
import shutil
import sqlite3
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest
from hypothesis import settings

from ctsel.extension.registry import registry
from tests.commands import ctsel, write_phantom

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # as the command line does
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded_torch():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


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


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty working folder, with a cache of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CTSEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("CTSEL_DB", raising=False)
    return tmp_path


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make a one-module plug-in package visible, here and to child processes."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)

    def write(package, source, version="1.0"):
        (site / f"{package}.py").write_text(textwrap.dedent(source))
        info = site / f"{package}.dist-info"
        info.mkdir(exist_ok=True)
        (info / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
        (info / "entry_points.txt").write_text(f"[ctsel]\n{package} = {package}\n")
        sys.modules.pop(package, None)
        importlib.invalidate_caches()
        registry.cache_clear()

    yield write
    for module in site.glob("*.py"):
        sys.modules.pop(module.stem, None)
    registry.cache_clear()


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """24 normal and 24 diffusely ill phantoms in class folders. Read only."""
    folder = tmp_path_factory.mktemp("cohort")
    for seed in range(48):
        label, lesions = ("ill", "diffuse") if seed % 2 else ("normal", "none")
        write_phantom(folder / label / f"{seed:03}.nii", seed, lesions=lesions)
    return folder


@pytest.fixture(scope="session")
def trained(cohort, tmp_path_factory):
    """A folder with the database, cache and model of one training on `cohort`. Read only."""
    folder = tmp_path_factory.mktemp("trained")
    places = ["--db", folder / "ctsel.db", "--cache", folder / "cache", "--out", folder / "model"]
    ctsel(
        "train",
        cohort,
        "--classifier",
        "frozen-attention",
        "--method",
        "ess",
        "-m",
        8,
        "--range",
        "lungs",
        *places,
    )
    return folder


@pytest.fixture
def model(workdir, trained):
    """A copy of the trained model and its database."""
    shutil.copytree(trained / "model", "model")
    content = Path(shutil.copy(trained / "ctsel.db", "ctsel.db"))
    with sqlite3.connect(content) as connection:
        connection.execute(
            "update runs set details = json_set(details, '$.model', ?)", [str(workdir / "model")]
        )
    connection.close()
    return "model"
