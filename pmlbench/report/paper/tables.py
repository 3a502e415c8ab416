"""A paper's tables as text, before they are split to fit a page."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from pmlbench.report import captions, layout, statistics
from pmlbench.report.board import Column, Row, Table
from pmlbench.report.datasets import DatasetFacts, datasets_of
from pmlbench.report.metrics import SECONDS, Metric
from pmlbench.report.paper.study import Study
from pmlbench.report.standings import mean_ranks, status, summarise
from pmlbench.report.text_table import Footnotes, Heading, TextCell, TextTable, fixed, plain_table
from pmlbench.report.writers.latex import BLANK_MARK, RawLatex

_MARKS = {"win": "•", "loss": "○"}


def tables_of(study: Study) -> Iterator[TextTable]:
    first = study.metrics[0]
    yield datasets_table(study)
    if study.compared.rows:
        yield from (results_table(study, study.compared, metric, metric.key) for metric in study.metrics)
    yield from filter(None, [win_tie_loss_table(study), friedman_table(study)])
    if study.ours and study.ablations:
        variants = replace(study.table, rows=[study.ours, *study.ablations])
        yield results_table(study, variants, first, "ablations", "Ablations")
    for number, ((name, keys), rows) in enumerate(layout.sweeps(study.table).items(), 1):
        base = [row for row in study.table.rows if row.label == name]
        title = f"{study.names.method(base[0]) if base else name} by {' and '.join(keys)}"
        yield results_table(study, replace(study.table, rows=base + rows), first, f"sweep-{number}", title)
    yield from filter(None, [time_table(study)])


def datasets_table(study: Study) -> TextTable:
    datasets = datasets_of(study.table)
    headings = ["Data set", "Domain", "Instances", "Features", "Labels", "True labels", "Candidates", "Split"]
    lines = [_characteristics(study, dataset) for dataset in datasets]
    known = [index for index in range(len(headings)) if any(line[index] for line in lines)]
    means = "Label counts are means for a training instance; candidates range over the noise settings."
    headings, *lines = ([line[index] or "–" for index in known] for line in (headings, *lines))
    caption = f"The data sets. {means if 'Candidates' in headings else ''}"
    return plain_table("datasets", "Data sets", caption, headings, lines)


def _characteristics(study: Study, dataset: DatasetFacts) -> list[str]:
    """Records of format 1 do not say how many features or labels a row has."""
    sizes, folds, run = [run.data for run in dataset.runs if run.data], dataset.columns[0].folds, dataset.runs[0]
    true = [size.true_a_row for size in sizes if size.true_a_row is not None]
    by_noise = [
        [one.data.candidates_a_row for one in dataset.runs if one.data and one.spec.problem.noise == column.noise]
        for column in dataset.columns
    ]
    candidates = sorted(fmean(values) for values in by_noise if values)
    features = [size.features for size in sizes if size.features]  # the words of TF-IDF differ between folds
    test = run.measured.rows.test
    return [
        study.names.setting(dataset.name),
        dataset.source.domain,
        f"{dataset.rows:,}",
        f"{max(features):,}" if features else "",
        f"{len(run.label_names):,}",
        f"{fmean(true):.2f}" if true else "",
        "–".join(dict.fromkeys(f"{value:.1f}" for value in candidates[:1] + candidates[-1:])),
        f"{folds} folds" if folds else f"{dataset.rows - test:,} + {test:,}",
    ]


def results_table(study: Study, table: Table, metric: Metric, key: str, title: str = "") -> TextTable:
    """Return a row for each setting, and a column for each of the table's methods."""
    notes, lines, previous = Footnotes(), [], None
    headings = [Heading(_column_name(study, row), notes=notes.mark(captions.notes_of(row))) for row in table.rows]
    for column in table.columns:
        places = layout.podium(table, column, metric)
        names = [study.names.setting(column.dataset) * (column.dataset != previous), study.names.setting(column.noise)]
        cells = [_figure(study, row, column, metric, places.get(row) == "best") for row in table.rows]
        lines.append([*map(TextCell, names), *cells])
        previous = column.dataset
    if len(table.columns) > 1 and (ranks := mean_ranks(table, metric)):
        cells = [TextCell((fixed(ranks[row], 2) if row in ranks else "–") + BLANK_MARK) for row in table.rows]
        lines.append([TextCell("Mean rank"), TextCell(""), *cells])
    text = "".join(cell.text for line in lines for cell in line[2:])
    name, better = study.names.metric(metric), "higher" if metric.higher_is_better else "lower"
    unit = f" ({metric.unit})" if study.percent or metric.unit != "%" else ""
    sentences = [f"{title}." if title else "", f"{name}{unit}; {better} is better, and the best is in bold."]
    sentences += [captions.calibration_sentence(table, metric), captions.seeds_sentence(table)]
    rivals = [row for row in table.rows if row.ranked and row is not study.ours]
    if study.ours and rivals and any(len(column.seeds) >= statistics.LEAST_SEEDS for column in table.columns):
        ours = study.names.method(study.ours)
        sentences.append(f"•/○: {ours} is significantly better/worse ({captions.t_test_name(table)}).")
    sentences += ["†: some seeds are missing."] if "†" in text else []
    return TextTable(
        key=key,
        title=title or name,
        caption=" ".join(filter(None, sentences)),
        headings=[Heading("Data set"), Heading("Noise"), *headings],
        rows=lines,
        notes=notes.texts,
        name_columns=2,
    )


