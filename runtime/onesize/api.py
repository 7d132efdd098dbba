"""Drive a robot from Python. The control loop runs in a thread of its own, with all its safety stops.

with connect("balancer", size=1.3) as robot:
    robot.wait_until_armed()
    robot.drive(0.2, seconds=2)
    print(robot.state.x_m)
"""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from onesize.errors import InputError, OnesizeError
from onesize.link import Link
from onesize.logs.recorder import LogRequest
from onesize.loop import Outcome
from onesize.messages import Command, Frame
from onesize.pilot import HOLD_S, why_too_fast
from onesize.policy import load_policy
from onesize.profile import load_body
from onesize.safety import State, Stop
from onesize.session import Plan, Session

__all__ = ["Robot", "RobotState", "Stopped", "connect"]


class Stopped(OnesizeError):
    """The run is over and the motors are off."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop.message)
        self.reason = stop.reason


@dataclass(frozen=True, slots=True)
class RobotState:
    """One tick's estimates. Time and place are from arming, with x ahead and y to the left."""

    armed: bool = False
    status: str = State.CHECKING.value
    seconds: float = 0.0
    pitch_rad: float = 0.0
    pitch_rate_rad_s: float = 0.0
    speed_m_s: float = 0.0
    turn_rad_s: float = 0.0
    x_m: float = 0.0
    y_m: float = 0.0
    heading_rad: float = 0.0
    battery_v: float = 0.0


class Robot:
    """A running robot. Once it has stopped, `drive`, `steer` and the waits raise `Stopped`."""

    def __init__(self, link: Link, plan: Plan) -> None:
        self.state = RobotState()
        self.outcome: Outcome | None = None
        """How the run ended, once it has."""
        self._session = Session(link, replace(plan, observers=[*plan.observers, self._publish]))
        self._pilot, self._limits = plan.pilot, self._session.controller.limits
        self.max_speed_m_s, self.max_turn_rad_s = self._limits.command_m_s, self._limits.command_rad_s
        self._ticked, self._cancel = threading.Condition(), threading.Event()
        self._ended = False
        self._error: Exception | None = None
        # A daemon, so that a program that dies without closing leaves no robot running.
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def wait_until_armed(self, timeout_s: float | None = None) -> None:
        """Wait for a person to raise the robot from lying down and hold it still."""
        if not self._wait(lambda: self.state.seconds > 0, timeout_s):
            raise TimeoutError(f"not armed after {timeout_s} s: {self.state.status}")

    def steer(self, speed_m_s: float, turn_rad_s: float = 0.0) -> None:
        """Set a speed and a turn rate, and return. They lapse in half a second unless set again."""
        self._order(speed_m_s, turn_rad_s, HOLD_S)

    def drive(self, speed_m_s: float, turn_rad_s: float = 0.0, *, seconds: float) -> None:
        """Drive for this long by the robot's clock, and then stand. Positive is forward and left."""
        if not 0 < seconds < math.inf:
            raise InputError(f"seconds must be a number above zero, not {seconds}.")
        try:
            until_s = self._order(speed_m_s, turn_rad_s, seconds)
            self._wait(lambda: self.state.seconds >= until_s)
        finally:
            self._pilot.drive(0.0, 0.0)

    def next_state(self) -> RobotState:
        """Wait for the next tick."""
        last = self.state
        self._wait(lambda: self.state is not last)
        return self.state

    def close(self) -> None:
        """Turn the motors off. The robot falls unless someone holds it."""
        self._cancel.set()
        self._thread.join()

    def _order(self, speed_m_s: float, turn_rad_s: float, seconds: float) -> float:
        if reason := why_too_fast(self._limits, speed_m_s, turn_rad_s):
            raise InputError(reason)
        self._raise_if_ended()
        if not self.state.seconds:
            raise OnesizeError("the robot is not armed yet. Call wait_until_armed() first.")
        return self._pilot.drive(float(speed_m_s), float(turn_rad_s), seconds)

    def _wait(self, reached: Callable[[], bool], timeout_s: float | None = None) -> bool:
        with self._ticked:
            in_time = self._ticked.wait_for(lambda: self._ended or reached(), timeout_s)
        self._raise_if_ended()
        return in_time

    def _raise_if_ended(self) -> None:
        if self._error is not None:
            raise self._error
        if self.outcome is not None:
            raise Stopped(self.outcome.stop)

    def _run(self) -> None:
        try:
            self.outcome = self._session.run(self._cancel)
        except Exception as error:
            self._error = error
        finally:
            with self._ticked:
                self.state = replace(self.state, armed=False, status=State.STOPPED.value)
                self._ended = True
                self._ticked.notify_all()

    def _publish(self, frame: Frame, command: Command) -> None:
        supervisor, place = self._session.supervisor, self._session.odometer
        now = supervisor.controller.estimate
        self._pilot.order(supervisor.run_s)  # Whoever sees this state can give an order from its time.
        with self._ticked:
            self.state = RobotState(
                *(supervisor.state is State.ARMED, supervisor.state.value, supervisor.run_s),
                *(now.pitch_rad, now.pitch_rate_rad_s, now.speed_m_s, now.yaw_rate_rad_s),
                *(place.x_m, place.y_m, place.yaw_rad, now.battery_v),
            )
            self._ticked.notify_all()


@contextlib.contextmanager
def connect(
    robot: str | Path = "balancer",
    size: float = 1.0,
    *,
    port: str | None = None,
    policy: str | Path | None = None,
    travel_limit_m: float | None = None,
    log: str | Path | None = None,
) -> Iterator[Robot]:
    """Open a robot as `deploy` does, but never a simulated one in its stead. Leaving turns the motors off."""
    robot, policy = str(robot), None if policy is None else str(policy)
    body = load_body(robot, size)
    plan = Plan(
        body,
        load_policy(policy, body),
        seconds=math.inf,
        log=LogRequest(None if log is None else Path(log), robot, size, policy),
        travel_limit_m=travel_limit_m,
        real_time=True,
        status_line=False,
    )
    with (
        Link(port) as link,
        contextlib.closing(Robot(link, plan)) as running,
    ):
        yield running
