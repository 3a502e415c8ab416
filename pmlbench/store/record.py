"""What is kept of a run. A record holds all that a report needs, so a board renders without the score files."""

from typing import Any

from pmlbench.problem.ref import DataRef
from pmlbench.protocol.identity import Spec, Stored

FORMAT = 3
SHORT_DIGEST = 16  # characters of the scores' digest that an abridged record keeps


class Entry(Stored):
    """A run that has been planned."""

    format: int = FORMAT
    spec: Spec


class Failure(Entry):
    cause: str
    declined: bool = False  # the method refused the problem's size before training, which is no fault


class MethodCard(Stored):
    summary: str = ""
    title: str = ""
    citation: str = ""
    link: str = ""
    bibtex: str = ""
    year: int | None = None
    family: str = ""
    cost: str = ""
    checked: str = ""
    differences: tuple[str, ...] = ()
    reconstruction: bool = False
    reference: bool = False
    developed_on: tuple[str, ...] = ()
    variant_of: str = ""
    oracle: bool = False
    footnotes: tuple[str, ...] = ()


class Rows(Stored):
    fit: int
    validation: int
    test: int


class DataSize(Stored):
    """A data set's characteristics, as a paper lists them."""

    rows: int
    features: int | None  # None for images
    true_a_row: float | None  # among the training rows
    candidates_a_row: float
    true_outside: float | None = None  # the share of the training rows' true labels that are no candidates
    family: str = ""  # these two are a named data set's
    caveats: tuple[str, ...] = ()


class Bins(Stored):
    """Pairs by their probability, in 20 bins of equal width."""

    pairs: tuple[int, ...]
    positives: tuple[int, ...]
    sums: tuple[float, ...]


class Measurements(Stored):
    """The figures that the score file gives."""

    rows: Rows
    candidates_digest: str  # of all training rows, the held-out ones too
    noise_rate: float | None  # the share of their absent labels that are candidates; None without clean labels
    metrics: dict[str, float]
    class_ap: tuple[float | None, ...]  # None for a class with no positive test instance
    reliability: Bins  # test pairs, and the sums of their probabilities
    checked: int = 0  # the candidates that have a verdict


class Weighting(Stored):
    """The training candidates when a method first weighed them."""

    metrics: dict[str, float]
    bins: Bins  # by confidence: the candidates, the true ones, and the sums of their weights


class Cost(Stored):
    seconds: float | None = None  # of the fit, with any shared or resumed part
    samples_per_second: float | None = None  # in training passes
    peak_memory: int | None = None  # bytes that the run added to its process; in format 1, those of the whole process
    peak_gpu_memory: int | None = None


class Origin(Stored):
    """How a run was asked for, beyond its `Spec`. Files go by their names alone, as records are published."""

    data: DataRef
    pool: bool = False
    settings: dict[str, str] = {}  # the hyper-parameters that were fixed, as --set takes them
    plugins: tuple[str, ...] = ()


class Record(Entry):
    """A finished run."""

    measured: Measurements
    data: DataSize | None = None  # format 1 has none
    selection_score: float  # higher is better, so a loss is negated
    selected_phase: str | None = None
    selected_epoch: int | None = None
    fitted_on_verdicts: bool = False  # if not, the runs of all budgets of verdicts share one fit, and its cost
    weighting: Weighting | None = None
    curves: dict[str, tuple[float, ...]] = {}  # a value an epoch, or an objective a check
    scaling: str | None = None  # what a table's features got, "auto" being settled
    label_names: tuple[str, ...]
    card: MethodCard
    warnings: tuple[str, ...] = ()
    cost: Cost
    environment: dict[str, Any] = {}  # device, precision, threads and library versions
    origin: Origin | None = None  # None for a method that ran outside pmlbench
    arguments: tuple[str, ...] = ()  # of `pmlbench run`, without seeds and trials; for people, and never read
    source_digest: str = ""
    from_plugin: bool = False  # whose source digest stands in for a declared version
    kept_for_source: str | None = None  # a later source for which --keep-stale accepted this run
    scores_digest: str

    def has_scores(self, digest: str) -> bool:
        """Either digest may be an abridged record's. Two whole ones must be equal."""
        shorter, longer = sorted((self.scores_digest, digest), key=len)
        return shorter in (longer, longer[:SHORT_DIGEST])

    @property
    def has_outdated_calibration(self) -> bool:
        """Format 2 mapped every method's scores, and assumed noise where validation could not tell."""
        return self.format == 2 and "calibrated_ece" in self.measured.metrics

    @property
    def metrics(self) -> dict[str, float]:
        return self.measured.metrics | (self.weighting.metrics if self.weighting else {})
