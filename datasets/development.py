"""The development sets, on which defaults are chosen. Each is a small cut of a named set's training rows."""

from typing import Any, ClassVar

import numpy as np

from pmlbench.arrays import Indices
from pmlbench.data.dataset import Dataset
from pmlbench.data.images import ImageFiles
from pmlbench.data.sources import DataOptions, Source, register_dataset, sources
from pmlbench.data.texts import Texts
from pmlbench.errors import InputError

SCORED_ROWS, MOST_FEATURES = 1000, 900


class _AsWhole:
    """An attribute of a cut that is the whole set's. It is looked up when read, as that set may be registered later."""

    def __set_name__(self, _: type, key: str) -> None:
        self.key = key

    def __get__(self, _: object, cut: Any) -> Any:
        value = getattr(sources.get(cut.whole), self.key)
        return cut.whole if self.key == "family" and not value else value


class _Cut(Source):
    """Made on loading, from the files of the named set `whole`."""

    whole: ClassVar[str]
    training_rows: ClassVar[int] = 600  # about as many as the classic tables have
    kept_labels: ClassVar[slice] = slice(None)  # counted from the most frequent
    keeps_unlabelled: ClassVar[bool] = False
    rule = (
        "The whole set's training rows that have a kept label are shuffled. The first train, and up to "
        f"{SCORED_ROWS:,} more are scored. A table keeps the {MOST_FEATURES} features that are least often zero."
    )
    caveats = ("Defaults were chosen on the development sets, so scores on them are a little too high.",)
    domain, citation, bibtex, licence = _AsWhole(), _AsWhole(), _AsWhole(), _AsWhole()
    family = _AsWhole()  # or the whole set's name, if it has none
    obtaining = "it is cut from the set that `pmlbench datasets` names for it, so download that set"
    yields_to_path = True

    def load(self, options: DataOptions) -> Dataset:
        data = sources.get(self.whole)().load(DataOptions(root=options.root))
        if data.obstacles:
            raise InputError(data.obstacles[0])
        training = np.setdiff1d(np.arange(len(data)), [] if data.test_rows is None else data.test_rows)
        labels = np.asarray(data.labels)
        columns = _largest_first(labels[training].sum(axis=0))[self.kept_labels]
        kept = training[labels[training][:, columns].any(axis=1) | self.keeps_unlabelled]
        rows = np.random.default_rng(0).permutation(kept)[: self.training_rows + SCORED_ROWS]
        if len(rows) <= self.training_rows:
            raise InputError(f"{self.whole} has too few training rows for {self.name}; restore its official files.")
        return Dataset(
            name=self.name,
            inputs=_cut_inputs(data.inputs, rows, training),
            label_names=tuple(data.label_names[column] for column in columns),
            labels=labels[rows][:, columns],
            candidates=None if data.candidates is None else data.candidates[rows][:, columns],
            test_rows=np.arange(self.training_rows, len(rows)),
            problems=data.problems,
        )

    def whereabouts(self, options: DataOptions) -> str:
        return sources.get(self.whole)().whereabouts(options)


def _largest_first(counts: Any) -> Indices:
    return np.argsort(-counts, kind="stable")


def _cut_inputs(inputs: Any, rows: Indices, training: Indices) -> Any:
    if isinstance(inputs, ImageFiles):
        return ImageFiles([inputs.paths[row] for row in rows])
    if isinstance(inputs, Texts):
        return Texts(tuple(inputs[rows]))
    return inputs[rows][:, _largest_first((inputs[training] != 0).sum(axis=0))[:MOST_FEATURES]]


@register_dataset("dev-bibtex")
class DevBibtex(_Cut):
    """A development set: 1,600 rows of bibtex, with every second of its 48 commonest tags."""

    title = "Bibtex-dev"
    whole, kept_labels = "bibtex", slice(0, 48, 2)


@register_dataset("dev-arts")
class DevArts(_Cut):
    """A development set: 1,600 rows of arts, with its 20 commonest categories."""

    title = "Arts-dev"
    whole, kept_labels = "arts", slice(20)


@register_dataset("dev-education")
class DevEducation(_Cut):
    """A development set: 1,600 rows of education, with its 16 commonest categories."""

    title = "Education-dev"
    whole, kept_labels = "education", slice(16)


@register_dataset("dev-corel5k")
class DevCorel5k(_Cut):
    """A development set: 1,600 rows of corel5k, with every second of its 32 commonest words."""

    title = "Corel5k-dev"
    whole, kept_labels = "corel5k", slice(0, 32, 2)


@register_dataset("dev-cal500")
class DevCAL500(_Cut):
    """A development set: cal500, with every eighth of its 96 commonest tags. It trains on 300 songs."""

    title = "CAL500-dev"
    whole, kept_labels, training_rows = "cal500", slice(0, 96, 8), 300


class _TextCut(_Cut):
    keeps_unlabelled = True  # a text with no emotion may still have candidates
    rule = (
        f"The whole set's training rows are shuffled. The first train, and up to {SCORED_ROWS:,} more are scored. "
        "The texts and their candidates are those of the whole set."
    )


@register_dataset("dev-deu")
class DevGerman(_TextCut):
    """A development set: the 2,792 training texts of brighter-deu, with real candidates. It trains on 1,800."""

    title = "BRIGHTER-deu-dev"
    whole, training_rows = "brighter-deu", 1800


@register_dataset("dev-swe")
class DevSwedish(_TextCut):
    """A development set: the 1,382 training texts of brighter-swe, with real candidates. It trains on 700."""

    title = "BRIGHTER-swe-dev"
    whole, training_rows = "brighter-swe", 700


@register_dataset("dev-voc")
class DevVOC(_Cut):
    """A development set: 3,400 of VOC2007's training images, with all 20 classes. It trains on 2,400."""

    title = "VOC2007-dev"
    whole, training_rows = "voc2007", 2400
