"""A screened scan's folder of exports. It is named for the result, so nothing is ever replaced."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ctsel.errors import ScanError, is_expected
from ctsel.exports.output import KEY_IMAGES, file_names
from ctsel.exports.screened import RESEARCH, Screened
from ctsel.scans.discovery.walk import OUTPUT_MARKER
from ctsel.scans.scan import Scan
from ctsel.store.rows import FINDING_FACTS, picked

SEGMENTATION, REPORT, LEGEND = "segmentation.dcm", "report.dcm", "result.json"


def unfit(format: str, scan: Scan) -> str | None:
    """Why such a scan never gets this export."""
    if format == "dicom" and scan.format != "dicom":
        return "it is not DICOM, so it has no study to add to"
    if format == "slicer" and scan.affine is None:
        return "it has no geometry, so its findings have no position"
    return None


def dicom_files(folder: Path) -> list[Path]:
    """The DICOM exports in a scan's folder, each after those that it refers to."""
    names = (SEGMENTATION, REPORT, f"{KEY_IMAGES}*.dcm")
    return [file for name in names for file in sorted(folder.glob(name))]


def write_exports(
    screened: Screened, formats: Sequence[str], root: Path, scratch: Path
) -> tuple[Path, dict[str, str]]:
    """The folder, and by format why it failed. A failed one leaves no file, and stops no other."""
    folder, faults = root / f"{file_names([screened.scan.id])[0]}-{screened.id[:10]}", {}
    scratch.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=scratch) as name:
        (stage := Path(name, "whole")).mkdir()
        (stage / OUTPUT_MARKER).touch()
        _write_legend(screened, stage / LEGEND)
        for format in formats:
            (part := Path(name, format)).mkdir()
            try:
                _write(format, screened, part)
            except ScanError as error:
                faults[format] = str(error)
            except Exception as error:
                if is_expected(error):
                    raise
                # Its text may quote a header, and so a patient's name.
                faults[format] = f"it met an unexpected {type(error).__name__}."
            else:
                _add(part, stage)
        if folder.exists():
            _add(stage, folder)
        else:
            stage.rename(folder)
    return folder, faults


def _write(format: str, screened: Screened, folder: Path) -> None:
    if format == "nifti":
        from ctsel.exports.label_map import write
    elif format == "slicer":
        from ctsel.exports.markups import write
    else:
        from ctsel.exports.dicom.documents import write
    write(screened, folder)


def _add(files: Path, folder: Path) -> None:
    """What lies there already is this same result, or someone's edit of it."""
    for file in list(files.iterdir()):
        if not (folder / file.name).exists():
            file.rename(folder / file.name)


def _write_legend(screened: Screened, path: Path) -> None:
    legend = {
        "id": screened.scan.id,
        **picked(screened.verdict._asdict(), "decision", "reason", "note"),
        "probability": screened.probability,
        "opacity": screened.found.opacity,
        "findings": [
            {"label": n, **picked(f, *FINDING_FACTS)} for n, f in screened.findings.items()
        ],
        "notice": RESEARCH,
    }
    path.write_text(json.dumps(legend, indent=1))
