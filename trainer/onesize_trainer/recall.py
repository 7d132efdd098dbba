"""What a recurrent agent carries from step to step while experience is gathered."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from onesize_trainer.agent import Gaussian
from onesize_trainer.recipe import MemorySettings, PpoSettings
from onesize_trainer.recurrent import Recurrent

_ORDINARY = np.array([[0], [0], [1]], np.float32)  # not terminated, not truncated, valid


class Remembered(NamedTuple):
    """A batch's part for a recurrent agent. Each tensor is (steps, 1, envs, ...)."""

    states: Tensor  # only at each chunk's first step
    keep: Tensor
    reinforced: Tensor
    notes: Tensor


class Recall:
    """A trial is a row's run of `episodes` episodes. The state lasts through one, and is then wiped."""

    def __init__(self, agent: Recurrent, envs: int, generator: torch.Generator, restarts_late: bool) -> None:
        """With `restarts_late`, the environment spends a step of its own on each restart."""
        self.agent, self.generator, self._restarts_late = agent, generator, restarts_late
        self.device = agent.returns.mean.device
        self.episodes = np.zeros(envs, np.int64)  # finished, in each row
        self.state = torch.zeros(envs, agent.state_size, device=self.device)
        self._nothing = torch.tensor([1.0] + [0.0] * (agent.head.width + 1), device=self.device)
        self._previous = self._nothing.repeat(envs, 1)  # the end of the agent's input
        self._not_first = torch.zeros(envs, 1, device=self.device)
        self._keep = np.ones(envs, np.float32)

    def begin(self, settings: PpoSettings, explore: bool) -> None:
        self._chunk, self._explore = settings.chunk, explore
        self._trial = (settings.memory or MemorySettings()).episodes
        self._steps: list[tuple[Tensor, ...]] = []
        self._states: list[Tensor] = []
        self._marks: list[tuple[NDArray[Any], NDArray[Any]]] = []

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _inputs(self, rows: NDArray[Any]) -> Tensor:
        return torch.cat([self._tensor(rows).float(), self._previous], 1)[None]

    @torch.inference_mode()
    def act(self, rows: NDArray[Any]) -> Tensor:
        agent, inputs = self.agent, self._inputs(rows)
        if len(self._steps) % self._chunk == 0:
            self._states.append(self.state)
        acted = agent.act(inputs, self.state)
        if self._explore:
            choice, reinforced = agent.choose(inputs, acted, self.generator)
        else:
            choice, reinforced = agent.head.best(acted.output), torch.zeros_like(acted.value)
        notes = inputs[..., :0] if acted.notes is None else acted.notes
        self._steps.append((inputs, acted.output, choice, acted.value, reinforced, notes))
        head, self._next_state = agent.head, acted.state
        action = head.to_env(choice)
        self._taken = choice.clamp(-1, 1) if isinstance(head, Gaussian) else head.from_env(action)
        return action

    @torch.inference_mode()
    def note(self, outcome: NDArray[Any], last: NDArray[Any] | None) -> Tensor | None:
        """Take in a step's outcome. Gives the value of the last observations that a restart hid."""
        reward, terminated, truncated, valid = outcome
        state, reward = self._next_state, self._tensor(reward[:, None])
        previous = torch.cat([self._not_first, self._taken[0], reward], 1)
        if (outcome[1:] == _ORDINARY).all():  # Nothing is held, wiped or run on, as on most steps.
            self._marks.append((self._keep, 1 - valid))
            self.state, self._previous, self._keep = state, previous, valid
            return None
        if not valid.all():
            real = self._tensor(valid[:, None] > 0)
            state, previous = state.where(real, self.state), previous.where(real, self._previous)
        self.state, self._previous = state, previous
        value = None if last is None else self._value(last)

        goes_on = (self.episodes + 1) % self._trial > 0
        self._marks.append((self._keep, np.maximum(truncated * (1 - terminated) * goes_on, 1 - valid)))
        begun = valid == 0 if self._restarts_late else terminated + truncated > 0
        wiped = begun & ~goes_on
        self._keep = 1 - wiped.astype(np.float32)
        if begun.any():
            self.episodes += begun
            previous[:, 0] = self._tensor(begun)
            fresh = self._tensor(wiped[:, None])
            self.state, self._previous = state.masked_fill(fresh, 0), self._nothing.where(fresh, previous)
        return value

    def _value(self, rows: NDArray[Any]) -> Tensor:
        return self.agent.act(self._inputs(rows), self.state).value

    def finish(self, rows: NDArray[Any]) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor | None, Remembered]:
        """Inputs, outputs, choices, values with the next one, and where the return runs on past an end."""
        inputs, outputs, choices, values, reinforced, notes = map(torch.stack, zip(*self._steps, strict=True))
        keep, runs_on = self._tensor(np.array(self._marks, np.float32)[:, :, None]).unbind(1)
        remembered = Remembered(torch.stack(self._states)[:, None], keep, reinforced, notes)
        return inputs, outputs, choices, torch.cat([values, self._value(rows)[None]]), runs_on, remembered
