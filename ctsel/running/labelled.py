"""A cohort with its labels: which scans take part, and in which class."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ctsel.annotations.labels import (
    HOW,
    Label,
    folder_labels,
    glob_labels,
    ill_or_not,
    ordered_classes,
    table_labels,
)
from ctsel.errors import UsageError
from ctsel.running.cohort import Cohort
from ctsel.running.people import People
from ctsel.running.session import Session
from ctsel.scans.discovery.search import Found
from ctsel.scans.discovery.series import RULE
from ctsel.scans.problem import Problem
from ctsel.scans.scan import Scan

Labels = dict[Scan | Problem, Label]


@dataclass(frozen=True)
class Labelling:
    table: Path | None = None
    classes: Sequence[str] = ()
    negative: str | None = None
    balance: bool = False
    min_slices: int = 0
    patient: str | None = None
    """A pattern that finds the patient in a scan's path."""


@dataclass(frozen=True)
class Labelled:
    found: Found
    labels: Labels
    classes: list[str]
    """The negative one first."""
    options: dict[str, Any]
    source: str | None
    """Where the labels came from, in words."""


def for_training(session: Session, cohort: Cohort, labelling: Labelling, seed: int) -> Labelled:
    found = cohort.require_scans(cohort.find(session))
    known = [*labelling.classes, *filter(None, [labelling.negative])]
    labels = _labels(found, cohort, labelling.table, known)
    if not labels:
        first_row = [p.reason for p in found.skipped if p.path == labelling.table][:1]
        raise UsageError(" ".join(["No scan has a label.", *first_row, HOW]))
    present = {label.name for label in labels.values()}
    if missing := [name for name in labelling.classes if name not in present]:
        raise UsageError(
            f"No scan has the class {missing[0]!r}. There are: {', '.join(sorted(present)[:12])}."
        )
    _keep_classes(found, labels, labelling.classes or list(present), "is not among --classes")
    fewest = labelling.min_slices
    short = [scan for scan in found if len(scan) < fewest]
    _skip(found, dict.fromkeys(short, f"it has under {fewest} slices (--min-slices)"))
    cohort.require_scans(cohort.choose(found, session))
    counts = Counter(labels[scan].name for scan in found)
    classes = ordered_classes(set(labelling.classes) or counts, labelling.negative)
    if labelling.balance:
        drawn, seats = set(), dict.fromkeys(counts, min(counts.values()))
        for index in np.random.default_rng(seed).permutation(len(found)):
            seats[name := labels[found[index]].name] -= 1
            if seats[name] >= 0:
                drawn.add(found[index])
        _skip(found, {s: "it was not drawn by --balance" for s in found if s not in drawn})
    people = People({s: labels[s] for s in found}, cohort.roots, list(present), labelling.patient)
    people.require_certainty()
    labels.update(people.joined(widely=False).items())
    options = _options(cohort, labelling.table) | {"classes": classes, "patient": labelling.patient}
    options |= {"balance": labelling.balance, "min_slices": fewest}
    return Labelled(found, labels, classes, options, _source(cohort, labelling.table, labels))


def for_model(
    session: Session,
    cohort: Cohort,
    table: Path | None,
    classes: list[str],
    patient: str | None,
    *,
    need_labels: bool,
    any_disease: bool,
) -> Labelled:
    """Without `need_labels` every scan stays, and folders count only if all name classes.

    With `any_disease`, as for the built-in model, every disease counts as `positive`.
    """
    found = cohort.require_scans(cohort.find(session))
    labels = _labels(found, cohort, table, () if any_disease else classes)
    source = _source(cohort, table, labels)
    if any_disease:
        named = labels
        labels = ill_or_not(named, is_told=bool(table or cohort.classes), is_needed=need_labels)
        ill = sorted({named[item].name for item, x in labels.items() if x.name == "positive"})
        source = f"{source}, where {', '.join(ill) or 'nothing'} counts as ill"
    usable = {item: label for item, label in labels.items() if label.name in classes}
    reason = f"is none of the model's ({', '.join(classes)})"
    if need_labels:
        if not usable:
            raise UsageError(
                f"No scan is labelled {' or '.join(classes)}. "
                "Put them in folders of those names or "
                "give --labels FILE. `ctsel triage` screens unlabelled scans."
            )
        _keep_classes(found, labels, classes, reason)
    elif table or cohort.classes:
        others = [(item, label.name) for item, label in labels.items() if item not in usable]
        found.skipped += [
            Problem(item.path, f"only its label: {name!r} {reason}") for item, name in others
        ]
    elif not all(scan in usable for scan in found):
        usable = {}
    cohort.require_scans(cohort.choose(found, session))
    if not need_labels:
        keep_every_study(found)
    if measured := {scan: usable[scan] for scan in found if scan in usable}:
        usable.update(People(measured, cohort.roots, classes, patient).joined(widely=True).items())
    options = _options(cohort, table) | {"patient": patient}
    return Labelled(found, usable, classes, options, source if usable else None)


def keep_every_study(found: Found) -> None:
    """A study of which --series leaves nothing is still on the worklist."""
    screened = {(scan.patient, scan.study) for scan in found}
    lost = {
        (p.patient, p.study): p
        for p in found.skipped
        if p.id and (p.patient, p.study) not in screened
    }
    found.skipped = [problem for problem in found.skipped if problem not in lost.values()]
    found.failed += lost.values()


def _source(cohort: Cohort, table: Path | None, labels: Labels) -> str | None:
    if not labels:
        return None
    if table or cohort.classes:
        return f"the table {table.absolute()}" if table else "the paths given as LABEL=GLOB"
    item, label = next(iter(labels.items()))
    named = (
        p for p in (item.path, *item.path.parents) if p.name.casefold() == label.name.casefold()
    )
    return f"the names of folders, such as {next(named)}"


def _options(cohort: Cohort, table: Path | None) -> dict[str, Any]:
    rule = {} if cohort.series == "all" else {"series_rule": RULE}
    return {**cohort.options(), **rule, "labels": table and table.absolute()}


def _labels(found: Found, cohort: Cohort, table: Path | None, known: Sequence[str]) -> Labels:
    items: list[Scan | Problem] = [*found, *found.failed]
    roots = cohort.roots
    if table and cohort.classes:
        raise UsageError("Give labels either with --labels or as LABEL=GLOB, not both.")
    if table:
        labels, unused = table_labels(table, items)
        found.skipped += unused
    elif cohort.classes:
        labels = glob_labels(list(zip(roots, cohort.classes, strict=True)), items)
    else:
        labels = folder_labels(roots, items, known)
    # Names that differ only in case are one name.
    names = {name.casefold(): name for name in [*sorted(x.name for x in labels.values()), *known]}
    patients = {x.patient.casefold(): x.patient for x in labels.values()}
    return {
        item: replace(x, name=names[x.name.casefold()], patient=patients[x.patient.casefold()])
        for item, x in labels.items()
    }


def _keep_classes(
    found: Found, labels: Mapping[Scan | Problem, Label], classes: Sequence[str], otherwise: str
) -> None:
    reasons: dict[Scan | Problem, str] = {s: "it has no label" for s in found if s not in labels}
    for item, label in labels.items():
        if label.name not in classes:
            reasons[item] = f"its class {label.name!r} {otherwise}"
    _skip(found, reasons)


def _skip(found: Found, reasons: Mapping[Scan | Problem, str]) -> None:
    found.skipped += [Problem(item.path, reason) for item, reason in reasons.items()]
    found[:] = [scan for scan in found if scan not in reasons]
    found.failed = [problem for problem in found.failed if problem not in reasons]
