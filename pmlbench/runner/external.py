"""Methods in other languages: problems go out without clean labels, and predictions come back as runs."""

import io
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import torch
from pydantic import BaseModel

from pmlbench.arrays import as_finite, as_probabilities
from pmlbench.blocks.devices import choose_device
from pmlbench.data.formats.containers import open_container
from pmlbench.data.images import Images
from pmlbench.digests import digest_binary
from pmlbench.errors import InputError, unknown_name
from pmlbench.outputs import OutputFolder
from pmlbench.problem.loader import Loader
from pmlbench.problem.prepare import prepare
from pmlbench.problem.ref import DataRef
from pmlbench.protocol.identity import Problem, Protocol, Spec, Variant
from pmlbench.protocol.predictions import Prediction, Predictions
from pmlbench.protocol.splits import Split, Truth
from pmlbench.registry import load_plugins, methods
from pmlbench.runner import plan
from pmlbench.runner.execute import data_size
from pmlbench.runner.run_suite import begin
from pmlbench.runner.setting import setting
from pmlbench.runner.suite import Suite, load_suite
from pmlbench.store.folder import SCORES, Store
from pmlbench.store.record import Cost, MethodCard, Record
from pmlbench.store.scores import Scores
from pmlbench.text import counted

logger = logging.getLogger(__name__)

MANIFEST, ANSWER = "manifest.json", "-scores"
_FORMATS = ("mat", "npz")
_CLIPPED = "It gave no probabilities, so its scores were clipped to [0, 1]."


class Exported(BaseModel):
    location: DataRef
    problem: Problem
    protocol: Protocol
    seed: int
    plugins: list[Path] = []
    candidates_digest: str | None = None  # an edited noise plugin draws others under the same name
    verdicts: list[int] = [0]  # the budgets that its answer is calibrated with; no verdict is exported

    def prepared(self, loader: Loader, device: torch.device | str = "cpu") -> tuple[Split, Truth]:
        return prepare(loader, self.location, self.problem, self.protocol, self.seed, device=device)


class Manifest(BaseModel):
    format: int = 1
    problems: dict[str, Exported] = {}  # by the stem of their file


def export(suite: Suite, folder: Path, kind: str) -> list[Path]:
    if kind not in _FORMATS:
        raise unknown_name("format", kind, _FORMATS)
    if suite.selection != "candidate-val":
        raise InputError(
            f"selection {suite.selection} needs clean labels, which are never exported; use candidate-val."
        )
    if suite.refit:
        raise InputError("an external method is fitted once, on the exported rows; leave out refit.")
    if suite.join:
        raise InputError("only `pmlbench run` joins a board; export with the flags of one of its cells.")
    begin(suite)
    loader = Loader()
    plan.check(suite)
    out, wanted = OutputFolder(folder, "export"), {}
    manifest = _manifest(folder) if (folder / MANIFEST).exists() else Manifest()
    plugins = [Path(plugin).absolute() for plugin in suite.plugin]
    for name in suite.dataset:
        own = suite.for_dataset(name)
        ref, protocol, problems = setting(own, name, loader)
        budgets = plan.budgets_on(loader.dataset(ref), own.verdicts)
        for problem, seed in ((problem, seed) for problem in problems for seed in range(own.seeds)):
            stem = re.sub(r"[^\w.]+", "-", f"{problem.dataset}-{problem.noise}-seed{seed}").strip("-.")
            new = Exported(location=ref.absolute(), problem=problem, protocol=protocol, seed=seed, plugins=plugins)
            new.verdicts, new.candidates_digest = budgets, digest_binary(new.prepared(loader)[0].candidates)
            old = manifest.problems.get(stem, new)
            if (old.problem, old.protocol) != (problem, protocol) or old.candidates_digest not in (
                None,
                new.candidates_digest,
            ):
                raise InputError(f"{folder} holds another export named {stem}; give another --out.")
            manifest.problems[stem] = new
            wanted[f"{stem}.{kind}"] = new
    out.check([MANIFEST, *wanted])
    out.write({MANIFEST: manifest.model_dump_json(indent=1).encode()}, keep_earlier=True)
    for name, one in wanted.items():  # one at a time, since together they may not fit in memory
        arrays = _arrays(*one.prepared(loader, choose_device(suite.device[0])))
        out.write({name: _encoded(arrays, kind)}, keep_earlier=True)
    return [folder / name for name in wanted]


def _arrays(split: Split, truth: Truth) -> dict[str, Any]:
    return {
        "train_features": split.inputs(split.fit),
        "train_candidates": split.candidates[split.fit],
        "validation_features": split.inputs(split.validation),
        "validation_candidates": split.candidates[split.validation],
        "test_features": split.reader(truth.test_rows),
    }


def _encoded(arrays: dict[str, Any], kind: str) -> bytes:
    buffer = io.BytesIO()
    if kind == "npz":
        np.savez_compressed(buffer, **arrays)
    else:  # MATLAB code expects doubles, and does integer arithmetic on anything else
        scipy.io.savemat(buffer, {key: value.astype(float) for key, value in arrays.items()}, do_compression=True)
    return buffer.getvalue()


