"""The promises that the benchmark relies on, each as a small check that says how to keep it."""

import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, get_args

import numpy as np
from sklearn.base import clone

import pmlbench
from pmlbench.arrays import Binary, Floats
from pmlbench.authoring.placement import StrayTensorError, step_on_meta
from pmlbench.declarations import DeclarationError
from pmlbench.deep.checkpoints import pack, unpack
from pmlbench.deep.inputs import as_inputs
from pmlbench.deep.method import DeepMethod
from pmlbench.errors import InputError
from pmlbench.hyperparameters import Track
from pmlbench.method import Method, asks_for_verdicts, fit_method
from pmlbench.metrics.ranking import mean_average_precision
from pmlbench.models.saving import save
from pmlbench.monitor import Monitor
from pmlbench.registry import create, methods
from pmlbench.runner.accelerators import accelerators_of, declares_accelerators
from pmlbench.runner.variants import Configuration
from pmlbench.verdicts import Verdicts

LABEL_NAMES = ("person", "dog", "dining table", "car")
_FEW_ROWS, _TRAINING_ROWS, _TEST_ROWS, _CHECKED_ROWS, _FEATURES = 70, 600, 200, 30, 8
_LEAST_GAIN = 0.2  # in mAP over chance, on a problem that a linear model solves
_ABSENT_GPU = "cuda:99"


@dataclass(frozen=True)
class Finding:
    check: str
    state: Literal["ok", "warning", "FAILED", "skipped"]
    advice: str = ""


