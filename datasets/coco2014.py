"""MS COCO 2014: train on train2014, score on val2014."""

import numpy as np

from pmlbench.data.citations import cite
from pmlbench.data.dataset import Dataset
from pmlbench.data.formats.coco import read_coco
from pmlbench.data.images import ImageFiles
from pmlbench.data.sources import Archive, DataOptions, Source, register_dataset
from pmlbench.errors import InputError

SPLITS = ("train2014", "val2014")
_SITE = "http://images.cocodataset.org"


@register_dataset("coco2014")
class COCO2014(Source):
    """80 object classes. Images with no label are kept, as in the PML-CD paper."""

    title, domain, family = "COCO2014", "images", "COCO"
    rule = "It trains on train2014 and scores on val2014. Crowd annotations count."
    citation, bibtex = cite(
        "lin2014microsoft", "Lin, Tsung-Yi and others", "Microsoft COCO: Common Objects in Context", "ECCV", 2014
    )
    licence = "Annotations: CC BY 4.0. The photographs remain under Flickr's terms of use."
    folder = ""
    landmark = "annotations/instances_val2014.json"
    archives = (
        Archive(
            f"{_SITE}/annotations/annotations_trainval2014.zip", "md5:0a379cfc70b0e71301e0f377548639bd", 252_872_794
        ),
        Archive(f"{_SITE}/zips/val2014.zip", "md5:a3d79f5ed8d289b7a7554ce06a5782b3", 6_645_013_297),
        Archive(f"{_SITE}/zips/train2014.zip", "md5:0da8c0bd3d6becc4dcb32757491aca88", 13_510_573_713),
    )

    def load(self, options: DataOptions) -> Dataset:
        folder = self.locate(options)
        paths, obstacles = self.present(folder, {split: f"annotations/instances_{split}.json" for split in SPLITS})
        files = {split: read_coco(path) for split, path in paths.items()}
        if len({file.label_names for file in files.values()}) > 1:
            raise InputError(f"the two files in {folder / 'annotations'} list other categories; restore them.")
        images = folder / "images" if (folder / "images" / SPLITS[1]).is_dir() else folder
        labels, test = np.concatenate([file.labels for file in files.values()]), files[SPLITS[1]]
        return Dataset(
            name=self.name,
            inputs=ImageFiles([images / split / name for split, file in files.items() for name in file.file_names]),
            label_names=test.label_names,
            labels=labels,
            test_rows=np.arange(len(labels) - len(test.labels), len(labels)),
            obstacles=obstacles,
        )
