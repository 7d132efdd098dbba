"""The log's writer and reader, fed with made-up frames."""

import errno
import gc
import json
import math
import os
import random
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.records import ChunkIndex
from mcap.writer import Writer

from onesize import wire
from onesize.controller import Controller
from onesize.errors import InputError
from onesize.excite import Excited
from onesize.logs import plot, recorder, spool
from onesize.logs.format import END_RECORD, RUN_RECORD
from onesize.logs.reader import read_log
from onesize.logs.recorder import LogRequest, Recorder
from onesize.logs.replay import replay
from onesize.messages import Command, Frame, Info
from onesize.policy import SHIPPED, open_policy
from onesize.profile import load_body
from onesize.safety import COMPLETED, Supervisor
from onesize.sensing import Calibration, ImuScale, Sample

BODY = load_body("balancer", 1.3)
INFO = Info("nano", "0123456789abcdef", (0, 1, 0), ImuScale(4096.0, 32.8), False, False)
WIRING = Calibration(motors_swapped=True, motor_signs=(1, -1), dead_zones=(0.1, 0.05))


def frame(tick, mode=wire.MODE_OFF):
    """An upright robot with a little noise, whose clock, sequence and encoders soon wrap."""
    rng = random.Random(tick)
    imu = [rng.randint(-9, 9) + rest for rest in (0, 0, 4096, 0, 0, 0)]
    counts = round(20 * math.sin(tick / 5)) & 0xFFFF
    sample = Sample((tick - 70) * 10_000 & 0xFFFFFFFF, *imu, counts, counts, 11_100)
    return Frame((tick - 60) & 0xFFFF, sample, mode, 0, 0, 0, 17_000, 0)


def opened(path, policy="lqr", excite=False):
    loaded = open_policy(policy)
    controller = Controller(BODY, Excited(loaded) if excite else loaded, WIRING, INFO.imu_scale)
    return Recorder(LogRequest(path, "balancer", 1.3, policy), controller, INFO), controller


def feed(log, ticks):
    for tick in ticks:
        log(frame(tick), Command())


def record_run(path, policy="lqr", excite=False, ticks=250, wait=0):
    """Returns the commands. Faults are left out, as no robot moves as these frames say."""
    log, controller = opened(path, policy, excite)
    controller.fault = lambda: None
    supervisor = Supervisor(controller, INFO.imu_scale, 0.03, needs_person=False)
    commands = [Command()]
    with log:
        feed(log, range(-wait, 0))
        for tick in range(ticks):
            each = frame(tick, commands[-1].mode)
            commands.append(supervisor.step(each, 0.001 * tick, -0.2))
            log(each, commands[-1])
        log.stop = COMPLETED
    return commands[1:]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "run.mcap"
    return path, record_run(path, None, excite=True)


def test_a_log_holds_the_run(whole):
    path, commands = whole
    log = read_log(path)
    assert [tick.frame() for tick in log] == [frame(t, ([Command(), *commands])[t].mode) for t in range(250)]
    assert log.ticks[["command_mode", "command_left", "command_right"]].tolist() == commands
    assert log.time_s == pytest.approx(np.arange(250) / 100)
    assert log.ticks["wanted_speed_m_s"][-1] == 0.249
    assert (log.run.body, log.run.calibration, log.run.board_id) == (BODY, WIRING, INFO.board_id)
    assert (log.run.profile["name"], log.run.size) == ("balancer", 1.3)
    assert log.run.policy_hash == open_policy(None).identity
    assert (log.end.stop_reason, log.flaws()) == ("completed", [])


def test_the_file_is_indexed_json_with_a_flat_schema_as_viewers_need(whole):
    with whole[0].open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_summary().statistics.message_count == 250
        assert reader.get_summary().chunk_indexes
        schema, channel, message = next(reader.iter_messages())
    assert (schema.encoding, channel.message_encoding) == ("jsonschema", "json")
    layout = json.loads(schema.data)
    assert layout["type"] == "object"
    assert {field["type"] for field in layout["properties"].values()} == {"integer", "number"}
    assert list(layout["properties"]) == list(json.loads(message.data))


@pytest.mark.parametrize("policy", [None, "expert", "lqr", "blind"])
def test_replay_gives_the_same_actions(tmp_path, policy):
    commands = record_run(tmp_path / "a.mcap", policy, excite=True)
    found = replay(read_log(tmp_path / "a.mcap"))
    assert found.ticks == sum(command.mode == wire.MODE_DRIVE for command in commands) == 201
    assert (found.max_action_error, found.max_duty_error, found.same_policy) == (0, 0, True)


