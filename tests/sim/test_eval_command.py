import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from onesize.errors import OnesizeError
from onesize.policy import open_policy
from onesize_sim import intervals, suites
from onesize_sim.play import play


def evaluate(*words):
    command = [sys.executable, "-c", "from onesize.cli import main; main()", "eval", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True)


def test_eval_scores_compares_and_plots(tmp_path):
    page = tmp_path / "report.html"
    done = evaluate("--episodes", 8, "--extras", 1, "--against", "lqr", "--report", page, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["success_rate"], result["fall_rate"]) == (0, 1, 0)
    assert 500 < result["mean_return"] < 1000
    assert result["largest_push_median"] >= 0.8
    assert result["speed_error_ratio"] > 0
    assert "data:image/png" in page.read_text()

    again = evaluate("--report", page)
    assert again.returncode == 2
    assert "will not be overwritten" in again.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--suite", "easy"], "easy"),
        (["--policy", "none.onnx"], "none.onnx"),
        (["--vary", "mass=1:2"], "mass"),
        (["--vary", "size=2"], "NAME=LO:HI"),
        (["--vary", "size=2:1"], "lower first"),
        (["--size", "0"], "size"),
    ],
)
def test_bad_input_is_named(words, cause):
    done = evaluate(*words)
    assert done.returncode == 2
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_an_episode_depends_only_on_its_body_and_seed():
    suite = suites.draw_suite("rough", 3, seed=1)
    together = play(partial(open_policy, "lqr"), suite.episodes, suite.task, "fast")
    alone = play(partial(open_policy, "lqr"), suite.episodes[2:], suite.task, "fast")
    assert together[2] == alone[0]


def test_workers_are_as_many_as_asked_for_and_the_death_of_one_is_an_error(monkeypatch, capsys):
    monkeypatch.setattr("onesize_sim.play._SECONDS_FOR_A_WORKER", 0.1)
    suite = suites.draw_suite("sizes", 9, seed=0)
    task = replace(suite.task, seconds=0.1)
    monkeypatch.setenv("ONESIZE_PROCESSES", "1")
    assert (
        len(play(lambda: open_policy("lqr"), suite.episodes, task, label="")) == 9
    )  # No worker takes a lambda.
    assert " 9/9 " in capsys.readouterr().err
    monkeypatch.setenv("ONESIZE_PROCESSES", "2")
    with pytest.raises(OnesizeError, match="ended unexpectedly"):
        play(partial(os._exit, 1), suite.episodes[:3], task)


def test_wilsons_interval():
    assert intervals.rate_interval(np.arange(100) < 90) == pytest.approx((0.8256, 0.9448), abs=1e-4)


def test_the_paired_ratios_interval_covers_the_truth_95_times_in_100():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        hardness = rng.random(5000)
        ours, theirs = rng.random(5000) < 0.25 * hardness**9, rng.random(5000) < 0.5 * hardness**9
        low, high = intervals.paired_ratio(ours, theirs)[1]
        covered += low < 0.5 < high
    assert 0.92 < covered / 400 < 0.98
