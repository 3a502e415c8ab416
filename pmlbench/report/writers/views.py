"""The figures, ranks and tests of every view that a board's page offers, so that its script only picks among them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pmlbench.report import captions, layout, leads, statistics
from pmlbench.report.board import Column, Row, Table, grouped, split_noise
from pmlbench.report.metrics import SECONDS, Metric, as_shown, calibrated_partner
from pmlbench.report.standings import (
    blocks,
    complete_means,
    gap_closed,
    in_order,
    mean_ranks,
    summarise,
    typical_seconds,
)
from pmlbench.report.text_table import fixed
from pmlbench.report.writers.page_latex import columns_in_a_part

_DIGITS = 4
_MOST_TESTED = 40  # methods that a reader can set against the others; the pairs would outgrow the page
_LETTERS = {"win": "w", "tie": "t", "loss": "l", "too few seeds": "f", "": "-"}


class Texts(dict[str, int]):
    """The texts that a page would repeat. Each stands there once, and elsewhere as its index."""

    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


class Views:
    """A table's choices of data set and noise. The page knows a row or a column by its index."""

    def __init__(self, table: Table, rows: Sequence[Row], reference: str | None, texts: Texts) -> None:
        self._table, self._rows, self._reference, self._texts = table, rows, (reference or "").lower(), texts
        self._index = {row: index for index, row in enumerate(rows)}
        self.choices = []  # each data set, with each of its noises and the index of that view; "" stands for all
        found: dict[tuple[Column, ...], int] = {}
        for dataset, columns in ({"": table.columns} | grouped(table.columns, lambda one: one.dataset)).items():
            noises = [(noise, found.setdefault(tuple(part), len(found))) for noise, part in _by_noise(columns).items()]
            self.choices.append((dataset, noises))
        self._views = [*map(table.only, found)]

    def extents(self) -> list[dict[str, Any]]:
        """Return what each view has, whatever the metric."""
        return [
            {
                "columns": [*map(self._table.columns.index, view.columns)],
                "seconds": self._by_row({row: float(f"{value:.2g}") for row, value in _seconds(view).items()}),
                "caption": captions.ranks_sentence(view),
            }
            for view in self._views
        ]

    def of(self, metric: Metric, *, published: bool) -> dict[str, Any]:
        table = self._table
        partner = calibrated_partner(table, as_shown(table, metric))
        quoted = [layout.quoted_figures(column, metric) for column in table.columns] if published else []
        figures = [[_figure(row, column, metric) for column in table.columns] for row in self._rows]
        column_leads = {column: leads.lead_in(table, column, metric) for column in table.columns}
        ranks = [mean_ranks(view, metric) for view in self._views]
        ranked = [row for row in in_order(table, metric) if row.ranked]
        leaders = {min(one, key=one.__getitem__) for one in ranks if one}
        tested = [
            row
            for place, row in enumerate(ranked)
            if place < _MOST_TESTED or row in leaders or row.label.lower() == self._reference
        ]
        return {
            "key": metric.key,
            "title": metric.title,
            "unit": metric.unit,
            "higher": metric.higher_is_better,
            "partner": partner and partner.key,
            "caption": captions.metric_caption(table, metric) + (f" {layout.quoted_sentence()}" if any(quoted) else ""),
            "quoted": quoted,
            "figures": figures,
            "podiums": [self._podium(column, metric) for column in table.columns],
            "leads": [lead and [self._index[lead.row], lead.words, lead.sentence] for lead in column_leads.values()],
            "outcomes": self._outcomes(tested, metric) if len(ranked) > 1 else {},
            "views": [self._view(*pair, tested, metric) for pair in zip(self._views, ranks, strict=True)],
            "latexColumns": columns_in_a_part(table, self._rows, [one[0] for line in figures for one in line]),
        }

    def _view(self, view: Table, ranks: dict[Row, float], tested: list[Row], metric: Metric) -> dict[str, Any]:
        order, weights = sorted(ranks, key=ranks.__getitem__), blocks(view.columns).mean(axis=1)
        means, shares = complete_means(view, metric), gap_closed(view, metric)
        p_values = statistics.wilcoxon_tests(view, [row for row in tested if row in ranks], metric)
        content: dict[str, Any] = {
            "standings": [
                [self._index[row], float(fixed(ranks[row], 2)), float(fixed(means[row] @ weights))] for row in order
            ],
            "gaps": shares and self._by_row({row: round(share) for row, share in shares.items()}),
            "gapExtent": shares and layout.gap_extent(view, metric),
            "lead": len(view.columns) > 1 and len(order) > 1 and leads.lead_over(view, order[0], order[1], metric),
        }
        if weights.size > 1:  # one setting allows no test over settings
            wilcoxon = p_values if isinstance(p_values, str) else layout.HOLM_SENTENCE
            content["tests"] = [self._texts[layout.friedman_sentence(view, metric)], self._texts[wilcoxon]]
        if not isinstance(p_values, str):
            content["wilcoxon"] = {
                self._index[ours]: self._by_row({row: float(f"{p:.2g}") for row, p in rivals.items()})
                for ours, rivals in p_values.items()
            }
        return {key: value for key, value in content.items() if value}

    def _outcomes(self, tested: list[Row], metric: Metric) -> dict[int, str]:
        """Return, for each tested row, a letter for each row and then for each column."""
        table, rows = self._table, self._table.rows
        outcomes = [statistics.column_tests(table, tested, rows, column, metric)[0] for column in table.columns]
        stacked = np.stack(outcomes, axis=-1)  # [tested, rows, columns]
        letters = np.select([stacked == outcome for outcome in _LETTERS], [*map(ord, _LETTERS.values())])
        return {
            self._index[row]: one.astype(np.uint8).tobytes().decode() for row, one in zip(tested, letters, strict=True)
        }

    def _podium(self, column: Column, metric: Metric) -> dict[int, str]:
        return {self._index[row]: place for row, place in layout.podium(self._table, column, metric).items() if place}

    def _by_row(self, values: dict[Row, Any]) -> list[Any]:
        return [values.get(row) for row in self._rows]


def _by_noise(columns: list[Column]) -> dict[str, list[Column]]:
    """Group the columns by each kind of noise, and by each noise."""
    groups = {"": columns}
    for kind, members in grouped(columns, lambda column: split_noise(column.noise)[0]).items():
        groups |= {kind: members} | grouped(members, lambda column: column.noise)
    return groups


def _seconds(view: Table) -> dict[Row, float]:
    weights = blocks(view.columns).mean(axis=1)
    return {row: typical_seconds(times, weights) for row, times in complete_means(view, SECONDS).items()}


def _figure(row: Row, column: Column, metric: Metric) -> list[Any]:
    """Return a cell's text, and then its mean and its deviation, if it has them."""
    summary = summarise(row, column, metric)
    values = (summary.mean, summary.deviation) if summary else ()
    return [layout.figure_text(row, column, metric), *(round(value, _DIGITS) for value in values if value is not None)]
