from types import SimpleNamespace

import pytest

from ctsel.annotations.lesions import Ball, KnownLesion
from ctsel.screening.froc import match, share_found

SPACING = (2.5, 2.0, 2.0)
LESION = KnownLesion("1", "", 20, range(10, 15), centre=(50, 50))


def finding(probability, slice_index, row, column=50):
    return SimpleNamespace(probability=probability, slice_index=slice_index, row=row, column=column)


def test_a_finding_must_lie_on_the_lesion_and_not_just_in_its_slices():
    on, again, beside, above = (
        finding(0.6, 12, 54),
        finding(0.3, 14, 50),
        finding(0.9, 12, 56),
        finding(0.8, 7, 50),
    )
    matching = match([beside, above, on, again], [LESION], SPACING)
    assert (matching.hits, matching.false) == ([on], [beside, above])


def test_a_lesion_with_no_place_is_not_hit_and_makes_no_finding_false():
    matching = match([finding(0.9, 12, 5)], [KnownLesion("1", "", 20, range(10, 15))], SPACING)
    assert (matching.hits, matching.false) == ([None], [])


def test_luna16_takes_only_the_likeliest_hundred_findings():
    findings = [SimpleNamespace(probability=n / 200, position_mm=(0, 0, 9 * n)) for n in range(102)]
    nodule = KnownLesion("1", "", 6, range(1), centre=(0, 0), ball=Ball((0, 0, 9), 3))
    matching = match(findings, [nodule], SPACING)
    assert (matching.hits, len(matching.false)) == ([None], 100)


@pytest.mark.parametrize(("rate", "share"), [(0.25, 0.25), (0.5, 0.5), (1, 0.5), (2, 0.75)])
def test_the_share_found_by_hand(rate, share):
    assert share_found([0.95, 0.7, 0.3, 0], [0.8, 0.5, 0.3], 2, rate) == share
