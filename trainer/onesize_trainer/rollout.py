"""Gathers experience from a Gymnasium vector environment, under any of its autoreset modes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray
from torch import Tensor

from onesize.policy_file import Graph
from onesize_trainer.agent import Agent, to_numpy
from onesize_trainer.recall import Recall, Remembered
from onesize_trainer.recipe import Env, PpoSettings
from onesize_trainer.recurrent import Recurrent


@dataclass(frozen=True)
class Batch:
    """Each tensor is (steps, copies, envs, ...)."""

    inputs: Tensor
    choices: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    valid: Tensor  # 0 on a step that only restarted an episode
    goes_on: Tensor  # 1 where the next step is of the same episode
    rows: Tensor  # a sample of raw observations, for the normaliser
    mean_reward: float
    failure_rate: float  # terminations for each step
    rewards: Tensor
    memory: Remembered | None


def advantages_of(
    rewards: Tensor, values: Tensor, next_values: Tensor, goes_on: Tensor, gamma: float, gae_lambda: float
) -> Tensor:
    """Generalised advantage estimation over the first axis."""
    advantages = rewards + gamma * next_values - values
    decay = gamma * gae_lambda * goes_on
    for step in reversed(range(len(rewards) - 1)):
        advantages[step].addcmul_(decay[step], advantages[step + 1])
    return advantages


class _Reflex:
    """What `Recall` is to a recurrent agent, for one that remembers nothing."""

    def __init__(self, agent: Agent, expert: Graph | None, generator: torch.Generator | None) -> None:
        """Without a generator it does not explore."""
        self.agent, self.expert, self.generator = agent, expert, generator
        self.device = agent.returns.mean.device
        self._steps: list[tuple[Tensor, Tensor, Tensor]] = []

    def inputs(self, rows: NDArray[Any]) -> Tensor:
        rows = rows.astype(np.float32, copy=False)
        advice = None
        if self.expert is not None:
            advice = torch.from_numpy(self.expert.run(rows[:, : self.expert.input.shape[1]])).to(self.device)
        return self.agent.inputs(torch.from_numpy(rows).to(self.device), advice)

    def act(self, rows: NDArray[Any]) -> Tensor:
        head, inputs = self.agent.head, self.inputs(rows)
        output = self.agent.actor(inputs)
        choice = head.sample(output, self.generator) if self.generator else head.best(output)
        self._steps.append((inputs, output, choice))
        return head.to_env(choice)

    def note(self, outcome: NDArray[Any], last: NDArray[Any] | None) -> Tensor | None:
        return None if last is None else self.agent.value(self.inputs(last))

    def finish(self, rows: NDArray[Any]) -> tuple[Tensor, Tensor, Tensor, Tensor, None, None]:
        seen, outputs, choices = map(torch.stack, zip(*self._steps, strict=True))
        by_copy = torch.cat([seen, self.inputs(rows)[None]]).transpose(0, 1)
        values = self.agent.value(by_copy.flatten(1, 2)).view(by_copy.shape[:3]).transpose(0, 1)
        return seen, outputs, choices, values, None, None


class Collector:
    def __init__(self, env: Env, expert: Graph | None, generator: torch.Generator) -> None:
        self.env, self.expert, self.generator = env, expert, generator
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._info: dict[str, Any] = {}  # of the last step
        self.charge = 0, 0.0  # a column and its weight, which give a share of each reward to hold back

    def reset(self, seed: int, points: NDArray[np.float64] | None = None) -> None:
        self.rows, _ = self.env.reset(seed=seed, options=None if points is None else {"points": points})
        self._restarting = np.zeros(self.env.num_envs, bool)
        self.recall: Recall | None = None

    def _player(self, agent: Agent | Recurrent, settings: PpoSettings, explore: bool) -> _Reflex | Recall:
        if isinstance(agent, Agent):
            return _Reflex(agent, self.expert, self.generator if explore else None)
        if self.recall is None or self.recall.agent is not agent:
            late = self._mode == AutoresetMode.NEXT_STEP
            self.recall = Recall(agent, self.env.num_envs, self.generator, late)
        self.recall.begin(settings, explore)
        return self.recall

    def _step(self, actions: Tensor) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """Rows of reward, terminated, truncated and valid; and last observations, if a restart hid some."""
        self.rows, reward, terminated, truncated, info = self.env.step(to_numpy(actions))
        ended, last, self._info = terminated | truncated, None, info.get("final_info", info)
        column, weight = self.charge
        if weight:
            reward = reward * (1 - weight * self.rows[:, column])
        outcome = np.array([reward, terminated, truncated, ~self._restarting], np.float32)
        if self._mode == AutoresetMode.NEXT_STEP:
            self._restarting = ended
        elif ended.any():
            last = self.rows.copy()
            if self._mode == AutoresetMode.SAME_STEP:
                last[ended] = np.stack(list(info["final_obs"][ended]))
            else:
                self.rows, _ = self.env.reset(options={"reset_mask": ended})
        return outcome, last

    @torch.no_grad()
    def collect(self, agent: Agent | Recurrent, settings: PpoSettings, explore: bool = True) -> Batch:
        player = self._player(agent, settings, explore)
        last_values: dict[int, Tensor] = {}
        sampled, steps = [], []
        for step in range(settings.horizon):
            if step % 4 == 0:
                sampled.append(torch.tensor(self.rows, dtype=torch.float32, device=player.device))
            outcome, last = self._step(player.act(self.rows))
            if (value := player.note(outcome, last)) is not None:
                last_values[step] = value
            steps.append(outcome)

        seen, outputs, choices, values, runs_on, memory = player.finish(self.rows)
        outcomes = torch.from_numpy(np.stack(steps)).to(player.device)
        rewards, terminated, truncated, valid = outcomes.view(len(steps), 4, *values.shape[1:]).unbind(1)
        next_values = values[1:].clone()
        for step, value in last_values.items():
            next_values[step] = value
        adds_up = goes_on = (1 - terminated) * (1 - truncated) * valid
        if runs_on is not None:
            # What an episode finds out pays off in the trial's later ones. A failure still ends the return.
            adds_up, next_values = goes_on.maximum(runs_on), values[1:].where(runs_on > 0, next_values)
        advantages = advantages_of(
            rewards, values[:-1], next_values * (1 - terminated), adds_up, settings.gamma, settings.gae_lambda
        )
        count = valid.sum().clamp(min=1)
        return Batch(
            inputs=seen,
            choices=choices,
            log_probs=agent.head.log_prob(outputs, choices),
            advantages=advantages * valid,
            returns=advantages * valid + values[:-1],
            valid=valid,
            goes_on=goes_on,
            rows=torch.cat(sampled),
            mean_reward=float(rewards.sum() / count),
            failure_rate=float(terminated.sum() / count),
            rewards=rewards,
            memory=memory,
        )

    @torch.no_grad()
    def trial(
        self, agent: Agent, steps: int, reward_range: tuple[float, float], measure: str = "reward"
    ) -> NDArray[np.float64]:
        """How well each copy does, from 0 to 1, in the episodes under way, without exploration.

        "reward" is the mean reward of a step, which is the range's least after a failure. "return" is their
        sum, for tasks that charge for a failure themselves. "success" is the share that report success.
        """
        low, high = reward_range
        total, counted, returns, won = np.zeros((4, self.env.num_envs))
        alive, timed_out = np.ones(self.env.num_envs), np.zeros(self.env.num_envs, bool)
        for _ in range(steps):
            outcome, _ = self._step(_Reflex(agent, self.expert, None).act(self.rows))
            reward, terminated, truncated, _ = outcome
            running = alive * ~timed_out
            total += running * (reward - low) / (high - low)
            returns += running * reward
            if measure == "success":
                won += running * np.maximum(terminated, truncated) * self._info.get("is_success", 0)
            counted += ~timed_out
            alive *= 1 - terminated
            timed_out |= (truncated > 0) & (alive > 0)
        scores = {"reward": total / counted, "return": (returns - low) / (high - low), "success": won}
        return scores[measure].reshape(agent.copies, -1).mean(1).clip(0, 1)
