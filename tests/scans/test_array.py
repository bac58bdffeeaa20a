import numpy as np
import pytest

import ctsel


@pytest.mark.parametrize("shape", [(0, 8, 8), (4, 0, 8)])
def test_an_empty_array_is_refused(shape):
    with pytest.raises(ctsel.UsageError, match="no image"):
        ctsel.from_array(np.zeros(shape, np.int16))


@pytest.mark.parametrize("span", [range(2, 2), range(2, 5), range(-1, 2)])
def test_a_part_lies_within_its_scan(span):
    with pytest.raises(ctsel.UsageError, match="no part"):
        ctsel.from_array(np.zeros((4, 8, 8), np.int16)).part(span)
