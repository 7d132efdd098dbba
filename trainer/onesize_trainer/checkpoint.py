"""A learner's whole state as one safetensors file, which holds no code."""

import textwrap
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from onesize.errors import InputError
from onesize.files import require_readable, write_atomically
from onesize.jsonfile import parse_json

FORMAT_VERSION = 1
MAX_BYTES = 1 << 30


class Progress(msgspec.Struct):
    stage: int = 0
    stage_steps: int = 0  # with its probes'
    stage_probe_steps: int = 0
    steps: int = 0
    seconds: float = 0.0


class _Header(msgspec.Struct):
    format_version: int
    progress: Progress
    rng: dict[str, Any]


class State(msgspec.Struct):
    """All that a checkpoint keeps. Loading changes these in place."""

    progress: Progress
    modules: dict[str, nn.Module]
    optimisers: dict[str, torch.optim.Optimizer]
    generator: torch.Generator
    rng: np.random.Generator


def save(path: Path, state: State) -> None:
    tensors = {"generator": state.generator.get_state()}
    for name, module in state.modules.items():
        tensors |= {f"module/{name}/{key}": value for key, value in module.state_dict().items()}
    for name, optimiser in state.optimisers.items():
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{name}/{index}/{key}": value for key, value in moments.items()}
    header = msgspec.json.encode(_Header(FORMAT_VERSION, state.progress, dict(state.rng.bit_generator.state)))
    write_atomically(path, safetensors.torch.save(tensors, {"onesize": header.decode()}))


def _under(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}


def load(path: Path, state: State) -> None:
    fix = "Put back a copy, or remove it to train from the start"
    require_readable(path, MAX_BYTES)
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = parse_json(
                (file.metadata() or {}).get("onesize", "{}"), _Header, path, fix, FORMAT_VERSION
            )
        tensors = safetensors.torch.load(path.read_bytes())
        for name, module in state.modules.items():
            module.load_state_dict(_under(tensors, f"module/{name}/"))
        for name, optimiser in state.optimisers.items():
            stored = optimiser.state_dict()
            moments = {
                i: _under(tensors, f"optimiser/{name}/{i}/") for i in stored["param_groups"][0]["params"]
            }
            optimiser.load_state_dict(stored | {"state": {i: each for i, each in moments.items() if each}})
        state.generator.set_state(tensors["generator"])
        state.rng.bit_generator.state = header.rng
    except InputError:
        raise
    except (
        safetensors.SafetensorError,
        KeyError,
        TypeError,
        ValueError,
        OverflowError,
        RuntimeError,
    ) as error:
        reason = textwrap.shorten(str(error), 200)
        raise InputError(
            f"checkpoint {path} is damaged or belongs to another run: {reason}. {fix}"
        ) from error
    state.progress = header.progress
