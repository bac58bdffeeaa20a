"""Training one network, an epoch at a time, so that it can be stopped and taken up again."""

import copy
import io
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from time import perf_counter

import numpy as np
import torch
from torch import Tensor, nn

from ctsel.cores import ahead
from ctsel.errors import CtselError
from ctsel.networks.devices import explaining_memory, for_inference, training_dtype, upload
from ctsel.pipeline.inputs import Input
from ctsel.screening.augmentation import augmented
from ctsel.screening.network import Batch, Network
from ctsel.screening.prediction import Score
from ctsel.screening.schedule import Schedule

WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 1.0
LOADER_THREADS = 3
MIN_WORK_PER_SAVING = 5


def _ignore(share: float) -> None:
    pass


@dataclass(frozen=True)
class Example:
    load: Callable[[], Input]
    """Called for each use, so that memory does not grow with the cohort."""
    label: int


class Fit:
    def __init__(
        self,
        network: Network,
        train: Sequence[Example],
        validation: Sequence[Example],
        schedule: Schedule,
        device: torch.device,
        seed: int,
    ) -> None:
        self.train, self.validation, self.schedule = train, validation, schedule
        self.device, self.seed, self.dtype = device, seed, training_dtype(device)
        self.network, n_classes = network, network.n_classes
        if network.plugin.input != "pixels":
            self.dtype = torch.float32  # too small to gain from fewer bits
        if network.plugin.input == "features":
            self._standardise()
        with explaining_memory("Free some"):
            self.network.to(device)
        for part in self.network.modules():
            if isinstance(part, nn.Conv2d):
                part.to(memory_format=torch.channels_last)
        self.optimiser = torch.optim.AdamW(
            self.network.parameters(),
            weight_decay=0 if schedule.plain else WEIGHT_DECAY,
            fused=True,
        )
        self.scaler = torch.GradScaler(device.type, enabled=self.dtype == torch.float16)
        counts = np.bincount([example.label for example in train], minlength=n_classes)
        balance = np.ones(n_classes) if schedule.plain else counts.mean() / np.maximum(counts, 1)
        self.class_weights = torch.tensor(balance, dtype=torch.float32, device=device)
        self.history: list[dict[str, float | None]] = []
        self.best_state: dict[str, Tensor] | None = None

    @property
    def best_epoch(self) -> int:
        """Counted from 1; the last, where there is nothing to validate on."""
        losses = [epoch["validation_loss"] or 0 for epoch in self.history]
        return int(np.argmin(losses)) + 1 if self.validation and losses else len(losses)

    @property
    def done(self) -> bool:
        epochs = len(self.history)
        return epochs >= self.schedule.epochs or epochs - self.best_epoch >= self.schedule.patience

    def finish(
        self, save: Callable[[memoryview], None], on_step: Callable[[float], None] = _ignore
    ) -> None:
        """Train to the end. A checkpoint follows each epoch, unless that takes nearly as long."""
        saved_at, saving_s = perf_counter(), 0.0
        while not self.done:
            self.run_epoch(on_step)
            if (now := perf_counter()) - saved_at >= MIN_WORK_PER_SAVING * saving_s:
                save(self.checkpoint())
                saved_at = perf_counter()
                saving_s = saved_at - now

    def run_epoch(self, on_step: Callable[[float], None] = _ignore) -> None:
        """`on_step` is told what share of an epoch each step was."""
        start = perf_counter()
        with explaining_memory("Lower --batch-size or -m"):
            loss = self._train(on_step)
            validation_loss = self._validate() if self.validation else None
        if not np.isfinite([loss, validation_loss or 0]).all():
            raise CtselError(f"Training {self.network.plugin} diverged: its loss is not finite.")
        figures = {
            "loss": loss,
            "validation_loss": validation_loss,
            "seconds": perf_counter() - start,
        }
        self.history.append({"epoch": len(self.history) + 1, **figures})
        if self.validation and self.best_epoch == len(self.history):
            self.best_state = copy.deepcopy(self.network.state_dict())

    def checkpoint(self) -> memoryview:
        parts = [part.state_dict() for part in (self.network, self.optimiser, self.scaler)]
        torch.save([parts, self.history, self.best_state], file := io.BytesIO())
        return file.getbuffer()

    def restore(self, checkpoint: bytes) -> None:
        saved = torch.load(io.BytesIO(checkpoint), map_location=self.device, weights_only=True)
        (network, optimiser, scaler), self.history, self.best_state = saved
        self.network.load_state_dict(network)
        self.optimiser.load_state_dict(optimiser)
        if scaler:  # empty if the run began on a CPU
            self.scaler.load_state_dict(scaler)

    def best_network(self) -> Network:
        if self.best_state is not None:
            self.network.load_state_dict(self.best_state)
        self.optimiser.zero_grad()
        return self.network

    def score(self, examples: Sequence[Example]) -> list[Score]:
        """Just as the saved model would."""
        network = for_inference(copy.deepcopy(self.best_network()), self.device)
        return [network.score([example.load()])[0] for example in examples]

    def _train(self, on_step: Callable[[float], None]) -> float:
        epoch, size = len(self.history), self.schedule.batch_size
        # Seeded by epoch, so that a continued run goes on exactly as the first would have.
        rng = np.random.default_rng([self.seed, epoch])
        torch.manual_seed(int(rng.integers(2**31)))
        shuffled = [self.train[index] for index in rng.permutation(len(self.train))]
        steps, total = -(-len(shuffled) // size), torch.zeros((), device=self.device)
        self.network.train()
        for step, (batch, labels) in enumerate(self._batches(shuffled)):
            if self.network.plugin.input == "pixels" and not self.schedule.plain:
                batch = batch._replace(slices=augmented(batch.slices))
            for group in self.optimiser.param_groups:
                group["lr"] = self.schedule.rate(
                    (epoch + (step + 0.5) / steps) / self.schedule.epochs
                )
            loss = self._loss(batch, labels)
            self.optimiser.zero_grad()
            self.scaler.scale(loss / len(labels)).backward()
            if not self.schedule.plain:
                self.scaler.unscale_(self.optimiser)
                nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
            self.scaler.step(self.optimiser)
            self.scaler.update()
            total += loss.detach()
            on_step(1 / steps)
        return total.item() / len(shuffled)

    @torch.no_grad()
    def _validate(self) -> float:
        self.network.eval()
        losses = [self._loss(batch, labels) for batch, labels in self._batches(self.validation)]
        return torch.stack(losses).sum().item() / len(self.validation)

    def _loss(self, batch: Batch, labels: Tensor) -> Tensor:
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            logits, _ = self.network(batch)
        return nn.functional.cross_entropy(logits, labels, self.class_weights, reduction="sum")

    def _batches(self, examples: Sequence[Example]) -> Iterator[tuple[Batch, Tensor]]:
        # CUDA takes uploads from several threads at once; MPS is not safe to use so.
        where = self.device if self.device.type == "cuda" else torch.device("cpu")

        def load(start: int) -> tuple[Batch, Tensor]:
            chosen = examples[start : start + self.schedule.batch_size]
            labels = upload(torch.tensor([example.label for example in chosen]), where)
            return Batch.of([example.load() for example in chosen], where), labels

        starts = range(0, len(examples), self.schedule.batch_size)
        with ThreadPoolExecutor(LOADER_THREADS) as threads:
            for future in ahead(lambda start: threads.submit(load, start), starts, LOADER_THREADS):
                batch, labels = future.result()
                batch = Batch(*(tensor.to(self.device) for tensor in batch))
                yield self.network.scaled(batch), labels.to(self.device)

    def _standardise(self) -> None:
        sums = np.zeros((3, len(self.network.mean)))
        for example in self.train:
            features = example.load().slices.astype(np.float64)
            sums += [(features**power).mean(axis=0) for power in range(3)]
        mean, square = sums[1:] / sums[0]
        std = np.sqrt(np.maximum(square - mean**2, 0))
        self.network.mean.copy_(torch.from_numpy(mean))
        # The floor keeps a feature that is almost always 0 from exploding on a new scan.
        self.network.std.copy_(torch.from_numpy(np.maximum(std, 0.1 * std.mean() + 1e-6)))
