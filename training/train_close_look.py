"""Teaching the second network: on the scenes' lesions, and on what the first mistakes for one."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ctsel.detection.chest import shade
from ctsel.detection.close_look import PATCH, STEP_MM, zoom_for
from ctsel.detection.survey import Candidates, Survey
from ctsel.detection.weights import Steps
from ctsel.scans.implant import Floats
from training.fitting import export, fit, save
from training.networks import CloseLook
from training.scenes import Scene

POSITIVES, NEGATIVES = 20, 28
CANDIDATES = 256
EASIEST = 0.04  # how often a negative that is no trouble is drawn, against one that is mistaken


def mistakes(scene: Scene, survey: Steps) -> Floats:
    """A row for each false candidate: its z, y and x, its diameter and its log-odds."""
    found = Survey.of(scene.chest, survey).candidates(CANDIDATES, floor=-8)
    table = np.column_stack([found.centres_mm, found.diameters_mm, found.log_odds])
    return table[are_false(found, scene)]


def are_false(found: Candidates, scene: Scene) -> Floats:
    """Which candidates are clear of all lesions, disease and doubt."""
    labels, lesions = scene["labels"], scene.lesions
    cells = (found.centres_mm / scene.cell_mm).astype(int).clip(0, np.subtract(labels.shape[1:], 1))
    _, opaque, _, doubtful = labels[:, *cells.T]
    apart = np.linalg.norm(found.centres_mm[:, None] - lesions[:, :3], axis=2)
    return (apart > lesions[:, 3] / 2 + 4).all(axis=1) & (opaque < 30) & (doubtful < 30)


def train_close_look(
    scenes: Sequence[Scene], false: Sequence[Floats], steps: int, path: Path, start: Path | None
) -> None:
    torch.manual_seed(steps)
    rng = np.random.default_rng(steps)
    network = CloseLook().to(memory_format=torch.channels_last)
    if start:
        network.load_state_dict(torch.load(start.with_suffix(".pt")))
    lesions, lesion_scenes = _joined([scene.lesions for scene in scenes], scenes)
    others, other_scenes = _joined(false, scenes)
    trouble = 1 / (1 + np.exp(-others[:, 4] - 2))
    truth = (torch.arange(POSITIVES + NEGATIVES) < POSITIVES).float()

    def losses() -> dict[str, Tensor]:
        true = rng.integers(len(lesions), size=POSITIVES)
        chances = np.cumsum(trouble + EASIEST)
        untrue = np.searchsorted(chances, rng.uniform(0, chances[-1], NEGATIVES))
        samples = [_sample(lesion_scenes[i], lesions[i], True, rng) for i in true]
        samples += [_sample(other_scenes[i], others[i], False, rng) for i in untrue]
        hu, inside, zooms = (np.array(part) for part in zip(*samples, strict=True))
        scores, outlines = network(torch.from_numpy(shade(hu)), torch.from_numpy(zooms))
        trouble[untrue] = scores[POSITIVES:, 0].detach().sigmoid().numpy()

        inside, outlines = torch.from_numpy(inside[:POSITIVES]), outlines[:POSITIVES]
        drawn = outlines.sigmoid()
        overlap = 2 * (drawn * inside).sum((1, 2, 3)) / (drawn**2 + inside**2).sum((1, 2, 3))
        kinds = torch.from_numpy(lesions[true, 4]).long()
        return {
            "lesion": 2 * F.binary_cross_entropy_with_logits(scores[:, 0], truth),
            "kind": 0.3 * F.cross_entropy(scores[:POSITIVES, 1:], kinds),
            "outline": 1
            - overlap.mean()
            + 5 * F.binary_cross_entropy_with_logits(outlines, inside),
        }

    fit(network, losses, steps, f"{path.parent.name} close look", 1 if start else steps // 3)
    patches = torch.zeros(2, *PATCH, dtype=torch.uint8)
    save(network, path.with_suffix(".pt"))
    export(network, network.forward, path, [0], patches=patches, zooms=torch.ones(2))


def _joined(tables: Sequence[Floats], scenes: Sequence[Scene]) -> tuple[Floats, list[Scene]]:
    owners = [scene for scene, table in zip(scenes, tables, strict=True) for _ in table]
    return np.concatenate(tables), owners


def _sample(
    scene: Scene, row: Floats, outlined: bool, rng: np.random.Generator
) -> tuple[Floats, Floats, np.float32]:
    """A patch, off by as much as the first network is, and mirrored at random."""
    off_mm = (0.7 + row[3] / 16) * (1 if outlined else 0.6)
    centre = row[:3] + rng.normal(0, off_mm, 3)
    zoom = zoom_for(row[3:4] * np.exp(rng.normal(-0.03, 0.2)))[0]
    step = zoom * STEP_MM * rng.uniform(0.9, 1.1, 3)
    hu = scene.chest.patch(centre, step, PATCH)
    inside = scene.focal.patch(centre, step, PATCH) / 255 if outlined else hu
    both = np.stack([hu, inside.clip(0, 1)])
    both = np.flip(both, tuple(1 + np.flatnonzero(rng.random(3) < 0.5)))
    hu, inside = both.swapaxes(2, 3) if rng.random() < 0.5 else both
    return hu, inside, zoom
