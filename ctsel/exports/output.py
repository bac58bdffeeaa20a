"""Putting a scan's files into the output folder, whole.

Nothing is ever replaced but what ctsel wrote for the same source and recipe, and nobody has edited.
"""

import json
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import file_digest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import xxhash

from ctsel.digest import digest
from ctsel.errors import ScanError
from ctsel.files import replacing
from ctsel.pipeline.compressed import Compressed
from ctsel.pipeline.recipe import Recipe
from ctsel.scans.discovery.walk import OUTPUT_MARKER
from ctsel.scans.scan import Scan

PREVIEWS = "previews"
RECEIPTS = ".ctsel-receipts"
KEY_IMAGES = "key-images"  # carries its time of making, so it differs between equal results
MAX_NAME_BYTES = 160

Hashes = dict[str, str]
"""Of files, by their path in the output folder."""


def file_names(ids: Sequence[str]) -> list[str]:
    """For each scan id a name that is safe, and distinct even where case is ignored."""
    names = [re.sub(r"^[.-]|[^\w.+-]", "_", scan_id) for scan_id in ids]
    names = [name.encode()[-MAX_NAME_BYTES:].decode(errors="ignore").strip(".") for name in names]
    uses = Counter(name.casefold() for name in [*names, PREVIEWS, ""])
    return [
        name if uses[name.casefold()] == 1 else f"{name}-{digest(scan_id, 8)}"
        for name, scan_id in zip(names, ids, strict=True)
    ]


class Origin(NamedTuple):
    """What an output was made from."""

    lineage: str
    """Its source and recipe. It stays the same when a DICOM series grows or is edited."""
    key: str

    @classmethod
    def of(cls, scan: Scan, name: str, recipe: Recipe) -> "Origin":
        path = scan.path.resolve()
        # Without a UID, other content at the same path may be another patient's.
        source: list[object] = [path, name, scan.key]
        if scan.series_uid:  # at first it may be one file, and its name may change with the cohort
            source = [path.parent if path.is_file() else path, scan.series_uid]
        if scan.format == "dicom":
            source += [scan.patient, scan.study, scan.series]
        return cls(digest([source, recipe.identity], 32), scan.key)


@contextmanager
def staged(scratch: Path, folder: Path, origin: Origin | None = None) -> Iterator[Path]:
    """A folder to write in. Its content then moves to `folder`, sidecars last, or none does.

    If the scan has changed since an earlier output of this `origin`, all of that output goes.
    """
    scratch.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=scratch) as name:
        yield (stage := Path(name))
        new = {f.relative_to(stage).as_posix(): _hash(f) for f in _files(stage)}
        receipt = origin and folder / RECEIPTS / f"{origin.lineage}.txt"
        key, own = _read_receipt(receipt, folder) if receipt else ("", {})
        edited = any(own[n] != new[n] for n in own.keys() & new.keys() if not _is_dated(n))
        outdated = origin and (edited or key != origin.key)
        stale, kept = (own, {}) if outdated else ({}, own)
        _check_room(stage, folder, new, stale)
        _remove(folder, stale)
        if origin and receipt:  # before the files, so that those of a killed run are known
            added = {n: hashed for n, hashed in new.items() if not (folder / n).exists()}
            with replacing(receipt) as partial:
                partial.write_text(json.dumps({"key": origin.key, "files": kept | added}))
        _move(stage, folder)


def write_sidecar(path: Path, compressed: Compressed, recipe: Recipe) -> None:
    scan = compressed.scan
    facts = {
        "id": scan.id,
        "key": scan.key,
        "n_slices": len(scan),
        **{name: getattr(recipe, name) for name in ("method", "m", "range", "options", "seed")},
        "encoder": compressed.encoder,
        "windowed": scan.windowed,
        "indices": compressed.indices,
        "positions_mm": compressed.positions_mm,
        "places": compressed.places,
        "reasons": compressed.reasons,
    }
    path.write_text(json.dumps(facts, indent=1, default=str))


def _files(folder: Path) -> list[Path]:
    return [file for file in folder.rglob("[!.]*") if not file.is_dir()]


def _hash(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return file_digest(file, xxhash.xxh3_128).hexdigest()


def _is_dated(name: str) -> bool:
    return Path(name).match(f"*/{KEY_IMAGES}*.dcm")


def _read_receipt(receipt: Path, folder: Path) -> tuple[str, Hashes]:
    """The scan's key at the time, and the files that still are as ctsel wrote them."""
    try:
        written = json.loads(receipt.read_bytes())
    except (FileNotFoundError, ValueError):
        return "", {}
    files = written["files"].items()
    return written["key"], {n: hashed for n, hashed in files if _hash(folder / n) == hashed}


def _check_room(stage: Path, folder: Path, new: Hashes, stale: Hashes) -> None:
    """Whatever stays where the new files go must equal them. Only the previews share a folder."""
    places = [folder / name for name in new]
    for entry in stage.iterdir():
        if entry.is_dir() and entry.name != PREVIEWS:
            target = folder / entry.name
            places += _files(target) if target.is_dir() else [target]
    for place in places:
        name = place.relative_to(folder).as_posix()
        if name in stale or not place.exists():
            continue
        if name not in new or (_hash(place) != new[name] and (stale or not _is_dated(name))):
            raise ScanError(
                f"{place} exists and holds something else than an earlier result of this scan "
                "and these options. Choose another --out, or delete it."
            )


def _remove(folder: Path, stale: Hashes) -> None:
    for name in sorted(stale, key=lambda name: not name.endswith(".json")):
        (folder / name).unlink()
    for inner in {(folder / name).parent for name in stale} - {folder, folder / PREVIEWS}:
        if [entry.name for entry in inner.iterdir()] == [OUTPUT_MARKER]:
            shutil.rmtree(inner)


def _move(stage: Path, folder: Path) -> None:
    for entry in sorted(stage.iterdir(), key=lambda entry: entry.suffix == ".json"):
        if not (target := folder / entry.name).exists():
            entry.rename(target)
        elif entry.is_dir():
            _move(entry, target)
