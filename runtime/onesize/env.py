"""The robot on a serial port as a Gymnasium environment, with the simulator's observation and action."""

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from onesize import observation as obs
from onesize.body import TICK_S, Body
from onesize.controller import Controller
from onesize.errors import InputError, OnesizeError
from onesize.link import Link, LinkLost
from onesize.logs.recorder import LogRequest
from onesize.loop import Observer
from onesize.messages import Command, Frame
from onesize.observation import Floats
from onesize.pilot import why_too_fast
from onesize.profile import load_body
from onesize.reward import reward
from onesize.safety import COMPLETED, INTERRUPTED, OFF, Stop
from onesize.session import Plan, Session

_BOUND = float(np.finfo(np.float32).max)
_REWARDED = [obs.SPEED_ERROR, obs.POSITION_ERROR, obs.TURN_ERROR, obs.HEADING_ERROR, obs.TILT_RATE, obs.MODE]


class _Agent:
    """Stands in for the policy, which is the environment's caller."""

    body_units, blind = True, False
    identity = "gymnasium"

    def __init__(self, max_delay_s: float) -> None:
        self.max_delay_s = max_delay_s

    def why_outside(self, body: Body) -> str | None:
        return None

    def reset(self, bodies: Sequence[Body]) -> None:
        pass

    def act(self, observations: Floats) -> Floats:
        raise NotImplementedError("actions come through RobotEnv.step")


class RobotEnv(gym.Env[Floats, Floats]):
    """`reset` waits until a person arms the robot. Then call `step` within each 10 ms.

    Any safety stop ends the episode, and `info["stop_reason"]` names it. Each episode has a log.
    """

    def __init__(
        self,
        robot: str | Path = "balancer",
        size: float = 1.0,
        port: str | None = None,
        seconds: float = math.inf,
        travel_limit_m: float | None = None,
        max_delay_s: float = 0.03,
    ) -> None:
        if not seconds > 0:
            raise InputError(f"seconds must be above zero, not {seconds}.")
        self.observation_space = gym.spaces.Box(-_BOUND, _BOUND, (len(obs.LAYOUT),))
        self.action_space = gym.spaces.Box(-1, 1, (2,))
        self._port, self._seconds, self._command = port, seconds, (0.0, 0.0)
        self._plan = Plan(
            load_body(str(robot), size),
            _Agent(max_delay_s),
            drive=lambda _: self._command,
            log=LogRequest(None, str(robot), size),
            travel_limit_m=travel_limit_m,
            real_time=True,
        )
        self._open = contextlib.ExitStack()
        self._session: Session | None = None
        self._observers: list[Observer] = []

    def steer(self, speed_m_s: float, turn_rad_s: float = 0.0) -> None:
        """Set the command that the observation's errors are measured from, until the episode ends."""
        if reason := why_too_fast(self._running().controller.limits, speed_m_s, turn_rad_s):
            raise InputError(reason)
        self._command = (speed_m_s, turn_rad_s)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self.close()
        self._command = (0.0, 0.0)
        try:
            link = self._open.enter_context(Link(self._port))
            self._session = session = Session(link, self._plan)
            self._observers = self._open.enter_context(session.running())
            while not self._next_frame(session):
                self._answer(session, OFF)
                if session.supervisor.stop is not None:
                    raise OnesizeError(session.supervisor.stop.message)
        except BaseException:
            self.close()
            raise
        return self._see(session), {}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        session = self._running()
        supervisor, controller = session.supervisor, session.controller
        try:
            forward, turn = np.asarray(action, np.float32).reshape(2).tolist()
            self._answer(session, supervisor.order(*controller.drive(forward, turn)))
            if supervisor.stop is None:
                if self._next_frame(session) and controller.fault():
                    supervisor.order(0.0, 0.0)  # The episode ends on the step that shows the fault.
                if supervisor.run_s > self._seconds - TICK_S / 2:
                    supervisor.halt(COMPLETED)
                seen = self._see(session)
                if supervisor.stop is None:
                    return seen, _earned(controller), False, False, {}
                self._answer(session, OFF)
        except LinkLost as error:
            supervisor.halt(Stop("link-lost", str(error)))
        except BaseException:
            self.close()
            raise
        stop, seen = supervisor.stop, controller.observation.copy()
        assert stop is not None
        self.close()
        earned = 0.0 if stop.failed else _earned(controller)
        return seen, earned, stop.failed, not stop.failed, {"stop_reason": stop.reason}

    def close(self) -> None:
        """Turn the motors off."""
        session, self._session = self._session, None
        if session is not None:
            session.supervisor.halt(INTERRUPTED)
            with contextlib.suppress(LinkLost):
                session.link.answer(OFF)
        self._open.close()

    def _running(self) -> Session:
        if self._session is None:
            raise gym.error.ResetNeeded("the robot is not armed: call reset() first.")
        return self._session

    def _next_frame(self, session: Session) -> bool:
        self._frame: Frame = session.link.newest_frame()
        return session.supervisor.watch(self._frame)

    def _answer(self, session: Session, command: Command) -> None:
        session.link.answer(command)
        now = session.controller.estimate
        session.odometer.add(session.supervisor.run_s, now.pitch_rad, now.speed_m_s, now.yaw_rate_rad_s)
        for observe in self._observers:
            observe(self._frame, command)

    def _see(self, session: Session) -> Floats:
        return session.controller.see(*session.drive(session.supervisor.run_s))[0].copy()


def _earned(controller: Controller) -> float:
    speed, position, turn, heading, tilt_rate, mode = controller.observation[_REWARDED].tolist()
    return reward(speed, position, turn, heading, tilt_rate, mode, controller.estimate.pitch_rad)


gym.register("onesize/Robot-v0", f"{__name__}:RobotEnv")
