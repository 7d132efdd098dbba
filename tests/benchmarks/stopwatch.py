"""What a fresh process costs. A child inherits its parent's peak memory, so import nothing heavy here."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Cost(NamedTuple):
    wall_s: float
    processor_s: float  # of all its processes
    peak_mb: float  # of its largest process


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Job:
    words: Sequence[object]
    typed: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    attend: Callable[[subprocess.Popen], object] | None = None
    """Plays the process's partner. Its standard output and error are then pipes."""
    cut_short: bool = False
    """The clock stops, and the process is ended, as `attend` returns."""
    terminal: int | None = None
    """The standard input, in place of `typed`."""


def cost_of(job: Job) -> Cost:
    """Run it in an empty folder."""
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile("w+") as typed,
        tempfile.TemporaryFile("w+") as said,
    ):
        typed.write(job.typed)
        typed.seek(0)
        output = subprocess.PIPE if job.attend else said
        start_s = time.perf_counter()
        with subprocess.Popen(
            list(map(str, job.words)),
            cwd=folder,
            env={**os.environ, **job.variables},
            stdin=typed if job.terminal is None else job.terminal,
            stdout=output,
            stderr=output,
            text=True,
            start_new_session=job.terminal is not None,
        ) as process:
            try:
                if job.attend:
                    job.attend(process)
                ready_s = time.perf_counter()
                if job.cut_short:
                    os.kill(process.pid, 9)  # Popen's own would reap a process that has ended.
                _, status, usage = os.wait4(process.pid, 0)
            except BaseException:
                process.kill()
                raise
            end_s = ready_s if job.cut_short else time.perf_counter()
        if status and not (job.cut_short and os.WIFSIGNALED(status)):
            said.seek(0)
            raise Failed(f"status {os.waitstatus_to_exitcode(status)}: {said.read()[-600:].strip()}")
    return Cost(end_s - start_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
