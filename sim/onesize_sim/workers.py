"""Steps a slow batch on every core: one share here, and one in each worker process.

A worker is a fresh interpreter, so the caller's script needs no `__main__` guard and may itself be a pool's
worker. It ends when its pipe closes, even if this process is killed.
"""

import itertools
import os
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from onesize.errors import InputError, OnesizeError
from onesize.files import explained
from onesize_sim.batch import Batch, Outcome, Starts

MIN_SHARE = 4  # fewer rows than this do not repay a message
PROCESSES_VARIABLE = "ONESIZE_PROCESSES"
_EXIT_S = 5.0
ENDED = "a simulation worker ended unexpectedly. Set ONESIZE_PROCESSES=1 to run without workers"

Make = Callable[[int], Batch]


def usable_cores() -> int:
    if (text := os.environ.get(PROCESSES_VARIABLE)) is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not text.strip().isdecimal() or int(text) < 1:
        raise InputError(f"{PROCESSES_VARIABLE} must be a whole number from 1 up, not {text!r}")
    return int(text)


class _Worker:
    def __init__(self, make: Make, count: int) -> None:
        order = cloudpickle.dumps((make, count))
        self.pipe, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is the parent's to handle
            )
        with suppress(OSError):  # `answer` tells why it has gone
            self.pipe.send_bytes(order)

    def ask(self, actions: NDArray[Any] | None, starts: Starts) -> None:
        with suppress(OSError):  # `answer` tells why it has gone
            self.pipe.send((actions, starts if len(starts.rows) else None))

    def answer(self) -> Outcome:
        try:
            reply: Outcome | OnesizeError = self.pipe.recv()
        except (EOFError, OSError):
            raise OnesizeError(ENDED) from None
        if isinstance(reply, OnesizeError):
            raise reply
        return reply

    def close(self) -> None:
        self.pipe.close()
        try:
            self.process.wait(_EXIT_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


class _Spread:
    def __init__(self, make: Make, count: int, processes: int) -> None:
        edges = [count * share // processes for share in range(processes + 1)]
        self._shares = list(itertools.pairwise(edges))
        with ExitStack() as opened:
            # This share is first, so that a mistake in `make` is raised here.
            self._own = opened.enter_context(closing(make(edges[1])))
            self._workers = [
                opened.enter_context(closing(_Worker(make, end - first))) for first, end in self._shares[1:]
            ]
            self._opened = opened.pop_all()
        self.observation_space, self.action_space = self._own.observation_space, self._own.action_space

    def step(self, actions: NDArray[Any] | None, starts: Starts) -> Outcome:
        def share(first: int, end: int) -> tuple[NDArray[Any] | None, Starts]:
            among = slice(*starts.rows.searchsorted((first, end)))
            own = Starts(starts.rows[among] - first, starts.bodies[among], starts.seeds[among])
            return None if actions is None else actions[first:end], own

        for worker, rows in zip(self._workers, self._shares[1:], strict=True):
            worker.ask(*share(*rows))
        outcomes = [self._own.step(*share(*self._shares[0])), *(worker.answer() for worker in self._workers)]
        return Outcome(*map(np.concatenate, zip(*outcomes, strict=True)))

    def close(self) -> None:
        self._opened.close()


def spread(make: Make, count: int, processes: int | None = None) -> Batch:
    """A batch of `count` rows, whose shares `make(rows)` builds. `processes` counts this one."""
    processes = min(processes or usable_cores(), count // MIN_SHARE)
    return _Spread(make, count, processes) if processes > 1 else make(count)


def _serve(pipe: Connection) -> None:
    make, count = pipe.recv()
    with closing(make(count)) as batch:
        while True:
            actions, starts = pipe.recv()
            # Most steps start nothing, and empty arrays cost as much to send as full ones.
            if starts is not None:
                no_starts = starts.emptied()
            pipe.send(batch.step(actions, starts or no_starts))


def _main(descriptor: int) -> None:
    with Connection(descriptor) as pipe, suppress(OSError):
        try:
            _serve(pipe)
        except OnesizeError as error:
            pipe.send(error)
        # The parent's leaving raises either of these too, and then the message goes nowhere.
        except OSError as error:
            pipe.send(OnesizeError(f"a simulation worker failed: {explained(error)}"))
        except Exception:
            pipe.send(OnesizeError(f"a simulation worker failed:\n{traceback.format_exc()}"))


if __name__ == "__main__":
    _main(int(sys.argv[1]))
