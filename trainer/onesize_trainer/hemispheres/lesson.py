"""One batch of learning, for any of the agents."""

import math

from onesize.errors import OnesizeError
from onesize_trainer.hemispheres.blended import Blended
from onesize_trainer.hemispheres.improved import Improved
from onesize_trainer.ppo import Ppo
from onesize_trainer.recurrent import GruAgent
from onesize_trainer.rollout import Batch, Collector

Learning = GruAgent | Blended | Improved


def left_of(agent: Learning) -> GruAgent:
    return agent if isinstance(agent, GruAgent) else agent.left


def left_share(agent: Learning, batch: Batch) -> float:
    """The paper's gate's median value, or the share of steps that were the left's."""
    assert batch.memory
    if isinstance(agent, Blended):
        return float(agent.left_shares(batch.memory.notes).median())
    return float(batch.memory.reinforced.mean())


def lesson(agent: Learning, collector: Collector, ppo: Ppo, done: float) -> Batch:
    """Collect a batch and learn from it. `done` is the share of the run that lies behind."""
    left, rate = left_of(agent), ppo.schedule(done)
    if isinstance(agent, Improved):
        agent.consult(done)
    batch = collector.collect(agent, ppo.settings)
    if isinstance(agent, Improved):
        batch = agent.review(batch, ppo.settings)
    assert batch.memory
    if left.observations.count:  # the first batch only sets the normaliser
        if len(own := batch.returns[batch.memory.reinforced * batch.valid > 0]):
            left.track_returns(own)
        if not math.isfinite(sum(ppo.update(batch, rate).values())):
            raise OnesizeError(f"training diverged {done:.0%} of the way through")
    left.track_observations(batch.rows)
    return batch
