"""Setting a model's band from stated error rates."""

from dataclasses import asdict
from pathlib import Path

from ctsel.errors import UsageError
from ctsel.screening.folds import one_each
from ctsel.screening.model_file import Card, write_card
from ctsel.screening.thresholds import Band, band_for, cases_needed
from ctsel.store.queries import measured_rows
from ctsel.store.runs import Run
from ctsel.workflows.measuring import patients_of


def bound(
    run: Run, card: Card, otherwise: Band, max_miss: float | None, max_false_alarm: float | None
) -> Band:
    """Choose the band, save it in the model, and leave the scans that set it out of the figures.

    The run's own labelled scans set it if this very model scored them and they are enough;
    otherwise the patients that were held out of its training do.
    """
    details, rows = run.row["details"], measured_rows(run)
    held_out, keys = card["held_out"], set(card["held_out"]["keys"])
    candidates = [(held_out["ill"], held_out["well"], [row for row in rows if row["key"] in keys])]
    if rows and rows[0]["fold"] is None:
        is_ill = [row["label"] != details["classes"][0] for row in rows]
        chosen = one_each(patients_of(rows).tolist(), is_ill)
        own = [
            [rows[i]["probability"] for i in chosen if is_ill[i] == side] for side in (True, False)
        ]
        candidates.insert(0, (own[0], own[1], rows))

    def sufficiency(candidate: tuple[list[float], list[float], object]) -> float:
        rates = zip(candidate[:2], (max_miss, max_false_alarm), strict=True)
        return min(1, *(len(cases) / cases_needed(rate) for cases, rate in rates if rate))

    ill, well, used = max(candidates, key=sufficiency)
    band = band_for(
        ill, well, max_miss=max_miss, max_false_alarm=max_false_alarm, otherwise=otherwise
    )
    promise = {
        "max_miss": max_miss,
        "max_false_alarm": max_false_alarm,
        "ill": len(ill),
        "well": len(well),
    }
    write_card(
        Path(details["model"]),
        card | {"judge": card["judge"] | {"band": asdict(band)}, "promise": promise},
    )
    with run.database.writing():
        for row in used:
            run.database.update(
                "predictions",
                {"left_out": "they set the band"},
                run_id=run.id,
                scan_id=row["scan_id"],
            )
        run.note(promise=promise)
    return band


def require_model(card: Card | None) -> Card:
    if card is None:
        raise UsageError(
            "--max-miss and --max-false-alarm set a model's band, and this run's model is not where "
            "it was. Give PATH and --model."
        )
    return card