class _Subject:
    """A method, and a small problem to try it on."""

    def __init__(self, name: str, label_names: Sequence[str]) -> None:
        self.name, self.is_deep = name, issubclass(methods.get(name), DeepMethod)
        self.takes_verdicts = asks_for_verdicts(methods.get(name))
        self.label_names, self.classes = tuple(label_names), len(label_names)
        draws = np.random.default_rng(0)
        self.features = draws.normal(size=(_TRAINING_ROWS + _TEST_ROWS, _FEATURES)).astype(np.float32)
        self.labels = (self.features @ draws.normal(size=(_FEATURES, self.classes)) > 1.5).astype(np.int32)
        self.candidates = pmlbench.add_noise(self.labels, "uniform:0.2")
        self.probe = self.features[-_TEST_ROWS:]

    def create(self, epochs: int = 2) -> Any:
        return create(self.name, random_state=0, device="cpu", **({"epochs": epochs} if self.is_deep else {}))

    def fit(self, method: Method, rows: int = _FEW_ROWS, **offered: Any) -> Any:
        return self.fit_on(method, self.features[:rows].copy(), self.candidates[:rows].copy(), **offered)

    def fit_on(self, method: Method, inputs: Any, candidates: Binary, **offered: Any) -> Any:
        labels = self.labels[: len(candidates)] * candidates
        fit_method(method, inputs, candidates, labels, label_names=self.label_names, **offered)
        return method

    def verdicts(self) -> Verdicts:
        """Return the truth about rows after the few that are fitted. As in a run, the last row is checked in part."""
        rows = slice(_FEW_ROWS, _FEW_ROWS + _CHECKED_ROWS)
        truth = np.where(self.candidates[rows], self.labels[rows], np.nan)
        truth[-1, self.classes // 2 :] = np.nan
        return Verdicts(features=self.features[rows].copy(), candidates=self.candidates[rows].copy(), truth=truth)

    def scores_of(self, method: Method, rows: Any = slice(None)) -> Floats:
        return np.asarray(method.decision_function(self.probe[rows].copy()))

    @cached_property
    def fitted(self) -> Any:
        return self.fit(self.create())

    @cached_property
    def waits(self) -> list[str]:
        # Its hooks may read what its own `fit` kept of the verdicts.
        method = self.fit(self.create(1), verdicts=self.verdicts()) if self.takes_verdicts else self.create()
        return step_on_meta(method, as_inputs(self.features), self.candidates, self.labels, self.label_names)


def _hooks(subject: _Subject) -> None:
    """Call the hooks that a run calls around the fit. One that returns the wrong type raises."""
    for track in get_args(Track):
        try:
            Configuration(subject.name, methods.get(subject.name)).variant(track)
        except DeclarationError:
            raise
        except InputError:  # a method may refuse a track
            continue
    subject.create().declines(_FEW_ROWS, _FEATURES, subject.classes)
    with suppress(AttributeError):  # a run asks after the fit
        subject.create().footnotes()


def _scheduling(subject: _Subject) -> str | None:
    kind = methods.get(subject.name)
    if declares_accelerators(kind):
        return None
    try:
        subject.scores_of(subject.fit(subject.create().set_params(device=_ABSENT_GPU)))
    except Exception:  # each library has its own error for that
        missed = 'its runs get no GPU, though it asks for self.device; set accelerators = ("cuda", "mps").'
        return None if accelerators_of(kind) else missed
    wasted = 'its runs hold a GPU, but it never uses self.device; set accelerators = (), or ("cuda",) if it needs one.'
    return wasted if accelerators_of(kind) else None


def _shapes(subject: _Subject) -> str | None:
    expected = len(subject.probe), subject.classes
    for name in ("decision_function", "predict_proba", "predict"):
        result = getattr(subject.fitted, name)(subject.probe.copy())
        if not isinstance(result, np.ndarray) or result.shape != expected:
            found = f"shape {result.shape}" if isinstance(result, np.ndarray) else f"a {type(result).__name__}"
            return f"{name} gave {found}; return a NumPy array {expected}, a row an instance and a column a label."
    if subject.fitted.takes == "tokens":
        tokens, method = subject.features[:_FEW_ROWS].reshape(_FEW_ROWS, 2, -1), subject.create(1)
        subject.fit_on(method, tokens, subject.candidates[:_FEW_ROWS])
        if method.decision_function(tokens).shape != (_FEW_ROWS, subject.classes):
            return "on tokens [n, T, F] its scores are not [n, C]; pool over T in the head."
    return None


def _finite_scores(subject: _Subject) -> str | None:
    features, candidates = subject.features[:_FEW_ROWS].copy(), subject.candidates[:_FEW_ROWS].copy()
    features[:, 0], candidates[:, 0], candidates[0] = 1, 0, 0
    method = subject.fit_on(subject.create(), features, candidates)
    if not np.isfinite(subject.scores_of(subject.fitted)).all():
        return "a score is NaN or infinite; guard each division and logarithm."
    if not np.isfinite(subject.scores_of(method)).all():
        return "a constant feature, or a label or row with no candidate, gives NaN or infinity; guard each division."
    return None


def _probabilities(subject: _Subject) -> str | None:
    probabilities = subject.fitted.predict_proba(subject.probe.copy())
    if not ((probabilities >= 0) & (probabilities <= 1)).all():
        return "predict_proba leaves [0, 1]; write to_probabilities with a sigmoid or a clip."
    return None


def _same_seed(subject: _Subject) -> str | None:
    if not np.array_equal(subject.scores_of(subject.fitted), subject.scores_of(subject.fit(subject.create()))):
        return "two fits with one seed differ; draw every random number from a generator seeded by self.random_state."
    return None


def _inputs_unchanged(subject: _Subject) -> str | None:
    for kind in (np.float32, np.float64):
        features, candidates = subject.features[:_FEW_ROWS].astype(kind), subject.candidates[:_FEW_ROWS].copy()
        subject.fit_on(subject.create(1), features, candidates).decision_function(features)
        if (features != subject.features[:_FEW_ROWS]).any() or (candidates != subject.candidates[:_FEW_ROWS]).any():
            return "it changed the arrays that it was given; copy them before any operation in place."
    return None


def _clone(subject: _Subject) -> str | None:
    advice = "keep hyper-parameters as typed fields, never assign to them, and end fitted names with an underscore."
    try:
        twin = clone(subject.fitted)
    except (RuntimeError, TypeError):
        return f"scikit-learn cannot clone it; {advice}"
    if repr(twin.get_params()) != repr(subject.create().get_params()):
        return f"fitting changed its hyper-parameters; {advice}"
    return None


def _batch_independence(subject: _Subject) -> str | None:
    together = subject.scores_of(subject.fitted)
    for rows in ([0], [7, 3, 5]):
        if not np.allclose(subject.scores_of(subject.fitted, rows), together[rows], rtol=1e-3, atol=1e-4):
            return "a row's scores depend on the rows beside it; scale by figures kept from `fit`, and draw nothing."
    return None


def _verdicts(subject: _Subject) -> str | None:
    def scores(verdicts: Verdicts) -> Floats:
        return subject.scores_of(subject.fit(subject.create(), verdicts=verdicts))

    intact, given = subject.verdicts(), subject.verdicts()
    if not np.isfinite(first := scores(given)).all():
        return "with verdicts, a score is NaN or infinite; their truth is NaN wherever nothing was checked."
    if not all(np.array_equal(value, vars(intact)[key], equal_nan=True) for key, value in vars(given).items()):
        return "it changed the verdicts that it was given; copy them before any operation in place."
    if not np.array_equal(first, scores(subject.verdicts())):
        return "two fits with one seed and the same verdicts differ; seed every draw by self.random_state."
    row = np.flatnonzero(intact.candidates.any(axis=1))[:1]
    for truth in (0, 1):
        only = np.full((1, subject.classes), np.nan)
        only[0, intact.candidates[row].argmax()] = truth
        if not np.isfinite(
            scores(Verdicts(features=intact.features[row], candidates=intact.candidates[row], truth=only))
        ).all():
            return "a single verdict gives NaN or infinity; a label may have none, and all may agree, so add a prior."
    return None


def _use_of_verdicts(subject: _Subject) -> str | None:
    given = subject.verdicts()
    opposite = replace(subject.verdicts(), truth=1 - given.truth)
    first, second = (subject.fit(subject.create(), verdicts=one) for one in (given, opposite))
    if all(
        np.array_equal(*(getattr(method, name)(subject.probe.copy()) for method in (first, second)))
        for name in ("decision_function", "predict_proba")
    ):
        return "opposite verdicts give the same predictions; read verdicts.truth, or take the keyword out of `fit`."
    return None


def _placement(subject: _Subject) -> str | None:
    try:
        _ = subject.waits
    except StrayTensorError as error:
        return f"{error}{_place(error)}; keep it in self.state_, or make it with device=output.logits.device."
    return None


def _synchronisation(subject: _Subject) -> str | None:
    if subject.waits:
        return f"a step {' and '.join(subject.waits)}, which stalls a GPU; use weights or torch.where instead."
    return None


class Recorder(Monitor):
    """Keeps every checkpoint. Its score always rises, so that the last epoch decides the result."""

    def __init__(self, checkpoints: list[bytes]) -> None:
        self.checkpoints = checkpoints

    def score(self, predict: Callable[[Any], Floats]) -> float:
        return float(len(self.checkpoints))

    def save(self, checkpoint: dict[str, Any], *, end_of_first_phase: bool) -> None:
        self.checkpoints.append(pack(checkpoint))

    def load(self) -> dict[str, Any] | None:
        return unpack(self.checkpoints[-1]) if self.checkpoints else None


def _resuming(subject: _Subject) -> str | None:
    whole = Recorder([])
    expected = subject.scores_of(subject.fit(subject.create(), monitor=whole))
    for epochs in range(1, len(whole.checkpoints)):
        resumed = subject.fit(subject.create(), monitor=Recorder(whole.checkpoints[:epochs]))
        if not np.array_equal(subject.scores_of(resumed), expected):
            return f"a fit resumed after epoch {epochs} ends elsewhere; keep all that changes in self.state_."
    return None


def _saving(subject: _Subject) -> str | None:
    with TemporaryDirectory() as folder:
        try:
            save(subject.fitted, Path(folder, "model"))
        except InputError as error:
            return f"it can be benchmarked, but not saved: {error}"
    return None


def _learning(subject: _Subject) -> str | None:
    labels = subject.labels[-_TEST_ROWS:]
    score = mean_average_precision(labels, subject.scores_of(subject.fit(subject.create(15), _TRAINING_ROWS)))
    if score < labels.mean() + _LEAST_GAIN:
        return (
            f"its mAP on an easy problem is {100 * score:.0f}, and chance is {100 * labels.mean():.0f}; "
            "check the sign of the loss and of the scores, and that gradients reach the model."
        )
    return None


_CHECKS: dict[str, Callable[[_Subject], str | None]] = {
    "hooks": _hooks,
    "shapes": _shapes,
    "finite scores": _finite_scores,
    "probabilities in range": _probabilities,
    "same seed, same result": _same_seed,
    "inputs unchanged": _inputs_unchanged,
    "clone": _clone,
    "batch independence": _batch_independence,
    "verdicts": _verdicts,
    "use of verdicts": _use_of_verdicts,
    "device placement": _placement,
    "scheduling": _scheduling,
    "no host synchronisation": _synchronisation,
    "resuming": _resuming,
    "saving": _saving,
    "learning": _learning,
}


_WARNINGS = (_synchronisation, _scheduling, _saving, _use_of_verdicts)


def check_method(name: str, label_names: Sequence[str] = LABEL_NAMES) -> Iterator[Finding]:
    """Try a method on made-up rows, with a label for each of the names."""
    subject, failed = _Subject(name, label_names), set[object]()
    for title, check in _CHECKS.items():
        if check in (_verdicts, _use_of_verdicts) and (not subject.takes_verdicts or _verdicts in failed):
            continue
        if check in (_placement, _synchronisation, _resuming) and not subject.is_deep:
            yield Finding(title, "skipped", "it concerns deep methods only.")
        elif check is _learning and subject.create().card.reference and not subject.create().is_oracle:
            yield Finding(title, "skipped", "a floor is not meant to learn.")
        elif failed & {_hooks, _shapes} or (check is _synchronisation and _placement in failed):
            yield Finding(title, "skipped", "an earlier check must pass first.")
        elif advice := _advice(check, subject):
            failed.add(check)
            yield Finding(title, "warning" if check in _WARNINGS else "FAILED", advice)
        elif check not in (_hooks, _scheduling):  # most methods declare nothing, so these speak only of a fault
            yield Finding(title, "ok")


def _advice(check: Callable[[_Subject], str | None], subject: _Subject) -> str | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # two epochs on seventy rows give cause for many
        try:
            return check(subject)
        except DeclarationError as error:
            return str(error)
        except Exception as error:  # the author's code may raise anything
            return f"it raised {type(error).__name__}{_place(error)} ({error}); correct that first."


def _place(error: Exception) -> str:
    """Name the last line of the author's own code that an error passed through."""
    ours = str(Path(pmlbench.__file__).parent)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(ours) and "site-packages" not in frame.filename
    ]
    return f" in {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
