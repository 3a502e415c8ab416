"""Image sets that are put together from pinned commits."""

import hashlib
import shutil
from pathlib import Path

import pytest
from PIL import Image

from pmlbench.data import pinned
from pmlbench.data.images import ImageFiles
from pmlbench.data.pinned import Pin
from pmlbench.data.pinned_images import Tree
from pmlbench.data.sources import DataOptions, load_dataset, sources

from servers import files_in

COCO_IMAGES = ("COCO_train2014_000000000009.jpg", "COCO_train2014_000000000030.jpg", "COCO_val2014_000000000010.jpg")
COCO_LABELS = (
    f"file,split,labels\n{COCO_IMAGES[0]},train,bicycle|bowl\n{COCO_IMAGES[1]},train,\n{COCO_IMAGES[2]},val,person\n"
)


@pytest.fixture
def small_coco(serve, monkeypatch):
    """Three made-up images and their YOLO files, as two repositories hold them. Return what packs these."""
    source, images, labels = sources.get("coco-6k"), Path("images/top/data/resized2014"), Path("yolo/top/coco/labels/a")
    for folder in (images, labels):
        folder.mkdir(parents=True)
    for shade, name in enumerate(COCO_IMAGES):
        Image.new("L", (8, 8), 90 * shade).save(images / name)
    (labels / "000000000009.txt").write_text("45 0.4 0.6 0.9 0.5\n1 0.7 0.2 0.4 0.4\n45 0.6 0.7 0.4 0.5\n")
    (labels / "000000000010.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    monkeypatch.setattr(source, "images", Tree("a/images", "abc", source.images.pattern, 3))
    monkeypatch.setattr(source, "annotations", Tree("a/yolo", "abc", source.annotations.pattern, 2))
    monkeypatch.setattr(source, "images_digest", ImageFiles([images / name for name in COCO_IMAGES]).digest)
    pin = Pin(hashlib.sha256(COCO_LABELS.encode()).hexdigest(), "derived")
    monkeypatch.setattr(pinned, "pins", lambda: {"images/coco-6k/labels.csv": pin})
    monkeypatch.setattr(pinned, "ARCHIVE_SITE", serve("site"))
    return lambda: [
        shutil.make_archive(f"site/a/{name}/archive/abc", "gztar", name, "top") for name in ("images", "yolo")
    ]


def test_an_image_set_is_derived_from_two_repositories_and_copied_from_a_mirror(cli, small_coco, serve):
    small_coco()

    assert cli("datasets", "download", "coco-6k").status == 0
    shutil.rmtree("site")
    assert cli("datasets", "download", "coco-6k").status == 0
    assert cli("datasets", "download", "coco-6k", "--data-root", "copy", "--mirror", serve("data")).status == 0

    data = load_dataset("coco-6k", DataOptions(root=Path("copy")))
    assert [row.nonzero()[0].tolist() for row in data.labels] == [[1, 45], [], [0]]
    assert (data.test_rows.tolist(), data.names_of_rows(), data.problems) == ([2], COCO_IMAGES, ())


@pytest.mark.parametrize(("fault", "said"), [("changed", "did not have their checksums"), ("gone", "only 2 of the 3")])
def test_an_image_set_with_a_wrong_image_leaves_nothing(cli, small_coco, fault, said):
    image = Path("images/top/data/resized2014", COCO_IMAGES[1])
    image.write_bytes(b"other") if fault == "changed" else image.unlink()
    small_coco()

    result = cli("datasets", "download", "coco-6k")

    assert (result.status, files_in("data")) == (2, [])
    assert said in result.err


def test_a_download_of_images_does_not_replace_a_users_files(cli, small_coco):
    Path("data/images/coco-6k").mkdir(parents=True)
    Path("data/images/coco-6k/notes.txt").write_text("mine")
    small_coco()

    assert cli("datasets", "download", "coco-6k").status == 2
    assert files_in("data") == ["images/coco-6k/notes.txt"]
