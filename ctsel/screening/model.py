"""A trained classifier, with the compression and preprocessing that it was trained on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from ctsel.extension.plugin import Plugin
from ctsel.extension.registry import registry
from ctsel.pipeline.cache import Cache
from ctsel.pipeline.compressed import Compressed
from ctsel.pipeline.inputs import Preparation
from ctsel.pipeline.recipe import Arguments, EncoderChoice, Recipe
from ctsel.pipeline.workspace import Workspace
from ctsel.scans.scan import Scan
from ctsel.screening import scoring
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
        cls, folder: Path, card: Card, *, weights: Path | str | None = None, device: str = "auto"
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
        preparation = Preparation(replace(recipe, encoder=encoder), card["size"], features)
        judge, plugin = _judge_of(card["judge"]), registry().classifiers[card["classifier"]]
        network = scoring.NetworkFile(
            folder.resolve() / WEIGHTS,
            card["sha256"],
            plugin.name,
            len(judge.classes),
            card["width"],
        )
        changed = what_changed(card, _relied_on(preparation, plugin, hashes))
        judge = replace(judge, caution=changed or weakness(card["validation"]))
        return cls(preparation, network, judge, device, changed)

    @property
    def plugins(self) -> list[Plugin]:
        return [*self.preparation.plugins, registry().classifiers[self.network.classifier]]

    def predict(self, scan: Scan) -> Prediction:
        """Compress and classify one scan. Nothing is recorded or cached."""
        return self.assess(Workspace(scan, Cache(), self.device))[1]

    def assess(self, workspace: Workspace) -> tuple[Compressed, Prediction]:
        compressed, prepared = self.preparation(workspace)
        with workspace.stopwatch("load"):
            workspace.device_used = scoring.load(self.network, workspace.device)
        with workspace.stopwatch("classify"):
            score = scoring.score(self.network, workspace.device, prepared)
        return compressed, self.judge(facts_of(workspace, compressed), score)


def load_model(folder: Path | str, *, weights: Path | None = None, device: str = "auto") -> Model:
    """Open the folder that `ctsel train` wrote. `weights` is its encoder's file, if that moved."""
    return Model.of(Path(folder), read_card(Path(folder)), weights=weights, device=device)


def facts_of(workspace: Workspace, compressed: Compressed) -> Facts:
    return Facts(len(workspace.scan), workspace.kind, workspace.anatomy.missing, compressed.places)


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
    return Judge(stored["classes"], calibration, band, stored["kinds"], stored["fewest_slices"])
