"""The table of one metric. Papers on feature vectors have a row a setting, and papers on images a row a method."""

from collections.abc import Sequence
from dataclasses import dataclass

from pmlbench.report import captions, layout, statistics
from pmlbench.report.board import Column, Row, Table
from pmlbench.report.metrics import Metric, calibrated_partner
from pmlbench.report.paper.backbones import backbone_of
from pmlbench.report.paper.names import has_threshold
from pmlbench.report.paper.page_fit import split
from pmlbench.report.paper.study import Study
from pmlbench.report.standings import contenders, mean_ranks, status, summarise
from pmlbench.report.text_table import Footnotes, Heading, TextCell, TextTable, fixed
from pmlbench.report.writers.latex import BLANK_MARK, LEVEL_BREAK

_MARKS = {"win": "•", "loss": "○"}
_MEAN_RANK = "Mean rank"
Layout = tuple[list[Heading], list[list[TextCell]], int]  # the headings, the rows, and how many columns are names


@dataclass(frozen=True)
class _Line:
    """What the table says of one method."""

    name: TextCell
    cells: list[TextCell]  # one for each setting, and then any mean rank


def results_table(
    study: Study, table: Table, metric: Metric, key: str, title: str = "", *, shown: Sequence[Row] = ()
) -> TextTable:
    """Bold type and mean ranks count all the table's rows, and so a table of only the `shown` ones flatters none."""
    rows, notes = shown or table.rows, Footnotes()
    omitted = [row for row in table.rows if row.ranked and row not in rows]
    ranks = mean_ranks(table, metric) if len(table.columns) > 1 else {}
    places = {column: layout.podium(table, column, metric) for column in table.columns}

    def line(name: TextCell, by_column: Sequence[Row | None], rank: float | None) -> _Line:
        cells = [
            _figure(study, row, column, metric, places[column].get(row) == "best") if row else _plain("–")
            for row, column in zip(by_column, table.columns, strict=True)
        ]
        return _Line(name, cells + [_plain("–" if rank is None else fixed(rank, 2))] * bool(ranks))

    names = {row: TextCell(_name(study, row), notes=notes.mark(captions.notes_of(row))) for row in rows}
    lines = [line(names[row], [row] * len(table.columns), ranks.get(row)) for row in rows]
    if omitted:
        best = [_best(table, omitted, column, metric) for column in table.columns]
        lines.insert(sum(row.ranked for row in rows), line(TextCell("Best other"), best, None))
    sentences = [f"{title}." if title else "", *_sentences(study, table, metric, len(omitted), len(ranks))]
    sentences += ["†: some seeds are missing."] * any("†" in cell.text for one in lines for cell in one.cells)
    arrangements = [_methods_as_rows] if study.has_images else [_settings_as_rows, _methods_as_rows]
    tables = [
        TextTable(
            key=key,
            title=title or study.names.metric(metric),
            caption=" ".join(filter(None, sentences)),
            headings=headings,
            rows=body,
            notes=[*map(study.names.in_words, notes.texts)],
            name_columns=name_columns,
        )
        for headings, body, name_columns in (arrange(study, table.columns, lines) for arrange in arrangements)
    ]
    return min(tables, key=lambda one: len([*split(one, study.width)]))


def _sentences(study: Study, table: Table, metric: Metric, omitted: int, ranked: int) -> list[str]:
    unit = f" ({metric.unit})" if study.percent or metric.unit != "%" else ""
    better = "higher" if metric.higher_is_better else "lower"
    is_tested = study.is_tested and any(row.ranked and row is not study.ours for row in table.rows)
    ours = study.names.in_text(study.ours) if study.ours else ""
    return [
        f"{study.names.metric(metric)}{unit}; {better} is better, and the best is in bold.",
        f"A label is predicted at {metric.title.partition(' at ')[2]}." * has_threshold(metric),
        "It is that of each method's raw probabilities." * bool(calibrated_partner(table, metric)),
        captions.calibration_sentence(table, metric, study.names.in_text) * metric.is_calibrated,
        study.names.in_words(captions.seeds_sentence(table)),
        f"•/○: {ours} is significantly better/worse ({captions.t_test_name(table)})." * is_tested,
        f"“Best other” is each setting's best result of the {omitted} rivals in the appendix." * bool(omitted),
        f"Ranks are among all {ranked} ranked methods." * bool(omitted and ranked),
        study.family_sentence * bool(ranked),
        study.provenance(table.rows),
    ]


def _settings_as_rows(study: Study, columns: Sequence[Column], lines: Sequence[_Line]) -> Layout:
    names, previous = [], None
    for column in columns:
        dataset = study.names.setting(column.dataset) * (column.dataset != previous)
        names.append([dataset, study.names.setting(column.noise)])
        previous = column.dataset
    figures = zip(*(line.cells for line in lines), strict=True)
    rows = [[*map(TextCell, name), *cells] for name, cells in zip([*names, [_MEAN_RANK, ""]], figures, strict=False)]
    methods = [Heading(line.name.text, notes=line.name.notes) for line in lines]
    return [Heading("Data set"), Heading("Noise"), *methods], rows, 2


def _methods_as_rows(study: Study, columns: Sequence[Column], lines: Sequence[_Line]) -> Layout:
    headings = [Heading("Method"), *(Heading(study.names.setting(one.noise), _group(study, one)) for one in columns)]
    headings += [Heading(_MEAN_RANK)] * (len(lines[0].cells) > len(columns))
    return headings, [[line.name, *line.cells] for line in lines], 1


def _group(study: Study, column: Column) -> str:
    return LEVEL_BREAK.join(study.names.setting(name) for name in (column.dataset, backbone_of(column)) if name)


def _name(study: Study, row: Row) -> str:
    name = study.names.method(row)
    return name.rpartition(" (")[2].removesuffix(")") if row.variant.sweep and name == row.label else name


def _best(table: Table, rows: Sequence[Row], column: Column, metric: Metric) -> Row | None:
    means = {row: mean for row, mean in contenders(table, column, metric).items() if row in rows}
    return (max if metric.higher_is_better else min)(means, key=means.__getitem__) if means else None


def _plain(text: str) -> TextCell:
    return TextCell(text + BLANK_MARK)


def _figure(study: Study, row: Row, column: Column, metric: Metric, is_best: bool) -> TextCell:
    summary = summarise(row, column, metric)
    if summary is None:
        return _plain("n/a" if row.cells[column].runs else status(row, column))
    as_fraction = metric.unit == "%" and not study.percent
    values = [value for value in (summary.mean, summary.deviation) if value is not None]
    text = "±".join(fixed(value / 100, 3) if as_fraction else fixed(value) for value in values)
    is_tested = row is not study.ours and row.ranked
    test = statistics.cell_test(study.table, study.ours, row, column, metric) if study.ours and is_tested else None
    mark = _MARKS.get(test.verdict if test else "", BLANK_MARK)
    return TextCell(text + "†" * (not summary.complete) + mark, "best" if is_best else None)
