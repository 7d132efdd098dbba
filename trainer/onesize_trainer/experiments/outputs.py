"""The pieces of a report's folder."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from onesize.files import write_atomically

REPORT, RESULTS, POINTS = "report.md", "results.csv", "points.csv"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *rows])


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    rounded = ([round(cell, 4) if isinstance(cell, float) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows([header, *rounded])
    write_atomically(path, text.getvalue().encode())


def write_figure(path: Path, figure: Figure) -> None:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    write_atomically(path, png.getvalue())
