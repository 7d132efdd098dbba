"""`onesize eval` on a family of environments."""

import math
import sys
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from onesize.errors import InputError
from onesize.policy_file import Description, read_policy_file
from onesize_sim.catalogue import scoring
from onesize_sim.catalogue.family import EnvFamily, Ranges
from onesize_sim.catalogue.names import BUILT_IN, family_named, is_file
from onesize_sim.catalogue.stock import without_a_goal
from onesize_sim.intervals import mean_interval, rate_interval


def _family(env: str, path: Path, told: Description, vary: Ranges) -> EnvFamily:
    """A Gymnasium id has no ranges but the policy's. Any others follow those, unseen by the policy."""
    if env in BUILT_IN:
        same = BUILT_IN[env] == BUILT_IN.get(told.env)
    else:
        same = is_file(told.env) if is_file(env) else env.rpartition(":")[2] == told.env.rpartition(":")[2]
    if not same:
        raise InputError(f"policy file {path} was trained for {told.env}, not for {env}")
    family = family_named(env, vary if env in BUILT_IN or is_file(env) else {**told.ranges, **vary})
    if family.layout[: len(told.layout)] != told.layout:
        raise InputError(f"policy file {path} was trained for {told.env}, whose observation is not {env}'s")
    return family


def evaluate(
    env: str,
    path: Path,
    vary: Ranges,
    episodes: int,
    seed: int,
    expert: bool,
    success_return: float | None,
    practice: int = 0,
) -> dict[str, object]:
    if success_return is not None and math.isnan(success_return):
        raise InputError("--success-return must be a number")
    graph, told = read_policy_file(path)
    if expert and "expert_action" not in graph.outputs:
        raise InputError(f"policy file {path} holds no expert, as its method is {told.method}")
    if practice and not graph.state_size:
        raise InputError(
            f"policy file {path} has no memory, as its method is {told.method}. Leave out --practice"
        )
    family = _family(env, path, told, vary)
    if success_return is not None:
        family = replace(family, succeeded=lambda outcomes: outcomes.returns >= success_return)
    elif family.succeeded is without_a_goal:
        print(
            f"{env} states no goal, so lasting counts as success. --success-return sets one", file=sys.stderr
        )
    output = graph.outputs.index("expert_action") if expert else 0
    act = scoring.Trial(graph, practice) if graph.state_size else scoring.acting(graph, output)
    with tqdm(total=episodes, unit="episode", delay=2) as bar:
        scores = scoring.score(family, act, scoring.draw_test_set(family, episodes, seed), seed, bar.update)
    return {
        "env": env,
        "episodes": episodes,
        "success_rate": float(scores.succeeded.mean()),
        "success_interval": rate_interval(scores.succeeded),
        "fall_rate": float(scores.fell.mean()),
        "fall_interval": rate_interval(scores.fell),
        "mean_return": float(scores.returns.mean()),
        "return_interval": mean_interval(scores.returns),
    }
