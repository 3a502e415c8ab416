"""What a table must say of itself and of its rows."""

import math
from collections.abc import Iterable

from pmlbench.hyperparameters import show
from pmlbench.protocol.identity import CORE_VERSION, Protocol
from pmlbench.report.board import Column, Row, Table, grid_of, grouped
from pmlbench.report.metrics import METRICS, Metric, calibrated_partner, is_measured
from pmlbench.report.standings import floor_and_ceiling
from pmlbench.report.statistics import LEVEL
from pmlbench.store.record import Record
from pmlbench.text import counted

_SELECTION = {
    "candidate-val": "against the candidates of a held-out fifth of the training rows",
    "clean-val": "against the clean labels of a held-out fifth of the training rows",
    "test": "on the test set itself, which flatters every figure",
}
_TAGS = {
    "oracle": "An oracle is given the clean training labels, and takes no rank.",
    "reference": "A reference shows a floor or a ceiling, and takes no rank.",
    "external": "An external method ran outside pmlbench on exported data. Its selection and budget are as declared.",
    "reconstruction": "A reconstruction is built from a published description, with no code or full text to check.",
}
_WORDED = {*Protocol.always, "backbone", "text_features", "selection_metric", "refit"}
_NUMBERS = {2: "two", 3: "three", 4: "four", 5: "five", 10: "ten"}
_GAP = (
    "Gap closed is a method's gain over {} as a share of the gain of {}, which is the same model trained "
    "on clean labels; both gains are summed over the settings where both ran."
)


def gap_sentence(table: Table) -> str:
    ends = floor_and_ceiling(table)
    return _GAP.format(*(row.label for row in ends)) if ends else ""


def heading(table: Table) -> str:
    protocol = table.protocol
    selection = protocol.selection + (f" by {protocol.selection_metric}" if protocol.selection_metric != "map" else "")
    parts = [f"{protocol.track} track", protocol.backbone, protocol.text_features, selection]
    return ", ".join(filter(None, [*parts, "refit" * protocol.refit, counted(table.trials, "trial")]))


def direction_sentence(metric: Metric) -> str:
    return f"{metric.title} ({metric.unit}); {'higher' if metric.higher_is_better else 'lower'} is better."


def metric_caption(table: Table, metric: Metric) -> str:
    sentences = [
        direction_sentence(metric),
        calibration_sentence(table, metric) if metric.unit == "%" else cost_sentence(table),
    ]
    return " ".join(filter(None, [*sentences, seeds_sentence(table), protocol_sentence(table)]))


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
    return f"Costs are those of each seed's first trial; compare them only on like hardware.{meaning}"


def calibration_sentence(table: Table, metric: Metric) -> str:
    if calibrated_partner(table, metric) or "calibrated" in (metric.stored_as or metric.key):
        sentence = "Calibration follows one rule for every method, and reads validation candidates alone."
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
    if protocol.pooling == "head":
        parts.append("the feature that its head pools")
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
        f"Tuning budget: {counted(table.trials, 'trial')}{search}."
    )


def split_name(column: Column) -> str:
    if column.folds is None:
        return "the official split"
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
    """Return the note on the data sets that the method was developed on, if one of the `columns` has such a set."""
    seen = [column for column, cell in row.cells.items() if cell.runs and column.dataset in row.card.developed_on]
    if set(seen).isdisjoint(columns):
        return []
    return [f"{row.label} was developed on {_datasets(seen)}, which flatters its figures there."]


def _given_settings(record: Record) -> str:
    settings = record.origin.settings if record.origin else {}
    return ", ".join(
        sorted(f"{key}={value}" for key, value in settings.items() if key not in record.spec.variant.sweep)
    )
