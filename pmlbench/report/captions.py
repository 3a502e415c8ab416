"""What a table must say of itself and of its rows."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any

from pmlbench.hyperparameters import show
from pmlbench.protocol.identity import CORE_VERSION, Protocol
from pmlbench.report.board import Column, Row, Table, grid_of, grouped
from pmlbench.report.metrics import METRICS, Metric, calibrated_partner, is_measured
from pmlbench.report.standings import floor_and_ceiling, mixes_calibrations
from pmlbench.report.statistics import LEVEL
from pmlbench.store.record import Record
from pmlbench.text import counted

_SELECTION = {
    "candidate-val": "against the candidates of a held-out fifth of the training rows",
    "clean-val": "against the clean labels of a held-out fifth of the training rows",
    "test": "on the test set itself, which flatters every figure",
}
_SELECTED_ON = {
    "candidate-val": "validation candidates",
    "clean-val": "clean validation labels",
    "test": "the test set",
}
_INPUTS = {
    "tabular": "Tables or texts",
    "frozen": "Images through a frozen {}",
    "finetune": "Images through a fine-tuned {}",
}
POOLING = {"head": "the feature that its head pools", "both": "the class token beside the mean of the patches"}
_TAGS = {
    "ours": "“Ours” marks a method by the people who publish this board.",
    "oracle": "An oracle is given the clean training labels, and takes no rank.",
    "reference": "A reference shows a floor or a ceiling, and takes no rank.",
    "external": "An external method ran outside pmlbench on exported data. Its selection and budget are as declared.",
    "reconstruction": "A reconstruction is built from a published description, with no code or full text to check.",
}
_WORDED = {*Protocol.always, "backbone", "text_features", "selection_metric", "refit", "pooling", "verdicts"}
_NUMBERS = {2: "two", 3: "three", 4: "four", 5: "five", 10: "ten"}
_GAP = (
    "Gap closed is a method's gain over {} as a share of the gain of {}, which is the same model trained "
    "on clean labels; both gains are averaged over the settings where both ran."
)


def gap_sentence(table: Table) -> str:
    ends = floor_and_ceiling(table)
    return _GAP.format(*(row.label for row in ends)) if ends else ""


def heading(table: Table) -> str:
    protocol = table.protocol
    inputs = _INPUTS[protocol.track].format(protocol.backbone)
    inputs = f"Texts encoded by {protocol.text_features}" if protocol.text_features else inputs
    by = f" by {METRICS[protocol.selection_metric].title}" * (protocol.selection_metric != "map")
    selection = f"selected{by} on {_SELECTED_ON[protocol.selection]}{', then refitted' * protocol.refit}"
    return f"{inputs}, with {verdict_budget(table)} and {counted(table.trials, 'trial')}, {selection}"


def verdict_budget(table: Table) -> str:
    return counted(table.protocol.verdicts, "verdict") if table.protocol.verdicts else "no verdicts"


def verdicts_sentence(table: Table) -> str:
    if not (budget := table.protocol.verdicts):
        return "No verdicts: no candidate was checked."
    fewest = min((run.measured.checked for run in table.runs), default=budget)
    learners = [row.label for row in table.rows if any(record.fitted_on_verdicts for record in row.records)]
    short = f" (as few as {fewest:,} in a run)" * (fewest < budget)
    training = f", and also train {', '.join(learners)}" * bool(learners)
    return (
        f"{verdict_budget(table)}: the same validation candidates are checked for every method{short}. "
        f"They serve calibration{training}."
    )


def direction_sentence(metric: Metric) -> str:
    return f"{metric.title} ({metric.unit}); {'higher' if metric.higher_is_better else 'lower'} is better."


def metric_caption(table: Table, metric: Metric) -> str:
    """Return the caption of a metric's figures, and of their calibrated partners, which stand beside them."""
    partner = calibrated_partner(table, metric)
    sentences = [
        direction_sentence(metric),
        "Figures are raw, unless their column says “calibrated”." if partner else "",
        calibration_sentence(table, partner or metric) if metric.unit == "%" else cost_sentence(table),
        seeds_sentence(table),
        protocol_sentence(table),
        truth_outside_sentence(truth_outside(table)),
    ]
    return " ".join(filter(None, sentences))


def family_sentence(table: Table) -> str:
    families = grouped(table.columns, lambda column: column.family).values()
    kin = [_datasets(columns) for columns in families if len({column.dataset for column in columns}) > 1]
    return f"The data sets of a family count as one: {'; '.join(kin)}." if kin else ""


def ranks_sentence(table: Table) -> str:
    """Say how a mean over the table's settings weighs them."""
    if len(table.columns) < 2:
        return ""
    return f"In means over settings, each data set has the same weight. {family_sentence(table)}".strip()


