"""A model on disk: a folder with its card, model.json, and weights.safetensors.

The types here are the stored format, so no name in them may change without a new `FORMAT`.
"""

import json
import shutil
from hashlib import file_digest
from pathlib import Path
from secrets import token_hex
from typing import Literal, NotRequired, TypedDict

import numpy as np

from ctsel.digest import digest
from ctsel.errors import CtselError, UsageError
from ctsel.files import replacing
from ctsel.pipeline.recipe import Arguments
from ctsel.screening.metrics import auc_interval, measure

FORMAT = 2
CARD, WEIGHTS = "model.json", "weights.safetensors"

StoredBand = dict[Literal["low", "high"], float]


class StoredJudge(TypedDict):
    classes: list[str]
    calibration: dict[Literal["slope", "offset"], float]
    band: StoredBand
    kinds: list[str]
    fewest_slices: int
    max_step_mm: NotRequired[float]


class Sample(TypedDict):
    """A probability for each patient that a model never trained on, and their scans' keys."""

    ill: list[float]
    well: list[float]
    keys: list[str]


class Promise(TypedDict):
    """The rates that the band bounds, and how many patients each rests on."""

    max_miss: float | None
    max_false_alarm: float | None
    ill: int
    well: int


class Validation(TypedDict):
    """How the model's training did on patients that it had not seen, with the 95% interval."""

    auc: float
    auc_low: float
    auc_high: float
    shortcut_auc: float | None
    patients: int


class Card(TypedDict):
    format: int
    ctsel: str
    sha256: str  # of the weights
    classifier: str
    packages: dict[str, str]  # the version of each plug-in's package
    revisions: dict[str, str]  # of each plug-in, by kind and name
    validation: Validation | None
    recipe: Arguments
    size: int
    features: str | None  # the classifier's encoder
    features_share_weights: bool  # whether the recipe's weights are that encoder's too
    encoder_hashes: dict[str, str]
    width: int
    judge: StoredJudge
    training_scans: list[list[str]]  # each one's key and likeness
    held_out: Sample
    promise: NotRequired[Promise]
    band_keys: NotRequired[list[str]]  # of the scans that set the band


def require_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists already. Choose another --out, or delete it.")


def write_model(folder: Path, card: Card, weights: bytes) -> None:
    """All of it or nothing."""
    require_free(folder)
    partial = folder.with_name(f".partial-{token_hex(6)}")
    try:
        partial.mkdir(parents=True)
        (partial / WEIGHTS).write_bytes(weights)
        write_card(partial, card)
        partial.replace(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_card(folder: Path, card: Card) -> None:
    with replacing(folder / CARD) as partial:
        partial.write_text(json.dumps({**card, "checksum": _checksum(card)}, indent=1))


def read_card(folder: Path) -> Card:
    """The card, once it and the weights are known to be as they were written."""
    if not ((folder / CARD).exists() or (folder / WEIGHTS).exists()):
        raise UsageError(
            f"There is no model at {folder}. Give the folder that `ctsel train` wrote."
        )
    try:
        card = json.loads((folder / CARD).read_bytes())
        if card["format"] > FORMAT:
            raise CtselError(
                f"The model {folder} was written by a newer ctsel. Upgrade ctsel to use it."
            )
        if card["checksum"] != _checksum(card):
            raise ValueError(f"{CARD} has been changed")
        with (folder / WEIGHTS).open("rb") as file:
            if file_digest(file, "sha256").hexdigest() != card["sha256"]:
                raise ValueError(f"{WEIGHTS} does not match its checksum")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise CtselError(
            f"The model {folder} is damaged ({type(error).__name__}: {error}). "
            "Copy it again, or train a new one."
        ) from error
    return card if card["format"] == FORMAT else _from_format_1(card)


def _from_format_1(card: Card) -> Card:
    """It knows no revisions, and of its validation only the held-out probabilities."""
    ill, well = card["held_out"]["ill"], card["held_out"]["well"]
    card |= {"format": FORMAT, "revisions": {}, "validation": None, "features_share_weights": True}
    if ill and well:
        is_ill, probability = np.arange(len(ill + well)) < len(ill), np.array(ill + well)
        auc = measure(is_ill, probability)["auc"] or 0
        low, high = auc_interval(auc, len(ill), len(well))
        card["validation"] = Validation(
            auc=auc, auc_low=low, auc_high=high, shortcut_auc=None, patients=len(is_ill)
        )
    return card


def _checksum(card: Card) -> str:
    content = {name: value for name, value in card.items() if name != "checksum"}
    return digest(content)
