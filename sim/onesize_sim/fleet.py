"""A batch of balancers in their episodes, on either back end."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from onesize.body import Body
from onesize.errors import InputError
from onesize.observation import Floats
from onesize_sim import episode, fast
from onesize_sim.compiled import Records, kernel, records
from onesize_sim.state import ROBOT, Robot
from onesize_sim.tasks import Task
from onesize_sim.workers import usable_cores

Sim = Literal["fast", "pybullet"]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
MAX_ROBOTS = {"fast": 65536, "pybullet": 128}  # a PyBullet world takes 30 MB
ROBOTS_FOR_A_THREAD = 1024


@kernel
def _start(
    robots: Sequence[Robot],
    task: Sequence[Task],
    seen: Floats,
    rows: Indices,
    bodies: Sequence[Body],
    seeds: Indices,
) -> None:
    for i, row in enumerate(rows):
        robots[row].body, robots[row].seed = bodies[i], seeds[i]
        episode.start(robots[row], task[0], seen[row])


@kernel
def _act(robots: Sequence[Robot], seen: Floats, actions: Floats, move: bool) -> bool:
    """False, with nothing done, if an action is not a number."""
    if np.isnan(actions).any():
        return False
    for row in range(len(robots)):
        if not robots[row].episode.over:
            episode.act(robots[row], seen[row], np.float64(actions[row, 0]), np.float64(actions[row, 1]))
            if move:
                fast.step(robots[row])
    return True


@kernel
def _finish(
    robots: Sequence[Robot],
    task: Sequence[Task],
    seen: Floats,
    rewards: Floats,
    failed: Flags,
    timed_out: Flags,
) -> None:
    for row in range(len(robots)):
        outcome = (0.0, False, False)
        if not robots[row].episode.over:
            outcome = episode.finish(robots[row], task[0], seen[row])
        rewards[row], failed[row], timed_out[row] = outcome


class Fleet:
    """A robot whose episode is over stays as it is until it is started again."""

    def __init__(self, count: int, task: Task, sim: Sim, privileged: bool = False) -> None:
        if sim not in MAX_ROBOTS:
            raise InputError(f"there is no simulator {sim!r}. Choose from: {', '.join(MAX_ROBOTS)}")
        if not 1 <= count <= MAX_ROBOTS[sim]:
            raise InputError(f"the {sim} simulator runs 1 to {MAX_ROBOTS[sim]} robots at once, not {count}")
        self.robots = np.zeros(count, ROBOT)
        self.over: NDArray[np.bool_] = self.robots["episode"]["over"]
        self.over[:] = True
        self.seen = np.zeros((count, episode.OBSERVED + privileged * episode.PRIVILEGED), np.float32)
        self.rewards = np.zeros(count, np.float32)
        self.failed, self.timed_out = np.zeros((2, count), np.bool_)
        self.worlds = []
        if sim == "pybullet":
            from onesize_sim import bullet  # The fast model runs where PyBullet has no build.

            self.worlds, self._step_world = [bullet.World() for _ in range(count)], bullet.step
        threads = max(1, min(usable_cores(), count // ROBOTS_FOR_A_THREAD))
        self._shares = [slice(*ends) for ends in pairwise(count * n // threads for n in range(threads + 1))]
        self._threads = ThreadPoolExecutor(threads)  # it starts none until it is used
        self._base = self.robots["base"]
        self.set_task(task)

    def set_task(self, task: Task) -> None:
        self._task = records(task)

    def start(self, rows: Indices, bodies: Records, seeds: Indices) -> None:
        assert len(self.over[rows]) == len(bodies) == len(seeds)  # Compiled code checks no bounds.
        _start(self.robots, self._task, self.seen, rows, bodies, seeds)
        if self.worlds:
            for row in rows:
                self.worlds[row].build(self.robots[row])

    def step(self, actions: Floats) -> None:
        """Updates `seen`, `rewards`, `failed` and `timed_out` in place."""
        if actions.shape != (len(self.robots), 2):
            raise InputError(
                f"expected (forward, turn) for {len(self.robots)} robots, not shape {actions.shape}"
            )
        spread = self._threads.map if len(self._shares) > 1 else map
        if not all([*spread(lambda rows: self._step(rows, actions), self._shares)]):
            raise InputError("an action is not a number")

    def _step(self, rows: slice, actions: Floats) -> bool:
        robots, seen = self.robots[rows], self.seen[rows]
        if not _act(robots, seen, actions[rows], not self.worlds):
            return False
        for row, world in enumerate(self.worlds):  # There are too few of these to be shared out.
            if not self.over[row]:
                self._base[row] = self._step_world(world, robots, row)
        _finish(robots, self._task, seen, self.rewards[rows], self.failed[rows], self.timed_out[rows])
        return True

    def close(self) -> None:
        self._threads.shutdown()
        for world in self.worlds:
            world.close()
