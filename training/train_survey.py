"""Teaching the first network, on crops of the scenes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ctsel.detection.cues import CUES
from ctsel.detection.survey import USUAL_DIAMETER_MM, shift_unit_mm
from ctsel.detection.unet import SLAB, inputs
from ctsel.detection.weights import Steps
from ctsel.scans.implant import Floats
from training.fitting import export, fit, save
from training.networks import Survey
from training.scenes import Scene

STATE = "survey.pt"
CROP = np.array([20, 40, 40])  # cells
BATCH = 3
LESIONS_IN_BATCH = 22  # about
SHARE_AT_MASS, MASS_MM = 0.25, 40  # of the crops: masses are few, and learnt last
AROUND = np.argwhere(np.ones((3, 3, 3))) - 1
IN_DIFFUSE = 0.1  # the weight of a false centre there: a patch of pneumonia may look like a nodule


def train_survey(scenes: Sequence[Scene], steps: int, folder: Path, start: Path | None) -> None:
    torch.manual_seed(steps)
    rng, network = np.random.default_rng(steps), Survey().to(memory_format=torch.channels_last)
    if start:
        network.load_state_dict(torch.load(start / STATE))

    def losses() -> dict[str, Tensor]:
        crops = [
            _crop(scenes[i], rng, at_mass=rng.random() < SHARE_AT_MASS)
            for i in rng.integers(len(scenes), size=BATCH)
        ]
        slabs, cues, labels, quiet, cells, targets = zip(*crops, strict=True)
        cells = [own + number * CROP.prod() for number, own in enumerate(cells)]
        maps = (
            network(*(torch.from_numpy(np.array(x)) for x in (slabs, cues)))
            .permute(0, 2, 3, 4, 1)
            .flatten(0, 3)
        )
        labels = torch.from_numpy(np.concatenate(labels, axis=1) / np.float32(255))
        quiet, cells, targets = (
            torch.from_numpy(np.concatenate(x)) for x in (quiet, cells, targets)
        )
        return _losses(maps, labels, quiet, cells, targets)

    fit(network, losses, steps, f"{folder.name} survey", 1 if start else steps // 5)
    save(network, folder / STATE)
    export_survey(network, folder)


def export_survey(network: Survey, folder: Path) -> None:
    slabs, cues = torch.zeros(1, SLAB, 8, 32, 32).byte(), torch.zeros(1, CUES, 8, 16, 16).byte()
    (near, halved), files = network.eval().near(slabs, cues), Steps.at(folder)
    halved = halved.unflatten(2, (8, -1))
    export(network, network.near, files.near.path, [2, 3, 4], slabs=slabs, cues=cues)
    export(network, network.middle, files.middle.path, [2, 3, 4], halved=halved)
    export(network, network.far, files.far.path, [2, 3, 4], middle=halved)
    export(network, network.maps, files.maps.path, [2, 3], near=near, far=network.far(halved))


def _losses(
    maps: Tensor, labels: Tensor, quiet: Tensor, cells: Tensor, targets: Tensor
) -> dict[str, Tensor]:
    lung, opaque, focal, doubtful = labels
    truth = torch.stack([lung, opaque, (focal / (opaque + 1e-3)).clamp(max=1)], dim=1)
    weights = torch.stack([3 * (1 - doubtful), 20 * (1 - doubtful), 10 * opaque], dim=1)
    areas = F.binary_cross_entropy_with_logits(maps[:, :3], truth, weights, reduction="none")

    # One high cell near a lesion's centre is enough; every cell away from them must be low.
    heat, near, central = maps[:, 3], maps[cells], targets[..., 4]
    best = (near[..., 3] - 30 * (1 - central)).logsumexp(dim=1)
    missed = (F.softplus(-best) * (0.2 + torch.sigmoid(-best).detach())).sum()
    false = (F.softplus(heat) * (0.01 + torch.sigmoid(heat).detach()) * quiet).sum()
    errors = F.smooth_l1_loss(near[..., 4:], targets[..., :4], reduction="none", beta=0.15).sum(2)
    place = (errors * central).sum(dim=1) / central.sum(dim=1)
    return dict(zip(("lung", "opaque", "focal"), areas.mean(dim=0), strict=True)) | {
        "missed": missed / LESIONS_IN_BATCH,
        "false": 0.5 * false / LESIONS_IN_BATCH,
        "place": 0.5 * place.sum() / LESIONS_IN_BATCH,
    }


def _crop(scene: Scene, rng: np.random.Generator, *, at_mass: bool) -> tuple[Floats, ...]:
    """Slabs; labels; where no centre is; the cells about each lesion, and what those should say."""
    labels, cell_mm = scene["labels"], scene.cell_mm
    room = np.maximum(labels.shape[1:] - CROP, 0)
    low = np.clip(rng.integers(-2, room + 3), 0, room)
    if at_mass and len(masses := scene.lesions[scene.lesions[:, 3] > MASS_MM]):
        centre = rng.choice(masses)[:3] / cell_mm
        low = np.clip(centre - CROP * rng.uniform(0.3, 0.7, 3), 0, room).astype(int)
    labels = labels[:, *map(slice, low, low + CROP)]
    shades = scene["shades"][*map(slice, 2 * low, 2 * (low + CROP))]
    short = [(0, missing) for missing in CROP - labels.shape[1:]]
    if np.any(short):
        shades = np.pad(shades, 2 * np.array(short), "edge")
        labels = np.pad(labels, [(0, 0), *short], "edge")
    centres, diameters = scene.lesions[:, :3] - low * cell_mm, scene.lesions[:, 3]
    if rng.random() < 0.5:
        shades, labels = shades[..., ::-1], labels[..., ::-1]
        centres[:, 2] = CROP[2] * cell_mm[2] - centres[:, 2]

    _, opaque, focal, doubtful = labels
    quiet = np.where(opaque // 2 > focal // 2 + 20, IN_DIFFUSE, 1).astype(np.float32) * (
        doubtful < 30
    )
    z, y, x = (
        (axis + 0.5) * mm for axis, mm in zip(np.ogrid[*map(slice, CROP)], cell_mm, strict=True)
    )
    reach = 0.3 * diameters + 5.5
    close = (np.abs(centres - CROP * cell_mm / 2) < CROP * cell_mm / 2 + reach[:, None]).all(axis=1)
    for (cz, cy, cx), radius in zip(centres[close], reach[close], strict=True):
        quiet[(z - cz) ** 2 + (y - cy) ** 2 < radius**2 - (x - cx) ** 2] = 0

    within = ((centres > 0) & (centres < CROP * cell_mm)).all(axis=1)
    centres, diameters = centres[within, None], diameters[within, None, None]
    cells = (centres / cell_mm).astype(int) + AROUND * np.maximum(diameters // 25, 1).astype(int)
    cells = cells.clip(0, CROP - 1)
    shifts = centres - (cells + 0.5) * cell_mm
    central = np.linalg.norm(shifts, axis=2, keepdims=True) < 3.7 + diameters / 8
    sizes = np.broadcast_to(np.log(diameters / USUAL_DIAMETER_MM), central.shape)
    targets = np.concatenate([shifts / shift_unit_mm(diameters), sizes, central], axis=2)
    flat = np.ravel_multi_index(tuple(np.moveaxis(cells, 2, 0)), CROP)
    return *inputs(shades), labels.reshape(4, -1), quiet.ravel(), flat, targets.astype(np.float32)
