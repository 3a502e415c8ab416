"""A table's plots, as SVG and PDF."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pmlbench.report.board import Row, Table, grouped
from pmlbench.report.metrics import Metric, with_partners
from pmlbench.report.plots import ranks, results, runs, sweeps
from pmlbench.report.plots.style import MOST_LINES, Drawing, styled, styles_of, to_bytes
from pmlbench.report.sections import Plot, Section
from pmlbench.report.standings import floor_and_ceiling, in_order

_MOST_ADDED = 3  # of the methods that are not built in


def draw(section: Section, metrics: Sequence[Metric], *, lean: bool) -> dict[str, bytes]:
    """Return the files of a section's plots by their paths, and list the plots in the section."""
    files, uses = dict[str, bytes](), Counter[str]()
    with styled():
        for dataset, drawing in _drawings(section.table, with_partners(section.table, metrics), lean):
            uses[drawing.name] += 1
            stem = f"plots/table{section.number}-{drawing.name}-{uses[drawing.name]}"
            suffixes = ["svg"] if lean else ["svg", "pdf"]
            files |= {f"{stem}.{suffix}": to_bytes(drawing.figure, suffix) for suffix in suffixes}
            section.plots.append(Plot(stem, drawing.caption, dataset))
    return files


def _drawings(table: Table, metrics: Sequence[Metric], lean: bool) -> Iterator[tuple[str | None, Drawing]]:
    """Yield each plot with its data set, so that a page can show those of one data set alone."""
    datasets = grouped(table.columns, lambda column: column.dataset)
    if lean and len(datasets) > 1:  # its page draws the ranks and the costs itself
        return
    if not lean:
        yield from ((None, drawing) for drawing in ranks.of_board(table, metrics[0]))
    for dataset, columns in datasets.items():
        part = table.only(columns)
        rows, sentence = plotted(part, metrics[0])
        styles = styles_of(rows)
        of_rows = [results.against_noise(part, metrics, styles)]
        if not lean:
            of_rows += [runs.reliability(part, styles), results.against_cost(part, metrics[0], styles)]
            of_rows += [runs.curves(part, styles), runs.weighting(replace(part, rows=rows))]
        yield from ((dataset, replace(one, caption=one.caption + sentence)) for kind in of_rows for one in kind)
        yield from ((dataset, drawing) for drawing in sweeps.sensitivity(part, metrics[0]))


def plotted(table: Table, metric: Metric) -> tuple[list[Row], str]:
    """Return no more rows than there are colours, and what a caption must then say."""
    rows = [row for row in table.rows if any(row.cells[column].trials for column in table.columns)]
    if len(rows) <= MOST_LINES:
        return rows, ""
    ordered = [row for row in in_order(table, metric) if row in rows]
    added = [row for row in ordered if "external" in row.tags or row.records[0].from_plugin][:_MOST_ADDED]
    kept = [row for row in dict.fromkeys([*added, *(floor_and_ceiling(table) or ())]) if row in rows]
    best = [row for row in ordered if row not in kept][: MOST_LINES - len(kept)]
    besides = f", and {', '.join(row.label for row in kept)}" * bool(kept)
    sentence = f" Plots show the best of the {len(rows)} methods by mean rank here{besides}; --method picks others."
    return [row for row in ordered if row in best + kept], sentence
