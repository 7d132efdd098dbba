"""The actor and the critic.

Every parameter has a leading axis of copies: one in training, and many when the adversary's probes each
train a copy of their own. Inputs are (copies, rows, columns), and the columns are the expert's action, the
features, the morphology, and what only the critic sees. An actor reads as many of the first as it may see.
"""

import copy
import itertools
import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from onesize.errors import InputError
from onesize_trainer.recipe import PpoSettings

_NORMALISED_BOUND = 10.0
# The nets compute in their input's type. bfloat16 is three times as fast where the processor has it, and
# far slower elsewhere. Weights are kept, and exported, in single precision.
TRAINING_DTYPE = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def dtype_on(device: torch.device) -> torch.dtype:
    return TRAINING_DTYPE if device.type == "cpu" else torch.float32


class Mlp(nn.Module):
    def __init__(self, sizes: tuple[int, ...], last_gain: float, generator: torch.Generator) -> None:
        super().__init__()
        gains = [math.sqrt(2)] * (len(sizes) - 2) + [last_gain]
        self.weights = nn.ParameterList(
            nn.init.orthogonal_(torch.empty(shape), gain, generator)[None].contiguous()
            for shape, gain in zip(itertools.pairwise(sizes), gains, strict=True)
        )
        self.biases = nn.ParameterList(torch.zeros(1, 1, size) for size in sizes[1:])

    def forward(self, x: Tensor) -> Tensor:
        # The public ways to go through a ParameterList cost as much as a small layer does.
        layers: Any = zip(self.weights._parameters.values(), self.biases._parameters.values(), strict=True)
        for layer, (weight, bias) in enumerate(layers):
            x = torch.baddbmm(bias.to(x.dtype), x.relu_() if layer else x, weight.to(x.dtype))
        return x.float()


class Moments(nn.Module):
    """A running mean and deviation for each column."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(columns))
        self.register_buffer("variance", torch.ones(columns))

    @property
    def std(self) -> Tensor:
        return (self.variance + 1e-6).sqrt()

    def scaled(self, rows: Tensor) -> Tensor:
        """For rows of all the columns, or of the first ones."""
        width = rows.shape[-1]
        scaled = (rows - self.mean[:width]) * (1 / self.std[:width])
        return scaled.clamp_(-_NORMALISED_BOUND, _NORMALISED_BOUND)

    def update(self, rows: Tensor, least_share: float = 0.0, mirror: Tensor | None = None) -> None:
        self.count += len(rows)
        share = max(len(rows) / self.count.item(), least_share)
        mean = rows.mean(0)
        variance, shift = (rows - mean).square().mean(0), mean - self.mean
        self.variance += share * (variance - self.variance + (1 - share) * shift**2)
        self.mean += share * shift
        if mirror is not None:
            self.mean[: len(mirror)] *= mirror > 0  # or the mirror would not pass through zero


@torch.no_grad()
def track_returns(moments: Moments, critic: Mlp, returns: Tensor) -> None:
    """Keep the critic's targets near unit size without changing what it predicts (PopArt)."""
    mean, std = moments.mean.clone(), moments.std
    moments.update(returns.reshape(-1, 1), least_share=0.05)
    critic.weights[-1].mul_(std / moments.std)
    critic.biases[-1].mul_(std).add_(mean - moments.mean).div_(moments.std)


class Gaussian(nn.Module):
    """Continuous actions. The net works between -1 and 1, which span the environment's range."""

    low: Tensor
    high: Tensor
    centre: Tensor
    reach: Tensor

    def __init__(self, space: gym.spaces.Box, settings: PpoSettings) -> None:
        super().__init__()
        if len(space.shape) != 1 or not space.is_bounded():
            raise InputError(f"continuous actions must be a vector with bounds, not {space}")
        self.width = space.shape[0]
        self.log_std = nn.Parameter(
            torch.full((1, 1, self.width), math.log(settings.initial_std)), settings.final_std is None
        )
        self.register_buffer("low", torch.tensor(space.low, dtype=torch.float32))
        self.register_buffer("high", torch.tensor(space.high, dtype=torch.float32))
        self.register_buffer("centre", (self.high + self.low) / 2, persistent=False)
        self.register_buffer("reach", (self.high - self.low) / 2, persistent=False)

    def sample(self, output: Tensor, generator: torch.Generator) -> Tensor:
        # Chance is always drawn on the processor, so that a checkpoint goes on on any device.
        noise = torch.randn(output.shape, generator=generator).to(output.device)
        return torch.addcmul(output, noise, self.log_std.exp())

    def best(self, output: Tensor) -> Tensor:
        return output

    def log_prob(self, output: Tensor, choice: Tensor) -> Tensor:
        """Up to a constant, as is the entropy."""
        return -0.5 * ((choice - output) * (-self.log_std).exp()).square().sum(-1) - self.log_std.sum(-1)

    def entropy(self, output: Tensor) -> Tensor:
        return self.log_std.sum(-1)

    def to_env(self, choice: Tensor) -> Tensor:
        action = choice * self.reach + self.centre
        return torch.minimum(torch.maximum(action, self.low), self.high)

    def from_env(self, action: Tensor) -> Tensor:
        return (action - self.centre) / self.reach


