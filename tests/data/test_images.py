import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from pmlbench.data.images import ImageArray, ImageFiles
from pmlbench.data.sources import DataOptions, load_dataset
from pmlbench.datasets import digits, voc2007

QUICK = ["--backbone", "random-patches", "--method", "ridge", "--noise", "uniform:0.2", "--seeds", 1, "--folds", 2]

pytestmark = pytest.mark.usefixtures("in_process")


def draw(*paths):
    for index, path in enumerate(map(Path, paths)):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(index).integers(256, size=(24, 32, 3), dtype=np.uint8)).save(path)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("grey.png", Image.new("L", (4, 4), 100), [100] * 3),
        ("palette.gif", Image.new("RGB", (4, 4), (255, 0, 0)).convert("P"), [255, 0, 0]),
        ("cmyk.tif", Image.new("CMYK", (4, 4), (255, 0, 0, 0)), [0, 255, 255]),
        ("alpha.png", Image.new("RGBA", (4, 4), (9, 9, 9, 0)), [255] * 3),
        ("deep.png", Image.fromarray(np.full((4, 4), 100 * 257, np.uint16)), [100] * 3),
    ],
)
def test_every_kind_of_pixel_loads_as_a_viewer_shows_it(name, image, colour):
    image.save(name)
    images = ImageFiles([Path(name)])

    assert images.faults() == {}
    assert images.read(range(1), 2)[0, 0, 0].tolist() == colour


def test_a_photograph_is_turned_upright():
    image, exif = Image.fromarray(np.array([[255, 0]], np.uint8)), Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    image.save("turned.png", exif=exif)

    assert np.asarray(ImageFiles([Path("turned.png")]).open(0))[..., 0].tolist() == [[255], [0]]


def test_equal_images_share_a_row_digest():
    draw("a.png", "b.png")
    shutil.copy("a.png", "copy.png")
    files = ImageFiles([Path("a.png"), Path("b.png"), Path("copy.png")])

    for images in (files, ImageArray(files.read(range(3), 8))):
        first, other, copy = images.row_digests()
        assert first == copy != other


@pytest.fixture
def album():
    draw(*(f"album/images/{index}.jpg" for index in range(12)))
    write("album/labels.csv", "file,sun,sea\n" + "".join(f"{i}.jpg,{i % 2},{int(i % 3 > 0)}\n" for i in range(12)))


@pytest.mark.usefixtures("album")
@pytest.mark.parametrize("path", ["album", "album/labels.csv"])
def test_a_folder_with_a_csv_runs(cli, path):
    facts = json.loads(cli("inspect", path, "--json").out)

    assert (facts["rows"], facts["label_names"], facts["positives"], facts["problems"]) == (12, ["sun", "sea"], 14, [])
    assert cli("run", "--dataset", path, *QUICK).status == 0


@pytest.mark.usefixtures("album")
def test_missing_and_broken_images_are_named_and_left_out_only_on_request(cli):
    Path("album/images/3.jpg").unlink()
    Path("album/images/4.jpg").write_bytes(Path("album/images/4.jpg").read_bytes()[:-200])

    refused, allowed = (cli("run", "--dataset", "album", *QUICK, *flag) for flag in ([], ["--skip-broken"]))

    assert (refused.status, allowed.status) == (2, 0)
    for words in ("2 of 12 images", "3.jpg is missing", "4.jpg is broken"):
        assert words in refused.err
        assert words in allowed.err


def test_an_image_in_both_splits_is_refused_by_name(cli):
    draw("a.png", "b.png")
    write("list.csv", "file,labels,split\na.png,x;y,train\nb.png,y,train\na.png,x,test\n")

    result = cli("run", "--dataset", "list.csv", *QUICK)

    assert result.status == 2
    assert "a.png is listed for both training and testing" in result.err


@pytest.mark.parametrize(
    "text",
    [
        ",image_id,labels\n0,2,\n1,0,sun\n2,1,sea;sun\n",
        "2.jpg,\n0.jpg,sun\n1.jpg,sea;sun\n",
        "2.jpg,,\n0.jpg,,x\n1.jpg,x,x\n",
        "file,labels\n2.jpg,\n0.jpg,sun\n1.jpg,sun\n1.jpg,sea\n",
    ],
    ids=["an index and ids", "no header", "ticks", "a row a label"],
)
def test_each_image_gets_its_own_labels(text):
    draw("own/0.jpg", "own/1.jpg", "own/2.jpg")
    write("own/list.csv", text)

    dataset = load_dataset("own", DataOptions())

    assert [path.stem for path in dataset.inputs.paths] == ["2", "0", "1"]
    assert dataset.labels.tolist() == [[0, 0], [0, 1], [1, 1]]


def test_features_beside_file_names_are_a_table(cli):
    write("features.csv", "file,f1,f2,labels\nq.jpg,0.1,2,sun\nr.jpg,0.2,3,sea\n")

    assert json.loads(cli("inspect", "features.csv", "--drop", "file", "--json").out)["features"] == 2


