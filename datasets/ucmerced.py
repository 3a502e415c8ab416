"""UC Merced: aerial images of land use, each labelled with all that it shows."""

import csv
import io
import zipfile
from collections.abc import Mapping

from pmlbench.data.citations import cite
from pmlbench.data.lists import records_as_csv
from pmlbench.data.pinned_images import PinnedImages, Tree
from pmlbench.data.sources import register_dataset

CLASSES = (
    "airplane", "bare-soil", "buildings", "cars", "chaparral", "court", "dock", "field", "grass", "mobile-home",
    "pavement", "sand", "sea", "ship", "tanks", "trees", "water",
)  # fmt: skip


@register_dataset("ucmerced")
class UCMerced(PinnedImages):
    """2,100 aerial images of about 256 × 256 pixels, with 17 labels."""

    title, folder = "UC Merced", "images/ucmerced"
    citation, bibtex = cite(
        "chaudhuri2018multilabel",
        "Chaudhuri, Bindita and Demir, Begüm and Chaudhuri, Subhasis and Bruzzone, Lorenzo",
        "Multilabel Remote Sensing Image Retrieval Using a Semisupervised Graph-Theoretic Method",
        "IEEE Transactions on Geoscience and Remote Sensing",
        2018,
        "article",
    )
    licence = (
        "The images are the USGS's, collected by Yang and Newsam (2010), in a third party's copy. Cite the makers."
    )
    rule = "The labels are those of Chaudhuri and others. It has no split."
    caveats = ("UC Merced's images are JPEG copies of the original TIFF files.",)
    label_names = CLASSES
    images = Tree(
        "siddhant3c/GNR638_Assignment1", "e6ad4f752b24ba5051c4c3d9924dfc55478eef5a", r"data/[\w/]+\.jpg", files=2100
    )
    images_digest = "989bd191510d82f2915da3b4a6e70af9386c56a14b17110efa22b445f15041f9"

    def derive_labels(self, images: list[str], exports: Mapping[str, bytes]) -> bytes:
        text = zipfile.ZipFile(io.BytesIO(exports["multilabels.zip"])).read("multilabels/LandUse_Multilabeled.txt")
        return records_as_csv(
            [
                {"file": line["IMAGE\\LABEL"] + ".jpg", "labels": "|".join(one for one in CLASSES if line[one] == "1")}
                for line in csv.DictReader(text.decode().splitlines(), delimiter="\t")
            ]
        )
