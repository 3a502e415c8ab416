"""The names that a paper prints for methods, data sets, noise, backbones and metrics."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from pmlbench.errors import unknown_name
from pmlbench.report.board import Row, Table
from pmlbench.report.datasets import datasets_of
from pmlbench.report.metrics import METRICS, Metric
from pmlbench.store.titles import format_1_title

_NOISE = {  # how it is printed, and what that means
    "extra": ("r = {}", "r is the number of false labels added to each instance"),
    "uniform": ("ρ = {}", "ρ is the probability that an absent label becomes a candidate"),
    "candidates": ("K = {}", "K is the number of candidates up to which false labels fill each instance"),
    "cooccurrence": (
        "co-occurrence {}",
        "“co-occurrence” turns the given share of absent labels into candidates, preferring those that go with the "
        "true ones",
    ),
    "instance": (
        "instance {}",
        "“instance” turns the given share of absent labels into candidates, preferring those that a ridge model "
        "scores high",
    ),
    "per-label": ("per-label {}", "“per-label” gives each label a noise rate of its own, within 0.15 of the one given"),
    "percent": ("{}%", "a percentage counts the false labels of an instance, as a share of its true ones"),
    "svm": ("SVM {}%", "“SVM” adds the given percentage of an instance's true labels, taking a linear SVM's likeliest"),
    "given": ("real", "“real” stands for the candidates that the data set came with"),
    "none": ("clean", "“clean” adds no false label"),
}
_OURS = " (ours)"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


class Names:
    """Display names. `chosen` outranks the cards; its keys are names as the commands take them."""

    def __init__(self, tables: Sequence[Table], ours: str | None, chosen: Mapping[str, str]) -> None:
        rows = {row.label: row for table in tables for row in (*table.rows, *table.swept)}
        noises = {column.noise for table in tables for column in table.columns}
        datasets = {column.dataset: "" for table in tables for column in table.columns}
        datasets |= {dataset.name: dataset.source.title for table in tables for dataset in datasets_of(table)}
        backbones = {name: _backbone_title(name) for table in tables if (name := table.protocol.backbone)}
        self._datasets = set(datasets)
        self._methods = _distinct({label: _title(row, ours) for label, row in rows.items()})
        self._others = _distinct(backbones) | _distinct(datasets) | {noise: _noise_name(noise) for noise in noises}
        known = {key.lower(): key for key in (*self._methods, *self._others, *METRICS)}
        self._chosen = {}
        for key, text in chosen.items():
            key, text = _split_at_known_key(f"{key}={text}", known)
            self._chosen[key] = text

    def noise_meanings(self, table: Table) -> list[str]:
        kinds = sorted({column.noise.partition(":")[0] for column in table.columns if column.noise not in self._chosen})
        return [_NOISE[kind][1] for kind in kinds if kind in _NOISE]

    def method(self, row: Row) -> str:
        return self._chosen.get(row.label, self._methods[row.label])

    def in_text(self, row: Row) -> str:
        """Return a method's name as it stands inside a sentence."""
        name = self.method(row)
        return "our method" if name == "Ours" else name.removesuffix(_OURS)

    def setting(self, name: str) -> str:
        """Return the name of a data set, a noise or a backbone."""
        return self._chosen.get(name, self._others[name])

    def in_words(self, text: str) -> str:
        """Put the printed names of data sets into a sentence that was written for a board."""
        keys = "|".join(map(re.escape, sorted(self._datasets, key=len, reverse=True)))
        return re.sub(rf"(?<![\w-])({keys})(?![\w-])", lambda found: self.setting(found[0]), text)

    def metric(self, metric: Metric) -> str:
        """A threshold that the metric's key does not name is left to the caption."""
        title = metric.title.partition(" at ")[0] if has_threshold(metric) else metric.title
        return self._chosen.get(metric.key, "Average precision" if metric.key == "instance_ap" else title)

    def metric_in_text(self, metric: Metric) -> str:
        name = self.metric(metric)
        is_word = re.match("(?!Hamming|Brier)[A-Z][a-z]", name) and metric.key not in self._chosen
        return name[0].lower() + name[1:] if is_word else name


def has_threshold(metric: Metric) -> bool:
    """Whether the metric takes the threshold that its table allows."""
    return f"{metric.key}_calibrated" in METRICS


def _backbone_title(name: str) -> str:
    """Leave out the tag of timm's weights."""
    architecture = name.partition(".")[0]
    if found := re.fullmatch(r"vit_(small|base|large|giant)_patch14_dinov2", architecture):
        return f"DINOv2-{found[1][0].upper()}"
    return re.sub(r"^resnet(\d+)$", r"ResNet-\1", architecture)


def _title(row: Row, ours: str | None) -> str:
    title = (row.card.title or format_1_title(row.label, row.records)) if row.label == row.variant.method else ""
    if row.label.lower() == (ours or "").lower():
        return title + _OURS if title else "Ours"
    return title


def _distinct(titles: dict[str, str]) -> dict[str, str]:
    """A name with no title, or with one that another name has too, stays as it is."""
    uses = Counter(titles.values())
    return {name: title if title and uses[title] == 1 else name for name, title in titles.items()}


def _noise_name(noise: str) -> str:
    kind, _, amount = noise.partition(":")
    return _NOISE[kind][0].format(amount) if kind in _NOISE else f"{kind} {amount}".strip()


def _split_at_known_key(assignment: str, known: dict[str, str]) -> tuple[str, str]:
    """Both sides of KEY=TEXT may hold an equals sign, as in `bce (lr=0.1)=BCE` and `extra:1=r = 1`."""
    parts = assignment.split("=")
    for end in range(len(parts) - 1, 0, -1):
        if key := known.get("=".join(parts[:end]).strip().lower()):
            return key, "=".join(parts[end:]).strip()
    cure = "name a method, data set, noise, backbone or metric of these runs"
    raise unknown_name("name", parts[0].strip(), known.values(), otherwise=cure)
