"""The built-in model: `focus`, and the `findings` classifier as it starts out."""

from importlib.metadata import version

from ctsel.classifiers.signs import starting_weights
from ctsel.digest import digest
from ctsel.extension.measures import MEASURES
from ctsel.screening.card import FORMAT, Card, Validation

NAME = "built-in"
SCOPE = (
    "The built-in model looks for nodules from 6 mm, masses, consolidation and ground glass, and "
    "for nothing else, such as emphysema, effusion, pneumothorax or disease outside the lungs. "
    "It is not validated on a real cohort."
)
KINDS = ["8-bit", "Hounsfield", "lung-masked 8-bit"]
FEWEST_SLICES, MAX_STEP_MM = 48, 8.0
# Semi-synthetic; docs/accuracy.md has the method.
VALIDATION = Validation(auc=0.96, auc_low=0.78, auc_high=0.99, shortcut_auc=0.5, patients=13)


def built_in_card() -> Card:
    return Card(
        format=FORMAT,
        ctsel=version("ctsel"),
        sha256=digest(starting_weights(2)),
        classifier="findings",
        packages={},
        revisions={},
        validation=VALIDATION,
        recipe={"method": "focus", "m": 16, "range": "lungs", "weights": None, "options": {}},
        size=0,
        features=None,
        features_share_weights=False,
        encoder_hashes={},
        width=len(MEASURES),
        judge={
            "classes": ["negative", "positive"],
            "calibration": {"slope": 1, "offset": 0},
            "band": {"low": 0.25, "high": 0.6},
            "kinds": KINDS,
            "fewest_slices": FEWEST_SLICES,
            "max_step_mm": MAX_STEP_MM,
        },
        training_scans=[],
        held_out={"ill": [], "well": [], "keys": []},
    )
