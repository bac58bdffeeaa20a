"""A model on disk: a folder with model.json and weights.safetensors."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import file_digest, sha256
from importlib.metadata import version
from pathlib import Path
from secrets import token_hex
from typing import Any

from ctsel.digest import digest
from ctsel.errors import CtselError, UsageError
from ctsel.files import replacing

FORMAT = 1
CARD, WEIGHTS = "model.json", "weights.safetensors"

Card = dict[str, Any]


@dataclass(frozen=True)
class NetworkFile:
    path: Path
    sha256: str
    classifier: str
    n_classes: int
    width: int


def require_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists already. Choose another --out, or delete it.")


def write_model(folder: Path, card: Mapping[str, Any], weights: bytes) -> None:
    """All of it or nothing."""
    require_free(folder)
    partial = folder.with_name(f".partial-{token_hex(6)}")
    try:
        partial.mkdir(parents=True)
        (partial / WEIGHTS).write_bytes(weights)
        stamp = {"format": FORMAT, "ctsel": version("ctsel"), "sha256": sha256(weights).hexdigest()}
        write_card(partial, {**stamp, **card})
        partial.replace(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_card(folder: Path, card: Mapping[str, Any]) -> None:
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
    return card


def _checksum(card: Mapping[str, Any]) -> str:
    content = {name: value for name, value in card.items() if name != "checksum"}
    return digest(content)
