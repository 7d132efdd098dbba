"""Train HARL-A on SpaceRobot B from our own expert, and from imported TRPO and DDPG experts.

Each expert learns on the home body, with the same training aids. Every policy is scored on the row's test
set. It goes on where it stopped, and results go to docs/results/experts.csv.
"""

import argparse
import csv
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import TRPO
from stable_baselines3 import DDPG
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from onesize.files import write_atomically
from onesize.policy_file import Graph
from onesize_sim.catalogue import scoring
from onesize_sim.catalogue.names import family_named
from onesize_trainer import paper, run
from onesize_trainer.experiments.harl_a import TEST_SEED
from onesize_trainer.sb3 import export_expert

RESULTS = Path(__file__).parents[2] / "docs" / "results" / "experts.csv"
ROW, EPISODES, HOME_EPISODES, ENVS = "spacerobot-b", 500, 100, 8
FAMILY, TUNING = family_named(ROW, {}), paper.tuning(ROW)
EXPERT_STEPS = {"ours": TUNING.expert_steps, "trpo": 80_000, "ddpg": 50_000}


class Home(gym.Env):
    """Without the body's figures, which never vary here: normalised, any other body's would be huge."""

    def __init__(self):
        home = FAMILY.at_home()
        self.env = home.make_env(1, lambda n: scoring.draw_test_set(home, n, 0), **TUNING.expert.options)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (FAMILY.features,))
        self.action_space = self.env.single_action_space

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed)[0][0, : FAMILY.features], {}

    def step(self, action):
        rows, *outcome, _ = self.env.step(action[None])
        return rows[0, : FAMILY.features], *(each.item() for each in outcome), {}

    def close(self):
        self.env.close()


def train_expert(kind, seed, path):
    env = VecNormalize(DummyVecEnv([Home] * ENVS), gamma=0.98)
    shared = {"gamma": 0.98, "seed": seed, "device": "cpu"}
    if kind == "trpo":
        model = TRPO(
            "MlpPolicy",
            env,
            n_steps=256,
            batch_size=512,
            gae_lambda=0.9,
            target_kl=0.03,
            policy_kwargs={"log_std_init": -0.7},
            **shared,
        )
    else:
        model = DDPG(
            "MlpPolicy",
            env,
            buffer_size=EXPERT_STEPS[kind],
            learning_starts=4000,
            n_steps=3,
            tau=0.02,
            action_noise=NormalActionNoise(np.zeros(10), np.full(10, 0.4)),
            policy_kwargs={"net_arch": [64, 64]},
            **shared,
        )
    export_expert(model.learn(EXPERT_STEPS[kind]), path)
    env.close()


def success_rate(path, family, episodes=EPISODES):
    bodies = scoring.draw_test_set(family, episodes, TEST_SEED)
    return float(scoring.score(family, scoring.acting(Graph.read(path)), bodies, TEST_SEED).succeeded.mean())


def measure(kind, seed, out):
    folder, given = out / f"{kind}-{seed}", {}
    if kind != "ours":
        expert = out / f"{kind}-{seed}.onnx"
        if not expert.exists():
            train_expert(kind, seed, expert)
        given = {"expert": str(expert)}
    if not (folder / run.POLICY).exists():
        run.train(folder, resume=True, env=ROW, method="harl-a", steps=TUNING.steps, seed=seed, **given)
    return {
        "row": ROW,
        "expert": kind,
        "seed": seed,
        "expert_steps": EXPERT_STEPS[kind],
        "steps": TUNING.steps,
        "expert_home_success_rate": success_rate(folder / run.EXPERT, FAMILY.at_home(), HOME_EPISODES),
        "expert_success_rate": success_rate(folder / run.EXPERT, FAMILY),
        "episodes": EPISODES,
        "success_rate": success_rate(folder / run.POLICY, FAMILY),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/experts"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    torch.set_num_threads(1)
    options.out.mkdir(parents=True, exist_ok=True)
    rows = list(csv.DictReader(RESULTS.read_text().splitlines())) if RESULTS.exists() else []
    for seed in options.seeds:
        for kind in EXPERT_STEPS:
            if not any((row["expert"], int(row["seed"])) == (kind, seed) for row in rows):
                rows.append(measure(kind, seed, options.out))
                lines = [rows[-1].keys(), *(row.values() for row in rows)]
                write_atomically(RESULTS, "".join(",".join(map(str, line)) + "\n" for line in lines).encode())
    for kind in EXPERT_STEPS:
        rates = [float(row["success_rate"]) for row in rows if row["expert"] == kind]
        print(f"{kind}: {np.mean(rates):.1%} ({min(rates):.1%} to {max(rates):.1%}) over {len(rates)} seeds")
