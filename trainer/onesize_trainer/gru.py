"""A gated recurrent unit for stretches of steps in which a row's memory may be wiped or held.

It computes what `torch.nn.GRU` does. That one cannot wipe a state within a sequence, and on a processor it
spends most of its time on calls. Here all that does not depend on the step before is done for the whole
stretch at once, which leaves a handful of calls for each step.
"""

from typing import Any

import torch
from torch import Tensor, nn

_SHUT = 100.0  # added to the update gate's input, it passes the old state on unchanged


def _add_product(total: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """In place. Only the product is rounded to the weight's type, so a state keeps its small changes."""
    return total.addmm_(x, weight) if x.dtype == weight.dtype else total.add_(x.to(weight.dtype) @ weight)


class _Recurrence(torch.autograd.Function):
    """The columns of `driven` and `weight` are the reset gate's, the update gate's and the candidate's."""

    @staticmethod
    def forward(
        ctx: Any, driven: Tensor, first: Tensor, keep: Tensor, weight: Tensor, bias: Tensor
    ) -> Tensor:
        (steps, rows, _), size = driven.shape, len(weight)
        gates = driven.to(torch.float32, copy=True)
        # tanh(x) is 2 sigmoid(2x) - 1, and torch's sigmoid is several times quicker than its tanh.
        candidates, minus_one = 2 * gates[..., 2 * size :], gates.new_full((), -1)
        gates[..., 2 * size :] = bias
        states = first.new_empty(steps + 1, rows, size)
        states[0] = first
        wiped = (keep == 0).any(1).tolist()
        rounded = weight.to(driven.dtype)
        before, *afters = states.unbind()
        views = zip(gates, gates[..., : 2 * size], *gates.split(size, -1), candidates, afters, strict=True)
        for step, (gate, both, reset, update, recalled, candidate, after) in enumerate(views):
            if wiped[step]:
                before = before * keep[step, :, None]
            _add_product(gate, before, rounded)
            both.sigmoid_()
            torch.add(
                minus_one, candidate.addcmul_(reset, recalled, value=2).sigmoid_(), alpha=2, out=candidate
            )
            before = torch.lerp(candidate, before, update, out=after)
        ctx.save_for_backward(gates, candidates, states, keep, weight)
        ctx.wiped, ctx.dtype = wiped, driven.dtype
        return states[1:]

    @staticmethod
    def backward(ctx: Any, by_output: Tensor) -> tuple[Tensor | None, ...]:
        gates, candidates, states, keep, weight = ctx.saved_tensors
        size, aten = len(weight), torch.ops.aten
        reset, update, recalled = gates.split(size, -1)
        befores = states[:-1] * keep[..., None] if any(ctx.wiped) else states[:-1]
        # How each gate's input moves the new state. The loop scales these slopes into gradients.
        through = aten.tanh_backward(1 - update, candidates)
        slopes = torch.empty_like(gates)
        of_reset, of_update, of_recalled = slopes.split(size, -1)
        aten.sigmoid_backward(through * recalled, reset, grad_input=of_reset)
        aten.sigmoid_backward(befores - candidates, update, grad_input=of_update)
        torch.mul(through, reset, out=of_recalled)

        by_state = by_output.clone(memory_format=torch.contiguous_format)
        back, carried = weight.T.to(ctx.dtype), None
        views = zip(
            by_state, by_state[:, :, None], slopes, slopes.unflatten(-1, (3, size)), update, strict=True
        )
        for step, (gradient, column, slope, threefold, kept) in reversed(list(enumerate(views))):
            if carried is not None:
                gradient.add_(carried)
            threefold.mul_(column)
            carried = _add_product(gradient * kept, slope, back)
            if ctx.wiped[step]:
                carried *= keep[step, :, None]

        by_bias, by_gates = of_recalled.sum((0, 1)), slopes.to(ctx.dtype)
        by_weight = befores.flatten(0, 1).to(ctx.dtype).T @ by_gates.flatten(0, 1)
        by_gates[..., 2 * size :] = through.mul_(by_state)
        return by_gates, carried, None, by_weight.float(), by_bias


class Gru(nn.Module):
    def __init__(self, inputs: int, size: int, generator: torch.Generator) -> None:
        super().__init__()

        def thrice(rows: int) -> nn.Parameter:
            blocks = [nn.init.orthogonal_(torch.empty(rows, size), 1, generator) for _ in range(3)]
            return nn.Parameter(torch.cat(blocks, 1))

        self.size = size
        self.input_weight, self.state_weight = thrice(inputs), thrice(size)
        self.input_bias = nn.Parameter(torch.zeros(3 * size))
        self.state_bias = nn.Parameter(torch.zeros(size))
        # Units start with memories from one step to about fifty long.
        self.input_bias.data[size : 2 * size] = torch.linspace(-2, 4, size)

    def forward(
        self, x: Tensor, state: Tensor, keep: Tensor | None = None, valid: Tensor | None = None
    ) -> Tensor:
        """The state after each of x's (steps, rows). Products are taken in x's type.

        Where `keep` is 0 the state is wiped before the step, and where `valid` is 0 the step leaves it be.
        """
        size = self.size
        driven = nn.functional.linear(x, self.input_weight.to(x.dtype).T, self.input_bias.to(x.dtype))
        if keep is None and valid is None and len(x) == 1:
            driven, recalled = driven[0].float(), state @ self.state_weight
            reset, update = (driven[:, : 2 * size] + recalled[:, : 2 * size]).sigmoid().split(size, 1)
            candidate = (driven[:, 2 * size :] + reset * (recalled[:, 2 * size :] + self.state_bias)).tanh()
            return (candidate + update * (state - candidate))[None]
        if valid is not None and not valid.all():
            driven[..., size : 2 * size] += (_SHUT * (1 - valid[..., None])).to(x.dtype)
        keep = state.new_ones(x.shape[:2]) if keep is None else keep
        states: Tensor = _Recurrence.apply(driven, state, keep, self.state_weight, self.state_bias)
        return states
