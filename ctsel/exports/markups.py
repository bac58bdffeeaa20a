"""The findings as a 3D Slicer point list."""

import json
from pathlib import Path

from ctsel.exports.screened import RESEARCH, Screened
from ctsel.store.wording import described, likelihood, measured

FILE = "findings.mrk.json"
SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
)


def write(screened: Screened, folder: Path) -> None:
    points = [
        {
            "id": str(number),
            "label": f"{number}: {measured(finding)}",
            "description": f"{described(finding)}, {likelihood(finding)}. {RESEARCH}",
            "position": [round(mm, 3) for mm in finding["position_mm"] or ()],
            "positionStatus": "defined",
            "locked": True,
        }
        for number, finding in screened.findings.items()
    ]
    markup = {
        "type": "Fiducial",
        "name": "ctsel findings (research only)",
        "coordinateSystem": "LPS",
        "coordinateUnits": "mm",
        "controlPoints": points,
        # A ring, since the usual ball would hide a nodule.
        "display": {"glyphType": "Circle2D", "glyphScale": 5.0, "pointLabelsVisibility": True},
    }
    (folder / FILE).write_text(json.dumps({"@schema": SCHEMA, "markups": [markup]}, indent=1))
