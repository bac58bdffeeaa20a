"""Read the headers of some files of one folder. This is the job that workers run."""

import errno
import re
from collections import Counter
from dataclasses import dataclass, field

from isal import isal_zlib

from ctsel.errors import ScanError
from ctsel.scans.discovery.walk import ZIP_MAGIC, Listing
from ctsel.scans.formats import extensions
from ctsel.scans.formats.dicom.file import HEAD_BYTES, has_magic, starts_with_element
from ctsel.scans.formats.dicom.survey import DicomSurvey, Other, Part
from ctsel.scans.formats.folder import Folder
from ctsel.scans.formats.inflate import GZIP_MAGIC
from ctsel.scans.formats.stacks import image
from ctsel.scans.formats.stacks.stack import Images
from ctsel.scans.formats.volumes.nifti_header import HEADER_BYTES, is_nifti
from ctsel.scans.formats.volumes.volume import volume_entry
from ctsel.scans.options import ReadOptions
from ctsel.scans.problem import Entry, NotAScan, Unopened, cause, unreadable

GZIP_WINDOW = 31
ARCHIVE_MAGIC = (
    ZIP_MAGIC,
    GZIP_MAGIC,
    b"7z\xbc\xaf",
    b"Rar!",
    b"BZh",
    b"\xfd7zXZ",
    b"\x28\xb5\x2f\xfd",
)
NOTICE = re.compile(r"\w+file|(md5|sha\d*|check)sums?|readme|licen[cs]e|changelog|notes", re.I)
OWN_EXTENSIONS = (".ctsel", ".safetensors")
SIDECAR = re.compile(rb'{\s*"id": .*\s*"key": "[0-9a-f]{32}",\s*"n_slices"')
DOCUMENT_MAGIC = (b"<?xml", b"\xef\xbb\xbf<", b"%PDF", b"GIF8")


@dataclass
class Survey:
    files: list[Entry] = field(default_factory=list)
    """Volumes and archives."""
    parts: list[Part] = field(default_factory=list)
    orphans: list[str] = field(default_factory=list)
    """Why each DICOM file cannot be read whose series is unknown."""
    images: Images = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)
    """Files of no known format, each with what to say if it turns out to be a damaged slice."""
    own_output: bool = False
    """Whether a sidecar, a model or a cache entry lies among them."""
    dead_links: dict[str, bool] = field(default_factory=dict)
    """Those of `unknown` that lead nowhere, and whether each leads to itself."""
    skipped: Counter[str] = field(default_factory=Counter)
    others: Counter[Other] = field(default_factory=Counter)

    def absorb(self, other: "Survey") -> None:
        self.files += other.files
        self.parts += other.parts
        self.orphans += other.orphans
        self.images |= other.images
        self.dead_links |= other.dead_links
        self.own_output |= other.own_output
        self.unknown |= other.unknown
        self.skipped += other.skipped
        self.others += other.others


def survey(job: tuple[Listing, ReadOptions]) -> Survey:
    (folder, names), options = job
    dicom = DicomSurvey(folder)
    found = Survey(orphans=dicom.orphans, others=dicom.others)
    for name in names:
        try:
            _add(found, dicom, folder, name, options)
        except NotAScan as error:
            found.skipped[str(error)] += 1
        except Exception as error:
            reason = str(error if isinstance(error, ScanError) else unreadable(name, cause(error)))
            if name.lower().endswith(extensions.IMAGES):
                found.images[name] = reason
            elif format := _format_by_name(name):
                found.files.append(
                    Entry(folder.path / name, format, ScanError(reason), one_file=True)
                )
            elif isinstance(error, OSError) and error.errno in (errno.ENOENT, errno.ELOOP):
                found.unknown[name] = reason
                found.dead_links[name] = error.errno == errno.ELOOP
            else:
                found.orphans.append(reason)
    found.parts = dicom.parts()
    return found


def _add(
    found: Survey, dicom: DicomSurvey, folder: Folder, name: str, options: ReadOptions
) -> None:
    with folder.open(name) as stream:
        head = stream.read(HEAD_BYTES)
        raw = name.lower().endswith(extensions.RAW_VOXELS)  # Bare voxels may start like anything.
        if has_magic(head) or (starts_with_element(head) and not raw):
            dicom.add(name, stream, head)
        elif image.image_format(head) and not raw:
            found.images[name] = image.read_header(name, stream, head, folder.stamp(name)[0])
        elif format := _format_by_content(head) or _format_by_name(name):
            found.files.append(volume_entry(folder, name, format, options))
        elif name.lower().endswith(extensions.IMAGES):
            raise ValueError("it is no image" if head else "it is empty")
        elif not raw and _is_archive(name, head):
            error = Unopened("an archive that is not read in place, and must be unpacked first")
            found.files.append(Entry(folder.path / name, "", error, one_file=True))
        elif name.endswith(OWN_EXTENSIONS) or SIDECAR.match(head):
            found.own_output = True
            found.unknown[name] = ""
        elif head.startswith(DOCUMENT_MAGIC) or NOTICE.fullmatch(name):
            found.unknown[name] = ""
        else:
            why = "it has no DICOM header" if head else "it is empty"
            found.unknown[name] = str(unreadable(name, why))


def _is_archive(name: str, head: bytes) -> bool:
    if extensions.is_document(name):
        return False
    packed = head.startswith(ARCHIVE_MAGIC) or head[257:262] == b"ustar"
    return name.lower().endswith(extensions.ARCHIVES) or (packed and extensions.may_be_a_scan(name))


def _format_by_content(head: bytes) -> str | None:
    if head.startswith(GZIP_MAGIC):
        head = isal_zlib.decompressobj(GZIP_WINDOW).decompress(head, HEADER_BYTES)
    if is_nifti(head):
        return "nifti"
    if head.startswith(b"NRRD000"):
        return "nrrd"
    return "metaimage" if head.startswith((b"ObjectType =", b"NDims =")) else None


def _format_by_name(name: str) -> str | None:
    return next((f for f, ends in extensions.VOLUMES.items() if name.lower().endswith(ends)), None)
