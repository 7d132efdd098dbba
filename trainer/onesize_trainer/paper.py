"""How to train on each of the paper's environments. Every method gets the same settings."""

from dataclasses import replace

from onesize_trainer.family_recipe import Phase, Tuning
from onesize_trainer.recipe import PpoSettings, ProbeSettings

# A long pole on a heavy cart takes many seconds to bring back, hence the far horizon.
CARTPOLE = PpoSettings(envs=512, horizon=128, gamma=0.998, gae_lambda=0.97)
CARTPOLE_PROBES = ProbeSettings(
    share=0.15, bodies=32, envs=4, horizon=32, trial=300, learning_rate=3e-4, least_potential=1.0
)

WALKER = PpoSettings(
    envs=64,
    horizon=128,
    epochs=4,
    minibatch=1024,
    learning_rate=1e-3,
    final_learning_rate=1e-4,
    gae_lambda=0.95,
    hidden=(128, 64),
    critic_hidden=(128, 128),
    initial_std=0.4,
)
WALKER_PROBES = ProbeSettings(
    share=0.15,
    bodies=16,
    envs=4,
    horizon=64,
    trial=250,
    measure="return",
    reward_range=(-30.0, 100.0),
    least_potential=1.0,
)

SPACEROBOT = PpoSettings(
    envs=64, epochs=4, minibatch=512, final_learning_rate=1e-4, gamma=0.98, gae_lambda=0.93, initial_std=0.5
)
SPACEROBOT_PROBES = ProbeSettings(
    share=0.15, bodies=8, envs=8, trial=100, measure="success", least_potential=1.0
)


def _cartpole(name: str) -> Tuning:
    shaped = {"shaped": True}
    for_expert = PpoSettings(envs=512, minibatch=2048, gae_lambda=0.95, learning_rate=3e-3)
    return Tuning(
        steps=9_600_000 if name == "cartpole-pole-mass" else 4_000_000,
        phases=(Phase(CARTPOLE, CARTPOLE_PROBES, options=shaped),),
        expert_steps=500_000,
        expert=Phase(for_expert, options=shaped),
        # Left for right: the state changes sign, and the body stays.
        mirror=(-1.0,) * 4 + (1.0,) * (2 if name == "cartpole-pole-mass" else 1),
    )


def _walker(name: str) -> Tuning:
    # At the stock charge for a fall, a beginner learns to stand still.
    stock = {"fall_reward": -10.0}
    lean = {**stock, "lean": True}
    finish = replace(WALKER, learning_rate=WALKER.final_learning_rate, final_learning_rate=0.0)
    return Tuning(
        steps=9_600_000,
        phases=(Phase(WALKER, WALKER_PROBES, 0.96, lean, "lean"), Phase(finish, None, 0.04, stock, "stock")),
        expert_steps=2_000_000,
        expert=Phase(replace(WALKER, initial_std=0.6), options=lean),
    )


def _spacerobot(name: str) -> Tuning:
    aids = {"shaped": True, "lean": True}
    return Tuning(
        steps=1_000_000 if name == "spacerobot-c" else 640_000,
        phases=(Phase(SPACEROBOT, SPACEROBOT_PROBES, options=aids),),
        expert_steps=200_000,
        expert=Phase(SPACEROBOT, options=aids),
    )


def tuning(name: str) -> Tuning:
    return {"cartpole": _cartpole, "walker": _walker, "spacerobot": _spacerobot}[name.partition("-")[0]](name)
