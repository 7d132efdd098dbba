"""Scores a policy on one episode for each of a set of bodies, without torch."""

import copy
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from onesize.errors import InputError
from onesize.policy_file import Graph, Memory
from onesize_sim.catalogue.family import Bodies, Env, EnvFamily, Flags, Outcomes

MAX_EPISODE_STEPS = 100_000
_TEST_STREAM = 2**32 + 1  # no training seed draws the same bodies

Act = Callable[[NDArray[np.float32]], NDArray[Any]]


@dataclass(frozen=True)
class Trial:
    """A recurrent policy, scored after this many episodes on the same body, which it remembers."""

    graph: Graph
    practice: int = 0


@dataclass(frozen=True)
class Scores:
    returns: NDArray[np.float64]
    succeeded: Flags
    fell: Flags


def acting(graph: Graph, output: int = 0) -> Act:
    """A graph reads as many of a row's first columns as it takes."""
    return lambda rows: graph.run(rows[:, : graph.input.shape[1]], output)


def at_random(family: EnvFamily, seed: int) -> Act:
    with closing(family.make_env(1, partial(draw_test_set, family, seed=seed))) as env:
        space = copy.deepcopy(env.single_action_space)
    space.seed(seed)
    return lambda rows: np.array([space.sample() for _ in rows])


def draw_test_set(family: EnvFamily, episodes: int, seed: int) -> Bodies:
    return family.bodies(np.random.default_rng([_TEST_STREAM, seed]).random((episodes, len(family.ranges))))


def _remembering(memory: Memory, rows: NDArray[np.float32], running: Flags) -> NDArray[Any]:
    """A row whose episode is over takes nothing in while it waits for the others."""
    before, actions = memory.state, memory.step(rows[:, : memory.graph.input.shape[1]])
    memory.state[~running] = before[~running]
    return actions


def _scored_episodes(env: Env, act: Act | Trial, bodies: Bodies, seed: int) -> Outcomes:
    if not isinstance(act, Trial):
        return _first_episodes(env, act, bodies, seed)
    memory = Memory(act.graph, len(bodies))
    for practice_seed in np.random.SeedSequence(seed).generate_state(act.practice):
        _first_episodes(env, memory, bodies, int(practice_seed) // 2)
        memory.first.fill(1)
    return _first_episodes(env, memory, bodies, seed)


def _first_episodes(env: Env, act: Act | Memory, bodies: Bodies, seed: int) -> Outcomes:
    count, mode = len(bodies), AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
    seen = Outcomes(*(np.zeros(count, kind) for kind in (float, np.int64, bool, float, bool)))
    running = np.ones(count, bool)
    rows, _ = env.reset(seed=seed, options={"bodies": bodies})
    for _ in range(MAX_EPISODE_STEPS):
        rows = np.asarray(rows, np.float32)
        actions = _remembering(act, rows, running) if isinstance(act, Memory) else act(rows)
        rows, rewards, terminated, truncated, info = env.step(actions)
        if isinstance(act, Memory):
            act.reward[running] = rewards[running]
        seen.returns[running] += rewards[running]
        seen.lengths[running] += 1
        over = terminated | truncated
        if (ended := running & over).any():
            seen.terminated[ended], seen.last_rewards[ended] = terminated[ended], rewards[ended]
            seen.reported[ended] = info.get("final_info", info).get("is_success", np.zeros(count))[ended]
            running &= ~ended
            if not running.any():
                return seen
        if mode == AutoresetMode.DISABLED and over.any():
            rows, _ = env.reset(options={"reset_mask": over})
    raise InputError(f"an episode went on for {MAX_EPISODE_STEPS} steps. Give the environment a time limit")


def score(
    family: EnvFamily, act: Act | Trial, bodies: Bodies, seed: int, advance: Callable[[int], object] = int
) -> Scores:
    """`advance` hears of each batch of episodes."""
    batches = np.array_split(bodies, -(-len(bodies) // family.batch))
    parts = []
    for batch, batch_seed in zip(
        batches, np.random.SeedSequence(seed).generate_state(len(batches)), strict=True
    ):
        with closing(
            family.make_env(len(batch), lambda count: bodies[:1].repeat(count, 0), **family.scoring)
        ) as env:
            seen = _scored_episodes(env, act, batch, int(batch_seed) // 2)
        succeeded = family.succeeded(seen)
        fell = family.fell(seen) if family.fell else seen.terminated & ~succeeded
        parts.append((seen.returns, succeeded, fell))
        advance(len(batch))
    scores = Scores(*(np.concatenate(column) for column in zip(*parts, strict=True)))
    if not np.isfinite(scores.returns).all():
        body = dict(zip(family.ranges, bodies[~np.isfinite(scores.returns)][0].tolist(), strict=True))
        raise InputError(f"the environment's reward is not finite for the body {body}. Narrow the ranges")
    return scores
