"""From the networks' evidence to probabilities, fitted on scenes that they never saw."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from ctsel.detection.close_look import CloseLook
from ctsel.detection.proposals import focal_evidence, regions
from ctsel.detection.survey import Survey
from ctsel.detection.weights import Network, Steps
from ctsel.scans.implant import Floats
from training.scenes import Scene
from training.train_close_look import are_false

# Scenes are crowded. The probabilities are for scans that hold this many lesions on average.
USUAL = {"focal": 1.5, "regional": 0.7}
CANDIDATES = 160

Evidence = dict[str, Floats]  # a row for each proposal; its last column says whether it is true


def evidence_in(scene: Scene, folder: Path) -> Evidence:
    survey = Survey.of(scene.chest, Steps.at(folder))
    found = survey.candidates(CANDIDATES)
    look = CloseLook.at(found, scene.chest, Network(folder / "close_look.onnx"))
    apart = np.linalg.norm(found.centres_mm[:, None] - scene.lesions[:, :3], axis=2)
    true = (apart < np.maximum(scene.lesions[:, 3] / 3, 3)).any(axis=1)
    focal = np.column_stack([focal_evidence(found, look), true])[true | are_false(found, scene)]

    regional = []
    for region in regions(survey):
        cells = np.argwhere(region.chances > 0.5) + (region.origin_mm / region.step_mm).astype(int)
        _, opaque, _, doubtful = scene["labels"][:, *cells.T].mean(axis=1) / 255
        if opaque > 0.3 or opaque + doubtful < 0.15:
            regional.append([*region.evidence, opaque > 0.3])
    return {"focal": focal, "regional": np.reshape(regional, (-1, 4))}


def calibrate(scenes: Sequence[Evidence], folders: Sequence[Path]) -> None:
    weights = {}
    for name, usual in USUAL.items():
        table = np.concatenate([scene[name] for scene in scenes])
        true = table[:, -1] > 0
        shares = np.where(true, usual * len(scenes) / true.sum(), 1)
        model = LogisticRegression(C=1.0).fit(table[:, :-2], true, shares)
        weights[name] = np.append(model.coef_, model.intercept_).round(3).tolist()
    for folder in folders:
        folder.mkdir(exist_ok=True)
        (folder / "calibration.json").write_text(json.dumps(weights) + "\n")
