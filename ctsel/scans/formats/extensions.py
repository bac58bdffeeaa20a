"""How the files of each format are named."""

VOLUMES = {
    "nifti": (".nii", ".nii.gz"),
    "nrrd": (".nrrd", ".nhdr"),
    "metaimage": (".mha", ".mhd"),
}
PAIRED_HEADERS = (".hdr", ".hdr.gz")  # NIfTI's, but other programs use the name too
RAW_VOXELS = (".raw", ".zraw", ".img", ".raw.gz", ".img.gz")
DICOM = (".dcm", ".ima", ".dicom")
IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".7z", ".rar")
OF_A_SCAN = (*(end for ends in VOLUMES.values() for end in ends), *PAIRED_HEADERS, *DICOM, ".zip")


def bare(name: str, extensions: tuple[str, ...] = OF_A_SCAN) -> str:
    """The name without its extension, if that is one of these and not all there is."""
    if not (lower := name.lower()).endswith(extensions):
        return name
    return name[: -len(next(filter(lower.endswith, extensions)))] or name
