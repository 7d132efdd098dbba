"""Proximal policy optimisation, for each of an agent's copies apart."""

import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor, nn

from onesize_trainer.adam import Adam
from onesize_trainer.agent import Agent, Gaussian
from onesize_trainer.recipe import MemorySettings, PpoSettings
from onesize_trainer.recurrent import Chunks, Recurrent
from onesize_trainer.rollout import Batch


# The actor and the critic share nothing, so each learns on a core of its own. For nets this small that
# gains more than torch's own threads do, and it does not stall when another program wants a core.
@functools.cache
def _second_core(_process_id: int) -> ThreadPoolExecutor:
    """One for each process: a fork has its parent's pool but not the thread, and would wait for ever."""
    return ThreadPoolExecutor(1)


def _keep_freed_memory() -> None:
    """Or glibc hands a minibatch's memory back to the system, and the next one faults it in page by page.

    It keeps up to twice the largest block of under 32 MiB that has been freed: see mallopt(3).
    """
    torch.empty(30 * 2**20, dtype=torch.uint8)


def clipped_objective(log_ratio: Tensor, advantages: Tensor, clip: float) -> Tensor:
    ratio = log_ratio.exp()
    return torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)


def _chunked(tensor: Tensor, length: int) -> Tensor:
    """From (steps, copies, envs, ...) to (copies, chunks, steps of a chunk, ...)."""
    return tensor.unflatten(0, (-1, length)).movedim((2, 3), (0, 2)).flatten(1, 2).contiguous()


