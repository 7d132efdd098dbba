"""Takes one agent through a recipe's stages, from wherever its checkpoint stands."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from onesize.errors import InputError, OnesizeError
from onesize.policy_file import Graph
from onesize_trainer import checkpoint
from onesize_trainer.adversary import Sampler, probe
from onesize_trainer.agent import Agent
from onesize_trainer.checkpoint import Progress
from onesize_trainer.ppo import Ppo
from onesize_trainer.recipe import Method, PpoSettings, Recipe, Stage
from onesize_trainer.recurrent import GruAgent
from onesize_trainer.rollout import Collector

CHECKPOINT_S = 10.0

Watcher = Callable[[Stage, Progress, dict[str, float]], None]


def device_named(name: str) -> torch.device:
    if name not in ("cpu", "cuda"):
        raise InputError(f"there is no device {name!r}. Choose from: cpu, cuda")
    if name == "cuda":
        if not torch.cuda.is_available():
            cause = (
                "finds no NVIDIA GPU with a working driver"
                if torch.version.cuda
                else "was built without CUDA"
            )
            raise InputError(f"--device cuda cannot be used: this PyTorch {cause}. Leave out --device")
        torch.backends.cuda.matmul.allow_tf32 = True
    return torch.device(name)


class Learner:
    def __init__(
        self,
        recipe: Recipe,
        stages: Sequence[Stage],
        method: Method,
        expert: Graph | None,
        seed: int,
        path: Path,
        device: str = "cpu",
    ) -> None:
        self.recipe, self.stages, self.method, self.expert, self.path = recipe, stages, method, expert, path
        self.rng, self.generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
        self.sampler = Sampler(recipe.coordinates, self.rng)
        settings = stages[0].ppo
        with closing(stages[0].make_env(1, self.sampler.draw)) as env:
            (columns,), actions = env.single_observation_space.shape or (), env.single_action_space
        seen = len(recipe.layout) if method.sees_morphology else recipe.features
        self.agent: Agent | GruAgent = (
            GruAgent(columns, seen, actions, settings, seed, recipe.mirror)
            if method.remembers
            else Agent(columns, seen, actions, expert is not None, settings, seed, recipe.mirror)
        )
        self.agent.to(device_named(device))
        self.ppo = Ppo(self.agent, settings, self.generator)
        self.state = checkpoint.State(
            Progress(),
            {"agent": self.agent, "sampler": self.sampler},
            {**self.ppo.optimisers, "sampler": self.sampler.optimiser},
            self.generator,
            self.rng,
        )
        if path.exists():
            checkpoint.load(path, self.state)

    @property
    def progress(self) -> Progress:
        return self.state.progress

    def run(self, watch: Watcher) -> None:
        progress = self.progress
        while progress.stage < len(self.stages):
            with ExitStack() as envs:
                self._run_stage(self.stages[progress.stage], envs, watch)
            progress.stage, progress.stage_steps, progress.stage_probe_steps = progress.stage + 1, 0, 0
            checkpoint.save(self.path, self.state)

    def _seed(self) -> int:
        return int(self.rng.integers(2**31))

    def _begin_trials(self, collector: Collector, settings: PpoSettings) -> None:
        """For a trial of several episodes each row keeps its body, until every row has had a whole trial."""
        episodes = self.agent.sizes.episodes if isinstance(self.agent, GruAgent) else 1
        recall = collector.recall
        if episodes > 1 and (recall is None or recall.episodes.min() >= episodes):
            collector.reset(self._seed(), self.recipe.feasible_points(self.sampler.draw, settings.envs))

    def _run_stage(self, stage: Stage, envs: ExitStack, watch: Watcher) -> None:
        def collector_of(count: int) -> Collector:
            env = envs.enter_context(closing(stage.make_env(count, self.sampler.draw)))
            return Collector(env, self.expert, self.generator)

        progress, agent, settings = self.progress, self.agent, stage.ppo
        self.ppo.settings = settings
        probes = None if self.method.sampler == "uniform" else stage.probes
        learning = self.method.sampler == "adversary"
        collector = collector_of(settings.envs)
        prober = collector_of(probes.bodies * probes.envs) if probes else None
        collector.reset(self._seed())
        saved_at = time.monotonic()

        while (left := stage.steps - progress.stage_steps) > 0:
            began, figures = time.monotonic(), {}
            cost = probes.steps(learning) if probes else 0
            if (
                probes
                and prober
                and cost <= min(left, probes.share * progress.stage_steps - progress.stage_probe_steps)
            ):
                assert isinstance(agent, Agent)
                points = self.recipe.feasible_points(self.sampler.draw, probes.bodies)
                scores = probe(agent, prober, points, self._seed(), settings, probes, learning)
                self.sampler.learn(points, scores)
                progress.stage_probe_steps += cost
                figures = {"probe_score": float(scores.mean()), "probe_spread": float(scores.std())}
            else:
                chunks = -(-left // (settings.envs * settings.chunk))
                horizon = min(settings.horizon, chunks * settings.chunk)
                cost = horizon * settings.envs
                rate = self.ppo.schedule(progress.stage_steps / stage.steps)
                if stage.aid:
                    collector.charge = stage.aid.column, max(1 - progress.stage_steps / stage.aid.steps, 0)
                self._begin_trials(collector, settings)
                batch = collector.collect(agent, replace(settings, horizon=horizon))
                # The first batch only sets the normaliser.
                if agent.observations.count:
                    agent.track_returns(batch.returns)
                    figures = self.ppo.update(batch, rate)
                agent.track_observations(batch.rows)
                figures |= {"reward": batch.mean_reward, "failures_per_1000_steps": 1000 * batch.failure_rate}
            if not np.isfinite(list(figures.values())).all():
                raise OnesizeError(f"training diverged at step {progress.steps}; the last checkpoint is kept")
            progress.stage_steps += cost
            progress.steps += cost
            progress.seconds += time.monotonic() - began
            if time.monotonic() - saved_at > CHECKPOINT_S:
                checkpoint.save(self.path, self.state)
                saved_at = time.monotonic()
            watch(stage, progress, figures)
