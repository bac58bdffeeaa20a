import numpy as np
import pytest
import torch
from monai import transforms

import ctsel as api
from tests.commands import ctsel, write_phantom


@pytest.mark.parametrize("method", ["ess", "si"])
def test_a_run_is_a_dataset(workdir, method):
    scans = [write_phantom(f"scans/{seed}.nii", seed).scan for seed in range(2)]
    ctsel("compress", "scans", "--method", method, "-m", 4, "--format", "none")
    dataset = api.RunDataset()
    (batch,) = torch.utils.data.DataLoader(dataset, batch_size=2)
    assert batch["id"] == ["0", "1"]
    assert np.array_equal(
        batch["image"], [api.compress(scan, method, 4).pixels() for scan in scans]
    )
    write_phantom("scans/1.nii", 5)
    with pytest.raises(api.ScanError, match="changed"):
        api.RunDataset()[1]


def test_a_training_run_brings_its_labels(trained):
    dataset = api.RunDataset(1, trained / "ctsel.db")
    assert dataset.classes == ["normal", "ill"]
    assert all(item["id"].startswith(dataset.classes[item["label"]]) for item in dataset)


@pytest.mark.parametrize("axes", [None, "RAS", "SPL"])
def test_the_transform_works_in_a_monai_compose(workdir, axes):
    write_phantom("a.nii", 0, lesions="nodule")
    expected = api.compress(api.read("a.nii"), "focus", 4)
    loading = (
        [
            transforms.LoadImaged("image", ensure_channel_first=True),
            transforms.Orientationd("image", axes, labels=None),
        ]
        if axes
        else []
    )
    compose = transforms.Compose(
        [
            *loading,
            api.Compress("focus", 4),
            transforms.ScaleIntensityd("image", None, None, factor=1),
        ]
    )
    item = compose({"image": "a.nii", "label": 1})
    assert item["label"] == 1
    assert np.array_equal(item["image"][0].permute(2, 1, 0), 2 * expected.pixels())
    assert np.allclose(
        np.diag([-1, -1, 1, 1]) @ item["image"].affine.numpy(), expected.affine, atol=1e-3
    )


def test_the_transform_refuses_scaled_intensities(workdir):
    write_phantom("a.nii", 0)
    with pytest.raises(api.UsageError, match="Hounsfield"):
        api.Compress("ess")(transforms.ScaleIntensity()(transforms.LoadImage()("a.nii")))


def test_a_dataloaders_worker_keeps_off_the_gpu(workdir, monkeypatch):
    write_phantom("a.nii", 0)
    expected = api.Compress("css", 4, device="cpu")("a.nii")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    (image,) = torch.utils.data.DataLoader(
        ["a.nii"],
        None,
        collate_fn=api.Compress("css", 4),
        num_workers=1,
        multiprocessing_context="fork",
    )
    assert torch.equal(image, expected)
