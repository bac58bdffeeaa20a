"""Setting a model's band from stated error rates."""

from collections.abc import Iterable
from pathlib import Path

from ctsel.errors import UsageError
from ctsel.running.measuring import patients_of
from ctsel.screening import built_in
from ctsel.screening.card import Card, Promise, Sample, write_card
from ctsel.screening.folds import one_each
from ctsel.screening.thresholds import Band, Rates, sample_of
from ctsel.store.queries import measured_rows, scan_rows
from ctsel.store.rows import Details
from ctsel.store.runs import Run


def check_bound(
    card: Card | None, rates: Rates, labels: Iterable[str | None], details: Details
) -> None:
    """Refuse before any work what neither these labels nor the held-out patients could give."""
    if card is None:
        raise UsageError(
            "--max-miss and --max-false-alarm set a model's band, and this run's model is not "
            "where it was. Give PATH and --model."
        )
    if details.get("model") == built_in.NAME:
        raise UsageError(
            "The built-in model is read-only, and promises no error rate. For a band with a "
            "promise, run `ctsel train COHORT --classifier findings` on your own labelled scans."
        )
    if changed := details.get("changed"):
        raise UsageError(f"No error rate can be promised: {changed}.")
    is_ill = [label != card["judge"]["classes"][0] for label in labels]
    at_best = Sample(ill=[0] * sum(is_ill), well=[0] * (len(is_ill) - sum(is_ill)), keys=[])
    rates.require(max(at_best, card["held_out"], key=rates.sufficiency))


def bound(run: Run, card: Card, rates: Rates, otherwise: Band) -> Card:
    """Choose the band and save it in the model.

    The run's own labelled scans set it if this very model scored them and they are enough;
    otherwise the patients that were held out of its training do.
    """
    rows = [row for row in measured_rows(run) if row["fold"] is None]
    is_ill = [row["label"] != card["judge"]["classes"][0] for row in rows]
    chosen = one_each(patients_of(rows).tolist(), is_ill)
    keys = [str(row["key"]) for row in rows]
    own = sample_of([rows[i] for i in chosen], [is_ill[i] for i in chosen], keys)
    sample = max(own, card["held_out"], key=rates.sufficiency)
    band, was = rates.band(sample, otherwise), Band.of(card["judge"]["band"])
    promise = Promise(
        max_miss=rates.max_miss,
        max_false_alarm=rates.max_false_alarm,
        ill=len(sample["ill"]),
        well=len(sample["well"]),
    )
    keys = sample["keys"]
    if earlier := card.get("promise"):  # a side that has not moved keeps its promise
        if earlier["max_miss"] and not rates.max_miss and band.low == was.low:
            promise |= {"max_miss": earlier["max_miss"], "ill": earlier["ill"]}
        if earlier["max_false_alarm"] and not rates.max_false_alarm and band.high == was.high:
            promise |= {"max_false_alarm": earlier["max_false_alarm"], "well": earlier["well"]}
        if Rates(promise["max_miss"], promise["max_false_alarm"]) != rates:
            keys = sorted({*keys, *card["band_keys"]})
    card["judge"]["band"], card["promise"], card["band_keys"] = band.stored(), promise, keys
    write_card(Path(run.details["model"]), card)
    return card


def note_promise(run: Run, card: Card) -> None:
    """The scans that set the model's band cannot also show how well it does."""
    keys = set(card["band_keys"])
    with run.database.writing():
        for row in scan_rows(run, "predictions"):
            if row["key"] in keys and not row["left_out"]:
                where = {"run_id": run.id, "scan_id": row["scan_id"]}
                run.database.update("predictions", {"left_out": "they set the band"}, **where)
        run.note(promise=card["promise"])
