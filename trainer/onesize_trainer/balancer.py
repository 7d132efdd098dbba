"""The balancer's recipe: an expert on one robot, the method on many, and a last stage in PyBullet."""

from dataclasses import replace

import numpy as np

from onesize import observation
from onesize.body import TICK_S
from onesize_sim import families
from onesize_sim.envs import BalancerVectorEnv
from onesize_sim.families import Draw, Family
from onesize_sim.fleet import Sim
from onesize_sim.tasks import NOMINAL, TRAINING, Task
from onesize_trainer import blind
from onesize_trainer.holding import Holding
from onesize_trainer.recipe import ALL_METHODS, Env, PpoSettings, ProbeSettings, Recipe, Request, Stage

STEPS = {"fast": 120_000_000, "pybullet": 1_000_000}
EXPERT_STEPS = {"fast": 600_000, "pybullet": 400_000}
WARM_UP_SHARE, MAX_WARM_UP_STEPS = 0.3, 3_000_000
FINISH_SHARE, MAX_FINISH_STEPS = 0.002, 200_000
RANGE_MARGIN = 1.15  # training also told the policy of bodies up to 30% off these

# To drive forwards it must first roll back. With timid exploration or a low rate it only learns to stand.
FAST = PpoSettings(
    hidden=(128, 64),
    critic_hidden=(128, 128),
    learning_rate=3e-3,
    gamma=0.995,
    initial_std=0.4,
    final_std=0.05,
    smoothness=0.3,
)
SLOW = replace(FAST, envs=16, horizon=128, epochs=6, minibatch=512, learning_rate=5e-4, initial_std=0.25)
FINISH = replace(
    FAST,
    envs=16,
    horizon=512,
    learning_rate=FAST.final_learning_rate,
    final_learning_rate=0.0,
    initial_std=0.05,
)
_SLOW_EXPERT = replace(SLOW, hidden=(64, 32), critic_hidden=(64, 64), learning_rate=1e-3, final_std=0.15)
EXPERT = {
    "fast": replace(
        _SLOW_EXPERT,
        envs=256,
        horizon=32,
        epochs=3,
        minibatch=2048,
        learning_rate=1e-2,
        final_learning_rate=2e-3,
        gamma=0.99,
        gae_lambda=0.92,
        initial_std=0.8,
        final_std=0.5,
    ),
    "pybullet": _SLOW_EXPERT,
}
# Driving is learned far sooner in clean conditions. The rough ones are left to the modification net.
CLEAN = replace(NOMINAL, seconds=6.0, seconds_spread=0.8, start_tilt_share=0.3, gap_low_s=1.0, gap_high_s=2.5)
PROBES = {"fast": ProbeSettings(share=0.1), "pybullet": ProbeSettings(bodies=8, envs=2)}


def _ranges(family: Family) -> dict[str, tuple[float, float]]:
    points = family.feasible_points(family.uniform(np.random.default_rng(0)), 100_000)
    told = families.morphology(family.bodies(points))
    spans = zip((told.min(0) / RANGE_MARGIN).tolist(), (told.max(0) * RANGE_MARGIN).tolist(), strict=True)
    delay_s = (TRAINING.delay_low_s, TRAINING.delay_high_s)
    return {**dict(zip(observation.MORPHOLOGY, spans, strict=True)), "delay_s": delay_s}


def recipe(request: Request) -> Recipe:
    chosen = families.family_for(request.robot, request.size, request.vary)
    family = chosen or families.population()
    # The expert's one robot: the middle of the user's range, or the reference build.
    middle = (
        chosen.bodies(np.full((1, 1), 0.5))
        if chosen
        else families.sizes(low=1, high=1).bodies(np.zeros((1, 1)))
    )
    home = Family(family.coordinates, lambda points: middle.repeat(len(points)))
    # Scaling by the body's limits tells a policy about its body, which plain PPO is not to know.
    task = replace(TRAINING, body_units=request.method != "ppo")
    if ALL_METHODS[request.method].remembers:
        task = blind.TASK

    def stage(
        name: str,
        steps: int,
        robots: Family,
        sim: Sim,
        ppo: PpoSettings,
        probes: ProbeSettings | None,
        task: Task = task,
        holds: bool = task.blind or request.sim == "fast",
    ) -> Stage:
        def make_env(count: int, draw: Draw) -> Env:
            env = BalancerVectorEnv(count, robots, task=task, sim=sim, privileged=True, draw=draw)
            return Holding(env, task.body_units) if holds else env

        return Stage(name, steps, make_env, ppo, probes)

    sim, finish = request.sim, FINISH
    steps = request.steps or (blind.STEPS if task.blind and sim == "fast" else STEPS[sim])
    ppo = FAST if sim == "fast" else SLOW
    if task.blind:
        slow, finish = (replace(each, memory=blind.MEMORY, chunk=blind.PPO.chunk) for each in (SLOW, FINISH))
        ppo = blind.settings_for(steps) if sim == "fast" else slow
    finish_steps = min(round(FINISH_SHARE * steps), MAX_FINISH_STEPS) if sim == "fast" else 0
    long_steps = steps // 3 if task.blind and sim == "fast" else 0
    stages = [stage(sim, steps - long_steps - finish_steps, family, sim, ppo, PROBES[sim])]
    if sim == "fast" and ALL_METHODS[request.method].sees_expert:
        stages[0] = replace(stages[0], warm_up_steps=min(round(WARM_UP_SHARE * steps), MAX_WARM_UP_STEPS))
    if long_steps:
        stages.append(
            stage("long", long_steps, family, sim, blind.for_long_episodes(ppo), None, blind.LONG_TASK)
        )
    if finish_steps:
        stages.append(stage("pybullet", finish_steps, family, "pybullet", finish, None))
    expert_task = CLEAN if sim == "fast" else task
    expert = stage("expert", min(EXPERT_STEPS[sim], steps), home, sim, EXPERT[sim], None, expert_task, False)
    return Recipe(
        layout=observation.LAYOUT,
        features=observation.FEATURE_COUNT,
        coordinates=len(family.coordinates),
        feasible_points=family.feasible_points,
        expert=expert,
        stages=tuple(stages),
        ranges=lambda: _ranges(family),
        rate_hz=1 / TICK_S,
        body_units=task.body_units,
        blind=task.blind,
        mirror=observation.MIRROR,
    )
