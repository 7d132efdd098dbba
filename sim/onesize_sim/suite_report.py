"""The report of `onesize eval`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from onesize_sim import page
from onesize_sim.families import limits_of_all
from onesize_sim.intervals import rate_interval
from onesize_sim.suites import Scores, Suite, comparison, summary

_BINS = 8


def _measures(suite: Suite) -> dict[str, NDArray[np.float64]]:
    """What to plot success against."""
    if suite.family.sizes:
        return {"size": np.interp(suite.points[:, 0], (0, 1), suite.family.sizes)}
    bodies = suite.episodes.bodies
    limits = limits_of_all(bodies)
    return {
        "mass (kg)": bodies["body_mass_kg"] + 2 * bodies["wheel_mass_kg"],
        "centre of mass above the axle (m)": bodies["com_height_m"],
        "wheel diameter (m)": 2 * bodies["wheel_radius_m"],
        "top speed (m/s)": limits["top_speed_m_s"],
        "recoverable tilt (°)": np.degrees(limits["tilt_rad"]),
    }


def _plot_success(axes: Axes, measure: NDArray[np.float64], success: NDArray[np.bool_]) -> None:
    edges = np.unique(np.quantile(measure, np.linspace(0, 1, _BINS + 1)[1:-1]))
    which = np.digitize(measure, edges)
    bins = [which == index for index in np.unique(which)]
    middles = [np.median(measure[rows]) for rows in bins]
    axes.plot(middles, [success[rows].mean() for rows in bins], "o-")
    low, high = np.transpose([rate_interval(success[rows]) for rows in bins])
    axes.fill_between(middles, low, high, alpha=0.2)


def _figure(suite: Suite, everyone: Sequence[Scores]) -> Figure:
    measures = _measures(suite)
    rows = (len(measures) + 2) // 2
    figure = Figure((9, 3 * rows), layout="constrained")
    *panels, pushes = figure.subplots(rows, 2).flat
    for axes, (name, measure) in zip(panels, measures.items(), strict=True):
        for scores in everyone:
            _plot_success(axes, measure, scores.task["success"])
        axes.set(xlabel=name, ylabel="success", ylim=(0, 1.03))
    shares = np.arange(5, 12) / 10
    for scores in everyone:
        survived = scores.ladder["largest_push"][:, None] > shares - 1e-6
        pushes.plot(shares, survived.sum(0) / max(len(survived), 1), "o-")
    pushes.set(xlabel="push, as a share of the body's limit", ylabel="robots that survive it", ylim=(0, 1.03))
    legend = figure.legend(pushes.lines, [scores.policy for scores in everyone], loc="outside upper center")
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def write_report(path: Path, suite: Suite, everyone: Sequence[Scores], seed: int) -> None:
    summaries = [summary(scores) for scores in everyone]
    parts = [
        page.paragraph(
            f"{len(suite.episodes)} episodes of {suite.task.seconds:g} s, simulated in PyBullet, from seed "
            f"{seed}. Intervals and bands are 95%. Errors are shares of top speed, and action change is duty "
            "per tick at rest."
        ),
        page.table(
            ["", *(s.policy for s in everyone)], ([key, *(s[key] for s in summaries)] for key in summaries[0])
        ),
    ]
    if len(everyone) == 2:
        parts.append(
            page.table(["", f"{everyone[0].policy} over {everyone[1].policy}"], comparison(*everyone).items())
        )
    parts.append(
        page.picture(_figure(suite, everyone), "Success against the robots' measures, and pushes survived")
    )
    page.write_page(path, f"onesize eval: {suite.name}", parts)
