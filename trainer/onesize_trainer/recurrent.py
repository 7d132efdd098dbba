"""Agents with a memory: what the collector and PPO ask of one, and the GRU agent of RL².

Tensors are (steps, rows, ...), and a state is (rows, state_size). An input is raw: the environment's row,
1 on an episode's first step, the previous action between -1 and 1, and the previous reward.
"""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import torch
from torch import Tensor, nn

from onesize_trainer.agent import Categorical, Gaussian, Mlp, Moments, dtype_on, head_for, track_returns
from onesize_trainer.gru import Gru, dense
from onesize_trainer.recipe import MemorySettings, PpoSettings


class Acted(NamedTuple):
    output: Tensor  # for the head
    value: Tensor  # in the reward's units
    state: Tensor  # after the last step
    notes: Tensor | None = None  # whatever the agent wants back in `Chunks`


class Chunks(NamedTuple):
    """A minibatch: stretches of steps, each with the state that it began in."""

    inputs: Tensor
    state: Tensor
    keep: Tensor  # 0 where a trial begins
    valid: Tensor  # 0 on a step that only restarted an episode
    reinforced: Tensor
    notes: Tensor
    choices: Tensor
    returns: Tensor


class Replayed(NamedTuple):
    output: Tensor
    value: Tensor
    penalty: Tensor | float = 0.0  # added to PPO's loss


