"""What a log holds. It is an MCAP file of JSON messages, with the run's start and end as metadata."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from onesize.body import Body
from onesize.messages import Frame
from onesize.sensing import Calibration, ImuScale, Sample

FORMAT = 1
TICK_TOPIC, RUN_RECORD, END_RECORD = "/tick", "onesize.run", "onesize.end"

Signed = Annotated[int, Meta(ge=-0x8000, le=0x7FFF)]
Unsigned = Annotated[int, Meta(ge=0, le=0xFFFF)]


class Run(Struct, frozen=True, kw_only=True):
    """What was run, and on what."""

    started: str  # ISO 8601, by the host's clock
    robot: str
    size: float
    profile: dict[str, Any] | None  # at size 1, with the keys of its file
    body: Body  # what the controller was told
    calibration: Calibration
    imu_scale: ImuScale
    board: str
    board_id: str
    firmware: tuple[int, int, int]
    simulated: bool
    policy: str | None  # as --policy named it
    policy_hash: str


class Tick(Struct, frozen=True, gc=False):
    """One frame as the board sent it, and what the host made of it."""

    sequence: Unsigned
    time_us: Annotated[int, Meta(ge=0, le=0xFFFFFFFF)]
    ax: Signed
    ay: Signed
    az: Signed
    gx: Signed
    gy: Signed
    gz: Signed
    encoder_left: Unsigned
    encoder_right: Unsigned
    battery_mv: Unsigned
    board_mode: Unsigned
    board_flags: Unsigned
    board_left: Signed
    board_right: Signed
    delay_us: Unsigned
    bad_frames: Unsigned
    # The estimate.
    pitch_rad: float
    pitch_rate_rad_s: float
    speed_m_s: float
    yaw_rate_rad_s: float
    # What the driver asked for.
    wanted_speed_m_s: float
    wanted_turn_rad_s: float
    # The action, and the part of it that is the test signal.
    forward: float
    turn: float
    excite_forward: float
    excite_turn: float
    # The answer, on the board's channels.
    command_mode: Unsigned
    command_left: Signed
    command_right: Signed
    lost_before: Annotated[int, Meta(ge=0, le=2**62)]  # ticks that the disk had no room or time for

    def frame(self) -> Frame:
        fields = msgspec.structs.astuple(self)
        return Frame(self.sequence, Sample._make(fields[1:11]), *fields[11:17])


class End(Struct, frozen=True):
    stop_reason: str
    message: str
    ticks: int  # in the file
    lost_ticks: int


def tick_schema() -> bytes:
    """Foxglove wants an object at the top of a JSON Schema, where msgspec puts a reference."""
    return msgspec.json.encode(msgspec.json.schema(Tick)["$defs"]["Tick"])
