"""Critical-difference diagrams, as in Demšar (2006), Figure 1."""

import math
from collections.abc import Iterator, Sequence

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from pmlbench.report import statistics
from pmlbench.report.board import Table
from pmlbench.report.metrics import Metric
from pmlbench.report.plots.style import BLUE, Drawing
from pmlbench.report.text_table import fixed

_LINE_INCHES = 0.15  # the vertical unit
_BAR_LINES = 0.4  # between two bars
_MOST_TICKS = 13


def of_board(table: Table, metric: Metric) -> Iterator[Drawing]:
    test = statistics.friedman(table, metric)
    if not isinstance(test, str):
        caption = (
            f"Mean ranks on {metric.title} over all settings. A bar joins methods that Nemenyi's test cannot tell "
            f"apart at level {statistics.LEVEL}."
        )
        yield Drawing("ranks", caption, diagram({row.label: rank for row, rank in test.ranks.items()}, test.nemenyi))


def indistinguishable(ranks: Sequence[float], difference: float) -> list[tuple[float, float]]:
    """Return the longest stretches of mean ranks whose ends are less than the critical difference apart."""
    ordered, stretches, reached = sorted(ranks), [], 0
    for first, rank in enumerate(ordered):
        last = sum(other - rank < difference for other in ordered) - 1
        if last > max(first, reached):
            stretches.append((rank, ordered[last]))
            reached = last
    return stretches


def diagram(ranks: dict[str, float], difference: float, control: str | None = None, width: float = 7) -> Figure:
    """Draw Nemenyi's diagram or, with a `control`, Bonferroni and Dunn's: a critical difference to each side."""
    count, names = len(ranks), sorted(ranks, key=ranks.__getitem__)
    if control is None:
        bars = indistinguishable(list(ranks.values()), difference)
    else:
        bars = [(max(1, ranks[control] - difference), min(count, ranks[control] + difference))]
    top, half = 1.2 + _BAR_LINES * len(bars), math.ceil(count / 2)
    drawn = Figure((width, _LINE_INCHES * (top + half + 3.6)))
    panel, end = drawn.add_subplot(), max(count, 1 + difference)
    panel.set(xlim=(1, end), ylim=(top + half - 0.5, -3.2))
    panel.set_axis_off()
    _draw_scale(panel, count, difference)
    for number, bar in enumerate(bars):
        panel.plot(bar, [0.6 + _BAR_LINES * number] * 2, color=BLUE, linewidth=2.2, clip_on=False, zorder=3)
    margin, room = (end - 1) / 50, {True: 0.0, False: 0.0}  # the widest name on the left and on the right, in points
    for number, name in enumerate(names):
        left = number < half
        x, y = (1 - margin, top + number) if left else (end + margin, top + count - 1 - number)
        _line(panel, [ranks[name], ranks[name], x], [0, y, y])
        text, weight = f" {_shortened(name, width)} ({fixed(ranks[name], 2)}) ", "bold" if name == control else "normal"
        panel.text(x, y, text, ha="right" if left else "left", va="center", weight=weight)
        points, _, _ = text_to_path.get_text_width_height_descent(text, FontProperties(weight=weight), ismath=False)
        room[left] = max(room[left], points)
    # Matplotlib's own layout would draw everything twice.
    sides = {left: min(points / 72 / width + 0.03, 0.45) for left, points in room.items()}
    drawn.subplots_adjust(left=sides[True], right=1 - sides[False], bottom=0.02, top=0.98)
    return drawn


def _shortened(name: str, width: float) -> str:
    """Leave the scale at least an inch, between two columns of names with their ranks."""
    most = int((width - 1) / 2 * 72 / (0.65 * rcParams["font.size"])) - len(" (10.00) ")
    return name if len(name) <= most else f"{name[: most // 2]}…{name[len(name) - most // 2 + 1 :]}"


def _draw_scale(panel: Axes, count: int, difference: float) -> None:
    _line(panel, [1, count], [0, 0])
    panel.vlines(range(1, count + 1), 0, -0.25, color="black", linewidth=0.6, clip_on=False)
    for tick in range(1, count + 1, math.ceil(count / _MOST_TICKS)):
        panel.text(tick, -0.35, str(tick), ha="center", va="bottom")
    panel.plot([1, 1 + difference], [-2, -2], "k-|", linewidth=1, clip_on=False)
    panel.text(1 + difference / 2, -2.2, f"CD = {difference:.2f}", ha="center", va="bottom")


def _line(panel: Axes, x: Sequence[float], y: Sequence[float]) -> None:
    panel.plot(x, y, color="black", linewidth=0.6, clip_on=False)
