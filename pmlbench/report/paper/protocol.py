"""A table's protocol in a paper's words: the paragraph, the heading, and what every caption must add."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import mode

from pmlbench.protocol.identity import Protocol
from pmlbench.report import captions
from pmlbench.report.board import Column, Table, grouped
from pmlbench.report.datasets import DatasetFacts, datasets_of
from pmlbench.report.metrics import METRICS
from pmlbench.report.paper.names import Names, listed
from pmlbench.report.paper.study import Study
from pmlbench.text import counted

_FEATURES = {  # by the scaling that they got
    "standard": "standardised features",
    "min-max": "features that are scaled to [0, 1]",
    "unit": "feature vectors of unit length",
    "none": "unscaled features",
    "auto": "standardised features or, if those are sparse, feature vectors of unit length",
}
_SELECTION = {  # in a heading, and in the text
    "candidate-val": ("candidate labels", "against the candidate labels of a held-out fifth of the training data"),
    "clean-val": ("clean labels", "against the clean labels of a held-out fifth of the training data"),
    "test": ("the test set", "on the test set itself, which flatters every result"),
}


def budget_sentence(table: Table) -> str:
    return f"The budget is {captions.verdict_budget(table)}." * bool(table.protocol.verdicts)


def headings(tables: Sequence[Table], names: Names) -> list[str]:
    """Name each table by its inputs, and by whatever else tells the tables apart."""
    phrases = [_phrases(table, names) for table in tables]
    telling = [place for place, words in enumerate(zip(*phrases, strict=True)) if not place or len(set(words)) > 1]
    return [", ".join(filter(None, (words[place] for place in telling))) for words in phrases]


def _phrases(table: Table, names: Names) -> list[str]:
    protocol = table.protocol
    backbones = listed([names.setting(one.backbone) for one in _protocols(table) if one.backbone])
    inputs = {"tabular": "Feature vectors", "frozen": f"Frozen {backbones}", "finetune": f"Fine-tuned {backbones}"}
    return [
        inputs[protocol.track],
        f"at {protocol.image_size} pixels" if protocol.image_size else "",
        f"texts encoded by {protocol.text_features}" if protocol.text_features else "",
        {"none": "unscaled", "auto": "", None: ""}.get(protocol.scaling, f"with {protocol.scaling} scaling"),
        f"selected on {_SELECTION[protocol.selection][0]}",
        f"selected by {names.metric(METRICS[protocol.selection_metric])}",
        "refitted" * protocol.refit,
        f"with {counted(table.trials, 'tuning trial')}" if table.trials > 1 else "without tuning",
        f"with {captions.verdict_budget(table)}",
    ]


def _protocols(table: Table) -> list[Protocol]:
    """One for each backbone."""
    return [*{run.spec.protocol.backbone: run.spec.protocol for run in table.runs}.values()]


def sentences(study: Study) -> list[str]:
    table, protocol = study.table, study.table.protocol
    chosen = "Hyper-parameters and training epochs are" if table.trials > 1 else "Training epochs are"
    by = study.names.metric_in_text(METRICS[protocol.selection_metric])
    every = [
        _inputs(study),
        _use(study, "The evaluation uses", {column.dataset: _split(column) for column in table.columns}),
        f"Every method has {table.trials} tuning trials for each seed." if table.trials > 1 else "No method is tuned.",
        f"{chosen} selected by {by} {_SELECTION[protocol.selection][1]}.",
        "Each model is then fitted again on all training data." * protocol.refit,
        _verdicts(study),
        "All methods get the same splits and the same candidate labels.",
        _t_test(study),
    ]
    return [*filter(None, every)]


def _inputs(study: Study) -> str:
    if not study.has_images:
        return _use(study, "We use", {dataset.name: _features(study, dataset) for dataset in datasets_of(study.table)})
    backbones = listed([_backbone(one, study.names) for one in _protocols(study.table)])
    if study.table.protocol.track == "frozen":
        return f"All methods get frozen features from {backbones}."
    return f"Deep methods fine-tune {backbones}, and shallow methods get its frozen features."


def _features(study: Study, dataset: DatasetFacts) -> str:
    """A record names a scaling only for a table, and a few methods have their authors' own."""
    protocol = study.table.protocol
    if scalings := [run.scaling for run in dataset.runs if run.scaling]:
        return _FEATURES[mode(scalings)]
    if dataset.source.domain == "text" or any(
        run.origin and run.origin.data.options.table.text for run in dataset.runs
    ):
        return f"{protocol.text_features or 'TF-IDF'} features"
    return _FEATURES[protocol.scaling or "none"]


def _use(study: Study, opening: str, things: dict[str, str]) -> str:
    """Say what is used for each data set, which is named only if they differ."""
    groups = grouped(things, things.__getitem__)
    parts = [f"{thing} for {listed([*map(study.names.setting, names)])}" for thing, names in groups.items()]
    return f"{opening} {', and '.join(parts if len(groups) > 1 else groups)}."


def _backbone(protocol: Protocol, names: Names) -> str:
    name = protocol.backbone or ""
    details = [f"weights {name}"] * (names.setting(name) != name) + [f"{protocol.image_size}-pixel images"]
    details += ["pixels in [0, 1]"] * bool(protocol.pixel_mean and not any(protocol.pixel_mean))
    details += [f"{protocol.grid} × {protocol.grid} tokens"] * bool(protocol.grid)
    details += [f"pooled as {captions.POOLING[protocol.pooling]}"] if protocol.pooling in captions.POOLING else []
    return f"{names.setting(name)} ({', '.join(details)})"


def _split(column: Column) -> str:
    if column.folds is None:
        return "the given training and test split"
    return captions.split_name(replace(column, pooled=False)) + " over all instances" * column.pooled


def _verdicts(study: Study) -> str:
    if not (budget := study.table.protocol.verdicts):
        return ""
    fewest = min(run.measured.checked for run in study.table.runs)
    rows = [row for row in study.table.rows if any(record.fitted_on_verdicts for record in row.records)]
    learners = listed([*map(study.names.in_text, rows)])
    return (
        f"Every method is told the truth about the same {counted(budget, 'candidate label')} of randomly drawn "
        f"validation instances{f' (or all there are, which is as few as {fewest:,})' * (fewest < budget)}. "
        f"These verdicts calibrate its probabilities{f', and also train {learners}' * bool(rows)}."
    )


def _t_test(study: Study) -> str:
    if not study.is_tested:
        return ""
    return f"Wins, ties and losses are those of a {captions.t_test_name(study.table)}."
