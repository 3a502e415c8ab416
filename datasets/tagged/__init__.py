"""Images whose candidates are model-labelled by a zero-shot tagger, SigLIP. The truth is each set's own labels.

scripts/tag_images.py makes the files beside this one. A true label that the tagger missed is no candidate.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pmlbench.arrays import Binary, Floats
from pmlbench.data.dataset import Dataset
from pmlbench.data.lists import marks, records
from pmlbench.data.sources import DataOptions, DerivedSource, register_dataset
from pmlbench.errors import InputError

from ..coco_6k import COCO6k
from ..voc2007 import VOC2007, VOC2007Resized

THRESHOLD, BEST = 0.5, 5
_SCORES = (
    'SigLIP-B scored each image against "a photo with a NAME.", and each label\'s scores were standardised over '
    "the training images."
)
_MODEL_LABELLED = "The tagged images' candidates are model-labelled by SigLIP, which misses some true labels."


class _Tagged(DerivedSource):
    domain, family = "images", "tagged images"
    rule = f"{_SCORES} Every score above {THRESHOLD} is a candidate."

    def choose(self, scores: Floats) -> Binary:
        """Return the candidates, from standardised scores [n, C]."""
        return (scores > THRESHOLD).astype(np.int32)

    def file(self) -> Path:
        return Path(__file__).with_name(f"{self.name}.csv.gz")

    def locate(self, options: DataOptions) -> Path:
        return self.origin().locate(options)

    def whereabouts(self, options: DataOptions) -> str:
        return self.origin().whereabouts(options)

    def load(self, options: DataOptions) -> Dataset:
        data, column = self.origin().load(options), "model_labelled_candidates"
        lines = {line["image"]: line for line in records(self.file(), "image", column)}
        if unknown := [name for name in data.names_of_rows() if name not in lines]:
            raise InputError(
                f"{self.locate(options)} lists {unknown[0]}, which {self.name} has no candidates for; "
                f"restore the files of {self.origin.name}."
            )
        return replace(
            data,
            name=data.name.replace(self.origin.name, self.name),
            candidates=marks([lines[name] for name in data.names_of_rows()], column, data.label_names),
            reading=(*data.reading, "the candidates are model-labelled"),
        )


@register_dataset("voc2007-tagged")
class VOC2007Tagged(_Tagged):
    """VOC2007-224, with every label that a zero-shot tagger scores high as a model-labelled candidate."""

    title, origin, folder, landmark = "VOC2007-tagged", VOC2007Resized, VOC2007.folder, VOC2007.landmark
    citation, bibtex, licence = VOC2007.citation, VOC2007.bibtex, VOC2007.licence
    caveats = (_MODEL_LABELLED, *VOC2007Resized.caveats)


@register_dataset("voc2007-top5")
class VOC2007Top5(VOC2007Tagged):
    """VOC2007-224, with a zero-shot tagger's best five labels for each image as model-labelled candidates."""

    title = "VOC2007-top5"
    rule = f"{_SCORES} Each image's best {BEST} are its candidates."

    def choose(self, scores: Floats) -> Binary:
        return (np.argsort(np.argsort(-scores, axis=1), axis=1) < BEST).astype(np.int32)


@register_dataset("coco-6k-tagged")
class COCO6kTagged(_Tagged):
    """COCO-6k, with every label that a zero-shot tagger scores high as a model-labelled candidate."""

    title, origin, folder, landmark = "COCO-6k-tagged", COCO6k, COCO6k.folder, COCO6k.files[0]
    citation, bibtex, licence = COCO6k.citation, COCO6k.bibtex, COCO6k.licence
    caveats = (_MODEL_LABELLED, *COCO6k.caveats)
