"""Record a run. Each tick is packed just after its answer has left, and another thread writes the file."""

import os
import time
from collections import deque
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO, Any, cast

import msgspec
import platformdirs
from mcap.writer import IndexType, Writer

from onesize import wire
from onesize.controller import Controller
from onesize.estimator import STILL_FRAMES
from onesize.excite import Excited
from onesize.files import require_new
from onesize.logs.format import END_RECORD, FORMAT, RUN_RECORD, TICK_TOPIC, End, Run, Tick, tick_schema
from onesize.logs.spool import Spool, tell, why_unwritable
from onesize.messages import Command, Frame, Info
from onesize.profile import load_profile
from onesize.safety import Stop
from onesize.text import printable

CHUNK_NS = 500_000_000
# A writer keeps 0.7 kB for each chunk, whether it is to write an index or not. So a long run changes
# writers this often, and its log has no index.
CHUNKS_A_WRITER = 3600
# A service may wait days to be armed. After ten minutes it logs little but the frames that it arms on.
IDLE_TICKS, IDLE_KEEPS_ONE_IN = 60_000, 100
ESTIMATE_DIGITS = 5  # Finer than any sensor. Replay starts from the raw frames, so it needs no more.
_SINKS = (os.devnull, "/dev/full")
_NO_SUMMARY: dict[str, Any] = {
    "index_types": IndexType.NONE,
    **dict.fromkeys(("repeat_channels", "repeat_schemas", "use_statistics", "use_summary_offsets"), False),
}


@dataclass(frozen=True, slots=True)
class LogRequest:
    """Where a log goes, and the names by which the user gave what was run."""

    path: Path | None = None
    """None: a new file in `log_folder()`."""
    robot: str = ""
    size: float = 1.0
    policy: str | None = None

    def __post_init__(self) -> None:
        if self.path is not None and os.path.realpath(self.path) not in _SINKS:
            require_new(self.path)


def log_folder() -> Path:
    return platformdirs.user_data_path("onesize", appauthor=False) / "logs"


def _create(path: Path | None) -> tuple[int, Path]:
    if path is not None:
        new = 0 if os.path.realpath(path) in _SINKS else os.O_CREAT | os.O_EXCL
        return os.open(path, os.O_WRONLY | new, 0o666), path
    log_folder().mkdir(parents=True, exist_ok=True)
    stamp, count = time.strftime("%Y-%m-%d_%H-%M-%S"), 1
    while True:  # A Pi has no clock of its own, so the same time can come round again.
        path = log_folder() / (f"{stamp}.mcap" if count == 1 else f"{stamp}_{count}.mcap")
        try:
            return _create(path)
        except FileExistsError:
            count += 1


def _describe(request: LogRequest, controller: Controller, info: Info) -> Run:
    policy = request.policy
    if policy and os.path.isfile(policy) and policy.endswith(".onnx"):
        policy = os.path.abspath(policy)
    return Run(
        started=datetime.now().astimezone().isoformat(timespec="seconds"),
        robot=printable(request.robot),
        size=request.size,
        profile=msgspec.to_builtins(load_profile(request.robot)) if request.robot else None,
        body=controller.body,
        calibration=controller.calibration,
        imu_scale=controller.imu_scale,
        board=info.board,
        board_id=info.board_id,
        firmware=info.firmware,
        simulated=info.simulated,
        policy=policy and printable(policy),
        policy_hash=controller.policy.identity,
    )


