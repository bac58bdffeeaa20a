"""Labelled scans, compressed once into the cache and dealt into folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ctsel.errors import CtselError, UsageError
from ctsel.groups import groups_of
from ctsel.pipeline.cache import Cache, key_of
from ctsel.pipeline.inputs import Input, Preparation
from ctsel.pipeline.workspace import Workspace
from ctsel.running.jobs import Prepared, prepare_scan
from ctsel.running.labelled import Labelled
from ctsel.running.loop import each_scan
from ctsel.running.session import Session
from ctsel.scans.scan import Scan
from ctsel.screening.folds import Numbers, given_folds, require_patients, split
from ctsel.screening.metrics import Flags
from ctsel.store.runs import Run

HOLD_OUT_ONE_IN = 5


@dataclass(frozen=True)
class Cases:
    """The scans as one preparation leaves them. Each list and array has an entry for each scan."""

    preparation: Preparation
    cache: Cache
    device: str
    classes: list[str]
    scans: list[Scan]
    scan_ids: list[int]
    prepared: list[Prepared]
    labels: Numbers
    groups: Numbers
    folds: Numbers
    """-1 for a scan that is never tested on."""

    @property
    def seed(self) -> int:
        return self.preparation.recipe.seed

    @cached_property
    def identity(self) -> str:
        arrays = [array.tolist() for array in (self.labels, self.groups, self.folds)]
        return key_of([scan.key for scan in self.prepared], self.scan_ids, arrays)

    def load(self, index: int) -> Input:
        if entry := self.cache.get("inputs", self.prepared[index].key):
            return Input(**entry.arrays)
        # Pruned or damaged since it was prepared.
        return self.preparation(Workspace(self.scans[index], self.cache, self.device))[1]


def prepare(
    session: Session,
    run: Run,
    labelled: Labelled,
    preparations: Mapping[int | None, Preparation],
    folds: int,
    seed: int,
) -> list[Cases]:
    """The cases for each preparation, all on the same folds."""
    job = partial(prepare_scan, preparations)
    found, labels = labelled.found, labelled.labels
    done = each_scan(session, run, found, lambda _: job, "Compressing", labels=labels, redo=True)
    scans, scan_ids = [case.scan for case in done], [case.scan_id for case in done]
    by_cell = [[case.value[cell] for case in done] for cell in preparations]
    identities = [[p.likeness for p in by_cell[0]], [p.scan_key for p in by_cell[0]]]
    try:
        dealt = deal(labelled, scans, folds, seed, identities)
    except UsageError as error:
        if failed := run.select("results", status="failed"):
            raise CtselError(
                f"{error} {len(failed)} scans failed, the first because {failed[0]['reason']}"
            ) from error
        raise
    shared = session.cache, session.device, labelled.classes, scans, scan_ids
    return [
        Cases(preparation, *shared, prepared, *dealt)
        for preparation, prepared in zip(preparations.values(), by_cell, strict=True)
    ]


def deal(
    labelled: Labelled,
    scans: Sequence[Scan],
    folds: int,
    seed: int,
    identities: Sequence[Sequence[str]] = (),
) -> tuple[Numbers, Numbers, Numbers]:
    """Labels, groups and folds. Without `identities` it needs no pixels: an early check."""
    given = [labelled.labels[scan] for scan in scans]
    names, fold_names = [label.name for label in given], [label.fold for label in given]
    groups = groups_of([label.person for label in given], *identities)
    require_patients(names, groups, labelled.classes, 1 if any(fold_names) else folds)
    labels = np.array([labelled.classes.index(name) for name in names])
    if any(fold_names):
        return labels, groups, given_folds(fold_names, [scan.id for scan in scans], labels, groups)
    if folds == 1:
        return labels, groups, np.where(is_held_out(labels, groups, seed), 0, -1)
    return labels, groups, split(labels, groups, folds, seed)


def is_held_out(labels: Numbers, groups: Numbers, seed: int) -> Flags:
    """The scans that the saved model does not train on."""
    return split(labels, groups, HOLD_OUT_ONE_IN, seed) == 0
