import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from ctsel.errors import UsageError
from ctsel.groups import groups_of
from ctsel.screening.calibration import calibrate
from ctsel.screening.card import Sample
from ctsel.screening.folds import given_folds, one_each, split
from ctsel.screening.metrics import exact_interval, intervals, measure, review_metrics
from ctsel.screening.thresholds import Band, Rates, cases_needed


@pytest.mark.parametrize("seed", range(5))
def test_metrics_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    ill, weight = rng.random(80) < 0.4, rng.integers(0, 3, 80)
    probability = np.round(0.25 * ill + 0.75 * rng.random(80), 1)  # with ties
    called, weighted = probability >= 0.5, {"sample_weight": weight}
    expected = {
        "accuracy": reference.accuracy_score(ill, called, **weighted),
        "recall": reference.recall_score(ill, called, **weighted),
        "specificity": reference.recall_score(~ill, ~called, **weighted),
        "precision": reference.precision_score(ill, called, **weighted),
        "f1": reference.f1_score(ill, called, **weighted),
        "auc": reference.roc_auc_score(ill, probability, **weighted),
        "brier": reference.brier_score_loss(ill, probability, **weighted),
    }
    ours = measure(ill, probability, weight)
    assert {name: ours[name] for name in expected} == pytest.approx(expected)


def test_calibration_error_by_hand():
    ours = measure(np.array([True, False, True, True]), np.array([0.25, 0.25, 0.95, 0.95]))
    assert ours["ece"] == pytest.approx((0.25 + 0.05) / 2)


def test_figures_without_a_meaning_are_none():
    ours = measure(np.zeros(3, bool), np.full(3, 0.1))
    assert (ours["recall"], ours["auc"], ours["specificity"]) == (None, None, 1)


def test_intervals_count_patients_not_scans():
    ill = np.arange(20) % 2 == 0
    probability = np.where(ill ^ (np.arange(20) < 4), 0.9, 0.1)
    once = intervals(ill, probability, range(20))
    assert intervals(
        np.repeat(ill, 5), np.repeat(probability, 5), np.repeat(range(20), 5)
    ) == pytest.approx(once)
    perfect = intervals(ill, ill.astype(float), range(20))
    assert perfect["recall_low"] == pytest.approx(stats.binomtest(10, 10).proportion_ci().low)
    assert perfect["auc_low"] < 0.85
    assert exact_interval(0.3, 10) == pytest.approx(stats.binomtest(3, 10).proportion_ci())


@pytest.mark.parametrize(
    ("n_ill", "n_well", "shift"), [(10, 90, 0.5), (10, 90, 1.8), (10, 90, 3), (10, 10, 2.3)]
)
def test_every_interval_covers_as_it_claims(monkeypatch, n_ill, n_well, shift):
    monkeypatch.setattr("ctsel.screening.metrics.RESAMPLES", 40)  # fewer only narrow them
    rng, trials = np.random.default_rng(0), 200

    def sample(times):
        ill = np.repeat([True, False], [n_ill * times, n_well * times])
        return ill, 1 / (1 + np.exp(-rng.normal(shift * (ill - 0.5))))

    truth = measure(*sample(5000))
    found = [intervals(*sample(1), range(n_ill + n_well)) for _ in range(trials)]
    for name in {key.rpartition("_")[0] for key in found[0]}:
        ends = [(b[f"{name}_low"], b[f"{name}_high"]) for b in found if f"{name}_low" in b]
        covered = np.mean([low <= truth[name] <= high for low, high in ends])
        assert covered > 0.95 - 2 * np.sqrt(0.05 * 0.95 / trials), name


def test_calibration_recovers_true_probabilities():
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 2, 5000)
    truth = 1 / (1 + np.exp(-odds))
    logits = np.stack([np.zeros(5000), 5 * odds + 3], axis=1)  # overconfident and biased
    assert (
        np.abs(calibrate(logits, rng.random(5000) < truth).probability(logits) - truth).max() < 0.04
    )


def test_the_bounds_of_the_band_are_review():
    decisions = [Band(0.4, 0.6).decide(p) for p in (0.399, 0.4, 0.6, 0.601, None)]
    assert decisions == ["negative", "review", "review", "positive", "review"]
    assert Band().decide(0.01, "no lungs") == "review"


@pytest.mark.parametrize("n", [59, 100, 300])
def test_max_miss_keeps_its_promise(n):
    """With uniform scores, a threshold is its own true error rate."""
    rng, trials = np.random.default_rng(n), 2000
    samples = (Sample(ill=rng.random(n), well=rng.random(n)) for _ in range(trials))
    bands = [Rates(0.05, 0.1).band(sample, Band()) for sample in samples]
    limit = 0.05 + 3 * np.sqrt(0.05 * 0.95 / trials)
    assert 0.015 < np.mean([band.low > 0.05 for band in bands]) < limit
    assert 0.005 < np.mean([1 - band.high > 0.1 for band in bands]) < limit


def test_bounds_that_cross_leave_nothing_to_review():
    band = Rates(0.05, 0.05).band(Sample(ill=[0.9] * 59, well=[0.2] * 59), Band())
    assert band.low == band.high == pytest.approx(0.55)


def test_too_few_patients_says_how_many():
    assert cases_needed(0.05) == 59
    with pytest.raises(UsageError, match=r"needs 59 ill patients .* there are 58"):
        Rates(0.05).band(Sample(ill=[0.9] * 58, well=[]), Band())


def test_groups_join_through_any_shared_trait():
    groups = groups_of(["a", "a", "b", "c", "d"], [1, 2, 2, 3, 4])
    assert groups[0] == groups[1] == groups[2]
    assert len(set(groups)) == 3


def test_folds_are_stratified_and_keep_patients_whole():
    groups = np.repeat(np.arange(50), 3)
    labels = (groups < 10).astype(int)
    folds = split(labels, groups, 5, seed=0)
    assert all(len(set(folds[groups == patient])) == 1 for patient in range(50))
    assert np.bincount(folds[labels == 1]).tolist() == [6] * 5
    assert not np.array_equal(folds, split(labels, groups, 5, seed=1))


def test_given_folds_that_part_a_patient_are_refused():
    with pytest.raises(UsageError, match="a and b in different folds"):
        given_folds(["1", "2"], ["a", "b"], np.array([0, 0]), np.array([0, 0]))


def test_a_patient_counts_once_and_as_ill_if_ever_ill():
    assert one_each(["a", "a", "a", "b"], [False, True, False, False]) == [1, 3]


def test_reads_replace_the_assumption_of_a_perfect_reader():
    def scan(label, probability, answer=None):
        return {
            "label": label,
            "probability": probability,
            "decision": Band().decide(probability),
            "answer": answer,
        }

    scans = [scan("ill", 0.45), scan("ill", 0.55, "negative"), scan("ill", 0.1), scan("well", 0.55)]
    ours = review_metrics(scans, "well")
    assert (ours["accuracy_before"], ours["accuracy_after"]) == (1 / 4, 2 / 4)
    assert (ours["recall_after"], ours["miss_rate"]) == (1 / 3, 1 / 3)
    assert (ours["n_read"], ours["n_assumed_right"]) == (1, 2)
