"""A ZIP archive's members, from a directory that is known to be whole."""

import os
import zipfile
from collections import Counter
from functools import lru_cache
from typing import IO

from ctsel.errors import ScanError
from ctsel.scans.limits import MAX_FILE_BYTES

METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
OTHER_METHODS = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
ENCRYPTED = 0x1
END_RECORD, END_BYTES, MAX_COMMENT_BYTES = b"PK\x05\x06", 22, 0xFFFF
COUNT_AT, COUNT_ELSEWHERE = slice(10, 12), 0xFFFF


class Archive:
    def __init__(self, path: str) -> None:
        self.file = zipfile.ZipFile(path)
        listed = self.file.infolist()
        # Some Windows programs part folders with backslashes.
        self.members = {member.filename.replace("\\", "/"): member for member in listed}
        if _stated_count(path) not in (len(listed) % 2**16, COUNT_ELSEWHERE):
            raise zipfile.BadZipFile("its directory is damaged, and lists only some of its files")
        # A damaged name makes a file a double, a folder, or the only one in its folder.
        crowd = Counter(name.rpartition("/")[0] for name in self.members)
        usual = {
            m
            for name, m in self.members.items()
            if name[-1:] != "/" and crowd[name.rpartition("/")[0]] > 1
        }
        for member in listed:
            if member.file_size and member not in usual and not _obstacle(member):
                self.file.open(member).close()  # This compares the name with the file's own copy.

    def open(self, name: str) -> IO[bytes]:
        member = self.members[name]
        if obstacle := _obstacle(member):
            raise ScanError(f"{name.rpartition('/')[2]} {obstacle}")
        return self.file.open(member)


def _obstacle(member: zipfile.ZipInfo) -> str:
    if member.file_size > MAX_FILE_BYTES:
        return f"unpacks to more than the limit of {MAX_FILE_BYTES >> 30} GiB."
    if member.flag_bits & ENCRYPTED:
        return "is locked with a password. Unpack the archive first."
    if member.compress_type not in METHODS:
        method = OTHER_METHODS.get(member.compress_type, f"method {member.compress_type}")
        return f"is packed with {method}, which is not read in place. Unpack the archive first."
    return ""


def open_archive(path: str) -> Archive:
    # Keyed by process, because a forked worker would share the file's read position.
    status = os.stat(path)  # noqa: PTH116
    return _open_archive(path, status.st_size, status.st_ctime_ns, os.getpid())


@lru_cache(maxsize=4)
def _open_archive(path: str, *_identity: int) -> Archive:
    return Archive(path)


def _stated_count(path: str) -> int:
    """How many members the archive's last record promises; zipfile does not compare."""
    with open(path, "rb") as stream:  # noqa: PTH123
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - END_BYTES - MAX_COMMENT_BYTES))
        tail = stream.read()
    record = tail[tail.rindex(END_RECORD, 0, len(tail) - END_BYTES + len(END_RECORD)) :]
    return int.from_bytes(record[COUNT_AT], "little")
