"""A paper's figures: critical-difference diagrams, sensitivity and convergence."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from matplotlib.figure import Figure

from pmlbench.report import layout, statistics
from pmlbench.report.board import Column, grouped
from pmlbench.report.paper.backbones import backbone_of
from pmlbench.report.paper.study import POINTS_AN_INCH, Study
from pmlbench.report.plots import ranks, runs, sweeps
from pmlbench.report.plots.style import Grid, panels_by_dataset, styled, to_bytes

_FONT_SIZE = 8
_FONTS = ("STIXGeneral", "DejaVu Sans")  # matplotlib ships both; the first is like Times, and quicker to embed
_PANEL_INCHES = 1.55
_MOST_PANEL_ROWS = 4
_CURVES = {"objective": ("logged step", "relative objective"), "loss": ("epoch", "training loss")}


def figures_of(study: Study) -> list[tuple[str, str, bytes]]:
    """Return each figure's key, caption and PDF."""
    with styled(_FONT_SIZE, _FONTS):
        drawings = (one for draw in (_diagrams, _sensitivity, _convergence) for one in draw(study))
        return [(key, caption, to_bytes(figure, "pdf")) for key, caption, figure in drawings]


def _diagrams(study: Study) -> Iterator[tuple[str, str, Figure]]:
    for metric, test in study.rank_tests.items():
        named = {study.names.method(row): rank for row, rank in test.ranks.items()}
        opening = f"{study.names.metric(metric)}: mean ranks over {test.settings} settings. "
        opening += f"{study.family_sentence} {study.left_out(test.ranks)}"
        width = min(2.8 + 0.13 * max(map(len, named)) + 0.1 * len(named), study.width / POINTS_AN_INCH - 0.05)  # inches
        doubt = " Friedman's test finds no difference here." * (test.f_statistic <= test.critical_f)
        level = f"at level {statistics.LEVEL}"
        caption = f"{opening} A bar joins methods that Nemenyi's test cannot tell apart {level}.{doubt}"
        yield f"nemenyi-{metric.key}", caption, ranks.diagram(named, test.nemenyi, None, width)
        if study.ours and study.ours in test.ranks:
            ours = study.names.method(study.ours)
            caption = f"{opening} Methods outside the bar differ from {study.names.in_text(study.ours)} "
            caption += f"by the Bonferroni-Dunn test {level}.{doubt}"
            yield f"dunn-{metric.key}", caption, ranks.diagram(named, test.bonferroni_dunn, ours, width)


def _sensitivity(study: Study) -> Iterator[tuple[str, str, Figure]]:
    metric, methods = study.metrics[0], {row.label: study.names.in_text(row) for row in study.table.rows}
    for number, ((name, keys), rows) in enumerate(layout.sweeps(study.table).items(), 1):
        if not sweeps.can_draw(rows):
            continue
        columns = [column for column in study.table.columns if any(row.cells[column].runs for row in rows)]
        subject = f"{methods.get(name, name)} by {' and '.join(keys)}"
        caption = f"{study.names.metric(metric)} ({metric.unit}) of {subject}, with values evenly spaced."
        caption += " Bars are one deviation over seeds." * (len(keys) == 1)
        titled = replace(metric, title=study.names.metric(metric))
        grid = _grid(study, _PANEL_INCHES * (1 if len(keys) == 1 else 1.3))  # a heat map has a number in each cell
        for suffix, part in _pages(columns, grid, by_dataset=len(keys) == 1):
            drawn = sweeps.draw_sweep(study.table.only(part), titled, rows, study.names.setting, grid)
            yield f"sensitivity-{number}{suffix}", caption + _backbone_sentence(study, part), drawn


def _convergence(study: Study) -> Iterator[tuple[str, str, Figure]]:
    if not (ours := study.ours) or not (
        key := next((k for k in _CURVES if any(k in r.curves for r in ours.records)), "")
    ):
        return
    (x, y), grid = _CURVES[key], _grid(study, _PANEL_INCHES)
    relative = " The objective is divided by its last value." * (key == "objective")
    caption = f"Convergence of {study.names.in_text(ours)}, in the first seed's selected trial.{relative}"
    for suffix, part in _pages([column for column, cell in ours.cells.items() if cell.runs], grid, by_dataset=True):
        drawn, lines = panels_by_dataset(part, x, y, study.names.setting, grid)
        for column, panel, look in lines:
            runs.draw_curve(panel, ours.cells[column], key, look)
        yield f"convergence{suffix}", caption + _backbone_sentence(study, part), drawn


def _grid(study: Study, least_inches: float) -> Grid:
    inches = study.width / POINTS_AN_INCH
    across = int(inches / least_inches)
    return Grid(inches / across - 0.01, 0.9 * least_inches, across)


def _pages(columns: Sequence[Column], grid: Grid, *, by_dataset: bool) -> Iterator[tuple[str, list[Column]]]:
    """Yield the columns of as many panels as fit a page, with the suffix of that figure's name."""
    size, pages = grid.across * _MOST_PANEL_ROWS, []
    for same_backbone in grouped(columns, backbone_of).values():
        panels = list(grouped(same_backbone, lambda column: column.dataset if by_dataset else str(column)).values())
        pages += [panels[start : start + size] for start in range(0, len(panels), size)]
    for number, page in enumerate(pages, 1):
        yield f"-part-{number}" * (number > 1), [column for panel in page for column in panel]


def _backbone_sentence(study: Study, columns: Sequence[Column]) -> str:
    return f" The backbone is {study.names.setting(name)}." if (name := backbone_of(columns[0])) else ""
