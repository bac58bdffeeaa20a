"""A trained classifier, with the compression and preprocessing that it was trained on."""

import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from ctsel.cores import cores, share
from ctsel.errors import ScanError
from ctsel.extension.plugin import Plugin
from ctsel.extension.registry import registry
from ctsel.pipeline.cache import Cache
from ctsel.pipeline.compressed import Compressed
from ctsel.pipeline.inputs import Preparation
from ctsel.pipeline.recipe import Arguments, EncoderChoice, Recipe
from ctsel.pipeline.workspace import Workspace
from ctsel.scans.coarse import GUESSED_LENGTH_MM
from ctsel.scans.scan import Scan
from ctsel.screening import scoring
from ctsel.screening.built_in import built_in_card
from ctsel.screening.calibration import Calibration
from ctsel.screening.card import FORMAT, WEIGHTS, Card, StoredJudge, read_card
from ctsel.screening.caution import revisions_of, weakness, what_changed
from ctsel.screening.prediction import Facts, Judge, Prediction
from ctsel.screening.thresholds import Band

if TYPE_CHECKING:
    from ctsel.screening.network import Network


@dataclass(frozen=True)
class Model:
    preparation: Preparation
    network: scoring.NetworkFile
    judge: Judge
    device: str = "auto"
    changed: str | None = None
    """Which of its plug-ins is no longer what it was trained with."""

    @classmethod
    def of(
        cls,
        folder: Path | None,
        card: Card,
        *,
        weights: Path | str | None = None,
        device: str = "auto",
    ) -> "Model":
        hashes = card["encoder_hashes"]
        weights = (weights or card["recipe"]["weights"]) if hashes else None
        stored: Arguments = {**card["recipe"], "weights": str(weights) if weights else None}
        taken = registry().compressors[stored["method"]].parameters  # a later one may take fewer
        stored["options"] = {k: value for k, value in stored["options"].items() if k in taken}
        recipe, features = Recipe.of(**stored), None
        encoder = replace(recipe.encoder, required_hash=hashes.get(recipe.encoder.name))
        if name := card["features"]:
            own = weights if card["features_share_weights"] else None
            features = EncoderChoice.of(name, own, hashes[name])
        judge, plugin = _judge_of(card["judge"]), registry().classifiers[card["classifier"]]
        recipe, measured = replace(recipe, encoder=encoder), plugin.input == "findings"
        preparation = Preparation(recipe, card["size"], features, measured)
        file, n_classes = folder and folder.resolve() / WEIGHTS, len(judge.classes)
        network = scoring.NetworkFile(file, card["sha256"], plugin.name, n_classes, card["width"])
        changed = what_changed(card, _relied_on(preparation, plugin, hashes)) if folder else None
        judge = replace(judge, caution=changed or weakness(card["validation"]))
        return cls(preparation, network, judge, device, changed)

    @property
    def plugins(self) -> list[Plugin]:
        return [*self.preparation.plugins, self.network.plugin]

    def predict(self, scan: Scan) -> Prediction:
        """Compress and classify one scan. Nothing is recorded or cached."""
        return self.assess(Workspace(scan, Cache(), self.device))[1]

    def predict_all(self, scans: Iterable[Scan]) -> list[Prediction]:
        """Each scan's prediction, in order, on every core. An unreadable one is a review."""
        every = list(scans)
        count = max(1, min(cores(), len(every)))

        def predict(scan: Scan) -> Prediction:
            share.set(max(1, cores() // count))
            try:
                return self.predict(scan)
            except ScanError as error:
                return Prediction(math.nan, "", "review", str(error), None)

        with ThreadPoolExecutor(count) as threads:
            return list(threads.map(predict, every))

    def assess(self, workspace: Workspace) -> tuple[Compressed, Prediction]:
        compressed, prepared = self.preparation(workspace)
        with workspace.stopwatch("load"):
            workspace.device_used = scoring.load(self.network, workspace.device)
        with workspace.stopwatch("classify"):
            score = scoring.score(self.network, workspace.device, prepared)
        return compressed, self.judge(facts_of(workspace, compressed), score)


def load_model(
    folder: Path | str | None = None, *, weights: Path | None = None, device: str = "auto"
) -> Model:
    """The built-in model, or the folder that `ctsel train` wrote.

    `weights` is its encoder's file, if that moved.
    """
    path = None if folder is None else Path(folder)
    return Model.of(path, card_at(path), weights=weights, device=device)


def card_at(folder: Path | None) -> Card:
    return built_in_card() if folder is None else read_card(folder)


def facts_of(workspace: Workspace, compressed: Compressed) -> Facts:
    scan = workspace.scan
    step_mm = scan.spacing_mm[0] if scan.spacing_mm else GUESSED_LENGTH_MM / len(scan)
    return Facts(len(scan), workspace.kind, workspace.missing, compressed.places, step_mm)


def card_of(
    preparation: Preparation, network: "Network", judge: Judge, encoder_hashes: dict[str, str]
) -> Card:
    """What `Model.of` reads, as yet without its validation and the scans that made it."""
    recipe, plugin, scaling = preparation.recipe, network.plugin, judge.calibration
    features = preparation.encoder
    return Card(
        format=FORMAT,
        ctsel=version("ctsel"),
        sha256=sha256(network.weights_bytes()).hexdigest(),
        classifier=plugin.name,
        packages={part.package: part.version for part in (*preparation.plugins, plugin)},
        revisions=revisions_of(_relied_on(preparation, plugin, encoder_hashes)),
        validation=None,
        recipe=recipe.arguments(),
        size=preparation.size,
        features=features.name if features else None,
        features_share_weights=bool(features and features.weights == recipe.encoder.weights),
        encoder_hashes=encoder_hashes,
        width=len(network.mean),
        judge=StoredJudge(
            classes=list(judge.classes),
            calibration={"slope": scaling.slope, "offset": scaling.offset},
            band=judge.band.stored(),
            kinds=list(judge.kinds),
            fewest_slices=judge.fewest_slices,
        ),
        training_scans=[],
        held_out={"ill": [], "well": [], "keys": []},
    )


def _relied_on(
    preparation: Preparation, classifier: Plugin, encoders: Iterable[str]
) -> list[Plugin]:
    used = [registry().encoders[name.partition(":")[0]] for name in encoders]
    return [preparation.recipe.plugin, *used, classifier]


def _judge_of(stored: StoredJudge) -> Judge:
    calibration = Calibration(stored["calibration"]["slope"], stored["calibration"]["offset"])
    band = Band.of(stored["band"])
    limits = stored["kinds"], stored["fewest_slices"], stored.get("max_step_mm", math.inf)
    return Judge(stored["classes"], calibration, band, *limits)