def test_replay_notices_another_policy_a_changed_frame_and_a_changed_command(whole):
    other = replay(read_log(whole[0]), open_policy("lqr"))
    assert not other.passed and not other.same_policy
    for field in ("gy", "command_left"):
        log = read_log(whole[0])
        log.ticks[field][100] += 300
        assert not replay(log).passed


def test_replay_names_a_policy_file_that_is_gone(tmp_path):
    copy = tmp_path / "mine.onnx"
    copy.write_bytes(SHIPPED.read_bytes())
    record_run(tmp_path / "a.mcap", str(copy), ticks=60)
    copy.unlink()
    with pytest.raises(InputError, match=r"mine\.onnx.*--policy"):
        replay(read_log(tmp_path / "a.mcap"))


def test_a_log_that_is_never_closed_lacks_at_most_half_a_second(tmp_path):
    log, _ = opened(tmp_path / "a.mcap")
    with log:
        feed(log, range(300))
        wait_until(lambda: log.path.stat().st_size and len(read_log(log.path).ticks) >= 250)
        assert "no end" in read_log(log.path).flaws()[0]


@pytest.mark.parametrize("zeros", [0, 4096])
def test_a_log_cut_anywhere_keeps_every_whole_chunk(whole, tmp_path, zeros):
    """A power cut leaves a short file, or one whose last blocks are zeros."""
    content, ticks = whole[0].read_bytes(), read_log(whole[0]).ticks
    with whole[0].open("rb") as file:
        chunks = make_reader(file).get_summary().chunk_indexes
    first = chunks[0].chunk_start_offset
    edges = [chunk.chunk_start_offset + offset for chunk in chunks[1:3] for offset in range(-2, 64)]
    cuts = [*random.Random(0).sample(range(first, len(content)), 60), *range(0, first, 97), *edges]
    for cut in (*cuts, *range(len(content) - 1200, len(content), 23)):
        (tmp_path / "cut.mcap").write_bytes(content[:cut] + bytes(zeros))
        try:
            log = read_log(tmp_path / "cut.mcap")
        except InputError:
            assert cut < first
            continue
        ends = [c.message_end_time for c in chunks if c.chunk_start_offset + c.chunk_length <= cut]
        assert len(log.ticks) >= np.count_nonzero(ticks["log_ns"] <= max(ends, default=0))
        assert (log.ticks == ticks[: len(log.ticks)]).all()


def test_a_flipped_bit_never_gives_a_wrong_tick(whole, tmp_path):
    content, ticks = whole[0].read_bytes(), read_log(whole[0]).ticks
    rng, holes = random.Random(0), 0
    for _ in range(100):
        spoilt = bytearray(content)
        spoilt[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        (tmp_path / "bad.mcap").write_bytes(spoilt)
        try:
            log = read_log(tmp_path / "bad.mcap")
        except InputError:
            continue
        holes += log.ticks["lost_before"].any()
        assert len(log.ticks) == 250 or log.flaws()
        log.ticks["lost_before"] = 0
        assert set(log.ticks.tolist()) <= set(ticks.tolist())
    assert holes > 10


def test_other_files_and_newer_logs_are_refused(tmp_path):
    path = tmp_path / "a.mcap"
    with pytest.raises(InputError, match="no log file"):
        read_log(path)
    path.write_text("time,pitch\n")
    with pytest.raises(InputError, match="not a onesize log"):
        read_log(path)
    writer = Writer(str(path))
    writer.start()
    writer.add_metadata(RUN_RECORD, {"format": "2"})
    writer.finish()
    with pytest.raises(InputError, match="log format 2"):
        read_log(path)


def test_no_file_is_overwritten(whole, monkeypatch, capsys):
    with pytest.raises(InputError, match="exists"):
        LogRequest(whole[0])
    monkeypatch.setattr(recorder.time, "strftime", lambda _: "same-second")
    paths = set()
    for _ in range(3):
        with opened(None)[0] as log:
            paths.add(log.path)
        assert str(log.path) in capsys.readouterr().err
    assert len(paths) == 3
    assert all(path.is_relative_to(os.environ["XDG_DATA_HOME"]) for path in paths)


def test_a_full_disk_is_reported_and_stops_nothing(capsys):
    with opened(Path("/dev/full"))[0] as log:
        feed(log, range(200))
    assert log.problem == "the disk is full"
    assert capsys.readouterr().err.count("the disk is full") == 2  # at once, and at the end


def test_a_data_folder_that_cannot_be_made_is_reported_and_stops_nothing(tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "file"))
    with opened(None)[0] as log:
        feed(log, range(3))
    assert log.path is None and log.problem
    assert "has no log" in capsys.readouterr().err


