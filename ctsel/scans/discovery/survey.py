"""Read the headers of some files of one folder. This is the job that workers run."""

import errno
from collections import Counter
from dataclasses import dataclass, field

from isal import isal_zlib

from ctsel.errors import ScanError
from ctsel.scans.discovery.walk import ZIP_MAGIC, Listing
from ctsel.scans.formats import extensions
from ctsel.scans.formats.dicom.file import has_magic, starts_with_element
from ctsel.scans.formats.dicom.survey import DicomSurvey, Part
from ctsel.scans.formats.folder import Folder
from ctsel.scans.formats.inflate import GZIP_MAGIC
from ctsel.scans.formats.stacks import image
from ctsel.scans.formats.stacks.stack import Images
from ctsel.scans.formats.volumes.nifti import HEADER_BYTES, is_nifti
from ctsel.scans.formats.volumes.volume import volume_entry
from ctsel.scans.problem import Entry, NotAScan, cause, unreadable

HEAD_BYTES = 8192  # holds the whole header of most slices
GZIP_WINDOW = 31
ARCHIVE_MAGIC = (ZIP_MAGIC, GZIP_MAGIC, b"7z\xbc\xaf", b"Rar!")
DOCUMENT_MAGIC = (b"<?xml", b"\xef\xbb\xbf<", b"%PDF", b"GIF8")


@dataclass
class Survey:
    volumes: list[Entry] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    orphans: list[str] = field(default_factory=list)
    """Why each DICOM file cannot be read whose series is unknown."""
    images: Images = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)
    """Files of no known format, each with what to say if it turns out to be a damaged slice."""
    skipped: Counter[str] = field(default_factory=Counter)

    def absorb(self, other: "Survey") -> None:
        self.volumes += other.volumes
        self.parts += other.parts
        self.orphans += other.orphans
        self.images |= other.images
        self.unknown |= other.unknown
        self.skipped += other.skipped


def survey(listing: Listing) -> Survey:
    folder, names = listing
    dicom = DicomSurvey(folder)
    found = Survey(orphans=dicom.orphans, skipped=dicom.skipped)
    for name in names:
        try:
            _add(found, dicom, folder, name)
        except NotAScan as error:
            found.skipped[str(error)] += 1
        except ScanError as error:
            found.orphans.append(str(error))
        except Exception as error:
            reason = str(unreadable(name, cause(error)))
            if name.lower().endswith(extensions.IMAGES):
                found.images[name] = reason
            elif format := _format_by_name(name):
                found.volumes.append(Entry(folder.path / name, format, ScanError(reason)))
            elif isinstance(error, OSError) and error.errno in (errno.ENOENT, errno.ELOOP):
                found.unknown[name] = reason  # a link to nowhere
            else:
                found.orphans.append(reason)
    found.parts = dicom.parts()
    return found


def _add(found: Survey, dicom: DicomSurvey, folder: Folder, name: str) -> None:
    with folder.open(name) as stream:
        head = stream.read(HEAD_BYTES)
        raw = name.lower().endswith(extensions.RAW_VOXELS)  # Bare voxels may start like anything.
        if has_magic(head) or (starts_with_element(head) and not raw):
            dicom.add(name, stream, head)
        elif image.image_format(head) and not raw:
            found.images[name] = image.read_header(name, stream, head, folder.stamp(name)[0])
        elif format := _format_by_content(head) or _format_by_name(name):
            found.volumes.append(volume_entry(folder, name, format))
        elif name.lower().endswith(extensions.IMAGES):
            raise ValueError("it is no image" if head else "it is empty")
        elif (
            not raw
            and name.lower().endswith(extensions.ARCHIVES)
            and (head.startswith(ARCHIVE_MAGIC) or head[257:262] == b"ustar")
        ):
            raise NotAScan("an archive that is not read in place; unpack it first")
        elif head.startswith(DOCUMENT_MAGIC):
            found.unknown[name] = ""
        else:
            why = "it has no DICOM header" if head else "it is empty"
            found.unknown[name] = str(unreadable(name, why))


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
