"""Each scan's class, from a table or from the folder that it lies in."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ctsel.annotations.matching import Item, Matcher, unmatched
from ctsel.annotations.tables import PATIENT_HEADINGS, SCAN_COLUMN, read_table
from ctsel.errors import UsageError
from ctsel.scans.problem import Problem

NEGATIVE_NAMES = {"normal", "healthy", "negative", "control", "0"}
WELL_WORDS = NEGATIVE_NAMES | {"neg", "no", "false", "well", "no finding", "no findings"}
ILL_WORDS = {"positive", "pos", "abnormal", "ill", "sick", "yes", "true", "1"}
DISEASE = re.compile(r"n?cp|cap|pneumonia|cancer|covid(.?19)?")
# Names that may be no disease, even beside a negative class.
UNCLEAR = re.compile(
    r".*(?<!ab)(normal|health|control|negative).*|(non|not?)([\W_].*)?|non(e|covid.*)|un\w+|n.a"
    r"|others?|indeterminate|equivocal|missing|pending|excluded?|benign"
)
HOW = (
    "Give the folder that holds one folder for each class, paths as LABEL=GLOB, "
    "or a table with --labels."
)
CLASS_FOLDER_DEPTHS = (1, 0, 2)  # below the given path, the likeliest first


@dataclass(frozen=True)
class Label:
    name: str
    patient: str = ""
    fold: str = ""
    person: int | None = None
    """Equal for the scans of a cohort that may be one person's."""

    def folded(self) -> "Label":
        return Label(self.name.casefold(), self.patient.casefold(), self.fold.casefold())


def table_labels(table: Path, items: Sequence[Item]) -> tuple[dict[Item, Label], list[Problem]]:
    """The labels, and the rows that gave none."""
    columns = {**SCAN_COLUMN, "label": ("class", "diagnosis")}
    rows = read_table(table, columns, {"patient": PATIENT_HEADINGS, "fold": ()})
    unused = []
    labels: dict[Item, Label] = {}
    lines: dict[Item, str] = {}
    for row, matches in zip(rows, Matcher(items).rows(rows), strict=True):
        label = Label(row.word("label"), row["patient"], row.word("fold"))
        if not matches:
            unused.append(Problem(table, f"{row.where}: {unmatched(row['scan'])}"))
        elif not label.name:
            unused.append(Problem(table, f"{row.where}: {row['scan']!r} has no label."))
        for item in matches if label.name else ():
            if labels.setdefault(item, label).folded() != label.folded():
                raise UsageError(
                    f"{lines[item]} and {row.where} disagree about {item.id}. Correct one."
                )
            lines[item] = row.where
    return labels, unused


def glob_labels(roots: Iterable[tuple[Path, str]], items: Sequence[Item]) -> dict[Item, Label]:
    labels, names_of = {}, defaultdict(list)
    for root, name in roots:
        names_of[root].append(name)
    for item in items:
        names = sorted(
            {n for path in (item.path, *item.path.parents) for n in names_of.get(path, ())}
        )
        if len(names) > 1:
            raise UsageError(
                f"{item.path} lies under both {names[0]}= and {names[1]}=. Narrow one."
            )
        if names:
            labels[item] = Label(names[0])
    return labels


def folder_labels(
    roots: Collection[Path], items: Sequence[Item], known: Iterable[str]
) -> dict[Item, Label]:
    """From the level of folders that holds a known class, or else the first below the path.

    A folder above the paths that were given is never a label.
    """
    given = set(roots)

    def at(depth: int) -> dict[Item, Label]:
        labels = {}
        for item in items:
            root = next((p for p in (item.path, *item.path.parents) if p in given), item.path)
            folders = item.path.parts[:-1] if _is_one_file(item.path) else item.path.parts
            if 0 < (level := len(root.parts) - 1 + depth) < len(folders):
                labels[item] = Label(folders[level])
        return labels

    names = {name.casefold() for name in known} or NEGATIVE_NAMES
    depths = CLASS_FOLDER_DEPTHS if len(roots) == 1 else sorted(CLASS_FOLDER_DEPTHS)
    # A folder named 0 may well be a patient's, so words go first, and numbers only near the path.
    for words_only in (True, False):
        for depth in depths if words_only else depths[:2]:
            labels = at(depth)
            found = {label.name.casefold() for label in labels.values()} & names
            if any(not (words_only and name.isdecimal()) for name in found):
                return labels
    return at(depths[0])


def ordered_classes(names: Collection[str], negative: str | None) -> list[str]:
    """The negative class, then the others."""
    listed = ", ".join(sorted(names)[:12])
    if len(names) < 2:
        raise UsageError(f"Training needs two classes or more, and there is only {listed}. {HOW}")
    wanted = {negative.casefold()} if negative else NEGATIVE_NAMES
    candidates = [name for name in names if name.casefold() in wanted]
    if len(candidates) != 1:
        raise UsageError(f"Say with --negative which of these classes means no disease: {listed}.")
    return [*candidates, *sorted(set(names) - set(candidates))]


def ill_or_not(labels: dict[Item, Label], *, is_told: bool, is_needed: bool) -> dict[Item, Label]:
    """The labels as `negative` and `positive`; none where that would be a guess.

    Beside a negative class, any other name is a disease if the user gave it as a label or asks
    for figures. Otherwise a folder must bear a name that is known for one.
    """
    names = {label.name.casefold() for label in labels.values()}
    unknown = sorted(n for n in names - WELL_WORDS - ILL_WORDS if not DISEASE.fullmatch(n))
    are_classes = is_told or (is_needed and not any(map(str.isdecimal, unknown)))
    if are_classes and names & WELL_WORDS:
        unknown = list(filter(UNCLEAR.fullmatch, unknown))
    if unknown and (is_told or is_needed):
        raise UsageError(
            f"It is not plain whether {unknown[0]!r} means ill. Label the scans negative and "
            "positive, or leave those out. `ctsel triage` needs no labels."
        )
    return {
        item: replace(x, name="negative" if x.name.casefold() in WELL_WORDS else "positive")
        for item, x in ({} if unknown else labels).items()
    }


def _is_one_file(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() != ".zip"
