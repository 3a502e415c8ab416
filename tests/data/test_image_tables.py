import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

from pmlbench.data.sources import DataOptions, load_dataset
from pmlbench.data.table import TableOptions
from pmlbench.data.usable import usable
from pmlbench.errors import InputError

PIXELS = np.random.default_rng(0).integers(256, size=(12, 8, 8, 3), dtype=np.uint8)
TAGS = [["sun"], ["sea"], ["sea", "sun"]] * 4
LABELS = [[0, 1], [1, 0], [1, 1]] * 4
QUICK = ["--backbone", "random-patches", "--method", "ridge"]

pytestmark = pytest.mark.usefixtures("in_process")


def encoded(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


FILES = [*map(encoded, PIXELS)]
NAMES = [f"{row}.png" for row in range(12)]
NUMBERS = [str(row) for row in range(1, 13)]
HUB = [{"bytes": content, "path": name} for content, name in zip(FILES, NAMES, strict=True)]


def write(path="pictures.parquet", **columns):
    parquet.write_table(pa.table({"labels": TAGS} | columns), path)


def load(path="pictures.parquet", **table):
    return load_dataset(path, DataOptions(table=TableOptions(**table)))


@pytest.fixture
def on_disk():
    for name, content in zip(NAMES, FILES, strict=True):
        Path(name).write_bytes(content)


@pytest.mark.usefixtures("on_disk")
@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"image": HUB}, NAMES),
        ({"image": [cell | {"path": None} for cell in HUB]}, NUMBERS),
        ({"image": [cell | {"path": "image.png"} for cell in HUB]}, NUMBERS),
        ({"image": [cell | {"bytes": None} for cell in HUB]}, NAMES),
        ({"image": [*HUB[:6], *(cell | {"bytes": None} for cell in HUB[6:])]}, NAMES),
        ({"jpg": FILES, "width": [8] * 12}, NUMBERS),
        ({"id": [*"abcdefghijkl"], "image": pa.array(FILES, pa.large_binary())}, [*"abcdefghijkl"]),
        ({"source": [f"elsewhere/{row}.jpg" for row in range(12)], "image": HUB}, NAMES),
    ],
    ids=["hub", "no paths", "one path", "only paths", "some paths", "binary", "an id", "beside names"],
)
def test_images_inside_a_parquet_file_are_the_same_data_as_their_files(columns, names):
    write(**columns)

    write("listed.parquet", file=NAMES)
    data = load()

    np.testing.assert_array_equal(data.inputs.read(range(12), 8), PIXELS)
    assert (data.labels.tolist(), list(data.row_names)) == (LABELS, names)
    assert data.digest == load("listed.parquet").digest


def test_a_test_shard_may_order_its_columns_differently():
    write("train-00000-of-00001.parquet", image=HUB)
    parquet.write_table(pa.table({"image": HUB[:1:-1], "labels": TAGS[:1:-1]}), "test-00000-of-00001.parquet")

    data = load("train-00000-of-00001.parquet")

    assert data.test_rows.tolist() == [*range(12, 22)]
    np.testing.assert_array_equal(data.inputs.read(range(12, 22), 8), PIXELS[:1:-1])


def test_a_broken_or_absent_image_is_named_by_its_row_and_left_out_on_request():
    write(image=[{"bytes": FILES[0][:60], "path": None}, None, *HUB[2:]])

    with pytest.raises(InputError, match=r'row 1, column "image" is broken; .* row 2, column "image" is missing'):
        usable(load(), skip_broken=False)
    np.testing.assert_array_equal(usable(load(), skip_broken=True).inputs.read(range(10), 8), PIXELS[2:])


def test_of_two_columns_of_images_one_must_be_dropped():
    write(image=HUB, mask=FILES[::-1])

    with pytest.raises(InputError, match='both "image" and "mask" hold images; leave one out with --drop'):
        load()
    np.testing.assert_array_equal(load(drop="image").inputs.read(range(12), 8), PIXELS[::-1])


