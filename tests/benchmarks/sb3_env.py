"""A Gymnasium vector environment for Stable-Baselines3, with as little work between them as can be."""

import numpy as np
from stable_baselines3.common.vec_env import VecEnv


class Adapted(VecEnv):
    """Restarts count as steps. With `time_limits`, the learner is told which ends were not failures."""

    def __init__(self, env, time_limits=False):
        self.env, self.infos, self.time_limits = env, [{}] * env.num_envs, time_limits
        self.num_envs = env.num_envs
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self):
        return self.env.reset(seed=self._seeds[0] or 0)[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        seen, rewards, terminated, truncated, _ = self.env.step(self.actions)
        infos = self.infos
        if self.time_limits:
            infos = infos.copy()
            for row in np.flatnonzero(truncated):
                infos[row] = {"TimeLimit.truncated": True, "terminal_observation": seen[row]}
        return seen, rewards, terminated | truncated, infos

    def close(self):
        self.env.close()

    def get_attr(self, *_, **__):
        return [None] * self.num_envs

    set_attr = env_method = env_is_wrapped = get_attr