class Recurrent(nn.Module):
    """`act` and `choose` run in inference mode: a tensor that they make can change in place only there."""

    head: Gaussian | Categorical
    returns: Moments  # its deviation scales the value loss
    state_size: int

    def act(self, inputs: Tensor, state: Tensor) -> Acted:
        """One step. It must change nothing, because it is also asked for the values of last observations."""
        raise NotImplementedError

    def choose(self, inputs: Tensor, acted: Acted, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Called once a step. Gives the choice, and 1 for each row where PPO is to learn from it."""
        return self.head.sample(acted.output, generator), torch.ones_like(acted.value)

    def replay(self, chunks: Chunks) -> Replayed:
        raise NotImplementedError

    def parts(self) -> dict[str, nn.Module]:
        """Each has an optimiser and a limit on its gradient to itself."""
        return {"agent": self}


class _Rectifier(torch.autograd.Function):
    """ReLU in place. Torch's own has a slower gradient in bfloat16."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.mark_dirty(x.relu_())
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        # A float is positive when its bits are as an integer, and for integers torch's gradient is quick.
        bits = torch.int16 if gradient.itemsize == 2 else torch.int32
        passed: Tensor = torch.ops.aten.threshold_backward(
            gradient.view(bits), ctx.saved_tensors[0].view(bits), 0
        )
        return passed.view(gradient.dtype)


def _relu(x: Tensor) -> Tensor:
    return _Rectifier.apply(x) if x.requires_grad else x.relu_()


def _layer(x: Tensor, *nets: Mlp) -> Tensor:
    """The outputs of nets of one layer, side by side, from one product."""
    # Indexing a ParameterList, which only does this, takes several times as long.
    weights, biases = [getattr(net.weights, "0") for net in nets], [getattr(net.biases, "0") for net in nets]
    weight, bias = (torch.cat(weights, 2), torch.cat(biases, 2)) if len(nets) > 1 else (*weights, *biases)
    return dense(x, weight.squeeze(0), bias.view(-1))


class GruAgent(Recurrent):
    """Three embeddings, a GRU and a hidden layer, which the actor and the critic share.

    With a mirror, a twin state follows the mirrored history, which makes the policy exactly symmetric.
    """

    reads: Tensor
    mirror: Tensor

    def __init__(
        self,
        columns: int,
        seen: int,
        space: gym.Space[Any],
        settings: PpoSettings,
        seed: int,
        mirror: tuple[float, ...] = (),
    ) -> None:
        """Of an environment's `columns`, the actor sees the first `seen`."""
        super().__init__()
        sizes, generator = settings.memory or MemorySettings(), torch.Generator().manual_seed(seed)
        self.columns, self.seen, self.sizes = columns, seen, sizes
        self.head = head_for(space, settings)
        self.sides = 2 if mirror else 1
        self.state_size = self.sides * sizes.state
        # The embeddings are the blocks of one matrix, so that they take one product.
        shapes = (seen + 1, sizes.observation), (self.head.width, sizes.action), (1, sizes.reward)
        blocks = [torch.randn(shape, generator=generator) * math.sqrt(1 / shape[0]) for shape in shapes]
        reads = torch.block_diag(*(torch.ones(shape) for shape in shapes))
        self.register_buffer("reads", reads, persistent=False)
        self.embedding = nn.Parameter(torch.block_diag(*blocks) * reads)
        self.embedding_bias = nn.Parameter(torch.zeros(reads.shape[1]))
        self.gru = Gru(reads.shape[1], sizes.state, generator)
        self.hidden = Mlp((sizes.state, sizes.hidden), math.sqrt(2), generator)
        self.actor = Mlp((sizes.hidden, self.head.width), 0.01, generator)
        judged = (columns + sizes.state, *settings.critic_hidden) if sizes.privileged else (sizes.hidden,)
        self.critic = Mlp((*judged, 1), 0.1, generator)
        self.guess = Mlp((sizes.state, columns - seen), 0.1, generator) if sizes.guess_weight else None
        self.observations, self.returns = Moments(columns), Moments(1)
        signs = [*mirror[:seen], 1.0, *[-1.0] * self.head.width, 1.0] if mirror else []
        self.register_buffer("mirror", torch.tensor(signs), persistent=False)

    def remember(
        self,
        scaled: Tensor,
        previous: Tensor,
        state: Tensor,
        keep: Tensor | None = None,
        valid: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The actor's output, the value unless the critic is apart, and the GRU's states.

        It computes in `scaled`'s type.
        """
        (steps, rows, _), dtype, size, width = scaled.shape, scaled.dtype, self.sizes.state, self.head.width
        reward = previous[..., -1:]
        # A logarithm serves rewards of any size, and unlike a running mean it never shifts under the agent.
        parts = scaled[..., : self.seen], previous[..., :-1], reward.sign() * reward.abs().log1p()
        x = torch.cat(parts, -1).to(dtype)
        if self.sides == 2:
            x = torch.cat([x, x * self.mirror.to(dtype)], -1)
            keep, valid = (mask if mask is None else mask.repeat_interleave(2, 1) for mask in (keep, valid))
        x = _relu(dense(x.view(-1, len(self.reads)), self.embedding * self.reads, self.embedding_bias))
        states = self.gru(x.view(steps, -1, x.shape[1]), state.reshape(-1, size), keep, valid)
        hidden = _relu(_layer(states.view(-1, size).to(dtype), self.hidden))
        heads = (self.actor,) if self.sizes.privileged else (self.actor, self.critic)
        outputs = _layer(hidden, *heads).float().view(steps, rows, self.sides, -1)
        own = outputs[:, :, 0]
        output = own[..., :width] if self.sides == 1 else (own - outputs[:, :, 1])[..., :width] / 2
        return output, own[..., width:], states

    def unroll(
        self, inputs: Tensor, state: Tensor, keep: Tensor | None = None, valid: Tensor | None = None
    ) -> Acted:
        return self._unroll(inputs, state, keep, valid)[0]

    def _unroll(
        self, inputs: Tensor, state: Tensor, keep: Tensor | None, valid: Tensor | None
    ) -> tuple[Acted, Tensor, Tensor]:
        """Also the normalised rows, and the GRU's states without their twins."""
        # Rounding the weights costs more than it saves on a single step.
        dtype = dtype_on(inputs.device) if len(inputs) > 1 else torch.float32
        scaled = self.observations.scaled(inputs[..., : self.columns]).to(dtype)
        output, value, states = self.remember(scaled, inputs[..., self.columns :], state, keep, valid)
        if self.sizes.privileged:
            judged = torch.cat([scaled, states[:, :: self.sides].to(dtype)], -1).flatten(0, 1)[None]
            value = self.critic(judged)
        value = torch.addcmul(self.returns.mean, value.view(len(inputs), -1), self.returns.std)
        return Acted(output, value, states[-1].view(-1, self.state_size)), scaled, states[:, :: self.sides]

    def act(self, inputs: Tensor, state: Tensor) -> Acted:
        return self.unroll(inputs, state)

    def replay(self, chunks: Chunks) -> Replayed:
        acted, scaled, states = self._unroll(chunks.inputs, chunks.state, chunks.keep, chunks.valid)
        if self.guess is None:
            return Replayed(acted.output, acted.value)
        guessed = self.guess(states.to(scaled.dtype).flatten(0, 1)[None])[0]
        error = nn.functional.smooth_l1_loss(guessed, scaled[..., self.seen :].flatten(0, 1).float())
        return Replayed(acted.output, acted.value, self.sizes.guess_weight * error)

    def track_observations(self, rows: Tensor) -> None:
        self.observations.update(rows, mirror=self.mirror[: self.seen])

    def track_returns(self, returns: Tensor) -> None:
        track_returns(self.returns, self.critic, returns)
