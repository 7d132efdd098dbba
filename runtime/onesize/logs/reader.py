"""Read a log, or as much of it as a kill, a power cut or a bad disk has left."""

import struct
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from io import BufferedReader
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import zstandard
from mcap.exceptions import McapError
from mcap.records import Channel, Chunk, McapRecord, Message, Metadata
from mcap.stream_reader import MAGIC_SIZE, StreamReader, breakup_chunk
from numpy.typing import NDArray

from onesize import wire
from onesize.errors import InputError
from onesize.logs.format import END_RECORD, FORMAT, RUN_RECORD, TICK_TOPIC, End, Run, Tick
from onesize.sensing import Sample

MAX_FILE_BYTES = 256 << 20
MAX_RECORD_BYTES = 16 << 20
MAX_TICKS = 2_000_000  # over 5 hours
# What the MCAP library lets out when bytes are missing or wrong.
_DAMAGE = (McapError, ValueError, OverflowError, RuntimeError, struct.error, zstandard.ZstdError)
_SAMPLE = Tick.__struct_fields__[1 : 1 + len(Sample._fields)]
_CODES = {"log_ns": "Q"} | {f.name: "d" if f.type is float else "q" for f in msgspec.structs.fields(Tick)}
_ROW = np.dtype(list(_CODES.items()))
_pack = struct.Struct("=" + "".join(_CODES.values())).pack
_decode = msgspec.json.Decoder(Tick).decode


@dataclass(frozen=True, slots=True)
class Log:
    path: Path
    run: Run
    ticks: NDArray[np.void]
    """A row for each tick, with the fields of `Tick`. `lost_before` also marks damage to the file."""
    end: End | None
    """None if the log was cut off."""

    @property
    def time_s(self) -> NDArray[np.float64]:
        """By the board's clock, from the first tick."""
        times_ns = self.ticks["log_ns"].astype(np.int64)
        return (times_ns - times_ns[:1]) / 1e9

    @property
    def armed(self) -> NDArray[np.bool_]:
        return self.ticks["command_mode"] == wire.MODE_DRIVE

    def __iter__(self) -> Iterator[Tick]:
        return (Tick(*row.item()[1:]) for row in self.ticks)

    def sample_columns(self) -> list[NDArray[Any]]:
        return [self.ticks[name] for name in _SAMPLE]

    def flaws(self) -> list[str]:
        """What is missing from the log, for people to read."""
        found = []
        short = self.end is not None and (self.end.lost_ticks or self.end.ticks != len(self.ticks))
        if short or self.ticks["lost_before"].any():
            found.append("Ticks are missing from the log: the disk was full or slow, or the file is damaged.")
        if self.end is None:
            found.append(
                "The log has no end: the run was killed, lost power or disk space, or is still going."
            )
        return found


def read_log(path: Path) -> Log:
    if not path.is_file():
        raise InputError(f"there is no log file {path}. `deploy` prints its log's path as it starts.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise _too_long(path)
    run = end = None
    channel, damaged = -1, False
    rows = bytearray()
    with path.open("rb") as file:
        for record in _records(file):
            if record is None:
                damaged = True
            elif isinstance(record, Message) and record.channel_id == channel:
                try:
                    *fields, lost = msgspec.structs.astuple(_decode(record.data))
                except (ValueError, RecursionError):
                    damaged = True
                    continue
                rows += _pack(record.log_time, *fields, lost or int(damaged))
                damaged = False
                if len(rows) > MAX_TICKS * _ROW.itemsize:
                    raise _too_long(path)
            elif isinstance(record, Channel) and record.topic == TICK_TOPIC and channel < 0:
                channel = record.id
            elif isinstance(record, Metadata) and record.name == RUN_RECORD:
                run = _content(path, record, Run)
            elif isinstance(record, Metadata) and record.name == END_RECORD:
                end = _content(path, record, End)
    if run is None:
        raise InputError(
            f"{path} is not a onesize log, or its start is damaged. Give an .mcap from `deploy`."
        )
    if not _possible(run):
        raise InputError(f"{path} is damaged: it describes a robot that cannot exist.")
    return Log(path, run, np.frombuffer(rows, _ROW), end)


def _possible(run: Run) -> bool:
    """The run's record has no checksum."""
    # These may be zero, and an IMU may hang below the axle.
    body = replace(run.body, imu_height_m=1, friction_nm=1, battery_resistance_ohm=1)
    return min(*run.imu_scale, *astuple(body)) > 0


def _too_long(path: Path) -> InputError:
    return InputError(
        f"{path} is too long: a log may have {MAX_FILE_BYTES >> 20} MiB and {MAX_TICKS:,} ticks. "
        "Cut a part out of it with the `mcap filter` tool, keeping the metadata."
    )


def _content(path: Path, record: Metadata, layout: type) -> Any:
    version = record.metadata.get("format", "")
    if version.isdecimal() and version != str(FORMAT):
        raise InputError(f"{path} has log format {version}, and this onesize reads {FORMAT}. Update onesize.")
    try:
        return msgspec.json.decode(record.metadata.get("json", ""), type=layout)
    except (ValueError, RecursionError):
        return None


def _records(file: BufferedReader) -> Iterator[McapRecord | None]:
    """The records up to where the file breaks off, with None in place of a chunk that fails its checksum."""
    # A power cut can leave zeros in place of the end. The library would take minutes to skip them.
    if file.peek().startswith(b"\0", MAGIC_SIZE):
        return
    try:
        for record in StreamReader(file, emit_chunks=True, record_size_limit=MAX_RECORD_BYTES).records:
            yield from _unpacked(record) if isinstance(record, Chunk) else [record]
            if file.peek().startswith(b"\0"):
                return
    except (*_DAMAGE, MemoryError):
        return


def _unpacked(chunk: Chunk) -> list[McapRecord] | list[None]:
    try:
        claimed = zstandard.frame_content_size(chunk.data) if chunk.compression == "zstd" else 0
        if max(claimed, chunk.uncompressed_size) <= MAX_RECORD_BYTES:
            return breakup_chunk(chunk, validate_crc=True)
    except _DAMAGE:
        pass
    return [None]
