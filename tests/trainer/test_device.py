"""`--device`. The tests that train need an NVIDIA GPU, and are skipped without one."""

from dataclasses import replace

import pytest
import torch

from onesize.errors import InputError
from onesize.policy_file import read_policy_file
from onesize_trainer import learner, paper, run
from onesize_trainer.recipe import ALL_METHODS

GPU = "cuda"
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no NVIDIA GPU")


def test_without_a_gpu_nothing_is_written_and_the_message_names_the_fix(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="Leave out --device"):
        run.train(tmp_path / "run", device="cuda", env="cartpole-pole")
    assert not (tmp_path / "run").exists()


@pytest.fixture
def small_cartpole(monkeypatch):
    def small(phase):
        probes = phase.probes and replace(phase.probes, bodies=4, envs=2, horizon=8, trial=16, updates=2)
        return replace(phase, ppo=replace(phase.ppo, envs=128, horizon=32, minibatch=1024), probes=probes)

    full = paper.tuning("cartpole-pole")
    tuning = replace(full, phases=tuple(map(small, full.phases)), expert_steps=50_000)
    monkeypatch.setattr(paper, "tuning", lambda _: tuning)
    return {"env": "cartpole-pole", "steps": 120_000}


@needs_gpu
@pytest.mark.parametrize("method", ALL_METHODS)
@pytest.mark.parametrize("devices", [(GPU, "cpu"), ("cpu", GPU)], ids="-then-".join)
def test_a_run_begun_on_one_device_goes_on_on_the_other(
    method, devices, small_cartpole, tmp_path, monkeypatch
):
    monkeypatch.setattr(learner, "CHECKPOINT_S", 0.0)
    seen = []

    def note(learning):
        weights = torch.cat([parameter.detach().flatten() for parameter in learning.agent.parameters()])
        seen.append((weights.device.type, weights.cpu()))

    def interrupt(learning):
        note(learning)
        if learning.progress.steps > 60_000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run.train(tmp_path, False, interrupt, devices[0], method=method, **small_cartpole)
    half, request = len(seen), run.read_request(tmp_path)
    resumed = run.learner_of(tmp_path, request, run.recipe_for(request), devices[1])
    note(resumed)
    assert torch.equal(seen[-1][1], seen[-2][1])
    assert all(any(map(torch.any, each.state_dict().values())) for each in resumed.ppo.optimisers.values())
    assert bool(resumed.sampler.rounds) == (ALL_METHODS[method].sampler != "uniform")

    result = run.train(tmp_path, True, note, devices[1])
    assert [device for device, _ in seen] == [devices[0]] * half + [devices[1]] * (len(seen) - half)
    assert not torch.equal(seen[-1][1], seen[half][1])
    assert result.steps >= 120_000
    assert "device" not in read_policy_file(tmp_path / run.POLICY)[1].command
    assert "device" not in (tmp_path / run.REQUEST).read_text()