def score(
    folder: Path,
    store: Store,
    *,
    name: str,
    trials: int,
    citation: str,
    data_root: Path | None,
    replace: bool,
    verdicts: Sequence[int | str] = (),
) -> list[Record]:
    """Record every answer in `folder`, for each budget of `verdicts` or else of the export. If one is bad, none is."""
    if not name.strip() or name in methods:
        raise InputError(f'the method name "{name}" is empty or taken; pick another --name.')
    loader, problems = Loader(), _manifest(folder).problems
    if verdicts:
        budgets = load_suite(verdicts=",".join(map(str, verdicts))).verdicts
        problems = {stem: one.model_copy(update={"verdicts": budgets}) for stem, one in problems.items()}
    answers = {
        stem: path for stem in problems for kind in _FORMATS if (path := folder / f"{stem}{ANSWER}.{kind}").exists()
    }
    lacking = [f"{stem}{ANSWER}.mat" for stem in problems if stem not in answers]
    if not answers:
        raise InputError(f"{folder} holds no predictions; save each problem's `scores` there, as in {lacking[0]}.")
    if lacking:
        logger.warning("There are no predictions for %s, such as %s.", counted(len(lacking), "problem"), lacking[0])
    load_plugins(plugin for stem in answers for plugin in problems[stem].plugins)
    variant = Variant(name=name, method=name, version=1, settings={}, declared_trials=trials)
    runs = [
        run
        for stem, path in answers.items()
        for run in _runs(problems[stem], path, variant, citation, data_root, loader)
    ]
    for record, scores in [] if replace else runs:
        if (earlier := store.record(record.spec.id)) and not _same_predictions(store, earlier, scores):
            raise InputError(
                f"{store.path} has other predictions for {record.spec}; give another --name, or --replace."
            )
    for record, scores in runs:
        store.finish(record, scores, {"steps": [], "histograms": []})
    return [record for record, _ in runs]


def _same_predictions(store: Store, earlier: Record, scores: Scores) -> bool:
    """Whether the test rows' predictions are the stored ones, in the precision that those were stored in."""
    if not store.file(earlier.spec.id, SCORES).exists():
        return earlier.has_scores(scores.digest)
    stored = store.scores(earlier)
    pairs = ((stored.scores, scores.scores), (stored.probabilities, scores.probabilities))
    return all(np.array_equal(old, new.astype(old.dtype)) for old, new in pairs)


def _runs(
    one: Exported, path: Path, variant: Variant, citation: str, root: Path | None, loader: Loader
) -> Iterator[tuple[Record, Scores]]:
    if root:
        one = one.model_copy(update={"location": one.location.by_name(one.problem.dataset, root)})
    data = loader.dataset(one.location)
    if data.digest != one.problem.digest:
        raise InputError(f"{one.location.dataset} has changed since it was exported; restore it, or export it again.")
    split, truth = one.prepared(loader)
    if one.candidates_digest not in (None, digest_binary(split.candidates)):
        raise InputError(
            f"the noise {one.problem.noise} has changed since it was exported; restore it, or export it again."
        )
    matrices, classes = open_container(path), len(data.label_names)
    if "scores" not in matrices:
        raise InputError(f"{path} has no matrix named scores; save the test rows' scores under that name.")
    test = _answer(path, matrices, "", (len(truth.test_rows), classes))
    has_validation = "validation_scores" in matrices
    validation = _answer(path, matrices, "validation_", (len(split.validation), classes)) if has_validation else None
    budgets = plan.budgets_on(data, one.verdicts)
    if any(budgets) and not has_validation:
        raise InputError(f"{path} has no validation_scores, which verdicts calibrate; add them, or give --verdicts 0.")
    spec = Spec(problem=one.problem, protocol=one.protocol, variant=variant, seed=one.seed, trial=0, parameters={})
    notes = () if "probabilities" in matrices else (_CLIPPED,)
    width = (
        None if isinstance(data.inputs, Images) or one.protocol.text_features else split.inputs(split.fit[:1]).shape[1]
    )
    size = data_size(one.location, data, split, truth, width)
    for budget in budgets:
        scores = Scores.of(split, truth, Predictions(test=test, validation=validation)).checked(budget, one.seed)
        scores = scores.calibrated(has_probabilities="validation_probabilities" in matrices)
        record = Record(
            spec=spec.with_verdicts(budget),
            measured=scores.measure(),
            data=size,
            selection_score=0,
            label_names=data.label_names,
            card=MethodCard(citation=citation, family="external", footnotes=notes),
            cost=Cost(),
            scores_digest=scores.digest,
        )
        yield record, scores


def _answer(path: Path, matrices: Mapping[str, Any], prefix: str, shape: tuple[int, int]) -> Prediction:
    scores = as_finite(matrices[f"{prefix}scores"](), f"{path}: {prefix}scores")
    given = matrices.get(f"{prefix}probabilities")
    probabilities = as_probabilities(given(), f"{path}: {prefix}probabilities") if given else scores.clip(0, 1)
    for matrix in (scores, probabilities):
        if matrix.shape != shape:
            rows = f"give a row for each row of {prefix or 'test_'}features"
            cure = "transpose it" if matrix.shape == shape[::-1] else rows
            raise InputError(f"{path} holds a matrix of shape {matrix.shape}, where {shape} is needed; {cure}.")
    return Prediction(scores, probabilities)


def _manifest(folder: Path) -> Manifest:
    try:
        manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{folder / MANIFEST} is missing or damaged; give a folder from `pmlbench export`.") from error
    if not manifest.problems or manifest.format != Manifest().format:
        raise InputError(f"{folder / MANIFEST} was not written by this pmlbench; upgrade it, or give another folder.")
    return manifest
