"""The paper's two ratios. Each is a median over a fifth of the run, against training from scratch."""

from collections.abc import Sequence
from statistics import median

WINDOW = 0.2


def window(batches: int) -> int:
    return max(1, round(WINDOW * batches))


def initial_reward(rewards: Sequence[float]) -> float:
    """Of a whole run's mean rewards, one for each batch."""
    return median(rewards[: window(len(rewards))])


def irr(rewards: Sequence[float], *from_scratch: Sequence[float]) -> float:
    """Initial relative reward (equation 5), from each whole run's mean rewards."""
    return initial_reward(rewards) / median(map(initial_reward, from_scratch))


def frr(left_alone: Sequence[float], from_scratch: Sequence[float]) -> float:
    """Final relative reward (equation 6), from scores taken alike during each run's last fifth."""
    return median(left_alone) / median(from_scratch)
