"""Feed a log's raw frames to the estimator and a policy again, and compare the actions."""

import math
from collections import deque
from dataclasses import dataclass

from onesize import wire
from onesize.controller import Controller
from onesize.errors import InputError
from onesize.estimator import STILL_FRAMES
from onesize.logs.reader import Log
from onesize.messages import Frame
from onesize.policy import Policy, open_policy
from onesize.safety import link_delay_s

TOLERANCE = 1e-4  # Another processor rounds differently.
WORST = 2.0  # the error of an action that is no number


@dataclass(frozen=True, slots=True)
class Replay:
    ticks: int
    same_policy: bool
    max_action_error: float  # where full duty is 1
    max_duty_error: float  # between the logged command and what the logged action gives

    @property
    def passed(self) -> bool:
        return self.max_action_error <= TOLERANCE and self.max_duty_error == 0


def logged_policy(log: Log) -> Policy:
    """The policy that made the log, if it is still where it was."""
    try:
        policy = open_policy(log.run.policy)
    except InputError:
        policy = None
    if policy is None or policy.identity != log.run.policy_hash:
        raise InputError(
            f"{log.path} was made with the policy {log.run.policy_hash!r}, and "
            f"{log.run.policy or 'the shipped one'!r} is missing or has changed. Name it with --policy."
        )
    return policy


def replay(log: Log, policy: Policy | None = None) -> Replay:
    """Replay up to the first missing tick. The policy is always shown the logged actions as its past."""
    policy = policy or logged_policy(log)
    controller = Controller(log.run.body, policy, log.run.calibration, log.run.imu_scale)
    still: deque[Frame] = deque(maxlen=STILL_FRAMES)
    ticks, action_error, duty_error, was_armed = 0, 0.0, 0, False
    for tick in log:
        if tick.lost_before and was_armed:
            break
        if tick.lost_before:
            still.clear()
        still.append(frame := tick.frame())
        controller.sense(frame.sample)
        armed = tick.command_mode == wire.MODE_DRIVE
        if armed and not was_armed:
            if len(still) < STILL_FRAMES:
                break
            controller.start([each.sample for each in still], link_delay_s(still))
        was_armed = armed
        if not armed:
            continue
        ticks += 1
        seen = controller.see(tick.wanted_speed_m_s, tick.wanted_turn_rad_s)
        forward, turn = controller.policy.act(seen)[0].tolist()
        errors = abs(forward + tick.excite_forward - tick.forward), abs(turn + tick.excite_turn - tick.turn)
        action_error = max(action_error, *errors) if math.isfinite(sum(errors)) else max(action_error, WORST)
        left, right = (round(duty * wire.FULL_DUTY) for duty in controller.drive(tick.forward, tick.turn))
        duty_error = max(duty_error, abs(left - tick.command_left), abs(right - tick.command_right))
    if not ticks:
        raise InputError(f"{log.path} has no actions to replay: it does not show the robot being armed.")
    return Replay(ticks, policy.identity == log.run.policy_hash, action_error, duty_error / wire.FULL_DUTY)
