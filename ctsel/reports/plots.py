"""The plots of a report, drawn without a screen."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ctsel.reports.benchmark_tables import method_of
from ctsel.reports.tables import sorts_scans
from ctsel.screening.froc import LUNA16_RATES
from ctsel.screening.metrics import Flags, Vector, calibration_bins
from ctsel.screening.thresholds import Band
from ctsel.store.database import Row
from ctsel.store.rows import Cell, ScanSummary, Summary, is_measured

GUIDE: dict[str, Any] = {"color": "0.6", "linestyle": ":", "linewidth": 1}


def run_plots(summary: Summary, epochs: Sequence[Row]) -> Iterator[Figure]:
    """Those that the run has the data for."""
    if cells := [cell for cell in summary.get("cells", ()) if cell["metrics"]]:
        plots = {"lesions": lesions_against_m, "accuracy": _auc_against_m, "speed": _time_against_m}
        yield plots[summary["command"].split()[1]](cells)
        if "n_placed" in cells[0]["metrics"]:
            yield froc(cells[0])
    if epochs:
        yield _learning_curves(epochs)
    scans = list(filter(is_measured, summary["scans"]))
    ill = np.array([scan["label"] != summary["classes"][0] for scan in scans])
    probability = np.array([scan["probability"] for scan in scans])
    if len(set(ill)) == 2:
        if sorts_scans(summary):
            yield _missed_against_referred(ill, scans, Band.of(summary["band"]))
        yield _roc(ill, probability)
        yield _calibration(ill, probability)


def lesions_against_m(cells: Sequence[Cell]) -> Figure:
    return _against_m(cells, "kept", "Lesions kept")


def froc(cell: Cell) -> Figure:
    figure, axes = _plot("Lesions found by the detector", "false findings a scan", "")
    rates = [rate for rate in LUNA16_RATES if f"found[{rate}]" in cell["metrics"]]
    found, low, high = (
        [cell["metrics"][f"found[{rate}]{end}"] for rate in rates] for end in ("", "_low", "_high")
    )
    axes.plot(rates, found, "o-")
    axes.fill_between(rates, low, high, alpha=0.12, linewidth=0)
    axes.set_xscale("log", base=2)
    axes.set_xticks(rates, list(map(str, rates)))
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _auc_against_m(cells: Sequence[Cell]) -> Figure:
    return _against_m(cells, "auc", "AUC")


def _time_against_m(cells: Sequence[Cell]) -> Figure:
    return _against_m(cells, "cold_s", "Seconds a scan, files to answer", share=False)


def _against_m(cells: Sequence[Cell], name: str, title: str, *, share: bool = True) -> Figure:
    figure, axes = _plot(f"{title} (range: {cells[0]['range']})", "slices kept, m", "", width=7)
    lines = defaultdict(list)
    for cell in cells:
        if cell["metrics"].get(name) is not None:
            lines[method_of(cell)].append(cell)
    for number, (method, line) in enumerate(lines.items()):
        m, colour = [cell["m"] or 0 for cell in line], f"C{number}"
        value, low, high = (
            [c["metrics"].get(name + end, c["metrics"][name]) for c in line]
            for end in ("", "_low", "_high")
        )
        if m == [0]:
            axes.axhline(value[0], color=colour, linestyle="--", label=method)
        else:
            axes.plot(m, value, "o-", color=colour, label=method)
            axes.fill_between(m, low, high, color=colour, alpha=0.08, linewidth=0)
    ticks = sorted({cell["m"] for cell in cells if cell["m"]})
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.minorticks_off()
    if share:
        axes.set_ylim(0, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.set_yscale("log")
    if lines:
        figure.legend(loc="outside right upper", frameon=False)
    return figure


def _learning_curves(epochs: Sequence[Row]) -> Figure:
    figure, axes = _plot("Learning curves", "epoch", "loss (dashed: validation)")
    for number, fold in enumerate(dict.fromkeys(epoch["fold"] for epoch in epochs)):
        rows = [[e["epoch"], e["loss"], e["validation_loss"]] for e in epochs if e["fold"] == fold]
        epoch, loss, validation = np.array(rows, float).T
        axes.plot(
            epoch, loss, color=f"C{number}", label="final" if fold is None else f"fold {fold}"
        )
        axes.plot(epoch, validation, "--", color=f"C{number}", linewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False, fontsize="small")
    return figure


def _roc(ill: Flags, probability: Vector) -> Figure:
    figure, axes = _plot("ROC", "1 − specificity", "recall")
    rank = np.unique(-probability, return_inverse=True)[1]
    axes.plot(
        *(np.append(0, np.cumsum(np.bincount(rank, side))) / side.sum() for side in (~ill, ill))
    )
    axes.plot([0, 1], [0, 1], **GUIDE)
    return figure


def _calibration(ill: Flags, probability: Vector) -> Figure:
    figure, axes = _plot("Calibration (area: scans)", "probability", "share that is ill")
    bins = np.unique(calibration_bins(probability), return_inverse=True)[1]
    counts = np.bincount(bins)
    stated, observed = (np.bincount(bins, values) / counts for values in (probability, ill))
    axes.scatter(stated, observed, s=10 + 300 * counts / counts.sum())
    axes.plot([0, 1], [0, 1], **GUIDE)
    return figure


def _missed_against_referred(ill: Flags, scans: Sequence[ScanSummary], band: Band) -> Figure:
    figure, axes = _plot("As the band widens around 0.5", "share referred", "ill called negative")

    def outcome(band: Band) -> tuple[float, int]:
        decisions = np.array([band.decide(scan["probability"], scan["reason"]) for scan in scans])
        return float(np.mean(decisions == "review")), int((decisions[ill] == "negative").sum())

    bands = (Band(0.5 - half, 0.5 + half) for half in np.linspace(0, 0.5, 101))
    axes.plot(*np.array(list(map(outcome, bands))).T)
    axes.plot(*outcome(band), "o", label="this run's band")
    axes.set_ylim(-0.1, max(axes.get_ylim()[1], 1.1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure


def _plot(title: str, x: str, y: str, width: float = 4.2) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, 3.8), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