@pytest.mark.parametrize("trouble", ["stalls", "fills"])
def test_memory_is_bounded_while_the_disk_fails_and_the_log_goes_on_after_it(tmp_path, monkeypatch, trouble):
    recovered, write = threading.Event(), os.write

    def troubled(descriptor, data):
        if threading.current_thread().name == "log" and not recovered.is_set():
            if trouble == "fills":
                raise OSError(errno.ENOSPC, "full")
            recovered.wait()
        return write(descriptor, data[:1000])

    monkeypatch.setattr(os, "write", troubled)
    monkeypatch.setattr(spool, "BACKLOG_BYTES", 20_000)
    monkeypatch.setattr(spool, "RETRY_S", 0.01)
    with opened(tmp_path / "a.mcap")[0] as log:
        feed(log, range(1000))
        tracemalloc.start()
        feed(log, range(1000, 4000))
        grown, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        recovered.set()
        wait_until(lambda: log.path.stat().st_size > 20_000)
        feed(log, range(4000, 4100))
    assert grown < 20_000
    found = read_log(log.path)
    assert len(found.ticks) + found.end.lost_ticks == 4100
    assert found.ticks["lost_before"].sum() == found.end.lost_ticks > 3000
    assert found.time_s[-1] == pytest.approx(40.99)
    assert log.problem and found.flaws()


def test_a_long_wait_is_logged_thinly_and_the_run_after_it_still_replays(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "IDLE_TICKS", 100)
    record_run(tmp_path / "a.mcap", wait=2000)
    log = read_log(tmp_path / "a.mcap")
    assert len(log.ticks) < 400 and (np.diff(log.time_s) > 0).all()
    found = replay(log)
    assert found.passed and found.ticks == 201


def indexed_chunks():
    return sum(type(each) is ChunkIndex for each in gc.get_objects())


def test_a_long_run_keeps_no_index_in_memory_and_its_log_still_opens(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "CHUNKS_A_WRITER", 4)
    with opened(tmp_path / "a.mcap")[0] as log:
        before = indexed_chunks()
        feed(log, range(3000))
        assert indexed_chunks() <= before + 4
    found = read_log(log.path)
    assert len(found.ticks) == 3000 and not found.flaws()
    with log.path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert sum(1 for _ in reader.iter_messages()) == 3000
        file.seek(0)
        assert [each.name for each in reader.iter_metadata()] == [RUN_RECORD, END_RECORD]


def test_an_exception_is_logged_as_the_stop_reason(tmp_path):
    with pytest.raises(KeyError), opened(tmp_path / "a.mcap")[0]:
        raise KeyError("oops")
    log = read_log(tmp_path / "a.mcap")
    assert (log.end.stop_reason, len(log.ticks)) == ("error", 0)
    for use in (replay, plot.draw):
        with pytest.raises(InputError):
            use(log)


def test_a_long_log_is_drawn_with_few_points_but_every_peak_and_hole(whole, monkeypatch):
    monkeypatch.setattr(plot, "STRIPS", 10)
    log = read_log(whole[0])
    log.ticks["pitch_rad"][[77, 133]], log.ticks["lost_before"][180] = (1, -1), 5
    time_s, pitch_deg = plot.draw(log).axes[0].lines[0].get_data()
    assert len(time_s) < 30
    assert (np.nanmin(pitch_deg), np.nanmax(pitch_deg)) == pytest.approx((-57.3, 57.3), abs=0.01)
    (hole,) = np.flatnonzero(np.isnan(pitch_deg))
    assert time_s[[hole - 1, hole + 1]] == pytest.approx([1.79, 1.8])


def test_the_plot_shows_the_log_and_needs_no_simulator(whole, tmp_path):
    log = read_log(whole[0])
    time_s, pitch_deg = plot.draw(log, 1.0, 2.0).axes[0].lines[0].get_xydata()[::2].T
    assert time_s == pytest.approx(np.arange(100, 201) / 100)
    assert pitch_deg == pytest.approx(np.degrees(log.ticks["pitch_rad"][100:201]))
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['pybullet', 'numba', 'scipy', 'gymnasium']));"
        "from onesize.cli import main; main()"
    )
    command = [sys.executable, "-c", script, "plot", whole[0], "--out", tmp_path / "a.png"]
    subprocess.run(command, check=True, timeout=300)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
