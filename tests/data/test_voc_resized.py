"""voc2007-224. The tests of its making pin a digest of their own, for a few made-up images."""

import socket
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pmlbench.data.sources import DataOptions, load_dataset, sources
from pmlbench.errors import InputError
from pmlbench.problem.loader import Loader
from pmlbench.runner.joining import Board
from pmlbench.runner.suite import load_suite
from pmlbench.store.folder import Store

from builders import changed, record, with_origin

BOARDS = Path(__file__).parents[2] / "leaderboard"
VOC = sys.modules[sources.get("voc2007").__module__]


def write_voc(root, save):
    folder = Path(root, "VOCdevkit/VOC2007")
    for name in ("ImageSets/Main", "JPEGImages"):
        (folder / name).mkdir(parents=True)
    for number, split in enumerate(("trainval", "test")):
        (folder / f"ImageSets/Main/{split}.txt").write_text(f"{number}")
        for name in VOC.CLASSES:
            (folder / f"ImageSets/Main/{name}_{split}.txt").write_text(f"{number} 1")
        save(number, folder / f"JPEGImages/{number}.jpg")


@pytest.fixture
def download(cli, monkeypatch):
    """Put made-up official images under ./data, and pin what the published recipe makes of them."""

    def official(number, path):
        pixels = np.random.default_rng(number).integers(256, size=(30, 50, 3), dtype=np.uint8)
        Image.fromarray(pixels).convert(["RGB", "L"][number]).save(path)

    def by_the_recipe(_, path):
        with Image.open(Path("data", *path.parts[1:])) as image:
            image.convert("RGB").resize((224, 224), Image.BILINEAR).save(path, quality=80, optimize=True)

    write_voc("data", official)
    write_voc("expected", by_the_recipe)
    monkeypatch.setattr(VOC, "DIGEST_224", load_dataset("voc2007", DataOptions(root=Path("expected"))).digest)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed:  # so that no fault can lead to the official site
        closed.bind(("127.0.0.1", 0))
        mirror = f"http://127.0.0.1:{closed.getsockname()[1]}"
        yield lambda *flags: cli("datasets", "download", "voc2007-224", "--mirror", mirror, *flags)


@pytest.mark.parametrize("root", ["data", "data/voc2007"])
def test_the_copy_that_the_boards_used_is_recognised_and_joins_them(shared, root):
    records = [run for board in ("images", "voc-finetune") for run in Store(BOARDS / board).read().records]

    data = load_dataset("voc2007-224", DataOptions(root=shared / root))

    assert {record.spec.problem.digest for record in records if "voc" in record.spec.problem.dataset} == {data.digest}


def test_official_images_are_not_taken_for_the_copy_until_it_is_made(download):
    with pytest.raises(InputError, match="run `pmlbench datasets download voc2007-224`"):
        load_dataset("voc2007-224", DataOptions())

    assert (download().status, download().status) == (0, 0)

    resized, official = (load_dataset(name, DataOptions()) for name in ("voc2007-224", "voc2007"))
    assert resized.digest == VOC.DIGEST_224 != official.digest
    assert sorted(path.name for path in Path("data").iterdir()) == ["VOCdevkit", "voc2007-224"]


def test_a_copy_with_other_bytes_is_discarded_with_a_cure(download, monkeypatch):
    monkeypatch.setattr(VOC, "QUALITY", 81)

    result = download()

    assert (result.status, [path.name for path in Path("data").iterdir()]) == (2, ["VOCdevkit"])
    assert "pillow==13.0.0" in result.err


def test_a_damaged_copy_is_refused_and_not_replaced(download):
    download()
    Path("data/voc2007-224/VOCdevkit/VOC2007/JPEGImages/0.jpg").unlink()

    with pytest.raises(InputError, match="delete data/voc2007-224"):
        load_dataset("voc2007-224", DataOptions())
    assert "is not replaced" in download().err


def test_the_official_images_are_fetched_first_where_they_are_lacking(download):
    result = download("--data-root", "empty")

    assert result.status == 2
    assert "/voc2007/VOCtrainval_06-Nov-2007.tar" in result.err


@pytest.mark.parametrize("part", [(), ("--dataset", "voc2007-224")])
def test_a_board_that_called_the_copy_voc2007_is_joined_from_beside_the_official_images(cli, download, part):
    copy = load_dataset("voc2007", DataOptions(root=Path("expected")))
    run = changed(record("ridge", 50, dataset="voc2007", noise="none"), "problem", digest=copy.digest)
    run = changed(run, "protocol", track="frozen", backbone="random-patches", image_size=16, grid=1, scaling=None)
    Store("board").bundle([with_origin(run, "--dataset=voc2007", "--backbone=random-patches")])

    refused = cli("run", "--join", "board", "--method", "prior", *part)
    download()
    (job,) = Board(load_suite(method="prior", dataset=part[1:]), Path("board")).plan(Loader())

    assert (refused.status, "datasets download voc2007-224" in refused.err) == (2, True)
    assert (job.data.dataset, job.spec.problem) == ("voc2007-224", run.spec.problem)
