"""Rebuild the detector's weights, and measure them on patients that they never saw.

    python -m training DATA --work FOLDER

docs/detector.md describes DATA. A step whose result is in FOLDER already is not done again.
"""

import argparse
import logging
import pickle
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
import torch

from ctsel import cores
from ctsel.detection.weights import SHIPPED, Steps, load_weights
from ctsel.scans.implant import Floats
from ctsel.synthetic.transplant import Nodule, read_nodules
from training.calibration import Evidence, calibrate, evidence_in
from training.evaluation import Results, evaluate, report
from training.hosts import FOLDS, phantom_host, read_host
from training.scenes import Donors, Scene, paint
from training.train_close_look import mistakes, train_close_look
from training.train_survey import train_survey

T = TypeVar("T")

SCENES, CALIBRATION_SCENES = 240, 32  # of each fold
PHANTOM_EVERY, FIRST_PHANTOM = 12, 50_000
FOLD_STEPS, FINAL_STEPS = (7000, 6000), (7000, 10_000)  # of the survey and of the close look
CLOSE_LOOK, CALIBRATION = "close_look.onnx", "calibration.json"

log = logging.getLogger("training")


@dataclass(frozen=True)
class Job:
    """The patients are in two folds. Each trains a pair of networks, which the other measures."""

    data: Path
    work: Path
    effort: float

    def scaled(self, count: int) -> int:
        return max(2, round(self.effort * count))

    def folder(self, fold: int | None) -> Path:
        return self.work / ("final" if fold is None else f"fold-{fold}")

    def scenes(self, fold: int) -> list[Scene]:
        return [Scene(self.work / f"scenes/{fold}-{i}") for i in range(self.scaled(SCENES))]

    def nodules(self, fold: int) -> list[Nodule]:
        nodules = read_nodules(self.data / "findings/nodules.zip")
        return [nodule for nodule in nodules if int(nodule.patient[-4:]) % len(FOLDS) == fold]

    def paint_scenes(self, fold: int) -> None:
        hosts = [read_host(self.data, file) for file in FOLDS[fold]]
        donors = Donors.of(self.nodules(fold) + [d for host in hosts for d in host.donors()])
        for i, scene in enumerate(self.scenes(fold)):
            host = hosts[i % len(hosts)]
            if (i + 1) % PHANTOM_EVERY == 0:
                host = phantom_host(FIRST_PHANTOM + len(FOLDS) * i + fold)
            scene.save(paint(host, donors, np.random.default_rng([fold, i])))

    def fold_survey(self, fold: int) -> None:
        train_survey(self.scenes(fold), self.scaled(FOLD_STEPS[0]), self.folder(fold), None)

    def own_mistakes(self, fold: int) -> list[Floats]:
        return [mistakes(s, Steps.at(self.folder(fold))) for s in self.scenes(fold)]

    def other_mistakes(self, fold: int) -> list[Floats]:
        return [mistakes(s, Steps.at(self.folder(1 - fold))) for s in self.scenes(fold)]

    def fold_close_look(self, fold: int) -> None:
        false, path = self.once(self.own_mistakes, fold), self.folder(fold) / CLOSE_LOOK
        train_close_look(self.scenes(fold), false, self.scaled(FOLD_STEPS[1]), path, None)

    def evidence(self, fold: int) -> list[Evidence]:
        unseen = self.scenes(1 - fold)[:CALIBRATION_SCENES]
        return [evidence_in(scene, self.folder(fold)) for scene in unseen]

    def measure(self, fold: int) -> Results:
        results, nodules, weights = (
            Results(),
            self.nodules(1 - fold),
            load_weights(self.folder(fold)),
        )
        for file in FOLDS[1 - fold]:
            evaluate(self.data, read_host(self.data, file), nodules, weights, results)
        return results

    def final(self, stage: int) -> None:
        """Go on from the first fold's network, with every patient."""
        scenes, steps = self.scenes(0) + self.scenes(1), self.scaled(FINAL_STEPS[stage])
        folder, start = self.folder(None), self.folder(0)
        if stage == 0:
            train_survey(scenes, steps, folder, start)
        else:
            own, others = (
                self.once(step, 0) + self.once(step, 1)
                for step in (self.own_mistakes, self.other_mistakes)
            )
            false = list(map(np.concatenate, zip(own, others, strict=True)))
            train_close_look(scenes, false, steps, folder / CLOSE_LOOK, start / CLOSE_LOOK)

    def once(self, step: Callable[[int], T], number: int) -> T:
        path = self.work / f"{step.__name__}-{number}.pickle"
        if not path.exists():
            log.info("%s", path.stem)
            path.write_bytes(pickle.dumps(step(number)))
        return pickle.loads(path.read_bytes())


def start_worker() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%X")
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cores.share.set(1)


def rebuild(job: Job, out: Path) -> None:
    job.work.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(2, get_context("spawn"), start_worker) as pool:

        def both(step: Callable[[int], T]) -> Sequence[T]:
            return list(pool.map(partial(job.once, step), range(2)))

        both(job.paint_scenes)
        both(job.fold_survey)
        both(job.fold_close_look)
        evidence = [scene for fold in both(job.evidence) for scene in fold]
        calibrate(evidence, [job.folder(fold) for fold in (0, 1, None)])
        finals = pool.map(partial(job.once, job.final), range(2))
        print(report(both(job.measure)), flush=True)  # on the core that is free first
        list(finals)
    out.mkdir(parents=True, exist_ok=True)
    for file in (*job.folder(None).glob("*.onnx"), job.folder(None) / CALIBRATION):
        shutil.copy(file, out)
    print(f"The weights are in {out}.")


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m training", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder of scans and nodules")
    parser.add_argument("--work", type=Path, required=True, help="for about 7 GB of scenes")
    parser.add_argument("--out", type=Path, default=SHIPPED, help="by default, the package")
    parser.add_argument("--effort", type=float, default=1.0, help="scales the scenes and steps")
    options = parser.parse_args()
    files = [file for fold in FOLDS for file in fold] + ["findings/nodules.zip"]
    if missing := [file for file in files if not (options.data / file).exists()]:
        parser.error(f"{options.data} lacks {', '.join(missing)}")
    rebuild(Job(options.data, options.work, options.effort), options.out)
