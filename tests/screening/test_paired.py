import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from ctsel.screening.metrics import measure
from ctsel.screening.paired import score_gains, share_gain


def two_models(rng, n_ill, n_well):
    """Scores that share most of their noise, the first a little better."""
    ill = np.repeat([True, False], [n_ill, n_well])
    shared = rng.normal(size=len(ill))
    logits = (0.8 * shared + 0.6 * rng.normal(size=len(ill)) + s * (ill - 0.5) for s in (2, 1.2))
    return ill, *(1 / (1 + np.exp(-x)) for x in logits)


def test_the_gain_is_the_difference_and_pairing_narrows_its_interval():
    ill, own, other = two_models(np.random.default_rng(0), 100, 100)
    gains = score_gains(ill, own, other, range(200))
    assert gains["auc_gain"] == pytest.approx(roc_auc_score(ill, own) - roc_auc_score(ill, other))
    unpaired = score_gains(ill, own, np.r_[other[99::-1], other[:99:-1]], range(200))
    assert unpaired["auc_gain_low"] < gains["auc_gain_low"] and gains["auc_gain_low"] > 0


def test_the_interval_covers_with_ten_ill_patients(monkeypatch):
    monkeypatch.setattr("ctsel.screening.metrics.RESAMPLES", 30)
    rng, trials = np.random.default_rng(0), 150
    ill, own, other = two_models(rng, 20_000, 80_000)
    found = [score_gains(*two_models(rng, 10, 40), range(50)) for _ in range(trials)]
    for name in ("auc", "accuracy", "recall"):
        true = measure(ill, own)[name] - measure(ill, other)[name]
        covered = np.mean([g[f"{name}_gain_low"] <= true <= g[f"{name}_gain_high"] for g in found])
        assert covered > 0.95 - 2 * np.sqrt(0.05 * 0.95 / trials), name


def test_two_perfect_records_are_not_known_to_be_equal():
    gain = share_gain("kept", np.ones(10), np.ones(10), range(10))
    assert (gain["kept_gain"], gain["kept_gain_low"]) == (0, pytest.approx(0.025**0.1 - 1))
