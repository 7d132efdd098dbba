"""A log as one picture."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from onesize import wire
from onesize.errors import InputError
from onesize.files import write_atomically
from onesize.logs.reader import Log

KINDS = ("png", "svg", "pdf")
STRIPS = 4000  # across the picture: several to a pixel


def draw(log: Log, start_s: float = 0.0, end_s: float = np.inf) -> Figure:
    within = np.flatnonzero((log.time_s >= start_s) & (log.time_s <= end_s))
    if not len(within):
        length = f"{log.time_s[-1]:.2f} s long" if len(log.ticks) else "empty"
        raise InputError(f"there is nothing to draw between these times: {log.path} is {length}.")
    shown = slice(within[0], within[-1] + 1)
    ticks, time_s, armed = log.ticks[shown], log.time_s[shown], log.armed[shown]
    delay_ms = np.where(ticks["delay_us"] == wire.NO_DELAY, np.nan, ticks["delay_us"] / 1e3)
    panels = {
        "pitch (°)": {"": np.degrees(ticks["pitch_rad"])},
        "speed (m/s)": {"estimated": ticks["speed_m_s"], "wanted": ticks["wanted_speed_m_s"]},
        "turn rate (rad/s)": {"estimated": ticks["yaw_rate_rad_s"], "wanted": ticks["wanted_turn_rad_s"]},
        "duty": {f"{side} channel": ticks[f"command_{side}"] / wire.FULL_DUTY for side in ("left", "right")},
        "battery (V)": {"": ticks["battery_mv"] / 1e3},
        "link delay (ms)": {"": delay_ms},
    }
    ends = _strip_ends(time_s, (ticks["lost_before"] > 0) | (armed != np.roll(armed, 1)))
    holes = 2 * np.flatnonzero(ticks["lost_before"][ends[::2]])  # A line must not bridge what was lost.
    line_s = np.insert(time_s[ends], holes, np.nan)
    figure = Figure((11, 11), layout="constrained")
    for axes, (label, lines) in zip(figure.subplots(len(panels), sharex=True), panels.items(), strict=True):
        for name, values in lines.items():
            axes.plot(line_s, np.insert(_extremes(values, ends), holes, np.nan), label=name, lw=0.9)
        axes.fill_between(
            time_s[ends], 0, 1, where=~armed[ends], color="0.92", transform=axes.get_xaxis_transform()
        )
        axes.set_ylabel(label)
        axes.margins(x=0)
        if len(lines) > 1:
            axes.legend(loc="upper right", ncols=2)
    axes.set_xlabel("seconds; grey where the motors are off")
    run = log.run
    title = (
        f"{Path(run.robot).stem or 'robot'}, size {run.size:g}{', simulated' if run.simulated else ''}, "
        f"{run.started}: {log.end.stop_reason if log.end else 'cut off'}"
    )
    figure.suptitle(title, parse_math=False)
    return figure


def _strip_ends(time_s: NDArray[np.float64], breaks: NDArray[np.bool_]) -> NDArray[Any]:
    """The first and the last tick of each strip of time, in turn. A strip also begins at each break."""
    strip = np.floor(time_s * STRIPS / (np.ptp(time_s) or 1.0))
    firsts = np.flatnonzero(breaks | (np.diff(strip, prepend=np.nan) != 0))
    return np.column_stack([firsts, np.append(firsts[1:], len(time_s)) - 1]).ravel()


def _extremes(values: NDArray[Any], ends: NDArray[Any]) -> NDArray[Any]:
    """Each strip's least and greatest value, in the way that it runs. They look like all its values."""
    firsts, lasts = ends[::2], ends[1::2]
    pairs = np.column_stack([np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)])
    return np.where((values[lasts] < values[firsts])[:, None], pairs[:, ::-1], pairs).ravel()


def save(figure: Figure, path: Path) -> None:
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:].lower(), dpi=110)
    write_atomically(path, content.getvalue())
