"""The command that makes a cell's runs again. It is written from their `Spec`s, so it leaves nothing to a default."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from pmlbench.digests import digest_json
from pmlbench.hyperparameters import Pooling, Precision
from pmlbench.protocol.identity import CORE_VERSION, Spec, Stored, Variant
from pmlbench.protocol.pretrained_encoders import name_and_revision
from pmlbench.report.board import Cell, grouped
from pmlbench.store.record import Origin, Record
from pmlbench.text import join_list

_ABSENT = "(absent)"  # a `Spec` leaves out a hyper-parameter that is at its value in `added_later`
_DIGEST_LENGTH = 8


class Recorded(Stored):
    """What `--recorded` takes: all that a method's defaults and its search would otherwise decide."""

    variant: Variant
    trials: dict[int, list[dict[str, Any]]]  # by seed: what each trial changes in the variant's settings
    inputs: str  # a digest of the data and the backbone's weights
    cell: str
    pooling: Pooling = "mean"
    feature_precision: Precision = "float32"  # of a frozen backbone

    @classmethod
    def of(cls, specs: Sequence[Spec], feature_precision: Precision = "float32") -> "Recorded":
        by_seed = grouped(sorted(specs, key=lambda spec: (spec.seed, spec.trial)), lambda spec: spec.seed)
        trials = {seed: [*map(_changes, group)] for seed, group in by_seed.items()}
        first = specs[0]
        return cls(
            variant=first.variant,
            trials=trials,
            inputs=_inputs(first),
            cell=first.cell[:_DIGEST_LENGTH],
            pooling=first.protocol.pooling,
            feature_precision=feature_precision,
        )

    def parameters(self, seed: int, trial: int) -> dict[str, Any]:
        changed = self.variant.settings | self.trials[seed][trial]
        return {key: value for key, value in changed.items() if value != _ABSENT}

    def has_inputs_of(self, spec: Spec) -> bool:
        return self.inputs == _inputs(spec)


def _changes(spec: Spec) -> dict[str, Any]:
    settings = spec.variant.settings
    tried = dict.fromkeys(settings, _ABSENT) | spec.parameters
    return {key: value for key, value in sorted(tried.items()) if value != settings.get(key, _ABSENT)}


def _inputs(spec: Spec) -> str:
    return digest_json([spec.problem.digest, spec.protocol.weights])[:_DIGEST_LENGTH]


def why_no_command(cell: Cell) -> str | None:
    """Return why no command can make the runs that a cell shows."""
    if not cell.runs:
        return None
    protocol = cell.trials[0].spec.protocol
    if not cell.trials[0].origin:
        return "No command can make these runs, since the method ran outside pmlbench."
    # An encoder without a revision is from the time when long texts were cut.
    if protocol.core_version != CORE_VERSION or (
        protocol.text_features and not name_and_revision(protocol.text_features)[1]
    ):
        return "No command can make these runs, since this version of pmlbench no longer has their protocol."
    return None


def command(cell: Cell) -> str | None:
    """Return the command that makes the runs that a cell shows. It has a part for each of their precisions."""
    if not cell.runs or why_no_command(cell):
        return None
    parts = []
    for (precision, of_features), seeds in grouped(cell.runs, lambda seed: _precisions(cell.runs[seed])).items():
        specs = [entry.spec for entry in (*cell.trials, *cell.failures) if entry.spec.seed in seeds]
        flags = {
            "seeds": 1 + max(seeds),
            "trials": 1 + max(spec.trial for spec in specs),
            "precision": precision,
            "recorded": Recorded.of(specs, of_features).model_dump_json(exclude_defaults=True),
        }
        first = cell.runs[seeds[0]]
        assert first.origin  # by `why_no_command`
        parts.append(shlex.join(["pmlbench", "run", *arguments(first.spec, first.origin), *_words(flags)]))
    return " && ".join(parts)


def _precisions(run: Record) -> tuple[str | None, Precision]:
    """Return those of its training and of its frozen features."""
    return run.environment.get("precision"), run.origin.data.precision if run.origin else "float32"


def arguments(spec: Spec, origin: Origin) -> list[str]:
    """Return the flags of a run's problem, protocol and method."""
    options, protocol = origin.data.options, spec.protocol
    keys = {"track", "backbone", "image_size", "grid", "scaling", "selection", "selection_metric", "text_features"}
    flags = {
        "dataset": origin.data.dataset,
        **asdict(options.table),
        "group": options.table.group or (None if spec.problem.groups else "none"),
        "difficult": None if options.difficult == "present" else options.difficult,
        "skip_broken": options.skip_broken,
        "pool": origin.pool,
        "folds": spec.problem.folds,
        "noise": spec.problem.noise,
        "verdicts": protocol.verdicts or None,
        **protocol.model_dump(include={*keys, "refit"}),
        "normalization": "none" if protocol.backbone and origin.data.normalization == "none" else None,
        "method": [spec.variant.method],
    }
    settings = [f"--set={key}={value}" for key, value in origin.settings.items()]
    return [*_words(flags), *settings, *(f"--plugin={name}" for name in origin.plugins)]


def _words(flags: dict[str, Any]) -> list[str]:
    """Write flags as `pmlbench run` takes them. None and False are flags that are not given."""
    given = {key: value for key, value in flags.items() if value is not None and value is not False}
    texts = {key: join_list(value) if isinstance(value, list) else value for key, value in given.items()}
    return [_flag(key) if text is True else f"{_flag(key)}={text}" for key, text in texts.items()]


def _flag(key: str) -> str:
    return f"--{key.replace('_', '-')}"
