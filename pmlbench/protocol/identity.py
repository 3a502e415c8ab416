"""What decides a run's result. Its hash is the run's identity."""

from functools import cached_property
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from pmlbench.digests import digest_json
from pmlbench.hyperparameters import Pooling, Scaling, Track
from pmlbench.text import counted

CORE_VERSION = 1  # raise it whenever a change to the core alters results
ID_LENGTH = 16

Selection = Literal["candidate-val", "clean-val", "test"]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Identified(Stored):
    """A part of a run's identity.

    A field outside `always` joins the identity only where it is not at its default. So a new optional field renames no
    stored run, as long as its default stands for what runs did before it existed.
    """

    always: ClassVar[frozenset[str]]  # the fields of store format 1; never add to them
    for_people: ClassVar[frozenset[str]] = frozenset()  # names, whose content has a digest in another field

    def identity(self) -> dict[str, Any]:
        values = self.model_dump(include=set(self.always)) | self.model_dump(
            exclude_defaults=True, exclude=set(self.always)
        )
        parts = {key: part.identity() for key in values if isinstance(part := getattr(self, key), Identified)}
        return {key: value for key, value in (values | parts).items() if key not in self.for_people}


class Problem(Identified):
    """A column of a table."""

    always = frozenset({"digest", "folds", "noise"})
    for_people = frozenset({"dataset"})

    dataset: str
    digest: str
    folds: int | None  # None where the data's official split is used
    noise: str
    groups: str | None = None  # the digest of the groups of rows that its splits keep together


class Protocol(Identified):
    """What all runs of one table have in common."""

    always = frozenset(
        {
            "track",
            "selection",
            "weights",
            "image_size",
            "pixel_mean",
            "pixel_deviation",
            "grid",
            "scaling",
            "core_version",
        }
    )
    for_people = frozenset({"backbone"})

    track: Track
    selection: Selection
    backbone: str | None = None
    weights: str | None = None
    image_size: int | None = None
    pixel_mean: tuple[float, ...] | None = None
    pixel_deviation: tuple[float, ...] | None = None
    grid: int | None = None
    scaling: Scaling | None = None
    core_version: int = CORE_VERSION
    text_features: str | None = None  # of texts: an encoder's name; None is TF-IDF, so texts and tables share a board
    selection_metric: str = "map"
    refit: bool = False
    pooling: Pooling = "mean"
    verdicts: int = 0  # the most validation candidates whose truth is revealed


class Variant(Identified):
    """A row of a table: a method with named settings."""

    always = frozenset({"name", "method", "version", "settings", "searched", "sweep", "declared_trials"})

    name: str
    method: str
    version: int
    settings: dict[str, Any]  # resolved, before any search; a file stands as its digest
    searched: dict[str, str] = {}  # what later trials draw, and from where
    sweep: dict[str, Any] = {}  # this variant's place in a sweep
    early_trials: tuple[dict[str, Any], ...] = ()  # what the trials after the first try, before any draw
    declared_trials: int | None = None  # of a method that ran outside pmlbench


class Spec(Identified):
    """One trial of one variant on one problem and seed."""

    always = frozenset({"problem", "protocol", "variant", "seed", "trial", "parameters"})

    problem: Problem
    protocol: Protocol
    variant: Variant
    seed: int
    trial: int  # from 0, which is the variant's own settings
    parameters: dict[str, Any]  # as `Variant.settings`, with this trial's draws

    @cached_property
    def id(self) -> str:
        return digest_json(self.identity())[:ID_LENGTH]

    @property
    def budget(self) -> int:
        """The least tuning budget that this run is a part of."""
        return self.variant.declared_trials or self.trial + 1

    @property
    def cell(self) -> str:
        """What is common to all seeds and trials of one variant on one problem."""
        return digest_json([self.problem.identity(), self.protocol.identity(), self.variant.identity()])

    def with_verdicts(self, verdicts: int) -> "Spec":
        return Spec.model_validate(dict(self) | {"protocol": self.protocol.model_copy(update={"verdicts": verdicts})})

    def __str__(self) -> str:
        trial = f", trial {self.trial}" if self.trial else ""
        trial += f", with {counted(self.protocol.verdicts, 'verdict')}" if self.protocol.verdicts else ""
        return f"{self.variant.name} on {self.problem.dataset}, {self.problem.noise}, seed {self.seed}{trial}"