def truth_outside(table: Table) -> dict[str, float]:
    """Return the share of true labels that are no candidate, for each set with real noise whose records hold it."""
    shares = {}
    for column in (column for column in table.columns if column.noise == "given"):
        sizes = {seed: run.data for row in table.rows for seed, run in row.cells[column].runs.items() if run.data}
        if known := [size.true_outside for size in sizes.values() if size.true_outside is not None]:
            shares[column.dataset] = fmean(known)
    return shares


def truth_outside_sentence(shares: dict[str, float]) -> str:
    listed = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
    return f"True training labels outside the candidates: {listed}." if shares else ""


def t_test_name(table: Table) -> str:
    """Name the test that gives a table's wins, ties and losses."""
    name, folded = f"two-sided paired t-test at level {LEVEL}", [column for column in table.columns if column.folds]
    if not folded:
        return name
    if table.plain_t_test:
        return f"{name}, not corrected for the rows that folds share"
    where = "where folds share rows" if len(folded) < len(table.columns) else "for the rows that folds share"
    return f"{name}, with Nadeau and Bengio's correction {where}"


def cost_sentence(table: Table) -> str:
    formats = {run.format == 1 for run in table.runs if run.cost.peak_memory is not None}
    memory = {True: "the whole process's", False: "what the run added to its process"}
    mixed = f"{memory[True]} in records of format 1, and {memory[False]} in later ones"
    meaning = f" Peak memory is {mixed if len(formats) > 1 else memory[formats.pop()]}." if formats else ""
    return f"Costs are those of each seed's first trial.{meaning} {machines_sentence(table.rows)}".strip()


def machine(environment: dict[str, Any]) -> str:
    return f"{environment.get('device', 'unknown device')} ({environment.get('processor') or 'processor not recorded'})"


def machines_sentence(rows: Sequence[Row]) -> str:
    """Say which methods ran where, if there was more than one machine."""
    pairs = {(name, row.label) for row in rows for name in map(machine, row.environments)}
    labels, parts = {label for _, label in pairs}, []
    for name, members in grouped(sorted(pairs), lambda pair: pair[0]).items():
        there = [label for _, label in members]
        rest = sorted(labels.difference(there))
        who = ", ".join(there) if len(there) <= len(rest) else f"all but {', '.join(rest)}" if rest else "every method"
        parts.append(f"{name} for {who}")
    return f"Times are from different machines, so compare them with care: {'; '.join(parts)}." * (len(parts) > 1)


def calibration_sentence(table: Table, metric: Metric, name: Callable[[Row], str] = lambda row: row.label) -> str:
    if mixes_calibrations(table, metric):
        old = [row for row in table.rows if any(record.has_outdated_calibration for record in row.records)]
        new = [name(row) for row in table.rows if row.ranked and row.records and row not in old]
        whose = f"those of {', '.join(new)}" if 0 < len(new) <= len(old) else "others"
        return (
            f"Some calibrated figures follow the rule of pmlbench 0.1, and {whose} follow a later one. "
            "Figures of different rules are neither ranked nor tested against each other."
        )
    if metric.is_calibrated:
        reads = "and the verdicts" if table.protocol.verdicts else "alone"
        sentence = f"Calibration follows one rule for every method, and reads validation candidates {reads}."
        if outdated := sum(run.has_outdated_calibration for run in table.runs):
            sentence += (
                f" {outdated:,} of the {len(table.runs):,} runs have the calibration of pmlbench 0.1, which can be "
                "worse than none for a method that models the noise, and on weak features."
            )
        return sentence
    calibrated = METRICS.get(f"{metric.key}_calibrated")
    if calibrated and is_measured(table, calibrated):
        return f"Some runs have no calibration, so no row uses it; --metric {calibrated.key} shows those that do."
    return ""


def protocol_sentence(table: Table) -> str:
    protocol = table.protocol
    parts = [f"Track: {protocol.track}"]
    if protocol.backbone:
        parts.append(
            f"backbone {protocol.backbone} (weights {(protocol.weights or '')[:8]}) at {protocol.image_size} px"
        )
    if protocol.pooling in POOLING:
        parts.append(POOLING[protocol.pooling])
    if protocol.pixel_mean and not any(protocol.pixel_mean):
        parts.append("pixels in [0, 1]")
    if protocol.grid:
        parts.append(f"{protocol.grid} × {protocol.grid} tokens")
    if protocol.scaling:
        parts.append(f"scaling: {protocol.scaling}")
    if any(run.origin and run.origin.data.options.table.text for run in table.runs) or protocol.text_features:
        parts.append(f"text features: {protocol.text_features or 'TF-IDF'}")
    if protocol.core_version != CORE_VERSION:
        parts.append(f"core version {protocol.core_version}")
    # A field that is added later is named here unasked.
    parts += [f"{key}: {show(value)}" for key, value in protocol.identity().items() if key not in _WORDED]
    rule = f"{METRICS[protocol.selection_metric].title} {_SELECTION[protocol.selection]}"
    refit = ", then a refit on all training rows" if protocol.refit else ""
    search = ", searched anew for each seed" if table.trials > 1 else ", so no search"
    return (
        f"{', '.join(parts)}. {_splits_sentence(table)} Selection: {protocol.selection} ({rule}){refit}. "
        f"Tuning budget: {counted(table.trials, 'trial')}{search}. {verdicts_sentence(table)}"
    )


