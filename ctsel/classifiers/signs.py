"""Any one sign of disease makes a scan ill: each measure has odds of its own, and they add.

It is written once for NumPy and for torch, so that a trained model runs without torch.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsel.extension.measures import MEASURES

FLOOR = 0.005  # a measure is never taken for certain
OPACITY_SLOPE, EVEN_ODDS_OPACITY = 3.0, 0.08
IGNORED = -6.0  # log-odds


def starting_weights(n_classes: int) -> dict[str, NDArray[np.float32]]:
    """The built-in model's: the detector's own chance of a lesion, and wide opacity."""
    slope, offset = np.ones(len(MEASURES)), np.full(len(MEASURES), IGNORED)
    lesion, opacity = MEASURES.index("lesion"), MEASURES.index("opacity")
    offset[lesion], slope[opacity] = 0, OPACITY_SLOPE
    offset[opacity] = -OPACITY_SLOPE * _log_odds(np, np.array(EVEN_ODDS_OPACITY))
    rows = {"slope": slope, "offset": offset - np.log(n_classes - 1)}
    return {name: np.tile(row.astype(np.float32), (n_classes - 1, 1)) for name, row in rows.items()}


def weigh(xp: Any, slices: Any, slope: Any, offset: Any) -> tuple[Any, Any]:
    """Logits, (..., classes), and each slice's weight, from measures, (..., slices, measures)."""

    def odds(measures: Any) -> Any:
        return xp.exp((slope * _log_odds(xp, measures)[..., None, :] + offset).clip(-30, 30)).sum(
            -1
        )

    of_disease = xp.log(odds(xp.amax(slices, -2)))
    logits = xp.concatenate([xp.zeros_like(of_disease[..., :1]), of_disease], -1)
    of_slices = odds(slices).sum(-1)
    return logits, of_slices / of_slices.sum(-1)[..., None]


def without_torch(weights: Mapping[str, NDArray[Any]], slices: NDArray[Any]) -> tuple[Any, Any]:
    return weigh(np, slices, weights["slope"], weights["offset"])


def _log_odds(xp: Any, share: Any) -> Any:
    return xp.log((share + FLOOR) / (1 - share + FLOOR))