def _column_name(study: Study, row: Row) -> str:
    name = study.names.method(row)
    return name.rpartition(" (")[2].removesuffix(")") if row.variant.sweep and name == row.label else name


def _figure(study: Study, row: Row, column: Column, metric: Metric, is_best: bool) -> TextCell:
    summary = summarise(row, column, metric)
    if summary is None:
        return TextCell(("n/a" if row.cells[column].runs else status(row, column)) + BLANK_MARK)
    as_fraction = metric.unit == "%" and not study.percent
    values = [value for value in (summary.mean, summary.deviation) if value is not None]
    text = "±".join(fixed(value / 100, 3) if as_fraction else fixed(value) for value in values)
    is_tested = row is not study.ours and row.ranked
    test = statistics.cell_test(study.table, study.ours, row, column, metric) if study.ours and is_tested else None
    mark = _MARKS.get(test.verdict if test else "", BLANK_MARK)
    return TextCell(text + "†" * (not summary.complete) + mark, "best" if is_best else None)


def tallies(study: Study, metric: Metric) -> list[Counter[str]]:
    """Return our method's wins, ties and losses against each rival."""
    return [statistics.verdicts(study.table, study.ours, row, metric) for row in study.rivals if study.ours]


def win_tie_loss_table(study: Study) -> TextTable | None:
    if not study.ours or not study.rivals:
        return None
    counts = [tallies(study, metric) for metric in study.metrics]  # by metric, then by rival
    counts = [[*by_rival, sum(by_rival, Counter())] for by_rival in counts]
    counts.append([sum(by_metric, Counter()) for by_metric in zip(*counts, strict=True)])
    names = [*map(study.names.method, study.rivals), "In total"]
    few = f" Settings with fewer than {statistics.LEAST_SEEDS} seeds are not counted." * bool(
        counts[-1][-1]["too few seeds"]
    )
    return plain_table(
        "win-tie-loss",
        "Win/tie/loss",
        f"The settings that {study.names.method(study.ours)} wins, ties and loses against each rival "
        f"({captions.t_test_name(study.table)}).{few}",
        ["Rival", *map(study.names.metric, study.metrics), "In total"],
        [[name, *(statistics.tally(by_rival[index]) for by_rival in counts)] for index, name in enumerate(names)],
    )


def rank_tests(study: Study) -> dict[Metric, statistics.Friedman]:
    tests = {metric: statistics.friedman(study.compared, metric) for metric in study.metrics}
    return {metric: test for metric, test in tests.items() if not isinstance(test, str)}


def friedman_table(study: Study) -> TextTable | None:
    lines = [
        [study.names.metric(metric), str(len(test.ranks)), str(test.settings)]
        + [f"{value:.3f}".replace("inf", "∞") for value in (test.f_statistic, test.critical_f)]
        for metric, test in rank_tests(study).items()
    ]
    caption = (
        f"Friedman's test at level {statistics.LEVEL}, in Iman and Davenport's form. A statistic above its critical "
        "value rejects that all methods perform alike."
    )
    headings = ["Metric", "Methods", "Settings", RawLatex("$F_F$"), "Critical value"]
    return plain_table("friedman", "Friedman's test", caption, headings, lines) if lines else None


def time_table(study: Study) -> TextTable | None:
    def seconds(row: Row, columns: list[Column]) -> str:
        means = [summary.mean for column in columns if (summary := summarise(row, column, SECONDS))]
        return "–" if not means else f"{fmean(means):.2f}" if fmean(means) < 10 else f"{fmean(means):,.0f}"

    datasets = datasets_of(study.compared)
    rows = [row for row in study.compared.rows if any(record.cost.seconds is not None for record in row.records)]
    machines = "; ".join(sorted({machine for row in rows for machine in layout.machines(row).split("; ") if machine}))
    caption = "Training time in seconds of the first trial, as a mean over noise settings and seeds."
    caption += f" Ran on: {machines}." if machines else ""
    headings = ["Method", *(study.names.setting(dataset.name) for dataset in datasets)]
    lines = [[study.names.method(row), *(seconds(row, dataset.columns) for dataset in datasets)] for row in rows]
    return plain_table("time", "Training time", caption, headings, lines) if lines else None
