"""A benchmark's cells as tables of text."""

import re
from collections.abc import Iterator, Sequence

from ctsel.plural import count
from ctsel.reports.tables import Table, gain_table, number
from ctsel.store.rows import Cell, Summary

STAGES_NOTE = (
    "Headers are elapsed time. The other stages run on several workers, and add up to more."
)


def benchmark_tables(summary: Summary) -> Iterator[Table]:
    if cells := [cell for cell in summary.get("cells", ()) if cell["metrics"]]:
        tables = {"accuracy": _accuracy, "lesions": _lesions, "speed": _speed}
        yield from tables[summary["command"].split()[1]](cells)
        if paired := [(_name(c), c["metrics"]) for c in _by_m(cells) if "n_paired" in c["metrics"]]:
            yield gain_table(f"{method_of(cells[0])} at the same m", ["m", "method"], paired)


def method_of(cell: Cell) -> str:
    return f"{cell['method']} ({cell['encoder']})" if cell["encoder"] else str(cell["method"])


def _accuracy(cells: Sequence[Cell]) -> Iterator[Table]:
    def percent(cell: Cell, name: str) -> str:
        metrics = cell["metrics"]
        if name == "auc":  # over all scans, as everywhere else
            low, high = (_percent(metrics.get(f"auc_{end}"), ".1f") for end in ("low", "high"))
            return f"{_percent(metrics['auc'], '.1f')} ({low}–{high})"
        if f"{name}_mean" not in metrics:
            return _percent(metrics[name], ".1f")
        return f"{100 * metrics[f'{name}_mean']:.1f} ± {100 * metrics[f'{name}_sd']:.1f}"

    def scores(title: str, chosen: Sequence[Cell], notes: Sequence[str] = ()) -> Table:
        rows = [
            [*_name(c), *(percent(c, name) for name in ("accuracy", "recall", "auc"))]
            for c in chosen
        ]
        return Table(title, ["m", "method", "accuracy", "recall", "AUC"], rows, notes)

    largest, first = max(cell["m"] or 0 for cell in cells), cells[0]["metrics"]
    shortcut = ", ".join(
        f"{n} {_percent(first.get(f'shortcut_{n.lower()}'), '.1f')}"
        for n in ("accuracy", "recall", "AUC")
    )
    notes = [
        "Percent; mean ± sd over folds, and the AUC of all folds together with its 95% interval.",
        f"The shortcut, from slice count, size, format, scanner and masking: {shortcut}.",
    ]
    yield scores(
        "Table 1: methods compared", [c for c in cells if c["m"] in (largest, None)], notes
    )
    if any(cell["m"] not in (largest, None) for cell in cells):
        yield scores(
            "Table 2: under stronger compression", [c for c in _by_m(cells) if c["m"] != largest]
        )
    names = ("referred", "accuracy_before", "accuracy_after", "recall_before", "recall_after")
    yield Table(
        "Table 3: before and after review from 0.4 to 0.6",
        ["m", "method", *(name.replace("_", " ") for name in names)],
        [
            [*_name(c), *(_percent(c["metrics"][name], ".1f") for name in names)]
            for c in _by_m(cells)
        ],
        ["Percent. 'After' assumes that the reader is always right."],
    )


