import gymnasium as gym
import numpy as np
import onnx
import pytest
import torch

from onesize.policy_file import read_policy_file
from onesize_trainer.export import Deployed, export
from onesize_trainer.learner import Learner
from onesize_trainer.recipe import METHODS, PpoSettings

SETTINGS = PpoSettings(
    envs=16, horizon=16, minibatch=64, epochs=4, hidden=(16,), critic_hidden=(16,), learning_rate=1e-2
)
LOPSIDED = gym.spaces.Box(np.float32([1.5, -7]), np.float32([4.5, 0]))


def trained(recipe, path, expert=None):
    learner = Learner(recipe, recipe.stages, METHODS["harl" if expert else "ppo"], expert, 0, path)
    rewards = []
    learner.run(lambda stage, progress, figures: rewards.append(figures["reward"]))
    return learner, rewards


@pytest.mark.parametrize(
    "actions", [LOPSIDED, gym.spaces.Discrete(2, start=5)], ids=["continuous", "discrete"]
)
def test_ppo_learns_and_the_export_matches_torch_and_stays_in_range(aiming, actions, tmp_path):
    recipe, expert = aiming(actions, 8000, SETTINGS), None
    rows = np.random.default_rng(0).normal(3, 3, (200, 2)).astype(np.float32)
    rows[:, 1] = 40
    rows = np.concatenate([rows, 100 * rows])
    for name in ("expert", "modified"):
        learner, rewards = trained(recipe, tmp_path / f"{name}.safetensors", expert)
        assert rewards[-1] > 0.85
        assert (rewards[1] > 0.6) == (
            expert is not None
        )  # the modification net starts from the expert's skill

        assert export(learner.agent, expert, recipe, "aim", name, "", tmp_path / f"{name}.onnx") < 1e-5
        graph, _ = read_policy_file(tmp_path / f"{name}.onnx")
        advice = None if expert is None else torch.from_numpy(expert.run(rows))
        with torch.no_grad():
            expected = Deployed(learner.agent)(torch.from_numpy(rows), advice)
        np.testing.assert_allclose(graph.run(rows), expected, rtol=0, atol=1e-5)
        assert all(action in actions for action in graph.run(rows))
        model = onnx.load(tmp_path / f"{name}.onnx")
        assert (model.ir_version, [each.version for each in model.opset_import]) == (8, [17])
        expert = graph


def test_a_checkpoint_restores_every_part_of_the_state(aiming, tmp_path):
    recipe = aiming(LOPSIDED, 1000, SETTINGS)
    first = Learner(recipe, recipe.stages, METHODS["ppo"], None, 0, tmp_path / "state")
    first.sampler.learn(first.sampler.draw(8), np.arange(8.0))
    first.run(lambda *_: None)
    again = Learner(recipe, recipe.stages, METHODS["ppo"], None, 1, tmp_path / "state")

    assert again.progress == first.progress
    for name, module in first.state.modules.items():
        torch.testing.assert_close(
            again.state.modules[name].state_dict(), module.state_dict(), rtol=0, atol=0
        )
    for name, optimiser in first.state.optimisers.items():
        assert any(each.any() for each in optimiser.state_dict().values())
        restored = again.state.optimisers[name].state_dict()
        torch.testing.assert_close(restored, optimiser.state_dict(), rtol=0, atol=0)
    np.testing.assert_array_equal(again.sampler.draw(5), first.sampler.draw(5))
    assert torch.equal(again.generator.get_state(), first.generator.get_state())
