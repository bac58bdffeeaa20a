import numpy as np
import pytest

from ctsel.scans.lungs import find_lungs
from ctsel.synthetic.phantom import phantom


def test_a_seed_gives_one_phantom_and_seeds_differ():
    assert phantom(1, lesions="nodule").scan.key == phantom(1, lesions="nodule").scan.key
    assert len({len(phantom(seed).scan) for seed in range(6)}) > 3


@pytest.mark.parametrize("lesions", ["nodule", "diffuse"])
def test_lesions_change_nothing_but_their_own_place(lesions):
    healthy, ill = phantom(2), phantom(2, lesions=lesions)
    added = ill.scan.pixels().astype(int) - healthy.scan.pixels()
    inside = np.any([lesion.mask() for lesion in ill.lesions], axis=0)
    assert not healthy.lesions
    assert added[inside].mean() > 200
    assert np.abs(added[~inside]).mean() < 3


@pytest.mark.parametrize("seed", range(4))
def test_a_phantom_has_lungs_of_a_human_size_between_neck_and_abdomen(seed):
    scan = phantom(seed, lesions="diffuse").scan
    lungs = find_lungs(scan)
    assert 2 < lungs.mask.sum() * np.prod(lungs.spacing_mm) / 1e6 < 6
    assert 0 < lungs.span(0).start < lungs.span(0).stop < len(scan)


def test_diffuse_disease_lies_on_many_slices():
    ill = phantom(3, lesions="diffuse")
    assert len({index for lesion in ill.lesions for index in lesion.slices}) > 0.4 * len(ill.scan)


@pytest.mark.parametrize(("count", "size"), [(8, 32), (20, 64), (12, 512)])
def test_size_and_slice_count_keep_the_field_of_view(count, size):
    made = phantom(0, lesions="nodule", n_slices=count, size=size)
    assert made.scan.shape == (count, size, size)
    assert np.multiply(made.scan.shape, made.scan.spacing_mm) == pytest.approx((300, 360, 360))
    assert made.lesions[0].mask().any()
