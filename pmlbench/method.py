"""The interface that every method implements."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, cast, get_type_hints

import numpy as np
from annotated_types import Ge
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pmlbench.arrays import Binary, Floats, as_binary, as_features
from pmlbench.errors import InputError
from pmlbench.hyperparameters import Distribution, Scaling, Track, checked
from pmlbench.metrics.ranking import mean_average_precision
from pmlbench.metrics.thresholded import FIXED_THRESHOLD

# These say how a fit is carried out, not what is fitted. The runner sets them for all methods alike.
EXECUTION_PARAMETERS = frozenset({"random_state", "device", "precision", "compile"})
ACCELERATORS = ("cuda", "mps")
_TAKING_INPUTS = ("fit", "decision_function", "predict_proba", "predict", "score")

Function = TypeVar("Function", bound=Callable[..., Any])


def _with_sklearn_keywords(function: Function) -> Function:
    """Let scikit-learn's `X=` and `y=` stand for a function's first two arguments, whatever their names."""
    names = [
        one.name for one in inspect.signature(function).parameters.values() if one.kind is one.POSITIONAL_OR_KEYWORD
    ]
    aliases = {alias: name for alias, name in zip("Xy", names[1:], strict=False) if alias not in names}

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        renamed = {name: keywords.pop(alias) for alias, name in aliases.items() if alias in keywords}
        return function(*arguments, **renamed, **keywords)

    return cast(Function, call)


@dataclass(frozen=True, kw_only=True)
class Card:
    """What a reader of a table should know about a method."""

    title: str = ""  # the name that a paper prints, such as "PML-NI"
    citation: str = ""
    link: str = ""  # the address of its paper
    bibtex: str = ""
    year: int | None = None
    family: str = ""
    cost: str = ""  # of a fit, in n rows, d features and C labels
    checked: str = ""  # what the implementation was tested against
    differences: tuple[str, ...] = ()  # each way in which it departs from its paper or its authors' code
    reconstruction: bool = False  # built from a description alone, with no code or full text to check
    reference: bool = False  # a floor or a ceiling: tables show it, and it takes no rank
    developed_on: tuple[str, ...] = ()  # data sets whose clean labels shaped it; tables mark its figures on them
    variant_of: str = ""  # the method that this one is with its authors' settings; it runs only when it is named


@dataclass(frozen=True, kw_only=True)
class Pretraining:
    """How a method makes a file that it needs, from runs of its own on data whose truth is known."""

    key: str  # the hyper-parameter that names the file
    dataset: str
    noise: tuple[str, ...]
    settings: Mapping[str, Any]  # of those runs
    # From each run's history, and a description of the runs, to the file's content and a line about it.
    learn: Callable[[Sequence[dict[str, Any]], dict[str, Any]], tuple[bytes, str]]


@dataclass(kw_only=True, eq=False, repr=False)
class Method(ClassifierMixin, BaseEstimator):
    """A scikit-learn estimator that learns from candidate labels.

    A subclass declares its hyper-parameters as typed fields, and writes `fit` and `decision_function`.
    """

    name: ClassVar[str] = ""  # set by `register`
    card: ClassVar[Card] = Card()
    search_space: ClassVar[Mapping[str, Distribution]] = {}
    early_trials: ClassVar[Sequence[Mapping[str, Any]]] = ()  # tried after the defaults, before any draw
    version: ClassVar[int] = 1  # raise it when a change alters results, so that stored runs are not reused
    # Hyper-parameters that came after a release, each with the value that gives the earlier behaviour. At that value,
    # one is left out of a run's identity, and a saved model that lacks it is given that value. Bases' entries are kept.
    added_later: ClassVar[Mapping[str, Any]] = {}
    takes: ClassVar[Literal["features", "tokens"]] = "features"  # "features": rows [n, d] on every track
    accepts_sparse: ClassVar[bool] = False  # whether it is given sparse features as a CSR array, and not made dense
    # The kinds of GPU that it computes on, among ACCELERATORS. On any other, the runner gives it the CPU. A plugin that
    # does not say gets every kind if its files name `device`, or import a library that may use a GPU.
    accelerators: ClassVar[tuple[str, ...]] = ()
    authors_scaling: ClassVar[Scaling | None] = None  # of a table, in place of --scaling; every table then says so
    pretraining: ClassVar[Pretraining | None] = None  # carried out for a suite with `calibrate`

    random_state: Annotated[int, Ge(0)] | None = None
    device: str = "auto"

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A dataclass would silently ignore a new default that does not repeat the field's type.
        inherited = get_type_hints(cls, include_extras=True)
        redefined = {name: inherited[name] for name in cls.__dataclass_fields__ if name in vars(cls)}
        written = inspect.get_annotations(cls)
        cls.__annotations__ = redefined | written
        if {"fit", "decision_function", "predict_proba"} & vars(cls).keys() and "accepts_sparse" not in vars(cls):
            cls.accepts_sparse = False  # what holds for a base class's code need not hold for this one's
        cls.added_later = {
            key: value for base in cls.__mro__[::-1] for key, value in vars(base).get("added_later", {}).items()
        }
        for name in _TAKING_INPUTS:
            if inspect.isfunction(vars(cls).get(name)):
                setattr(cls, name, _with_sklearn_keywords(vars(cls)[name]))
        dataclass(cls, kw_only=True, eq=False, repr=False)
        cls.__annotations__ = written

    def fit(self, features: Any, candidates: Any) -> Self:
        """Learn from features [n, d] and candidates [n, C].

        The runner also passes each of these keywords that the signature names: `monitor`, `label_names`, `groups` [n]
        where some rows belong together, `verdicts` under --verdicts and, to an oracle without those, clean `labels`.
        """
        raise NotImplementedError(f"{type(self).__name__} must write `fit`.")

    def decision_function(self, features: Any) -> Floats:
        """Return scores [n, C]: real numbers that rank."""
        raise NotImplementedError(f"{type(self).__name__} must write `decision_function`.")

    def to_probabilities(self, scores: Floats) -> Floats:
        """Map scores to [0, 1]. Clipping suits a regression on the candidates."""
        return np.clip(scores, 0, 1)

    @_with_sklearn_keywords
    def predict_proba(self, features: Any) -> Floats:
        """Return probabilities [n, C]."""
        return self.to_probabilities(self.decision_function(features))

    @_with_sklearn_keywords
    def predict(self, features: Any) -> Binary:
        """Return 1 where the probability is at least 0.5, else 0."""
        return (self.predict_proba(features) >= FIXED_THRESHOLD).astype(np.int32)

    @_with_sklearn_keywords
    def score(self, features: Any, candidates: Any) -> float:
        """Return the mAP against `candidates`."""
        return mean_average_precision(as_binary(candidates, "candidates"), self.decision_function(features))

    def log(self, **values: Any) -> None:
        """Add an entry, such as `objective=0.31`, to `history_` and so to the run's history."""
        entry = {key: value.tolist() if hasattr(value, "tolist") else value for key, value in values.items()}
        self.__dict__.setdefault("history_", []).append(entry)

    @classmethod
    def summary(cls) -> str:
        """Return the first paragraph of the class's own docstring."""
        text = "" if (cls.__doc__ or "").startswith(f"{cls.__name__}(") else cls.__doc__  # not a dataclass's filler
        return " ".join(inspect.cleandoc(text or "").split("\n\n")[0].split())

    @classmethod
    def track_settings(cls, track: Track) -> dict[str, Any]:
        """Return the hyper-parameters that the runner gives on `track` in place of the defaults."""
        # It has scaled a table as --scaling asks, and a method must not undo that choice.
        return {"standardize": False} if track == "tabular" and "standardize" in cls.__dataclass_fields__ else {}

    @classmethod
    def size_settings(cls, rows: int, features: int) -> dict[str, Any]:
        """Return the hyper-parameters that the runner gives on a data set of this size. Images have 0 features."""
        return {}

    @classmethod
    def family_settings(cls, family: str) -> dict[str, Any]:
        """Return the hyper-parameters that the runner gives on a named data set of this family.

        A set with no family goes by its name, and a file by "".
        """
        return {}

    @property
    def is_oracle(self) -> bool:
        """Whether these settings need clean training labels. An oracle is marked, and takes no rank."""
        return False

    def declines(self, rows: int, features: int, labels: int) -> str | None:
        """Return why a problem of this size is too large, if it is. The run is then not trained, and tables say so."""
        return None

    def footnotes(self) -> list[str]:
        """Return what every table must say beside a result of these settings."""
        return []

    def files(self) -> dict[str, Path]:
        """Return the files that `fit` loads, by hyper-parameter. Their content joins a run's identity."""
        return {}

    def resolve(self, track: Track) -> dict[str, Any]:
        """Return the checked hyper-parameters. Extend it to fill in "auto", or to refuse a combination."""
        return checked(type(self), self.name or type(self).__name__, self.get_params(deep=False))

    def begin_fit(self, features: Any, candidates: Any) -> tuple[Any, Binary]:
        """Check the hyper-parameters and the arguments of `fit`, and return the latter as arrays.

        They are dense, unless the features came sparse and the class has `accepts_sparse`.
        """
        self.resolve("tabular")
        self._keep_names(features, candidates)
        features = as_features(features, keep_sparse=self.accepts_sparse)
        self.n_features_in_: int = features.shape[1]
        candidates = self._accept_candidates(features.shape[0], candidates)
        self._refuse_if_declined(features.shape[0], features.shape[1], candidates.shape[1])
        return features, candidates

    def _refuse_if_declined(self, rows: int, features: int, labels: int) -> None:
        if reason := self.declines(rows, features, labels):
            raise InputError(f"{self.name} declines this problem: {reason}")

    def check_features(self, features: Any) -> Any:
        """Check the argument of `decision_function` against what `begin_fit` saw."""
        check_is_fitted(self)
        self._check_names(features)
        features = as_features(features, keep_sparse=self.accepts_sparse)
        if features.shape[1] != self.n_features_in_:
            raise InputError(
                f"features have {features.shape[1]} columns, but the method was fitted on "
                f"{self.n_features_in_}; give the same columns."
            )
        return features

    def _keep_names(self, features: Any, candidates: Any) -> None:
        """Keep the columns of data frames, by which a saved model reads a file and names what it predicts."""
        for key, frame in (("feature_names_in_", features), ("label_names_", candidates)):
            self.__dict__.pop(key, None)
            if (names := tuple(getattr(frame, "columns", ()))) and all(isinstance(name, str) for name in names):
                setattr(self, key, names if frame is candidates else np.array(names, object))

    def _check_names(self, features: Any) -> None:
        """Refuse a data frame whose columns are not those of the frame that was fitted, in their order."""
        found, fitted = getattr(features, "columns", ()), getattr(self, "feature_names_in_", ())
        for number, (name, expected) in enumerate(zip(found, fitted, strict=False), 1):
            if isinstance(name, str) and name != expected:
                raise InputError(
                    f'column {number} is "{name}", but the method was fitted with "{expected}" there; '
                    "give the columns in the order of its feature_names_in_."
                )

    def _accept_candidates(self, rows: int, candidates: Any) -> Binary:
        candidates = as_binary(candidates, "candidates")
        if len(candidates) != rows:
            raise InputError(
                f"there are {rows} input rows, but candidates have shape {candidates.shape}; "
                "give one row of candidates an instance."
            )
        self.classes_ = np.arange(candidates.shape[1])
        self.history_: list[dict[str, Any]] = []
        return candidates

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        tags.input_tags.sparse = True
        return tags


