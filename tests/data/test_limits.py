"""Files and settings past a limit. The floors of unpacking are lowered, so that the files stay small."""

import bz2
import gzip
import lzma
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.io import savemat

import pmlbench
from pmlbench.compression import Growth
from pmlbench.data.formats.coco import read_coco
from pmlbench.runner.suite import load_suite

DIGITS, TEXT = "9" * 5000, "soup " * 2000
ZEROS, TAGS = np.zeros((2000, 2000)), np.ones((2000, 2), np.uint8)
UNPACKS = "unpacks to over .* which is the limit; if that much data is meant"


@pytest.fixture
def low_floors(monkeypatch):
    check = Growth.check
    monkeypatch.setattr(Growth, "check", lambda self, *sizes: check(self._replace(floor=self.floor // 256), *sizes))


def test_a_compression_bomb_is_refused_without_being_held():
    Path("a.csv.gz").write_bytes(gzip.compress(b"0.5,1,0\n" * 2**20) * 1024)  # 8 GiB
    tracemalloc.start()
    try:
        with pytest.raises(pmlbench.InputError, match=rf"a\.csv\.gz {UNPACKS}, unpack it"):
            pmlbench.read_table("a.csv.gz", -2)
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("library", [gzip, bz2, lzma])
def test_a_large_text_is_refused_only_if_it_also_packs_too_well(library, low_floors):
    noise = np.random.default_rng(0).bytes(600_000).hex(" ", 5000).split()
    Path("honest").write_bytes(library.compress("".join(["text,labels\n", *(f"{one},a\n" for one in noise)]).encode()))
    Path("bomb").write_bytes(library.compress(b"text,labels\n" + f"{TEXT},a\n".encode() * 120))

    assert pmlbench.read_table("honest", text="text").features.strings == tuple(noise)
    with pytest.raises(pmlbench.InputError, match=UNPACKS):
        pmlbench.read_table("bomb", text="text")


def save_hdf5(path, matrices):
    with h5py.File(path, "w") as file:
        for name, matrix in matrices.items():
            file.create_dataset(name, data=matrix, compression="gzip", chunks=matrix.shape)


def in_a_cell(matrix):
    cells = np.empty((1, 1), object)
    cells[0, 0] = matrix
    return cells


SAVERS = {
    "a.npz": lambda path, features: np.savez_compressed(path, X=features, Y=TAGS),
    "bytes.npz": lambda path, features: np.savez_compressed(path, X=features.astype(np.uint8), Y=TAGS),
    "a.mat": lambda path, features: savemat(path, {"X": features, "Y": TAGS}, do_compression=True),
    "logical.mat": lambda path, features: savemat(path, {"X": features > 0, "Y": TAGS}, do_compression=True),
    "cell.mat": lambda path, features: savemat(path, {"X": in_a_cell(features), "Y": TAGS}, do_compression=True),
    "hdf5.mat": lambda path, features: save_hdf5(path, {"X": features, "Y": TAGS}),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_large_matrix_is_refused_only_if_it_also_packs_too_well(name, low_floors):
    features = (np.random.default_rng(0).random((2000, 400)) < 0.02).astype(float)
    SAVERS[name](f"honest-{name}", features)
    SAVERS[name](name, ZEROS)

    assert np.array_equal(pmlbench.read_table(f"honest-{name}").features, features)
    with pytest.raises(pmlbench.InputError, match=UNPACKS):
        pmlbench.read_table(name)


@pytest.mark.parametrize(
    ("column", "settings"),
    [
        ([TEXT] * 200, {}),
        ([[TEXT] * 200], {}),
        ([{"title": TEXT, "page": 1}] * 200, {}),
        (pa.array([TEXT.encode()] * 200, pa.binary(len(TEXT))), {}),
        ([TEXT] * 200, {"use_dictionary": False, "compression": "zstd"}),
        ([TEXT] * 200, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
        (np.ones(10**6, np.int8), {"compression": "none"}),
        ([np.ones(10**6, np.int8)], {}),
    ],
    ids=["dictionary", "in a list", "in a struct", "fixed size", "plain", "delta", "runs", "runs in a list"],
)
def test_parquet_that_repeats_itself_too_often_is_refused(column, settings, low_floors):
    parquet.write_table(pa.table({"text": column}), "a.parquet", **settings)

    with pytest.raises(pmlbench.InputError, match=UNPACKS):
        pmlbench.read_table("a.parquet", text="text")


def test_parquet_with_many_rare_labels_is_read(low_floors):
    labels = np.eye(50, dtype=int)[np.random.default_rng(0).integers(50, size=2000)]
    columns = {"text": ["soup"] * 2000} | {f"tag{at}": column for at, column in enumerate(labels.T)}
    parquet.write_table(pa.table(columns), "a.parquet", row_group_size=900)

    assert np.array_equal(pmlbench.read_table("a.parquet", "tag*", text="text").labels, labels)


@pytest.mark.parametrize(
    ("value", "limit"),
    [("[" * 1000 + "]" * 1000, "100 deep"), ('{"a":' * 150 + "1" + "}" * 150, "100 deep"), (DIGITS, "4,300 digits")],
    ids=range(3),
)
def test_json_past_a_limit_is_refused(value, limit):
    Path("a.jsonl").write_text(f'{{"x": 1, "labels": "a"}}\n{{"x": {value}, "labels": "a"}}\n')
    Path("a.json").write_text(f'[{{"x": {value}, "labels": "a"}}]')
    Path("coco.json").write_text(f'{{"images": {value}}}')

    with pytest.raises(pmlbench.InputError, match=rf"a\.jsonl, line 2 .*{limit}"):
        pmlbench.read_table("a.jsonl")
    with pytest.raises(pmlbench.InputError, match=limit):
        pmlbench.read_table("a.json")
    with pytest.raises(pmlbench.InputError, match=limit):
        read_coco(Path("coco.json"))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("seeds = " + "[" * 5000 + "]" * 5000, "100 deep"),
        ("set = " + "{a = " * 150 + "1" + "}" * 150, "100 deep"),
        ("[set" + ".a" * 5000 + "]", "100 deep"),
        ("set" + ' . "a"' * 5000 + " = 1", "100 deep"),
        (f"seeds = {DIGITS}", "100 digits"),
        (f"folds = 0x{DIGITS}", "100 digits"),
        (f"noise = 'extra:{DIGITS}'", "100 digits"),
        ("seeds = 1_000_000_000", "10000"),
    ],
    ids=range(8),
)
def test_a_suite_past_a_limit_is_refused(text, limit):
    Path("a.toml").write_text(text)

    with pytest.raises(pmlbench.InputError, match=rf"a\.toml.*{limit}"):
        load_suite("a.toml")


@pytest.mark.parametrize("flags", [{"labels": DIGITS}, {"set": [f"ridge.multiplier={DIGITS}"]}, {"folds": 10**400}])
def test_a_flag_with_too_long_a_number_is_refused(flags):
    with pytest.raises(pmlbench.InputError, match=f"--{next(iter(flags))} .*100 digits"):
        load_suite(None, **flags)


ARFF = "@relation 'r -C {}'\n@attribute a {{0,1}}\n@attribute x numeric\n@data\n{}\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(
            ("a.csv", text)
            for text in (f"x,labels\n{DIGITS},1\n", f"x,labels\n1,{DIGITS}\n", f"0,1,2,{DIGITS}\n1,1,1,1")
        ),
        *(("a.svm", text) for text in (f"{DIGITS} 1:1", f"1 {DIGITS}:1", f"1 1:{DIGITS}", f"{DIGITS} 2 2\n1 1:1")),
        *(("a.arff", ARFF.format(1, row)) for row in (f"1,{DIGITS}", f"{DIGITS},1", f"{{{DIGITS} 1}}")),
        ("a.arff", ARFF.format(DIGITS, "1,1")),
    ],
    ids=range(11),
)
def test_a_number_of_5000_digits_is_refused_in_a_short_message(name, text):
    Path(name).write_text(text)

    with pytest.raises(pmlbench.InputError, match=rf"^{name}.{{,250}}$"):
        pmlbench.read_table(name)
