"""Ten times the rows, against ten passes over a tenth of them."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from clocks import cpu_seconds

import pmlbench
from pmlbench.data.images import ImageFiles
from pmlbench.deep.backbones import load_backbone
from pmlbench.deep.inputs import ImageRows, TokenRows

from builders import record, stored
from plain_loader import write_photos

pytestmark = pytest.mark.benchmark(timer=cpu_seconds)

LINEAR = 10 / 11  # at most eleven times the time


def peak_bytes(work):
    """Count what Python and NumPy allocate. A memory-mapped cache is the system's to evict, and is left out."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def compare_sizes(compare, work, small, large, what):
    compare(lambda: work(large), lambda: [work(small) for _ in range(10)], what=what, target=LINEAR)


def write_table(kind, rows):
    values = np.random.default_rng(0).random((rows, 50)).round(4)
    names = [f"x{index}" for index in range(50)]
    dense = [",".join(map(str, row)) + ",1" for row in values]
    lines = {
        "csv": [",".join([*names, "labels"]), *dense],
        "arff": ["@relation 'r: -C -1'", *(f"@attribute {name} numeric" for name in [*names, "y"]), "@data", *dense],
        "libsvm": ["0,1 " + " ".join(f"{index}:{value}" for index, value in enumerate(row)) for row in values],
    }
    path = Path(f"{rows}.{kind}")
    path.write_text("\n".join(lines[kind]) + "\n")
    return path


@pytest.mark.parametrize("kind", ["csv", "arff", "libsvm"])
def test_reading(compare, kind):
    small, large = write_table(kind, 2000), write_table(kind, 20_000)

    compare_sizes(compare, pmlbench.read_table, small, large, f"reading ten times the rows of {kind}")

    assert peak_bytes(lambda: pmlbench.read_table(large)) < 11 * peak_bytes(lambda: pmlbench.read_table(small))


def fit(inputs):
    pmlbench.create("bce", epochs=2, random_state=0).fit(inputs, np.arange(20 * len(inputs)).reshape(-1, 20) % 3 == 0)


def test_training(compare):
    tokens = TokenRows(np.random.default_rng(0).random((20_000, 9, 512), np.float32).astype(np.float16))

    compare_sizes(compare, fit, tokens[np.arange(2000)], tokens, "training on ten times the rows")


def test_memory_for_images_does_not_grow_with_their_number(tmp_path):
    photos, backbone = write_photos(tmp_path, 30), load_backbone("random-patches", 112, "backbone")

    def decode_and_fit(copies):
        fit(ImageRows(ImageFiles(photos * copies).decoded(112), backbone))

    decode_and_fit(1)  # the first fit imports parts of torch

    # Decoding holds up to two blocks of images, so the smaller set must fill two.
    assert peak_bytes(lambda: decode_and_fit(200)) < 1.2 * peak_bytes(lambda: decode_and_fit(20))


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    return [
        stored(
            (record(f"m{index % 10}", 50, index // 10) for index in range(count)), tmp_path_factory.mktemp("runs")
        ).path
        for count in (1000, 10_000)
    ]


def test_load_results(compare, stores):
    compare_sizes(compare, pmlbench.load_results, *stores, "load_results on 10,000 records")


def test_status(compare, stores, cli):
    compare_sizes(compare, lambda store: cli("status", "--store", store), *stores, "status on 10,000 records")
