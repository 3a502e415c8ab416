"""COCO-6k: a small subset of COCO 2014, which a machine with no GPU can fetch and train on."""

from collections.abc import Mapping
from pathlib import PurePath

from pmlbench.data.lists import records_as_csv
from pmlbench.data.pinned_images import PinnedImages, Tree
from pmlbench.data.sources import register_dataset

from .coco2014 import COCO2014

# In COCO's order, by which YOLO files number them.
CLASSES = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light",
    "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep", "cow",
    "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella", "handbag", "tie", "suitcase", "frisbee",
    "skis", "snowboard", "sports ball", "kite", "baseball bat", "baseball glove", "skateboard", "surfboard",
    "tennis racket", "bottle", "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich",
    "orange", "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant", "bed",
    "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone", "microwave", "oven",
    "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors", "teddy bear", "hair drier", "toothbrush",
)  # fmt: skip


@register_dataset("coco-6k")
class COCO6k(PinnedImages):
    """6,228 of COCO 2014's images, squashed to 256 × 256 pixels, with its 80 classes."""

    title, family, folder = "COCO-6k", COCO2014.family, "images/coco-6k"
    citation, bibtex = COCO2014.citation, COCO2014.bibtex
    licence = f"{COCO2014.licence} Images and labels come from third parties' copies."
    rule = "It trains on 5,000 images of train2014 and scores on 1,228 of val2014. The 60 with no label are kept."
    caveats = (
        "COCO-6k is a subset with 5% of COCO's images, so its scores do not compare with those of papers.",
        "COCO-6k's rarest classes have few test positives (hair drier has one, toaster two), so their AP is noisy.",
    )
    label_names = CLASSES
    images = Tree(
        "nsimsiri/Image-Captioning",
        "41745f74693b305004ba59e1a013b1e5951f8e58",
        r"data/(val_)?resized2014/COCO_(train|val)2014_\d+\.jpg",
        files=6228,
    )
    images_digest = "94ca1f3dbf934530f0f21b5d1d64408103a3ff70f49ba6c025e08119aec84e55"
    annotations = Tree(
        "insigh1/Interactive_ABCs_with_American_Sign_Language_using_Yolov5",
        "a10d74895e53bce566d575cfd0c8a5614800e2db",
        r"coco/labels/\w+/\d+\.txt",
        files=122_218,
    )

    def derive_labels(self, images: list[str], exports: Mapping[str, bytes]) -> bytes:
        """A YOLO file has a line for each object, which starts with its class. An image with none has no file."""
        lines = []
        for image in images:
            _, part, number = PurePath(image).stem.split("_")
            starts = {line.partition(b" ")[0] for line in exports.get(f"{number}.txt", b"").splitlines()}
            labels = [name for index, name in enumerate(CLASSES) if b"%d" % index in starts]
            lines.append({"file": image, "split": part.removesuffix("2014"), "labels": "|".join(labels)})
        return records_as_csv(lines)
