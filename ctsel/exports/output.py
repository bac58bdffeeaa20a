"""Putting a scan's files into the output folder: whole, and never over something different."""

import filecmp
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ctsel.digest import digest
from ctsel.errors import ScanError
from ctsel.pipeline.compressed import Compressed
from ctsel.pipeline.recipe import Recipe

PREVIEWS = "previews"
KEY_IMAGES = "key-images.dcm"  # carries its time of making, so it differs between equal results
MAX_NAME_BYTES = 160


def file_names(ids: Sequence[str]) -> list[str]:
    """For each scan id a name that is safe, and distinct even where case is ignored."""
    names = [re.sub(r"^[.-]|[^\w.+-]", "_", scan_id) for scan_id in ids]
    names = [name.encode()[-MAX_NAME_BYTES:].decode(errors="ignore").strip(".") for name in names]
    uses = Counter(name.casefold() for name in [*names, PREVIEWS, ""])
    return [
        name if uses[name.casefold()] == 1 else f"{name}-{digest(scan_id, 8)}"
        for name, scan_id in zip(names, ids, strict=True)
    ]


@contextmanager
def staged(scratch: Path, folder: Path) -> Iterator[Path]:
    """A folder to write in. Its content then moves to `folder`, sidecars last, or none does."""
    scratch.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=scratch) as name:
        yield (stage := Path(name))
        entries = sorted(stage.iterdir(), key=lambda entry: entry.suffix == ".json")
        for entry in entries:
            if (target := folder / entry.name).exists() and not _same(entry, target):
                raise ScanError(
                    f"{target} exists and holds something else. Choose another --out, or delete it."
                )
        for entry in entries:
            if not (folder / entry.name).exists():
                entry.rename(folder / entry.name)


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


def _same(new: Path, old: Path) -> bool:
    if new.is_dir() and old.is_dir():
        names = {file.name for file in (*new.iterdir(), *old.glob("[!.]*"))} - {KEY_IMAGES}
        return all(_same(new / name, old / name) for name in names)
    return new.is_file() and old.is_file() and filecmp.cmp(new, old, shallow=False)
