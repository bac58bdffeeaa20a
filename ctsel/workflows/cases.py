"""Labelled scans, compressed once into the cache and dealt into folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ctsel.errors import CtselError
from ctsel.pipeline.inputs import Input, Preparation
from ctsel.pipeline.workspace import Workspace
from ctsel.scans.scan import Scan
from ctsel.screening.folds import Numbers, given_folds, groups_of, require_patients, split
from ctsel.store.runs import Run
from ctsel.workflows.jobs import Prepared, prepare_scan
from ctsel.workflows.labelled import Labelled
from ctsel.workflows.loop import Done, each_scan
from ctsel.workflows.session import Session

HOLD_OUT_ONE_IN = 5


@dataclass(frozen=True)
class Cases:
    """One array entry for each scan."""

    session: Session
    classes: list[str]
    done: list[Done]
    labels: Numbers
    groups: Numbers
    folds: Numbers
    """-1 for a scan that is never tested on."""

    def prepared(self, cell: int | None) -> list[Prepared]:
        return [case.value[cell] for case in self.done]

    def load(self, preparation: Preparation, cell: int | None, index: int) -> Input:
        scan, _, prepared = self.done[index]
        if entry := self.session.cache.get("inputs", prepared[cell].key):
            return Input(**entry.arrays)
        return preparation(Workspace(scan, self.session.cache, self.session.device))[
            1
        ]  # pruned meanwhile


def prepare(
    session: Session,
    run: Run,
    labelled: Labelled,
    preparations: Mapping[int | None, Preparation],
    folds: int,
    seed: int,
) -> Cases:
    job = partial(prepare_scan, preparations)
    done = each_scan(
        session,
        run,
        labelled.found,
        lambda _: job,
        "Compressing",
        labels=labelled.labels,
        redo=True,
    )
    for failure in run.select("results", status="failed")[:1] if not done else ():
        raise CtselError(f"No scan could be prepared. The first: {failure['reason']}")
    any_cell = [next(iter(case.value.values())) for case in done]
    identities = [[p.likeness for p in any_cell], [p.scan_key for p in any_cell]]
    scans = [case.scan for case in done]
    return Cases(session, labelled.classes, done, *deal(labelled, scans, folds, seed, identities))


def deal(
    labelled: Labelled,
    scans: Sequence[Scan],
    folds: int,
    seed: int,
    identities: Sequence[Sequence[str]] = (),
) -> tuple[Numbers, Numbers, Numbers]:
    """Labels, groups and folds. Without `identities` it needs no pixels, so it serves as an early check."""
    given = [labelled.labels[scan] for scan in scans]
    names, fold_names = [label.name for label in given], [label.fold for label in given]
    patients = [label.patient or scan.patient for label, scan in zip(given, scans, strict=True)]
    groups = groups_of(patients, *identities)
    require_patients(names, groups, labelled.classes, 1 if any(fold_names) else folds)
    labels = np.array([labelled.classes.index(name) for name in names])
    if any(fold_names):
        return labels, groups, given_folds(fold_names, [scan.id for scan in scans], labels, groups)
    if folds == 1:
        return labels, groups, np.where(split(labels, groups, HOLD_OUT_ONE_IN, seed) == 0, 0, -1)
    return labels, groups, split(labels, groups, folds, seed)
