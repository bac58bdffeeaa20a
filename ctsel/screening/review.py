"""What the radiologist's review adds to a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ctsel.screening.metrics import THRESHOLD, Metrics, share


def review_metrics(scans: Sequence[Mapping[str, Any]], negative: str) -> Metrics:
    """From labels, probabilities, decisions and answers. An unread review counts as right."""
    if not scans:
        return {}
    ill = np.array([scan["label"] != negative for scan in scans])
    decision = np.array([scan["decision"] for scan in scans])
    answer = np.array([scan["answer"] or "" for scan in scans])
    before = np.array([scan["probability"] >= THRESHOLD for scan in scans])
    assumed = (decision == "review") & (answer == "")
    after = np.where(assumed, ill, np.where(answer == "", decision, answer) == "positive")
    return {
        "accuracy_before": float(np.mean(before == ill)),
        "recall_before": share((before & ill).sum(), ill.sum()),
        "accuracy_after": float(np.mean(after == ill)),
        "recall_after": share((after & ill).sum(), ill.sum()),
        "miss_rate": share((ill & (decision == "negative")).sum(), ill.sum()),
        "false_alarm_rate": share((~ill & (decision == "positive")).sum(), (~ill).sum()),
        "n_read": int((answer != "").sum()),
        "n_assumed_right": int(assumed.sum()),
    }