class Categorical(nn.Module):
    def __init__(self, space: gym.spaces.Discrete[Any]) -> None:
        super().__init__()
        self.width, self.first = int(space.n), int(space.start)

    def sample(self, output: Tensor, generator: torch.Generator) -> Tensor:
        noise = torch.empty_like(output, device="cpu").exponential_(generator=generator)
        return self.best(output - noise.to(output.device).log())

    def best(self, output: Tensor) -> Tensor:
        return output.argmax(-1, keepdim=True)

    def log_prob(self, output: Tensor, choice: Tensor) -> Tensor:
        return output.log_softmax(-1).gather(-1, choice)[..., 0]

    def entropy(self, output: Tensor) -> Tensor:
        logs = output.log_softmax(-1)
        return -(logs.exp() * logs).sum(-1)

    def to_env(self, choice: Tensor) -> Tensor:
        return choice[..., 0] + self.first

    def from_env(self, action: Tensor) -> Tensor:
        """One-hot less its mean, so that a mirror's change of sign swaps two actions."""
        chosen = action[..., None] == torch.arange(self.first, self.first + self.width, device=action.device)
        return chosen.float() - 1 / self.width


def head_for(space: gym.Space[Any], settings: PpoSettings) -> Gaussian | Categorical:
    if isinstance(space, gym.spaces.Box):
        return Gaussian(space, settings)
    if isinstance(space, gym.spaces.Discrete):
        return Categorical(space)
    raise InputError(f"actions must be a Box or Discrete space, not {space}")


class Actor(nn.Module):
    """With an expert, this is the modification net. It starts out doing just what the expert does.

    With a mirror it is exactly symmetric, so it learns each lesson once and has no bias to either side.
    """

    mirror: Tensor

    def __init__(
        self,
        seen: int,
        space: gym.Space[Any],
        expert: bool,
        settings: PpoSettings,
        generator: torch.Generator,
        mirror: tuple[float, ...],
    ) -> None:
        super().__init__()
        self.head = head_for(space, settings)
        self.advised = self.head.width if expert else 0
        self.seen = self.advised + seen
        self.net = Mlp((self.seen, *settings.hidden, self.head.width), 0.01, generator)
        self.trust = nn.Parameter(torch.ones(1, 1, self.advised)) if expert else None
        self.register_buffer(
            "mirror", torch.tensor([-1.0] * self.advised + [*mirror[:seen]] if mirror else [])
        )

    def forward(self, inputs: Tensor) -> Tensor:
        seen = inputs[..., : self.seen]
        output: Tensor = self.net(seen)
        if len(self.mirror):
            output = (output - self.net(seen * self.mirror.to(seen.dtype))) / 2
        return output if self.trust is None else output + self.trust * inputs[..., : self.advised]


class Agent(nn.Module):
    def __init__(
        self,
        columns: int,
        seen: int,
        space: gym.Space[Any],
        expert: bool,
        settings: PpoSettings,
        seed: int,
        mirror: tuple[float, ...] = (),
    ) -> None:
        """Of an environment's `columns`, the actor sees the first `seen`."""
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        self.actor = Actor(seen, space, expert, settings, generator, mirror)
        self.critic = Mlp((self.actor.advised + columns, *settings.critic_hidden, 1), 0.1, generator)
        self.observations, self.returns = Moments(columns), Moments(1)

    @property
    def copies(self) -> int:
        return len(self.critic.biases[0])

    @property
    def head(self) -> Gaussian | Categorical:
        return self.actor.head

    def parts(self) -> dict[str, nn.Module]:
        return {"actor": self.actor, "critic": self.critic}

    def copied(self, copies: int) -> "Agent":
        many = copy.deepcopy(self)
        for parameter in many.parameters():
            parameter.data, parameter.grad = parameter.data.repeat(copies, 1, 1), None
        return many

    def inputs(self, rows: Tensor, advice: Tensor | None, dtype: torch.dtype | None = None) -> Tensor:
        """The nets' input for an environment's rows, or their first columns, and the expert's actions."""
        width, scaled = rows.shape[-1], self.observations.scaled(rows)
        if advice is not None:
            scaled = torch.cat([self.actor.head.from_env(advice), scaled], -1)
        return scaled.to(dtype or dtype_on(rows.device)).view(self.copies, -1, self.actor.advised + width)

    def value(self, inputs: Tensor) -> Tensor:
        return self.critic(inputs)[..., 0] * self.returns.std + self.returns.mean

    def track_observations(self, rows: Tensor) -> None:
        self.observations.update(rows, mirror=self.actor.mirror[self.actor.advised :])

    def track_returns(self, returns: Tensor) -> None:
        track_returns(self.returns, self.critic, returns)


def to_numpy(actions: Tensor) -> np.ndarray[Any, Any]:
    """Join the copies' rows again."""
    return actions.flatten(0, 1).cpu().numpy()