def test_a_cleaned_copy_keeps_the_images():
    write(image=HUB)
    changes = np.zeros((12, 2), int)
    changes[2, 0] = -1

    (copy,) = load().rewrite(changes).values()

    assert parquet.read_table(io.BytesIO(copy)).to_pydict() == {"labels": [*TAGS[:2], ["sun"], *TAGS[3:]], "image": HUB}


def test_images_inside_a_parquet_file_are_inspected_run_and_audited(cli):
    write(image=HUB)

    facts = json.loads(cli("inspect", "pictures.parquet", "--json").out)

    assert (facts["inputs"], facts["rows"], facts["positives"]) == ("images", 12, 16)
    run = cli("run", "--dataset", "pictures.parquet", *QUICK, "--noise", "uniform:0.2", "--seeds", 1, "--folds", 2)
    assert run.status == 0
    assert cli("audit", "pictures.parquet", "--backbone", "random-patches", "--out", "audit").status == 0
    assert Path("audit/audit.html").read_text().count("data:image/jpeg") == 12


@pytest.mark.usefixtures("on_disk")
def test_a_group_follows_its_image_through_joined_and_skipped_rows():
    Path("list.csv").write_text("file,patient,labels\n0.png,a,x\n0.png,a,y\nlost.png,b,x\n1.png,c,y\n2.png,a,x\n")

    data = usable(load("list.csv", group="patient"), skip_broken=True)

    assert (data.groups.tolist(), data.labels.tolist()) == ([0, 2, 0], [[1, 1], [0, 1], [1, 0]])


@pytest.mark.usefixtures("on_disk")
def test_an_image_in_two_groups_is_refused():
    Path("list.csv").write_text("file,patient,labels\n0.png,a,x\n1.png,b,y\n0.png,b,y\n")

    with pytest.raises(InputError, match=r"list\.csv, line 4.*another group"):
        load("list.csv", group="patient")


def test_coco_format_refuses_a_group():
    Path("tags.json").write_text(json.dumps({"images": [], "categories": [], "annotations": []}))

    with pytest.raises(InputError, match="leave out --group"):
        load("tags.json", group="patient")


@pytest.mark.usefixtures("on_disk")
def test_images_inside_a_parquet_file_are_predicted_as_their_files_are(cli):
    write(image=HUB)
    parquet.write_table(pa.table({"image": [*HUB, {"bytes": b"no image", "path": "bad.png"}]}), "new.parquet")
    Path("new.csv").write_text("\n".join(["file", *NAMES]))
    assert cli("fit", "pictures.parquet", *QUICK, "--out", "model.safetensors").status == 0

    held = cli("predict", "model.safetensors", "new.parquet", "--skip-broken").out

    assert len(held.splitlines()) == 13
    assert held == cli("predict", "model.safetensors", "new.csv").out


@pytest.mark.parametrize("path", ["set", "set/list.txt"])
@pytest.mark.parametrize(("gap", "joint"), [("\t", ","), (" ", ","), ("\t", " "), (" ", " "), (",", ";")])
def test_a_list_has_a_name_and_then_a_vector(path, gap, joint):
    vectors = [[1, 0, 0, 1], [1, 0, 0, 0], [0, 1, 1, 0]]
    Path("set/image").mkdir(parents=True)
    Path("set/labels.txt").write_text("sun\nsea\nsand\nsky\n")
    for name, content in zip(NAMES[:3], FILES, strict=False):
        Path("set/image", name).write_bytes(content)
    lines = [f"image/{row}.png{gap}{joint.join(map(str, vector))}\n" for row, vector in enumerate(vectors)]
    Path("set/list.txt").write_text("".join(lines))
    changes = np.zeros((3, 4), int)
    changes[2, 1] = -1

    data = load(path)

    np.testing.assert_array_equal(data.inputs.read(range(3), 8), PIXELS[:3])
    assert data.labels.tolist() == vectors
    (copy,) = data.rewrite(changes).values()
    assert copy.decode() == "".join(lines[:2]) + f"image/2.png{gap}{joint.join('0010')}\n"
