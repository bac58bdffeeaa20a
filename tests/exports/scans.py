"""One phantom with a nodule, stored in many ways. Where the nodule lies is known without ctsel."""

import shutil
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ctsel.detection import detector
from ctsel.synthetic.phantom import phantom
from tests.commands import ctsel_json
from tests.writers import dicom_slices

COS, SIN = np.cos(np.radians(15)), np.sin(np.radians(15))
# The axes that are stored in reverse, the order in which they are stored, and the directions of
# (slices, rows, columns) before either.
UPRIGHT = [[0, 0, -1], [0, 1, 0], [1, 0, 0]]
POSES = {
    "head first": ((), (0, 1, 2), UPRIGHT),
    "feet first": ((0, 2), (0, 1, 2), UPRIGHT),
    "prone": ((1, 2), (0, 1, 2), UPRIGHT),
    "on the side": ((1,), (0, 2, 1), UPRIGHT),
    "coronal": ((), (1, 0, 2), UPRIGHT),
    "oblique": ((0,), (0, 1, 2), [[0, -SIN, -COS], [0, COS, -SIN], [1, 0, 0]]),
    "tilted gantry": ((), (0, 1, 2), [[0, 0, -1], [0, COS, -SIN], [1, 0, 0]]),
}


@cache
def ill():
    return phantom(3, lesions="nodule", n_slices=60, size=100)


def posed(pose="head first"):
    """The pixels, the nodule's mask, and the affine from an index of either to LPS."""
    flipped, order, directions = POSES[pose]
    pixels, mask = ill().scan.pixels(), ill().lesions[0].mask()
    affine = np.eye(4)
    affine[:3] = np.column_stack(
        [np.transpose(directions) * ill().scan.spacing_mm, [-170, -90, 40]]
    )
    for axis in flipped:
        affine[:, 3] += affine[:, axis] * (pixels.shape[axis] - 1)
        affine[:, axis] *= -1
    pixels, mask = (np.flip(array, flipped).transpose(order) for array in (pixels, mask))
    return pixels, mask, affine[:, [*order, 3]]


def centre_mm(mask, affine):
    return (affine @ [*np.argwhere(mask).mean(axis=0), 1])[:3]


def slices_of(pose="head first", **tags):
    pixels, _, affine = posed(pose)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    down, across = (affine[:3, 1:3] / spacing[1:]).T.round(6).tolist()
    tags = {"ImageOrientationPatient": across + down, "PatientID": "P1", **tags}
    slices = dicom_slices(pixels, spacing_mm=spacing.round(6).tolist(), **tags)
    for index, dataset in enumerate(slices):
        dataset.ImagePositionPatient = (affine @ [index, 0, 0, 1])[:3].round(4).tolist()
    return slices


def write_volume(path, pose="head first"):
    pixels, _, affine = posed(pose)
    image, axes = sitk.GetImageFromArray(pixels), affine[:3, 2::-1]
    image.SetSpacing(np.linalg.norm(axes, axis=0))
    image.SetDirection((axes / image.GetSpacing()).ravel())
    image.SetOrigin(affine[:3, 3])
    sitk.WriteImage(image, str(path))
    return path


def with_probabilities(monkeypatch, *probabilities):
    """The detector finds its likeliest finding once for each, every time 2 slices lower."""

    def detect(*given, real=detector.detect):
        first = (found := real(*given)).findings[0]
        copies = (
            replace(
                first,
                probability=probability,
                slice_index=first.slice_index + 2 * i,
                first_slice=first.first_slice + 2 * i,
                outline=first.outline.shifted(2 * i),
            )
            for i, probability in enumerate(probabilities)
        )
        return replace(found, findings=tuple(copies))

    monkeypatch.setattr(detector, "detect", detect)


def exported(*arguments, formats=("nifti", "slicer", "dicom"), code=0):
    """The run's summary, with the first scan's folder."""
    flags = [word for format in formats for word in ("--export", format)]
    summary = ctsel_json("triage", *arguments, *flags, code=code)
    output = summary["scans"][0]["output"]
    return summary, output and Path(output)


def check_with_dciodvfy(folder):
    files = list(folder.glob("*.dcm"))
    assert files
    for file in files if shutil.which("dciodvfy") else ():
        verdict = subprocess.run(["dciodvfy", file], capture_output=True).stderr
        assert b"Error" not in verdict, (file, verdict)
        assert any(kind in verdict for kind in (b"Segmentation", b"ComprehensiveSR", b"KeyObject"))
