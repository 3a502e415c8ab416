"""The rule that picks the rivals of the main text. The author's method takes no part in it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pmlbench.report.board import Row, Table, grouped
from pmlbench.report.metrics import Metric
from pmlbench.report.standings import blocks, contenders, floor_and_ceiling, ranks_of

FEW_RIVALS = 6  # so many are all shown
LEADERS = 3  # the strongest overall, who are shown whatever their family


def strongest_first(table: Table, rivals: Sequence[Row], metric: Metric) -> list[Row]:
    """Order the rivals by their mean rank among themselves. One that lacks some settings is judged on the others."""
    among, weights = replace(table, rows=list(rivals)), blocks(table.columns, table.noises_apart).mean(axis=1)
    places: dict[Row, list[tuple[float, float]]] = {row: [] for row in rivals}
    for column, weight in zip(table.columns, weights, strict=True):
        if means := contenders(among, column, metric):
            for row, rank in zip(means, ranks_of(np.array([*means.values()]), metric), strict=True):
                places[row].append(((rank - 0.5) / len(means), weight))  # comparable between fields of any size

    def mean_place(row: Row) -> float:
        values, shares = np.reshape(places[row], (-1, 2)).T
        return round(float(np.average(values, weights=shares)), 9) if places[row] else np.inf

    return sorted(rivals, key=mean_place)


def main_rivals(table: Table, rivals: Sequence[Row]) -> list[Row]:
    """Pick among `rivals`, which are in order of strength. A method that names no family is one by itself."""
    if len(rivals) <= FEW_RIVALS:
        return list(rivals)
    heads = [members[0] for members in grouped(rivals, lambda row: row.card.family or row).values()]
    picked = {*rivals[:LEADERS], *heads, *(floor_and_ceiling(table) or ())}
    return [row for row in rivals if row in picked]
