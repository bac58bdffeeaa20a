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
ARCHIVES = (".zip", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst", ".tar", ".tgz", ".7z", ".rar")
OTHER_PACKED = (".gz", ".bz2", ".xz", ".zst", ".iso", ".dmg", ".001", ".zipx", ".lnk")
UNREAD_VOLUMES = (".npy", ".npz", ".h5", ".hdf5", ".mat", ".mnc", ".mgz", ".vti", ".vtk", ".vol")
UNFINISHED = (".part", ".partial", ".crdownload", ".filepart", ".download", ".icloud")
DOCUMENTS = (
    *(".csv", ".tsv", ".txt", ".md", ".json", ".xml", ".log", ".pdf"),
    *(".xlsx", ".xlsm", ".xls", ".ods", ".docx", ".odt", ".pptx"),
)
OF_A_SCAN = (
    *(end for ends in VOLUMES.values() for end in ends),
    *(*PAIRED_HEADERS, *DICOM, *ARCHIVES),
)
_OF_DATA = (*OF_A_SCAN, *RAW_VOXELS, *UNREAD_VOLUMES, *OTHER_PACKED)


def bare(name: str, extensions: tuple[str, ...] = OF_A_SCAN) -> str:
    """The name without its extension, if that is one of these and not all there is."""
    if not (lower := name.lower()).endswith(extensions):
        return name
    return name[: -len(next(filter(lower.endswith, extensions)))] or name


def stem(name: str) -> str:
    """The name without the extension of any data file, even one that is still being copied."""
    return bare(bare(name, UNFINISHED), _OF_DATA)


def is_document(name: str) -> bool:
    """A table or text, packed or not."""
    return bare(name, OTHER_PACKED).lower().endswith(DOCUMENTS)


def may_be_a_scan(name: str) -> bool:
    """Whether a scan's file could have this name. DICOM files often have no extension."""
    suffix = name.rpartition(".")[2] if "." in name else ""
    if is_document(name) or name.startswith("."):
        return name.endswith(".icloud")
    notice = name.isalpha() and name.isupper()  # LICENSE, LOCKFILE
    return stem(name) != name or suffix.isdigit() or not (suffix or notice)
