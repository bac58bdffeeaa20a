"""A trained classifier, with the compression and preprocessing that it was trained on."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ctsel.extension.plugin import ClassifierPlugin, Plugin
from ctsel.extension.registry import registry
from ctsel.pipeline.cache import Cache
from ctsel.pipeline.compressed import Compressed
from ctsel.pipeline.host import on_host
from ctsel.pipeline.inputs import Preparation
from ctsel.pipeline.recipe import EncoderChoice, Recipe
from ctsel.pipeline.workspace import Workspace
from ctsel.scans.scan import Scan
from ctsel.screening.calibration import Calibration
from ctsel.screening.model_file import WEIGHTS, Card, NetworkFile, read_card
from ctsel.screening.prediction import Facts, Judge, Prediction
from ctsel.screening.thresholds import Band


@dataclass(frozen=True)
class Model:
    preparation: Preparation
    network: NetworkFile
    judge: Judge
    device: str = "auto"

    @classmethod
    def of(
        cls, folder: Path, card: Card, *, weights: Path | None = None, device: str = "auto"
    ) -> "Model":
        hashes = card["encoder_hashes"]
        weights = (weights or card["recipe"]["weights"]) if hashes else None
        recipe = Recipe.of(**card["recipe"] | {"weights": weights})
        recipe = replace(
            recipe, encoder=replace(recipe.encoder, required_hash=hashes.get(recipe.encoder.name))
        )
        features = card["features"] and EncoderChoice.of(
            card["features"], weights, hashes[card["features"]]
        )
        judge = card["judge"]
        judge = judge | {
            "calibration": Calibration(**judge["calibration"]),
            "band": Band(**judge["band"]),
        }
        path, plugin = folder.resolve() / WEIGHTS, registry().classifiers[card["classifier"]]
        network = NetworkFile(
            path, card["sha256"], plugin.name, len(judge["classes"]), card["width"]
        )
        return cls(Preparation(recipe, card["size"], features), network, Judge(**judge), device)

    @property
    def plugins(self) -> list[Plugin]:
        return [*self.preparation.plugins, registry().classifiers[self.network.classifier]]

    def predict(self, scan: Scan) -> Prediction:
        """Compress and classify one scan. Nothing is recorded or cached."""
        return self.assess(Workspace(scan, Cache(), self.device))[1]

    def assess(self, workspace: Workspace) -> tuple[Compressed, Prediction]:
        compressed, prepared = self.preparation(workspace)
        with workspace.stopwatch("load"):
            workspace.device_used = on_host(
                "ctsel.screening.scoring:load", self.network, workspace.device
            )
        with workspace.stopwatch("classify"):
            score = on_host(
                "ctsel.screening.scoring:score", self.network, workspace.device, prepared
            )
        return compressed, self.judge(facts_of(workspace, compressed), *score)


def load_model(folder: Path | str, *, weights: Path | None = None, device: str = "auto") -> Model:
    """Open the folder that `ctsel train` wrote. `weights` is its encoder's file, if that moved."""
    return Model.of(Path(folder), read_card(Path(folder)), weights=weights, device=device)


def facts_of(workspace: Workspace, compressed: Compressed) -> Facts:
    return Facts(len(workspace.scan), workspace.kind, workspace.anatomy.found, compressed.places)


def card_of(
    preparation: Preparation,
    plugin: ClassifierPlugin,
    width: int,
    judge: Judge,
    encoder_hashes: dict[str, str],
) -> Card:
    """What `Model.of` reads."""
    return {
        "classifier": plugin.name,
        "packages": {part.package: part.version for part in (*preparation.plugins, plugin)},
        "recipe": preparation.recipe.arguments(),
        "size": preparation.size,
        "features": preparation.encoder and preparation.encoder.name,
        "encoder_hashes": encoder_hashes,
        "width": width,
        "judge": asdict(judge),
    }
