"""Small scans in each format, written without ctsel's own code."""

import copy
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, ExplicitVRLittleEndian, generate_uid


def chest(n=12, rows=40, columns=48, seed=0):
    """Noisy Hounsfield units, head first: a body, and two unequal lungs that widen downward."""
    y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    pixels = np.full((n, rows, columns), -1000)
    pixels[:, (x / 0.92) ** 2 + (y / 0.8) ** 2 < 1] = 40
    for image, t in zip(pixels, np.linspace(0, 1, n), strict=True):
        for side, size in ((-1, 1), (1, 0.85)):
            across = (x - side * (0.25 + 0.2 * t)) / (size * (0.15 + 0.12 * t))
            image[across**2 + ((y - 0.1 * t) / (size * (0.25 + 0.2 * t))) ** 2 < 1] = -850
    return (pixels + np.random.default_rng(seed).integers(-24, 25, pixels.shape)).astype(np.int16)


def dicom_slices(pixels, *, spacing_mm=(2.5, 0.8, 0.7), z=None, **tags):
    """One data set a slice, from z = 0 down unless `z` is given. `tags` are set on each."""
    step, *pixel_spacing = spacing_mm
    shared = {
        "SOPClassUID": CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "StudyInstanceUID": generate_uid(),
        "SeriesInstanceUID": generate_uid(),
        "FrameOfReferenceUID": generate_uid(),
        "PatientID": "",
        "PatientName": "",
        "SeriesNumber": 1,
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": pixel_spacing,
        "SliceThickness": step,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "Rows": pixels.shape[1],
        "Columns": pixels.shape[2],
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        "RescaleIntercept": -1024,
        "RescaleSlope": 1,
    }
    slices = []
    for i, image in enumerate(pixels):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        own = {
            "SOPInstanceUID": generate_uid(),
            "InstanceNumber": i + 1,
            "ImagePositionPatient": [0, 0, round(float(-step * i if z is None else z[i]), 4)],
            "PixelData": (image + 1024).astype("<i2").tobytes(),
        }
        dataset.update(shared | own | tags)
        slices.append(dataset)
    return slices


def save_dicom(folder, slices, name="{:04}.dcm"):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for i, dataset in enumerate(slices):
        dataset.save_as(folder / name.format(i), enforce_file_format=True)
    return folder


def write_dicom(folder, pixels, *, name="{:04}.dcm", **options):
    """A CT series of these Hounsfield units; see `dicom_slices` for the options."""
    return save_dicom(folder, dicom_slices(pixels, **options), name)


def nifti_image(pixels, spacing_mm=(2.5, 0.8, 0.7)):
    """The geometry that `dicom_slices` gives, in RAS."""
    step, row, column = spacing_mm
    return nibabel.Nifti1Image(pixels.T, np.diag([-column, -row, -step, 1]), dtype=pixels.dtype)


def write_nifti(path, pixels, spacing_mm=(2.5, 0.8, 0.7)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nifti_image(pixels, spacing_mm).to_filename(path)
    return Path(path)


def windowed(pixels):
    return np.rint(np.clip((pixels + 1350) / 1500, 0, 1) * 255).astype(np.uint8)


def write_stack(folder, pixels, name="{:04}.png", *, first=0, mode=None):
    """Numbered images. Hounsfield units (int16) are written in the lung window."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for i, image in enumerate(windowed(pixels) if pixels.dtype == np.int16 else pixels, first):
        picture = Image.fromarray(image)
        (picture.convert(mode) if mode else picture).save(folder / name.format(i))
    return folder


def enhanced(slices):
    """These slices as one Enhanced CT file."""

    def moved(source, **macros):
        group = Dataset()
        for macro, keywords in macros.items():
            item = Dataset()
            item.update({keyword: source[keyword].value for keyword in keywords})
            setattr(group, macro, [item])
        return group

    shared = {
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
        "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
    }
    own = {
        "PlanePositionSequence": ["ImagePositionPatient"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
    }
    whole = copy.deepcopy(slices[0])
    whole.SOPClassUID = EnhancedCTImageStorage
    whole.NumberOfFrames = len(slices)
    whole.SharedFunctionalGroupsSequence = [moved(whole, **shared)]
    whole.PerFrameFunctionalGroupsSequence = [moved(dataset, **own) for dataset in slices]
    whole.PixelData = b"".join(dataset.PixelData for dataset in slices)
    for keywords in (shared | own).values():
        for keyword in keywords:
            delattr(whole, keyword)
    return whole
