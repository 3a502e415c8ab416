"""The image sets whose candidates are model-labelled."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest

from pmlbench.data.lists import marks, records
from pmlbench.data.sources import DataOptions, load_dataset, sources
from pmlbench.errors import InputError


def shares(candidates, labels):
    """Return the shares of candidates that are false, and of true labels that are no candidates."""
    return (candidates > labels).sum() / candidates.sum(), (labels > candidates).sum() / labels.sum()


@pytest.mark.parametrize("name", ["voc2007-tagged", "voc2007-top5"])
def test_tagged_voc_has_vocs_images_and_truth_and_the_noise_of_an_independent_trial(shared, name):
    options = DataOptions(root=shared / "data" / "voc2007")

    data, voc = load_dataset(name, options), load_dataset("voc2007", options)

    assert (data.name, data.inputs.paths) == (name, voc.inputs.paths)
    np.testing.assert_array_equal(data.labels, voc.labels)
    assert data.candidates.sum(axis=1).mean() == pytest.approx(5, abs=0.3)
    assert shares(data.candidates, data.labels) == pytest.approx((0.74, 0.17), abs=0.02)
    assert "model-labelled" in " ".join(sources.get(name).caveats)


def test_tagged_coco_names_every_image_and_is_far_better_than_chance(shared):
    source, truth = sources.get("coco-6k-tagged")(), records(shared / "data" / "images" / "coco-6k-labels.csv")
    tagged, names = {line["image"]: line for line in records(source.file())}, source.origin.label_names

    candidates = marks([tagged.pop(line["file"]) for line in truth], "model_labelled_candidates", names)
    labels = marks(truth, "labels", names)

    assert (tagged, labels.sum()) == ({}, 14_486 + 3_494)
    assert 2 * candidates.mean() < candidates[labels == 1].mean() < 1


def test_the_two_rules_choose_by_threshold_and_by_rank():
    scores = np.array([[0.6, 0.5, -1.0, 0.0, 2.0, -0.2, 0.1]])

    assert sources.get("voc2007-tagged")().choose(scores).tolist() == [[1, 0, 0, 0, 1, 0, 0]]
    assert sources.get("voc2007-top5")().choose(scores).tolist() == [[1, 1, 0, 1, 1, 0, 1]]


def test_tagged_voc_takes_only_the_copy_that_the_tagger_saw(shared):
    lists = Path("VOCdevkit/VOC2007/ImageSets/Main")
    shutil.copytree(shared / "data" / "voc2007" / lists, lists, copy_function=shutil.copyfile)

    with pytest.raises(InputError, match="run `pmlbench datasets download voc2007-224`"):
        load_dataset("voc2007-tagged", DataOptions(root=Path()))


def test_an_image_that_the_tagger_did_not_see_is_named(shared, monkeypatch):
    source = sources.get("voc2007-tagged")
    Path("tags.csv").write_bytes(gzip.decompress(source().file().read_bytes()).replace(b"000001", b"999999"))
    monkeypatch.setattr(source, "file", lambda _: Path("tags.csv"))

    with pytest.raises(InputError, match=r"lists 000001\.jpg, which voc2007-tagged has no candidates for"):
        load_dataset("voc2007-tagged", DataOptions(root=shared / "data" / "voc2007"))


def test_a_missing_tagged_set_is_expected_where_a_download_puts_its_images():
    found = sources.get("coco-6k-tagged")().whereabouts(DataOptions(root=Path("root")))

    assert found == f"not found; expected {Path('root/images/coco-6k/labels.csv')}"
