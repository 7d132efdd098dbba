"""Plays a policy through whole episodes, spread over the processor's cores."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Generator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from onesize import faults
from onesize.body import TICK_S, Body
from onesize.errors import OnesizeError
from onesize.policy import Policy
from onesize_sim.compiled import Records
from onesize_sim.episode import QUIET_TICKS
from onesize_sim.fleet import Fleet, Indices, Sim
from onesize_sim.tasks import Task
from onesize_sim.workers import ENDED, usable_cores

MAX_SPEED_ERROR = 0.1  # of top speed
AT_ONCE = {"fast": 1024, "pybullet": 8}
_SECONDS_FOR_A_WORKER = 400  # of simulated time in PyBullet: less does not pay for starting a process

OUTCOME = np.dtype(
    [(name, "?") for name in ("success", "fell", "stopped")]
    + [
        (name, "f8")
        for name in (
            *("seconds", "reward", "speed_error", "turn_error", "action_change", "pitch_rms_rad"),
            *("drift_m", "largest_push"),
        )
    ]
)


@dataclass(frozen=True)
class Episodes:
    """A body and a seed for each. Two policies that play them meet the same conditions and commands."""

    bodies: Records
    seeds: Indices

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, rows: slice) -> "Episodes":
        return Episodes(self.bodies[rows], self.seeds[rows])


def _outcomes(robots: Records) -> Records:
    score, ticks, out = robots["score"], robots["tick"], np.zeros(len(robots), OUTCOME)
    out["fell"] = score["fell"]
    out["stopped"] = ~score["fell"] & (score["fault"] != faults.NO_FAULT)
    out["seconds"] = ticks * TICK_S
    out["reward"], out["largest_push"] = score["reward"], score["largest_push"]
    for error in ("speed_error", "turn_error"):
        out[error] = score[error] / score["settled_ticks"].clip(1)
    out["action_change"] = score["action_change"] / (ticks - QUIET_TICKS).clip(1)
    out["pitch_rms_rad"] = np.sqrt(score["pitch_squared"] / ticks)
    out["drift_m"] = np.hypot(robots["truth"]["x_m"], robots["truth"]["y_m"])
    out["success"] = ~out["fell"] & ~out["stopped"] & (out["speed_error"] < MAX_SPEED_ERROR)
    return out


class _Player:
    def __init__(self, make_policy: Callable[[], Policy], task: Task, sim: Sim, slots: int) -> None:
        self.policy = make_policy()
        self.fleet = Fleet(
            slots, replace(task, body_units=self.policy.body_units, blind=self.policy.blind), sim
        )

    def play(self, episodes: Episodes) -> Records:
        fleet, rows = self.fleet, np.arange(len(episodes))
        fleet.start(rows, episodes.bodies, episodes.seeds)
        self.policy.reset([Body(*told) for told in fleet.robots["host"]["body"][rows].tolist()])
        actions: NDArray[np.float32] = np.zeros((len(fleet.robots), 2), np.float32)
        while not fleet.over.all():
            actions[: len(rows)] = self.policy.act(fleet.seen[: len(rows)])
            fleet.step(actions)
        return _outcomes(fleet.robots[rows])


_worker: list[_Player] = []


def _end_with_parent() -> None:
    """A pool's workers would wait for ever on a parent that was killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _start_worker(make_policy: Callable[[], Policy], task: Task, sim: Sim, slots: int) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _worker.append(_Player(make_policy, task, sim, slots))


def _play_in_worker(episodes: Episodes) -> Records:
    return _worker[0].play(episodes)


def play(
    make_policy: Callable[[], Policy],
    episodes: Episodes,
    task: Task,
    sim: Sim = "pybullet",
    label: str | None = None,
) -> Records:
    """An `OUTCOME` for each episode, whatever the number of cores. A label asks for a progress bar."""
    if not len(episodes):
        return np.zeros(0, OUTCOME)
    slots = min(AT_ONCE[sim], len(episodes))
    waves = [episodes[first : first + slots] for first in range(0, len(episodes), slots)]
    workers = min(usable_cores(), int(len(episodes) * task.seconds / _SECONDS_FOR_A_WORKER))

    def played() -> Generator[Records, None, None]:
        if sim == "fast" or workers < 2:
            player = _Player(make_policy, task, sim, slots)
            with closing(player.fleet):
                yield from map(player.play, waves)
            return
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(workers, spawn, _start_worker, (make_policy, task, sim, slots)) as pool:
            try:
                yield from pool.map(_play_in_worker, waves)
            except BrokenExecutor:
                raise OnesizeError(ENDED) from None

    parts = []
    with (
        tqdm(desc=label, total=len(episodes), unit="episode", disable=label is None, mininterval=1) as bar,
        closing(played()) as outcomes,
    ):
        for part in outcomes:
            parts.append(part)
            bar.update(len(part))
    return np.concatenate(parts)
