"""95% confidence intervals of scores."""

import numpy as np
from numpy.typing import NDArray

_Z95 = 1.959964

Interval = tuple[float, float]


def rate_interval(hits: NDArray[np.bool_]) -> Interval:
    """Wilson's 95% interval."""
    count, rate = len(hits), hits.mean()
    half = _Z95 * np.sqrt(rate * (1 - rate) / count + _Z95**2 / (4 * count**2))
    middle, shrink = rate + _Z95**2 / (2 * count), 1 + _Z95**2 / count
    return abs(round(float((middle - half) / shrink), 12)), round(float((middle + half) / shrink), 12)


def mean_interval(values: NDArray[np.float64]) -> Interval | None:
    if len(values) < 2:
        return None
    half = _Z95 * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - half), float(values.mean() + half)


def paired_ratio(ours: NDArray[np.bool_], theirs: NDArray[np.bool_]) -> tuple[float | None, Interval | None]:
    """The ratio of two counts over the same episodes, with the 95% interval of its logarithm."""
    a, b = int(ours.sum()), int(theirs.sum())
    if not (a and b):
        return (0.0 if b else None), None
    spread = np.exp(_Z95 * np.sqrt((ours != theirs).sum() / (a * b)))
    return a / b, (float(a / b / spread), float(a / b * spread))
