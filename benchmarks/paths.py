"""Each path that compare.py times, with its peers."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import peers
import torch
from cohorts import write_cohort

import ctsel
from ctsel.cores import cores
from ctsel.extension.registry import registry
from ctsel.networks.resnet import ResNet
from ctsel.pipeline.cache import Cache, Entry
from ctsel.pipeline.inputs import Input
from ctsel.pipeline.recipe import Recipe
from ctsel.running.cohort import Cohort
from ctsel.running.predicting import Screening
from ctsel.running.session import Session
from ctsel.scans.imaging import squares
from ctsel.screening import scoring
from ctsel.screening.fitting import Example, Fit
from ctsel.screening.network import Network
from ctsel.screening.schedule import Training
from ctsel.workflows.benchmarks.untrained import write_untrained
from ctsel.workflows.compress import compress
from ctsel.workflows.report import report
from ctsel.workflows.triage.command import Request, triage

Timer = Callable[[], float]
"""Runs one pass and gives its seconds for each scan."""

CLASSIFIER = registry().classifiers["resnet34-transformer"]
TRAINING_COHORT_FACTOR = {"cpu": 2, "cuda": 25}  # 25 × 48 is about a fold of the paper's Task 1
FRESH = (f"fresh{number}" for number in itertools.count())


def timer(work: Callable[[], object], count: float) -> Timer:
    def once() -> float:
        start = perf_counter()
        work()
        return (perf_counter() - start) / count

    return once


class Bench:
    def __init__(self, sources: list[ctsel.Scan], count: int, session: Session) -> None:
        self.sources, self.count, self.session = sources, count, session
        self.cohort = cache(self._write_cohort)
        torch.save(ResNet([2, 2, 2]).state_dict(), "random.pt")

    def rows(self) -> Iterator[tuple[str, Callable[[], dict[str, Timer]]]]:
        """Each path, with a maker of its timers: ctsel's names start with `ctsel`."""
        for n in (260, 64):
            for encoding in ("dicom", "nifti", "png", "jpeg2000"):
                yield f"built-in model, {encoding}, {n} slices", partial(self.built_in, encoding, n)
        yield "detect, from pixels, 260 slices", self.detecting
        yield "triage with exports and its report, dicom, 260 slices", self.exporting
        for method, n in ("focus", 260), ("css", 260), ("full", 260):
            yield f"files to probability, {method}, {n} slices", partial(self.screening, method, n)
        plain_css = partial(peers.css, device=self.session.device)
        for method, peer in {
            "css": plain_css,
            "ess": peers.even_slices,
            "sss": peers.even_slices,
            "si": peers.zoom,
            "focus": peers.read_sitk,
        }.items():
            yield (
                f"compress {method}, m=16, 260 slices",
                partial(self.compressing, method, peer, 260),
            )
        for n in (64, 1000):
            yield (
                f"compress focus, m=16, {n} slices",
                partial(self.compressing, "focus", peers.read_sitk, n),
            )
        others = {
            "dicom": peers.read_monai,
            "jpeg": peers.read_monai,
            "nifti": peers.read_nibabel,
            "png": peers.read_pillow,
        }
        for encoding, other in others.items():
            yield f"read {encoding}, 130 slices", partial(self.reading, encoding, other)
        yield "classifier alone, m=16", self.classifying
        yield "training epoch, m=16", self.training

    def built_in(self, encoding: str, n: int) -> dict[str, Timer]:
        slow = encoding == "jpeg2000"
        folder = self.cohort(n, encoding, cores() if slow else None)
        return {
            "ctsel": self._command(partial(self._triage, folder, None), folder),
            "ctsel predict_all": self._predict_all(folder, None),
            "ctsel predict": self._predict(folder, None),
            "SimpleITK, only reading": self._each(peers.read_sitk, folder, cores() if slow else 3),
            "SimpleITK, a process a core": self._in_processes(peers.read_sitk, folder),
        }

    def detecting(self) -> dict[str, Timer]:
        """The peer runs one patch, and its time is scaled to the scan's volume."""
        stored = ctsel.find_scans(self.cohort(260, "dicom"))[:3]
        scans = [ctsel.from_array(scan.pixels(), scan.spacing_mm) for scan in stored]
        volume_mm3 = np.mean([np.prod(scan.shape) * np.prod(scan.spacing_mm) for scan in scans])
        patch = partial(peers.retinanet_patch, self.session.device)
        return {
            "ctsel API": timer(lambda: list(map(ctsel.detect, scans)), len(scans)),
            "RetinaNet": timer(patch, 1 / peers.retinanet_patches(volume_mm3)),
        }

    def exporting(self) -> dict[str, Timer]:
        folder = self.cohort(260, "dicom")

        def everything() -> None:
            self._triage(folder, None, ("nifti", "slicer", "dicom"))
            report(self.session, None, None)

        return {
            "ctsel": self._command(everything, folder),
            "triage alone": self._command(partial(self._triage, folder, None), folder),
        }

    def screening(self, method: str, n: int) -> dict[str, Timer]:
        folder, model = self.cohort(n, "dicom"), Path(next(FRESH))
        write_untrained(model, CLASSIFIER, Recipe.of(method, 4, weights="random.pt"), None)
        peer = partial(peers.probability, device=self.session.device)
        return {
            "ctsel": self._command(partial(self._triage, folder, model), folder),
            "ctsel predict_all": self._predict_all(folder, model),
            "ctsel predict": self._predict(folder, model),
            "peer": self._each(peer, folder, 1 if self.session.device == "cpu" else 3),
        }

    def compressing(self, method: str, peer: Callable[[Path], Any], n: int) -> dict[str, Timer]:
        folder, recipe = self.cohort(n, "dicom"), Recipe.of(method, 16, weights="random.pt")

        def api(path: Path) -> None:
            ctsel.compress(
                ctsel.read(path), method, 16, weights="random.pt", device=self.session.device
            ).pixels()

        def command() -> None:
            cohort, out = Cohort([str(folder)]), Path(next(FRESH)).absolute()
            self._check(compress(self.session, cohort, recipe, out=out, format="npy"))

        timers = {"ctsel": self._command(command, folder), "ctsel API": self._each(api, folder)}
        timers["peer"] = self._each(peer, folder, 1 if method == "css" else 3)
        if method != "css":  # whose torch uses every core already
            timers["peer, a process a core"] = self._in_processes(peer, folder)
        return timers

    def reading(self, encoding: str, other: Callable[[Path], Any]) -> dict[str, Timer]:
        folder = self.cohort(130, encoding, 4)
        timers = {
            "ctsel API": self._each(lambda path: ctsel.read(path).pixels(), folder),
            "SimpleITK": self._each(peers.read_sitk, folder),
        }
        if encoding == "jpeg" and not find_spec("gdcm"):  # MONAI needs python-gdcm for it
            return timers
        return timers | {other.__name__.removeprefix("read_"): self._each(other, folder)}

    def classifying(self) -> dict[str, Timer]:
        write_untrained(model := Path(next(FRESH)), CLASSIFIER, Recipe.of("ess", 16), None)
        network, device = ctsel.load_model(model).network, self.session.device
        one, images = self._input(), peers.as_images(self.sources[0].pixels(range(16)), "cpu")
        return {
            "ctsel": timer(lambda: [scoring.score(network, device, one) for _ in range(4)], 4),
            "peer": timer(lambda: [peers.classify(images.to(device)) for _ in range(4)], 4),
        }

    def training(self) -> dict[str, Timer]:
        """Ours streams from the cache, augments and saves a checkpoint; the peer does not."""
        device, store = self.session.device, Cache(Path(next(FRESH)))
        count = self.count * TRAINING_COHORT_FACTOR[device]
        store.put("inputs", "scan", Entry(arrays=vars(self._input())))
        examples = [
            Example(lambda: Input(**store.get("inputs", "scan").arrays), n % 2)
            for n in range(count)
        ]
        schedule = Training(CLASSIFIER.name).schedule(16)
        fit = Fit(Network(CLASSIFIER, 2, 224), examples, [], schedule, torch.device(device), 0)

        def epoch() -> None:
            fit.run_epoch()
            store.write("checkpoints", "fit", fit.checkpoint())

        images = peers.as_images(self.sources[0].pixels(range(16)), "cpu")
        loader = torch.utils.data.DataLoader(
            [(images, n % 2) for n in range(count)], schedule.batch_size, shuffle=True
        )
        network = peers.PlainClassifier().to(device)
        plain = partial(
            peers.train_epoch, network, torch.optim.Adam(network.parameters(), 1e-3), loader, device
        )
        return {"ctsel": timer(epoch, count), "peer": timer(plain, count)}

    def _triage(self, folder: Path, model: Path | None, export: tuple[str, ...] = ()) -> None:
        cohort = Cohort([str(folder)])
        screening = Screening.of(self.session, cohort, model, None, None, need_labels=False)
        self._check(triage(self.session, Request(export=export), screening))

    def _predict_all(self, folder: Path, model: Path | None) -> Timer:
        loaded = ctsel.load_model(model, device=self.session.device)
        count = len(list(folder.iterdir()))
        return timer(lambda: loaded.predict_all(ctsel.find_scans(folder)), count)

    def _predict(self, folder: Path, model: Path | None) -> Timer:
        loaded = ctsel.load_model(model, device=self.session.device)
        return self._each(lambda path: loaded.predict(ctsel.read(path)), folder, 3)

    def _write_cohort(self, n: int, encoding: str, count: int | None = None) -> Path:
        folder = Path(next(FRESH)).absolute()
        write_cohort(
            folder, self.sources, count or max(2, self.count * 260 // max(n, 260)), n, encoding
        )
        return folder

    def _input(self) -> Input:
        return Input(
            squares(self.sources[0].pixels(range(16)), 224), np.linspace(0, 1, 16, dtype=np.float32)
        )

    def _command(self, command: Callable[[], None], folder: Path) -> Timer:
        def with_empty_cache() -> None:
            self.session.cache = Cache(Path(next(FRESH)).absolute())
            command()

        return timer(with_empty_cache, len(list(folder.iterdir())))

    def _each(self, job: Callable[[Path], Any], folder: Path, most: int = 6) -> Timer:
        paths = sorted(folder.iterdir())[:most]
        return timer(lambda: [job(path) is None for path in paths], len(paths))

    def _in_processes(self, job: Callable[[Path], Any], folder: Path) -> Timer:
        paths = sorted(folder.iterdir())[: max(4, 2 * cores())]
        return timer(lambda: list(_pool().map(partial(_discarding, job), paths)), len(paths))

    def _check(self, run: Any) -> None:
        if failed := run.select("results", status="failed") or run.details.get("not_exported"):
            raise SystemExit(failed[0]["reason"])


@cache
def _pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(cores(), get_context("spawn"))


def _discarding(job: Callable[[Path], Any], path: Path) -> None:
    job(path)