class Ppo:
    def __init__(self, agent: Agent | Recurrent, settings: PpoSettings, generator: torch.Generator) -> None:
        self.agent, self.settings, self.generator = agent, settings, generator
        _keep_freed_memory()
        self.optimisers = {
            name: Adam(net.parameters(), eps=1e-6, fused=True) for name, net in agent.parts().items()
        }

    def schedule(self, done: float) -> float:
        """Set the exploration for this share of a stage done, and give the learning rate."""
        settings, head = self.settings, self.agent.head
        if settings.final_std is not None and isinstance(head, Gaussian):
            head.log_std.fill_(
                math.log(settings.initial_std + done * (settings.final_std - settings.initial_std))
            )
        return settings.learning_rate + done * (settings.final_learning_rate - settings.learning_rate)

    def update(self, batch: Batch, learning_rate: float) -> dict[str, float]:
        """Gives the last minibatch's losses."""
        agent, settings = self.agent, self.settings
        weights = batch.valid if batch.memory is None else batch.valid * batch.memory.reinforced
        count = weights.sum((0, 2), keepdim=True).clamp(min=1)
        centred = (
            batch.advantages - (batch.advantages * weights).sum((0, 2), keepdim=True) / count
        ) * weights
        advantages = centred / ((centred.square().sum((0, 2), keepdim=True) / count).sqrt() + 1e-8)
        chunks = len(weights) // settings.chunk * weights.shape[2]
        minibatches = [
            chosen
            for _ in range(settings.epochs)
            for chosen in torch.randperm(chunks, generator=self.generator)
            .to(weights.device)
            .split(settings.minibatch // settings.chunk)
        ]
        if isinstance(agent, Agent):
            return self._update_apart(agent, batch, advantages, minibatches, learning_rate)
        return self._update_together(agent, batch, advantages, minibatches, learning_rate)

    def _actor_loss(
        self, output: Tensor, choices: Tensor, log_probs: Tensor, advantages: Tensor, goes_on: Tensor
    ) -> Tensor:
        settings, head = self.settings, self.agent.head
        loss = -clipped_objective(
            head.log_prob(output, choices) - log_probs, advantages, settings.clip
        ).mean()
        if settings.entropy:
            loss = loss - settings.entropy * head.entropy(output).mean()
        if settings.smoothness:
            # A feed-forward minibatch is (copies, chunks, steps), and a recurrent one (steps, chunks).
            axis = 2 if goes_on.ndim == 3 else 0
            change = output.view(*goes_on.shape, -1).diff(dim=axis).abs().sum(-1)
            loss = loss + settings.smoothness * (change * goes_on.narrow(axis, 0, settings.chunk - 1)).mean()
        return loss

    def _update_apart(
        self, agent: Agent, batch: Batch, scaled: Tensor, minibatches: list[Tensor], rate: float
    ) -> dict[str, float]:
        settings, copies = self.settings, agent.copies
        targets = (batch.returns - agent.returns.mean) / agent.returns.std
        columns = batch.inputs, batch.choices, batch.log_probs, scaled, targets, batch.valid, batch.goes_on
        inputs, choices, log_probs, advantages, targets, valid, goes_on = (
            _chunked(tensor, settings.chunk) for tensor in columns
        )

        def rows(tensor: Tensor, chunks: Tensor) -> Tensor:
            return tensor.index_select(1, chunks).flatten(1, 2)

        def actor_loss(chunks: Tensor) -> Tensor:
            output = agent.actor(rows(inputs, chunks))
            taken = rows(choices, chunks), rows(log_probs, chunks), rows(advantages, chunks)
            return self._actor_loss(output, *taken, goes_on.index_select(1, chunks))

        def critic_loss(chunks: Tensor) -> Tensor:
            error = agent.critic(rows(inputs, chunks))[..., 0] - rows(targets, chunks)
            return (error.square() * rows(valid, chunks)).mean()

        def descend(name: str, net: nn.Module, loss_of: Callable[[Tensor], Tensor]) -> float:
            parameters = [parameter for parameter in net.parameters() if parameter.requires_grad]
            for chunks in minibatches:
                loss = loss_of(chunks)
                gradients = torch.autograd.grad(loss * copies, parameters)
                norms = torch.cat([gradient.flatten(1) for gradient in gradients], 1).norm(dim=1)
                shrink = (settings.max_grad_norm / norms.clamp(min=settings.max_grad_norm)).view(-1, 1, 1)
                for parameter, gradient in zip(parameters, gradients, strict=True):
                    parameter.grad = gradient * shrink
                self.optimisers[name].step(rate)
            return loss.item()

        critic = _second_core(os.getpid()).submit(descend, "critic", agent.critic, critic_loss)
        return {"actor_loss": descend("actor", agent.actor, actor_loss), "critic_loss": critic.result()}

    def _update_together(
        self, agent: Recurrent, batch: Batch, scaled: Tensor, minibatches: list[Tensor], rate: float
    ) -> dict[str, float]:
        """The actor and the critic share a memory, so they have one loss."""
        assert batch.memory
        settings, (states, keep, reinforced, notes) = self.settings, batch.memory
        value_weight = (settings.memory or MemorySettings()).value_weight
        given = batch.inputs, keep, batch.valid, reinforced, notes, batch.choices, batch.returns
        columns = [
            _chunked(tensor, settings.chunk)[0].transpose(0, 1).contiguous()
            for tensor in (*given, batch.log_probs, scaled, batch.goes_on)
        ]
        states = _chunked(states, 1)[0, :, 0]
        for chosen in minibatches:
            inputs, *rest, log_probs, advantages, goes_on = (
                tensor.index_select(1, chosen) for tensor in columns
            )
            chunks = Chunks(inputs, states[chosen], *rest)
            output, value, penalty = agent.replay(chunks)
            actor_loss = self._actor_loss(output, chunks.choices, log_probs, advantages, goes_on)
            error = (value - chunks.returns) / agent.returns.std
            critic_loss = (error.square() * chunks.valid * chunks.reinforced).mean()
            (actor_loss + value_weight * critic_loss + penalty).backward()
            for optimiser in self.optimisers.values():
                nn.utils.clip_grad_norm_(optimiser.parameters, settings.max_grad_norm, foreach=True)
                optimiser.step(rate)
        return {"actor_loss": actor_loss.item(), "critic_loss": critic_loss.item()}