def settable_keys(method: type[Method]) -> list[str]:
    """Return the hyper-parameters that a suite may set: all but those that the runner gives every method alike."""
    return [item.name for item in fields(method) if item.name not in EXECUTION_PARAMETERS]


def asks_for_verdicts(method: type[Method]) -> bool:
    """Return whether `fit` names `verdicts`, or may pass them on through `**keywords` to a base class's that does."""
    for fit in (vars(base)["fit"] for base in method.__mro__ if "fit" in vars(base)):
        named = inspect.signature(fit).parameters
        if "verdicts" in named or not any(one.kind is one.VAR_KEYWORD for one in named.values()):
            return "verdicts" in named
    return False


def fit_method(method: Method, inputs: Any, candidates: Binary, labels: Binary | None, **keywords: Any) -> None:
    """Fit with those of the `keywords` that the method takes. Only an oracle is given the labels.

    An oracle that asks for `verdicts` gets those in place of the labels, and so is no oracle in that fit.
    """
    if (verdicts := keywords.pop("verdicts", None)) is not None and asks_for_verdicts(type(method)):
        keywords["verdicts"] = verdicts
    elif method.is_oracle:
        keywords["labels"] = labels
    named = inspect.signature(method.fit).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in named.values())
    method.fit(inputs, candidates, **{key: value for key, value in keywords.items() if takes_any or key in named})
