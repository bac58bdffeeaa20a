"""Putting a received object on disk for good, under a name that its sender cannot choose."""

import io
import secrets
import shutil
from hashlib import sha256
from pathlib import Path

from ctsel.digest import digest
from ctsel.errors import ScanError
from ctsel.files import replacing, sync
from ctsel.scans.formats.dicom.survey import series_in

PRIVATE = 0o700


class Filing:
    def __init__(self, folder: Path, own: Path) -> None:
        """`own` is a folder on the same disk, in which nobody looks for scans."""
        self.folder, self._scratch = folder, own / "incoming"
        shutil.rmtree(self._scratch, ignore_errors=True)  # none of it was acknowledged
        self._scratch.mkdir()
        # Paths are recorded, so without a secret they would confirm a guess at a patient's name.
        if not (secret := own / "salt").exists():
            with replacing(secret) as partial:
                partial.write_text(secrets.token_hex())
                sync(partial)
        self._salt = secret.read_text()

    def store(self, content: bytes) -> Path:
        """A file is named for its content: a repeat is the same file, and none replaces another."""
        if (series := series_in(io.BytesIO(content), len(content))) is None:
            raise ScanError("it names no study or series, or its header is damaged")
        study = self.folder / digest([self._salt, series.study, series.patient, series.person], 16)
        folder = study / digest([series.uid, series.number], 12)
        path = folder / f"{sha256(content).hexdigest()[:32]}.dcm"
        if not (path.exists() and path.read_bytes() == content):
            partial = self._scratch / secrets.token_hex()
            try:
                partial.write_bytes(content)
                sync(partial)
                self.folder.mkdir(PRIVATE, exist_ok=True)
                folder.mkdir(parents=True, exist_ok=True)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        # All of them each time: whoever made a folder may not have come this far.
        sync(folder, study, self.folder, self.folder.parent)
        return path
