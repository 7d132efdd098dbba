"""Many simulations of differing bodies behind one call, and the Gymnasium vector environment over them."""

from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from onesize.errors import InputError
from onesize_sim.catalogue.family import Bodies, DrawBodies, Flags

Rows = NDArray[np.float32]
BOUND = float(np.finfo(np.float32).max)


class Starts(NamedTuple):
    """The episodes to begin: an entry for each, in rising order of row."""

    rows: NDArray[np.intp]
    bodies: Bodies
    seeds: NDArray[np.int64]

    def emptied(self) -> "Starts":
        return Starts(self.rows[:0], self.bodies[:0], self.seeds[:0])


class Outcome(NamedTuple):
    """An entry for each row of the batch."""

    seen: Rows
    rewards: NDArray[np.float64]
    terminated: Flags
    truncated: Flags
    succeeded: Flags  # read only where an episode has ended


class Batch(Protocol):
    """The spaces are those of one simulation, without its body."""

    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]

    def step(self, actions: NDArray[Any] | None, starts: Starts) -> Outcome:
        """The rows in `starts` begin an episode in place of stepping, and only their `seen` is read.

        Without actions, `starts` holds every row.
        """

    def close(self) -> None: ...


class BatchVectorEnv(VectorEnv[Rows, NDArray[Any], NDArray[Any]]):
    """Rows are the observation, then the body. Each is started again on the step after its episode ends.

    `draw` chooses the bodies. The reset option "bodies" instead keeps one for each row until the next reset.
    A row keeps its body for at least `least_steps`, so that a body that fails at once gets its share.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}  # noqa: RUF012

    def __init__(self, batch: Batch, count: int, draw: DrawBodies, least_steps: int = 0) -> None:
        self.batch, self.num_envs, self.draw = batch, count, draw
        self._pool = draw(0)
        self._bodies = np.zeros((count, self._pool.shape[1]))
        (features,) = batch.observation_space.shape or ()
        self.single_observation_space = gym.spaces.Box(-BOUND, BOUND, (features + self._bodies.shape[1],))
        self.single_action_space = batch.action_space
        self.observation_space = batch_space(self.single_observation_space, count)
        self.action_space = batch_space(self.single_action_space, count)
        self._ended = np.ones(count, bool)
        self._least_steps, self._now, self._kept_until = least_steps, 0, np.zeros(count)
        self._no_starts = Starts(np.zeros(0, np.intp), self._pool, np.zeros(0, np.int64))

    def _drawn(self, count: int) -> Bodies:
        if len(self._pool) < count:  # a draw on every step would cost more than a fast simulator does
            self._pool = self.draw(max(count, self.num_envs // 4))
        bodies, self._pool = self._pool[:count], self._pool[count:]
        return bodies

    def _starts(self) -> Starts:
        rows = np.flatnonzero(self._ended)
        if not len(rows):
            return self._no_starts
        due = rows[self._kept_until[rows] <= self._now]
        self._bodies[due], self._kept_until[due] = self._drawn(len(due)), self._now + self._least_steps
        return Starts(rows, self._bodies[rows], self.np_random.integers(2**63, size=len(rows)))

    def _with_bodies(self, seen: Rows) -> Rows:
        return np.concatenate([seen, self._bodies], 1, dtype=np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Rows, dict[str, Any]]:
        super().reset(seed=seed)
        self._ended[:], self._kept_until[:], self._pool = True, 0, self._pool[:0]
        if (kept := (options or {}).get("bodies")) is not None:
            self._bodies[:], self._kept_until[:] = np.reshape(kept, self._bodies.shape), np.inf
        starts = self._starts()
        self._ended[:] = False
        if seed is not None:  # as Gymnasium's own vector environments seed their rows
            starts = starts._replace(seeds=seed % 2**62 + starts.rows)
        return self._with_bodies(self.batch.step(None, starts).seen), {}

    def step(self, actions: NDArray[Any]) -> tuple[Rows, NDArray[np.float64], Flags, Flags, dict[str, Any]]:
        actions = np.asarray(actions)
        if actions.shape[:1] != (self.num_envs,):
            raise InputError(
                f"expected an action for each of {self.num_envs} rows, not shape {actions.shape}"
            )
        stepped, self._now = ~self._ended, self._now + 1
        outcome = self.batch.step(actions, self._starts())
        terminated, truncated = outcome.terminated & stepped, outcome.truncated & stepped
        self._ended = terminated | truncated
        info = {"is_success": outcome.succeeded & self._ended, "_is_success": self._ended.copy()}
        rewards = np.where(stepped, outcome.rewards, 0.0)
        return self._with_bodies(outcome.seen), rewards, terminated, truncated, info

    def close_extras(self, **kwargs: Any) -> None:
        self.batch.close()
