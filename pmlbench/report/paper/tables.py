"""A paper's tables as text, before they are split to fit a page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from pmlbench.report import captions, layout, statistics
from pmlbench.report.board import Row
from pmlbench.report.datasets import DatasetFacts, datasets_of
from pmlbench.report.metrics import Metric
from pmlbench.report.paper.results import results_table
from pmlbench.report.paper.study import Study
from pmlbench.report.paper.times import time_table
from pmlbench.report.text_table import TextTable, plain_table
from pmlbench.report.writers.latex import RawLatex

_MOST_SUMMED = 4  # with more metrics, a column of their totals would not fit the page


def main_tables(study: Study) -> Iterator[TextTable]:
    for metric in study.metrics[: study.main_metrics] if study.shown else ():
        yield results_table(study, study.compared, metric, metric.key, shown=study.shown)
    yield from filter(None, [win_tie_loss_table(study, study.omitted, "win-tie-loss")])
    if study.ours and study.ablations:
        variants = replace(study.table, rows=[study.ours, *study.ablations])
        yield results_table(study, variants, study.metrics[0], "ablations", "Ablations")
    yield from filter(None, [time_table(study, study.shown, "time")])


def appendix_tables(study: Study) -> Iterator[TextTable]:
    for number, metric in enumerate(study.metrics if study.compared.rows else ()):
        if number >= study.main_metrics:
            yield results_table(study, study.compared, metric, metric.key)
        elif study.omitted:
            yield results_table(study, study.compared, metric, f"{metric.key}-all")
    if study.omitted:
        yield from filter(None, [win_tie_loss_table(study, (), "win-tie-loss-all")])
        yield from filter(None, [time_table(study, study.compared.rows, "time-all")])
    yield from filter(None, [friedman_table(study)])
    for number, ((name, keys), rows) in enumerate(layout.sweeps(study.table).items(), 1):
        base = [row for row in study.table.rows if row.label == name]
        title = f"Varying {' and '.join(keys)} of {study.names.in_text(base[0]) if base else name}"
        yield results_table(study, replace(study.table, rows=base + rows), study.metrics[0], f"sweep-{number}", title)


def datasets_table(study: Study) -> TextTable:
    datasets = datasets_of(study.table)
    headings = ["Data set", "Domain", "Instances", "Features", "Labels", "True labels", "Candidates", "Missed", "Split"]
    missed = captions.truth_outside(study.table)
    lines = [_characteristics(study, dataset, missed.get(dataset.name)) for dataset in datasets]
    known = [index for index in range(len(headings)) if any(line[index] for line in lines)]
    ranges = "; candidates range over the noise settings" * any(dataset.columns[1:] for dataset in datasets)
    means = f"Label counts are means for a training instance{ranges}."
    headings, *lines = ([line[index] or "–" for index in known] for line in (headings, *lines))
    caption = "The data sets." + f" {means}" * ("Candidates" in headings)
    caption += " “Missed” is the share of true training labels that are no real candidate." * ("Missed" in headings)
    caption += " A sum is training + test instances." * any(column.folds is None for column in study.table.columns)
    return plain_table("datasets", "Data sets", caption, headings, lines)


def _characteristics(study: Study, dataset: DatasetFacts, missed: float | None) -> list[str]:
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
        "" if missed is None else f"{missed:.1%}",
        f"{folds} folds" if folds else f"{dataset.rows - test:,} + {test:,}",
    ]


def tally(study: Study, rivals: Sequence[Row], metrics: Sequence[Metric]) -> Counter[str]:
    """Return the wins, ties and losses of the author's method."""
    return sum((study.outcomes[row, metric] for row in rivals for metric in metrics), Counter())


def win_tie_loss_table(study: Study, summed: Sequence[Row], key: str) -> TextTable | None:
    """The `summed` rivals share a line."""
    if not (study.ours and study.rivals and study.is_tested):
        return None
    lines = [(study.names.method(row), [row]) for row in study.rivals if row not in summed]
    lines += [(f"The other {len(summed)}", list(summed))] * bool(summed) + [("In total", study.rivals)] * (
        len(study.rivals) > 1
    )
    columns = [[metric] for metric in study.metrics] + [study.metrics] * (1 < len(study.metrics) <= _MOST_SUMMED)
    sentences = [
        f"The settings that {study.names.in_text(study.ours)} wins/ties/loses against each rival "
        f"({captions.t_test_name(study.table)}).",
        f"Settings with fewer than {statistics.LEAST_SEEDS} seeds are not counted."
        * bool(tally(study, study.rivals, study.metrics)["too few seeds"]),
        study.provenance(study.compared.rows),
    ]
    return plain_table(
        key,
        "Win/tie/loss",
        " ".join(filter(None, sentences)),
        ["Rival", *map(study.names.metric, study.metrics), "In total"][: 1 + len(columns)],
        [[name, *(statistics.tally(tally(study, rows, metrics)) for metrics in columns)] for name, rows in lines],
    )


def friedman_table(study: Study) -> TextTable | None:
    lines = [
        [study.names.metric(metric), str(len(test.ranks)), str(test.settings)]
        + [f"{value:.3f}".replace("inf", "∞") for value in (test.f_statistic, test.critical_f)]
        for metric, test in study.rank_tests.items()
    ]
    caption = (
        f"Friedman's test at level {statistics.LEVEL}, in Iman and Davenport's form. A statistic above its critical "
        f"value rejects that all methods perform alike. {study.family_sentence}"
    )
    headings = ["Metric", "Methods", "Settings", RawLatex("$F_F$"), "Critical value"]
    return plain_table("friedman", "Friedman's test", caption, headings, lines) if lines else None