def split_name(column: Column) -> str:
    if column.folds is None:
        return "the data set's own split"
    return f"{_fold(column.folds)} cross-validation{' over all rows, pooled' if column.pooled else ''}"


def _fold(folds: int) -> str:
    return f"{_NUMBERS.get(folds, folds)}-fold"


def _splits_sentence(table: Table) -> str:
    splits = grouped(table.columns, split_name)
    if len(splits) == 1:
        return f"Split: {next(iter(splits))}."
    return f"Splits: {'; '.join(f'{name} for {_datasets(columns)}' for name, columns in splits.items())}."


def _datasets(columns: Iterable[Column]) -> str:
    return ", ".join(dict.fromkeys(column.dataset for column in columns))


def seeds_sentence(table: Table) -> str:
    if {len(column.seeds) for column in table.columns} == {1}:
        return "One seed, so there is no deviation."
    repeats = grouped(table.columns, _repeats)
    if len(repeats) == 1:
        return f"Mean ± sample standard deviation over {next(iter(repeats))}."
    commonest = max(repeats, key=lambda name: len(repeats[name]))
    others = [f"{name} for {_places(columns, table)}" for name, columns in repeats.items() if name != commonest]
    return f"Mean ± sample standard deviation over {commonest} ({'; '.join(others)})."


def _repeats(column: Column) -> str:
    if column.folds and column.seeds == tuple(range(column.folds)):
        return f"{_fold(column.folds)} cross-validation"
    return counted(len(column.seeds), "seed")


def _places(columns: list[Column], table: Table) -> str:
    """Name a data set alone where all its columns are meant."""
    partial = {column.dataset for column in table.columns if column not in columns}
    return ", ".join(dict.fromkeys(str(one) if one.dataset in partial else one.dataset for one in columns))


def notes_of(row: Row) -> list[str]:
    records, cells = row.records, row.cells.values()
    notes = [_TAGS[tag] for tag in row.tags]
    notes += dict.fromkeys(note for record in records for note in record.card.footnotes)
    notes += development_notes(row, row.cells)
    settings = {_given_settings(record) for record in records}
    # A value is the same whether it came from a flag or was the default.
    if len(settings) > 1 and any(record.spec.variant.settings != row.variant.settings for record in records):
        listed = "; ".join(sorted(text or "the defaults" for text in settings))
        notes.append(f"Its settings differ between columns: {listed}.")
    elif any(settings):
        notes.append(f"Run with {max(sorted(settings), key=len)}.")
    if not row.variant.searched and not row.variant.early_trials and any(record.spec.trial for record in records):
        notes.append("It has nothing to search, so all its trials are the same.")
    points, tried = math.prod(map(len, grid_of(row.variant).values())), {record.spec.trial for record in records}
    if 0 < len(tried) < points:
        notes.append(f"This table holds only {len(tried)} of the {points} points of its grid.")
    if failed := sum(failure.spec.seed in cell.runs for cell in cells for failure in cell.failures):
        notes.append(f"{counted(failed, 'trial')} failed, and the selection was among the others.")
    for reason, columns in grouped(row.cells, lambda column: row.cells[column].declined).items():
        notes += [f"It declined {_datasets(columns)}: {reason.removesuffix('.')}."] if reason else []
    if len(precisions := {record.environment.get("precision") for record in records} - {None}) > 1:
        notes.append(f"Its runs differ in precision: {' and '.join(sorted(map(str, precisions)))}.")
    if any(record.kept_for_source for record in records):
        notes.append("Some runs are from an earlier version of its source, and were kept with --keep-stale.")
    elif len({record.source_digest for record in records if record.from_plugin}) > 1:
        notes.append("Its runs are from more than one version of its source.")
    return notes


def development_notes(row: Row, columns: Iterable[Column]) -> list[str]:
    """Return the note on the data sets whose family the method has met, if one of the `columns` has such a set."""
    if row.families_met.isdisjoint(column.family for column in columns):
        return []
    met = [column for column, cell in row.cells.items() if cell.runs and column.family in row.families_met]
    seen, kin = ([one for one in met if (one.dataset in row.developed_on) == side] for side in (True, False))
    places = filter(None, [_datasets(seen), f"the family of {_datasets(kin)}" * bool(kin)])
    return [f"{row.label} was developed on {', and on '.join(places)}, which flatters its figures there."] * bool(met)


def _given_settings(record: Record) -> str:
    settings = record.origin.settings if record.origin else {}
    return ", ".join(
        sorted(f"{key}={value}" for key, value in settings.items() if key not in record.spec.variant.sweep)
    )
