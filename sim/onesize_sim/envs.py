"""The balancer as Gymnasium environments."""

from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from onesize.body import TICK_S, Body
from onesize.errors import InputError
from onesize.observation import Floats
from onesize_sim import families
from onesize_sim.batch import BOUND
from onesize_sim.clip import Pose
from onesize_sim.compiled import Records
from onesize_sim.families import Draw, Family
from onesize_sim.fleet import Flags, Fleet, Indices, Sim
from onesize_sim.state import ORIENTATION, POSITION, VELOCITY
from onesize_sim.tasks import Task, task_named

Size = float | tuple[float, float]
MAX_SECONDS = 1e12
_POOL = 256  # bodies drawn at a time


def _family(robot: str | Family, size: Size) -> Family:
    if isinstance(robot, Family):
        return robot
    if robot == "population":
        if np.any(np.not_equal(size, 1)):
            raise InputError("the population has robots of every size, so leave out `size`")
        return families.population()
    return families.sizes(robot, *np.broadcast_to(size, 2).tolist())


def _task(task: str | Task, seconds: float | None) -> Task:
    chosen = task_named(task) if isinstance(task, str) else task
    if seconds is None:
        return chosen
    if not 0 < seconds <= MAX_SECONDS:
        raise InputError(f"`seconds` must be above 0 and at most {MAX_SECONDS:g}, not {seconds}")
    return replace(chosen, seconds=seconds)


def _spaces(fleet: Fleet) -> tuple[gym.Space[Any], gym.Space[Any]]:
    return gym.spaces.Box(-BOUND, BOUND, fleet.seen.shape[1:]), gym.spaces.Box(-1, 1, (2,))


class BalancerEnv(gym.Env[Floats, Floats]):
    """One balancer. `robot` is a name, a profile file or "population"; `size` may be a range."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / TICK_S)}  # noqa: RUF012

    def __init__(
        self,
        robot: str | Family = "balancer",
        size: Size = 1.0,
        task: str | Task = "nominal",
        sim: Sim = "pybullet",
        seconds: float | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.family, self.render_mode = _family(robot, size), render_mode
        self.fleet = Fleet(1, _task(task, seconds), sim)
        self.observation_space, self.action_space = _spaces(self.fleet)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        bodies = self.family.bodies(self.family.feasible_points(self.family.uniform(self.np_random), 1))
        seeds = self.np_random.integers(2**63, size=1) if seed is None else np.array([seed % 2**63])
        self.fleet.start(np.arange(1), bodies, seeds)
        return self.fleet.seen[0].copy(), {}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        fleet = self.fleet
        if fleet.over[0]:
            raise gym.error.ResetNeeded("no episode is under way. Call `reset` first")
        fleet.step(np.asarray(action, np.float32)[None])
        return fleet.seen[0].copy(), fleet.rewards.item(), fleet.failed.item(), fleet.timed_out.item(), {}

    def render(self) -> NDArray[np.uint8] | None:
        if self.render_mode is None:
            return None
        from onesize_sim.viewer import snapshot

        robot = self.fleet.robots[0]
        position, orientation = robot["base"][POSITION:ORIENTATION], robot["base"][ORIENTATION:VELOCITY]
        pose = Pose(tuple(position), tuple(orientation), tuple(robot["drive"]["angle_rad"]))
        return np.array(snapshot(Body(*robot["body"].item()), pose))

    def close(self) -> None:
        self.fleet.close()


class BalancerVectorEnv(VectorEnv[Floats, Floats, NDArray[Any]]):
    """Many balancers, each started again on the step after its episode ends.

    `draw` chooses their bodies. The reset option "points" instead keeps one body for each robot, and with
    `privileged` true state follows the observation.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        robot: str | Family = "balancer",
        size: Size = 1.0,
        task: str | Task = "nominal",
        sim: Sim = "pybullet",
        seconds: float | None = None,
        privileged: bool = False,
        draw: Draw | None = None,
    ) -> None:
        self.num_envs, self.family, self.draw = num_envs, _family(robot, size), draw
        self.fleet = Fleet(num_envs, _task(task, seconds), sim, privileged)
        self.single_observation_space, self.single_action_space = _spaces(self.fleet)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._pool = self.fleet.robots["body"][:0]
        self._kept: Records | None = None

    def _start(self, rows: Indices) -> None:
        if self._kept is not None:
            bodies = self._kept[rows]
        else:
            if len(self._pool) < len(rows):
                draw = self.draw or self.family.uniform(self.np_random)
                self._pool = self.family.bodies(self.family.feasible_points(draw, max(len(rows), _POOL)))
            bodies, self._pool = self._pool[: len(rows)], self._pool[len(rows) :]
        self.fleet.start(rows, bodies, self.np_random.integers(2**63, size=len(rows)))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        points = (options or {}).get("points")
        self._kept = None if points is None else self.family.bodies(points)
        self._pool = self._pool[:0]
        self._start(np.arange(self.num_envs))
        return self.fleet.seen.copy(), {}

    def step(self, actions: Floats) -> tuple[Floats, Floats, Flags, Flags, dict[str, Any]]:
        fleet = self.fleet
        ended = np.flatnonzero(fleet.over)
        fleet.step(np.ascontiguousarray(actions, np.float32))
        if len(ended):
            self._start(ended)
        return fleet.seen.copy(), fleet.rewards.copy(), fleet.failed.copy(), fleet.timed_out.copy(), {}

    def close_extras(self, **kwargs: Any) -> None:
        self.fleet.close()