class Recorder:
    """An observer for the control loop, and a context that closes the file. It never waits for the disk."""

    def __init__(self, request: LogRequest, controller: Controller, info: Info) -> None:
        self.path: Path | None = None
        self.problem: str | None = None
        """Once closed: why the log is missing or incomplete, if it is."""
        self.stop: Stop | None = None
        """Set this before closing."""
        self._controller = controller
        self._excited = controller.policy if isinstance(controller.policy, Excited) else None
        self._spool: Spool | None = None
        self._now_ns = self._flushed_ns = time.time_ns()
        self._board_us: int | None = None
        self._lost = self._lost_in_all = self._written = self._idle_ticks = self._chunks = 0
        self._recent: deque[tuple[int, int, bytes]] = deque(maxlen=STILL_FRAMES)
        run = _describe(request, controller, info)
        try:
            descriptor, self.path = _create(request.path)
        except OSError as error:
            self.problem = why_unwritable(error)
            tell(f"warning: this run has no log: {request.path or log_folder()}: {self.problem}.")
            return
        self._spool = Spool(descriptor, self.path)
        self._schema = tick_schema()
        self._new_writer()
        self._writer.start(library="onesize")
        self._add_record(RUN_RECORD, run)
        self._writer.flush()
        tell(f"log: {self.path}")

    def __call__(self, frame: Frame, command: Command) -> None:
        if self._spool is None:
            return
        if self._board_us is not None:
            passed_us = (frame.sample.time_us - self._board_us) & 0xFFFFFFFF
            self._now_ns += 1000 * (wire.TICK_US if frame.flags & wire.FLAG_BOOTED else passed_us)
        self._board_us = frame.sample.time_us
        if self._spool.full:
            self._lost += 1
            self._lost_in_all += 1
            return
        controller, estimate = self._controller, self._controller.estimate
        estimated = estimate.pitch_rad, estimate.pitch_rate_rad_s, estimate.speed_m_s, estimate.yaw_rate_rad_s
        fields: tuple[Any, ...] = (
            frame.sequence,
            *frame.sample,
            *(frame.mode, frame.flags, frame.left, frame.right, frame.delay_us, frame.bad_frames),
            *[round(value, ESTIMATE_DIGITS) for value in estimated],
            *controller.wanted,
            *controller.action,
            *(self._excited.added if self._excited else (0.0, 0.0)),
            *command,
            self._lost,
        )
        self._lost = 0
        self._recent.append((self._now_ns, frame.sequence, _encode(Tick(*fields))))
        self._idle_ticks = self._idle_ticks + 1 if command.mode == wire.MODE_OFF else 0
        if self._idle_ticks <= IDLE_TICKS:
            self._add_recent(len(self._recent))
        elif self._idle_ticks % IDLE_KEEPS_ONE_IN == 0:
            self._add_recent(1)
        if self._now_ns - self._flushed_ns >= CHUNK_NS:
            self._flushed_ns = self._now_ns
            self._writer.flush()
            self._chunks += 1
            if self._chunks % CHUNKS_A_WRITER == 0:
                self._new_writer(**_NO_SUMMARY)

    def _new_writer(self, **options: Any) -> None:
        """Each gives the channel the same id, and MCAP lets a channel be declared again."""
        self._writer = Writer(cast(IO[bytes], self._spool), **options)
        schema = self._writer.register_schema("onesize.Tick", "jsonschema", self._schema)
        self._channel = self._writer.register_channel(TICK_TOPIC, "json", schema)

    def _add_recent(self, count: int) -> None:
        self._written += count
        for _ in range(count):
            time_ns, sequence, data = self._recent.popleft()
            self._writer.add_message(self._channel, time_ns, data, time_ns, sequence)

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, *_: object) -> None:
        if self.stop is None and kind is not None:
            self.stop = Stop("error", printable(f"{kind.__name__}: {error}"))
        self.close()

    def close(self) -> None:
        spool, self._spool = self._spool, None
        if spool is None:
            return
        stop = self.stop or Stop("unknown", "no reason was given.")
        self._add_recent(len(self._recent))
        self._writer.flush()
        self._add_record(
            END_RECORD, End(stop.reason, printable(stop.message), self._written, self._lost_in_all)
        )
        self._writer.finish()
        if not spool.close() or self._lost_in_all:
            self.problem = spool.problem or "the disk is too slow"
            tell(f"warning: the log {self.path} is incomplete: {self.problem}.")

    def _add_record(self, name: str, content: Run | End) -> None:
        self._writer.add_metadata(name, {"format": str(FORMAT), "json": _encode(content).decode()})


_encode = msgspec.json.Encoder(enc_hook=float).encode  # The hook is for NumPy's numbers.
