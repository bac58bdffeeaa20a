import numpy as np
import pytest

import ctsel
from ctsel.classifiers.signs import starting_weights, without_torch
from ctsel.extension.measures import MEASURES, is_larger, measures


def probability(*slices):
    rows = np.array([[one.get(name, 0) for name in MEASURES] for one in slices], np.float32)
    logits, weights = without_torch(starting_weights(2), rows)
    return 1 / (1 + np.exp(logits[0] - logits[1])), weights


def test_at_first_it_says_what_the_detector_says_of_the_likeliest_lesion():
    chance, weights = probability({"lesion": 0.1}, {"lesion": 0.7}, {"lesion": 0.7})
    assert chance == pytest.approx(0.7, abs=0.01)
    assert weights[0] < weights[1] == weights[2]
    assert probability({"small": 0.9})[0] < 0.05
    assert probability({"opacity": 0.3})[0] > 0.95


def test_a_dropped_slice_adds_nothing():
    made = ctsel.phantom(7, lesions="nodule")
    found = ctsel.detect(made.scan)
    finding = found.findings[0]
    far = (finding.slice_index + len(made.scan) // 3) % len(made.scan)
    on, off = measures(found, [finding.slice_index, far])[:, MEASURES.index("lesion")]
    assert on == pytest.approx(finding.probability, abs=0.01)
    assert off < 0.1


def test_the_size_limit_allows_for_the_error_in_measuring():
    assert [round(is_larger(mm, 6), 1) for mm in (4, 6, 8)] == [0, 0.5, 1]
