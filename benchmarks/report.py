"""Tables and a plot of the measurements."""

import itertools
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import BARE, FLOOR, OURS

REUSED, DEFAULT, ONE_THREAD = "memory reused", "default allocator", "one thread"
AVX2, AVX2_ONE_THREAD = "AVX2", "AVX2, one thread"
PEERS = ["TF", "TF, XLA", "PyTorch", "JAX", "NumPy"]


class Row(NamedTuple):
    setting: str
    section: str
    case: str
    unit: str
    figures: dict[str, float]

    def ratios(self) -> dict[str, float]:
        ours, ratios = self.figures[OURS], {}
        for name in (FLOOR, BARE):
            if self.figures.get(name):
                ratios[f"ours / {name}"] = ours / self.figures[name]
        peers = [figure for name, figure in self.figures.items() if name.split(",")[0] in PEERS]
        if ours and peers:
            ratios["best peer / ours"] = min(peers) / ours
        return ratios


def tables(rows: list[Row]) -> str:
    """Markdown: one table for each setting and section."""
    lines = []
    for (setting, section), group in itertools.groupby(rows, lambda row: row[:2]):
        cells = {(row.case, row.unit): row.figures | row.ratios() for row in group}
        names = list(dict.fromkeys(name for figures in cells.values() for name in figures))
        lines += ["", f"### {section.replace('_', ' ').capitalize()}, {setting}", ""]
        lines += [
            "| " + " | ".join(["case", "unit", *names]) + " |",
            "|---|---|" + "--:|" * len(names),
        ]
        for key, figures in cells.items():
            numbers = [_three_digits(figures[name]) if name in figures else "" for name in names]
            lines.append("| " + " | ".join([*key, *numbers]) + " |")
    return "\n".join(lines)


def _three_digits(number: float) -> str:
    return f"{number:.3g}" if number < 1000 else f"{number:.0f}"


def plot(rows: list[Row], path: Path) -> None:
    """Each forward op's time over the floor's, on every shape, if those were measured."""
    from matplotlib.figure import Figure

    rows = [row for row in rows if row[:2] == (REUSED, "forward")]
    if not rows:
        return
    figure = Figure((8, 1.2 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for name, marker in zip([OURS, *PEERS], "osD^vx", strict=True):
        points = [
            (row.figures[name] / row.figures[FLOOR], y)
            for y, row in enumerate(rows)
            if name in row.figures
        ]
        if points:
            axes.plot(
                *zip(*points, strict=True), marker, label=name, markersize=7 if name == OURS else 4
            )
    axes.axvline(1, color="grey", linewidth=1, zorder=0)
    axes.set(
        xscale="log", xlabel="Time, in elementwise passes over the same bytes (lower is better)"
    )
    axes.set_yticks(range(len(rows)), [row.case for row in rows], fontsize=8)
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(path, dpi=110)