def _lesions(cells: Sequence[Cell]) -> Iterator[Table]:
    def estimate(cell: Cell, name: str) -> str:
        if (value := cell["metrics"].get(name)) is None:
            return "not applicable" if name == "kept" else "n/a"
        low, high = (_percent(cell["metrics"][f"{name}_{end}"]) for end in ("low", "high"))
        return f"{_percent(value)} ({low}–{high})"

    first, cells = cells[0]["metrics"], _by_m(cells)
    names = {
        "kept": "kept",
        "centred": "near centre",
        "all_kept": "scans, all kept",
        "outside_lungs": "outside lungs",
    }
    if any(cell["metrics"]["contrast"] is not None for cell in cells):
        names["contrast"] = "contrast left"
    yield Table(
        f"{count(int(first['n_lesions']), 'lesion')} in {count(int(first['n_scans']), 'scan')}",
        ["m", "method", *names.values()],
        [[*_name(cell), *(estimate(cell, name) for name in names)] for cell in cells],
        [
            "Percent, with 95% intervals over patients. An interpolation keeps no slice; "
            "with masks, its contrast is measured."
        ],
    )
    if groups := _parts(first, "n_lesions"):
        yield Table(
            "Lesions kept, by size and kind",
            ["m", "method", *(f"{group} ({first[f'n_lesions[{group}]']:.0f})" for group in groups)],
            [
                [*_name(c), *(estimate(c, f"kept[{g}]") for g in groups)]
                for c in cells
                if c["metrics"]["kept"] is not None
            ],
        )
    if rates := _parts(first, "found_above"):
        rates.sort(key=float)
        notes = [
            "Percent. A finding must lie on the lesion; a slice through it only keeps it.",
            "A finding on a lesion that nobody marked counts as false.",
        ]
        if "found_mean" in first:
            notes.append(f"The mean of the seven, as in LUNA16's score: {first['found_mean']:.1%}.")
        if "n_sized" in first:
            notes.append(
                f"Diameters of {first['n_sized']:.0f}: {first['size_close']:.0%} within 30%; "
                f"median error {first['size_error_mm']:.1f} mm, bias {first['size_bias_mm']:+.1f}."
            )
        rows = [
            [rate, estimate(cells[0], f"found[{rate}]"), f"{first[f'found_above[{rate}]']:.2f}"]
            for rate in rates
        ]
        title = f"{count(int(first['n_placed']), 'lesion')} sought by the detector"
        yield Table(title, ["false findings a scan", "found", "probability above"], rows, notes)


def _speed(cells: Sequence[Cell]) -> Iterator[Table]:
    whole = next((cell["metrics"] for cell in cells if cell["m"] is None), None)

    def time(cell: Cell, name: str) -> str:
        seconds = cell["metrics"][name]
        return f"{1000 * seconds:.1f}" + (f" ({seconds / whole[name]:.1%})" if whole else "")

    def stage(cell: Cell, name: str) -> str:
        return f"{1000 * cell['metrics'].get(name, 0):.1f}"

    def peak(cell: Cell) -> str:
        return number(cell["metrics"]["peak_memory_mb"], ".0f")

    names = {
        "classifier_s": "classifier only",
        "cold_s": "files to answer",
        "cached_s": "the same, cached",
    }
    yield Table(
        "Table 4: ms a scan",
        ["m", "method", *names.values(), "peak MB"],
        [[*_name(c), *(time(c, name) for name in names), peak(c)] for c in cells],
        ["Start-up aside. In brackets: the share of the time with every slice."],
    )
    for phase in ("cold", "cached"):
        stages = list(
            dict.fromkeys(s for cell in cells for s in _parts(cell["metrics"], f"{phase}_s"))
        )
        yield Table(
            f"By stage, {phase}: ms a scan",
            ["m", "method", *stages],
            [[*_name(c), *(stage(c, f"{phase}_s[{s}]") for s in stages)] for c in cells],
            [STAGES_NOTE] if phase == "cached" else [],
        )


def _parts(metrics: dict[str, float], name: str) -> list[str]:
    """The x of each metric `name[x]`."""
    return [
        match[1] for key in metrics if (match := re.fullmatch(rf"{name}\[(.*)\]", key, re.DOTALL))
    ]


def _name(cell: Cell) -> list[object]:
    return [cell["m"] or "all", method_of(cell)]


def _by_m(cells: Sequence[Cell]) -> list[Cell]:
    return sorted(cells, key=lambda cell: cell["m"] or float("inf"))


def _percent(value: float | None, spec: str = ".0f") -> str:
    return number(None if value is None else 100 * value, spec)