def coco(images, annotations):
    return json.dumps(
        {
            "images": [{"id": index, "file_name": f"{index}.jpg"} for index in images],
            "categories": [{"id": 90, "name": "late"}, {"id": 7, "name": "early"}],
            "annotations": [{"image_id": image, "category_id": category} for image, category in annotations],
        }
    )


def test_a_coco_format_file_gives_a_label_for_each_annotated_category():
    draw("own/1.jpg", "own/2.jpg", "own/10.jpg")
    write("own/tags.json", coco([10, 2, 1], [(1, 90), (1, 90), (10, 7)]))

    dataset = load_dataset("own", DataOptions())

    assert (dataset.label_names, dataset.labels.tolist()) == (("early", "late"), [[0, 1], [0, 0], [1, 0]])
    assert [path.name for path in dataset.inputs.paths] == ["1.jpg", "2.jpg", "10.jpg"]


def complete_coco(root):
    test = json.loads((root / "annotations" / "instances_val2014.json").read_text())
    train = {
        "images": [{"id": index, "file_name": f"{index}.jpg"} for index in range(6)],
        "categories": test["categories"],
        "annotations": [{"image_id": index, "category_id": 1} for index in range(3)],
    }
    write(root / "annotations" / "instances_train2014.json", json.dumps(train))
    return 6, 60, 3 + 243


def complete_nus_wide(root):
    write(root / "ImageList" / "TrainImagelist.txt", "".join(f"sky\\{index}.jpg\r\n" for index in range(6)))
    for concept in (root / "ConceptsList" / "Concepts81.txt").read_text().split():
        first = "-1130179" if concept == "lake" else "1"
        write(root / "Groundtruth" / "TrainTestLabels" / f"Labels_{concept}_Train.txt", f"{first}\n" + "0\n" * 5)
        write(root / "Groundtruth" / "TrainTestLabels" / f"Labels_{concept}_Test.txt", "0\n" * 19 + "1\n")
    return 6, 20, 80 + 81


def complete_voc(root):
    lists = root / "VOCdevkit" / "VOC2007" / "ImageSets" / "Main"
    shutil.copy(lists / "train.txt", lists / "trainval.txt")
    shutil.copy(lists / "val.txt", lists / "test.txt")
    return 7, 14, 36


COMPLETIONS = {"coco2014": complete_coco, "nus-wide": complete_nus_wide, "voc2007": complete_voc}


@pytest.mark.parametrize("name", ["coco2014", "nus-wide", "cub200", "voc2007"])
def test_a_real_excerpt_runs_once_what_it_lacks_is_generated(cli, shared, tmp_path, name):
    root = shutil.copytree(shared / "data" / "samples" / name, tmp_path / "data" / name, copy_function=shutil.copyfile)
    for folder in (root, *(path for path in root.rglob("*") if path.is_dir())):
        folder.chmod(0o755)
    assert cli("run", "--dataset", name, *QUICK).status == 2
    train, test, positives = COMPLETIONS.get(name, lambda _: (2, 2, 109))(root)
    dataset = load_dataset(name, DataOptions())
    draw(*dataset.inputs.paths)

    assert cli("run", "--dataset", name, *QUICK).status == 0
    assert (dataset.test_rows.size, len(dataset), dataset.labels.sum()) == (test, train + test, positives)
    assert f"found in {Path('data', name)}" in cli("datasets").out


def test_vocs_official_rule_ignores_what_is_present_only_as_a_difficult_object():
    lists = Path("data/VOCdevkit/VOC2007/ImageSets/Main")
    for split, images in {"trainval": "ab", "test": "cd"}.items():
        write(lists / f"{split}.txt", "\n".join(images))
        for name in voc2007.CLASSES:
            write(lists / f"{name}_{split}.txt", f"{images[1]}  0\n{images[0]} {1 if name == 'cat' else -1}\n")

    papers, official = (load_dataset("voc2007", DataOptions(difficult=rule)) for rule in ("present", "ignore"))

    assert (papers.labels.sum(axis=1).tolist(), papers.ignored) == ([1, 20, 1, 20], None)
    assert (official.labels.sum(axis=1).tolist(), official.ignored.sum(axis=1).tolist()) == ([1, 0] * 2, [0, 20] * 2)


def test_no_source_digit_is_in_both_splits_and_labels_name_the_digits_shown():
    dataset, source = load_dataset("digits", DataOptions()), load_digits()
    scaled = (source.images * 255 / digits.FULL_INK).round().astype(np.uint8)
    known = {glyph.tobytes(): index for index, glyph in enumerate(scaled)}
    cells = dataset.inputs.pixels.reshape(-1, 2, 8, 2, 8).swapaxes(2, 3).reshape(-1, 4, 8, 8)

    shown = [{known[cell.tobytes()] for cell in image if cell.any()} for image in cells]

    assert not set().union(*shown[:1500]) & set().union(*shown[1500:])
    assert [{source.target[index] for index in own} for own in shown] == [
        {*np.flatnonzero(row)} for row in dataset.labels
    ]
