import json
import shutil
import sys
import unicodedata
import zlib
from hashlib import sha256
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pandas as pd
import pytest

import pmlbench
from pmlbench.models import archive
from pmlbench.protocol import pretrained_encoders
from pmlbench.protocol.text_features import SentenceEncoder
from pmlbench.runner.rerun import RerunOptions, rerun
from pmlbench.store.folder import Store

pytestmark = pytest.mark.usefixtures("in_process")

WINDOW, FIRST, SECOND = 10, "1" * 40, "2" * 40
TOPICS = {"food": "김치 phở", "staff": "직원 garçon"}
TAGS = [["food"], ["staff"], ["food", "staff"]] * 10


def decomposed(text):
    return unicodedata.normalize("NFD", text)


def word_vector(word, weights):
    return np.random.default_rng(zlib.crc32(f"{weights} {word}".encode())).normal(size=16)


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Stand in for sentence-transformers and the hub, with a model that sums the vectors of its first words."""
    state = SimpleNamespace(head=FIRST, devices=[])

    class SentenceTransformer:
        max_seq_length, prompts, default_prompt_name = WINDOW, {}, None

        def __init__(self, name, revision, device):
            self.weights = Path(name, "weights").read_text() if Path(name).is_dir() else revision or state.head
            state.devices.append(device)

        def tokenizer(self, text, verbose):
            return {"input_ids": ["<start>", *text.encode().split()]}

        def encode(self, texts, normalize_embeddings):
            kept = (self.tokenizer(text, False)["input_ids"][:WINDOW] for text in texts)
            return [unit(sum(word_vector(word, self.weights) for word in words)) for words in kept]

    library = SimpleNamespace(SentenceTransformer=SentenceTransformer, __spec__=ModuleSpec("stand-in", None))
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, file: f"snapshots/{state.head}/{file}")
    monkeypatch.setenv("PMLBENCH_CACHE", str(tmp_path / "cache"))
    Path("encoder").mkdir()
    Path("encoder/weights").write_text("first")
    state.plain = lambda texts: SentenceTransformer("encoder", None, "cpu").encode(texts, True)
    yield state
    start_afresh()


def start_afresh():
    pretrained_encoders.load_encoder.cache_clear()
    pretrained_encoders._commit.cache_clear()


def write_reviews(name="reviews.csv", change=str, opening=""):
    texts = [change(f"{opening}{' '.join(map(TOPICS.get, tags))} n{row}") for row, tags in enumerate(TAGS)]
    pd.DataFrame({"text": texts, "labels": [*map(";".join, TAGS)]}).to_csv(name, index=False)
    return texts


def fit(cli, features):
    done = cli("fit", "reviews.csv", "--text=text", "--method=ridge", f"--text-features={features}", "--out=model")
    assert done.status == 0, done.err


def run(features, dataset="reviews.csv"):
    start_afresh()
    return pmlbench.run(dataset=dataset, text="text", method="ridge", noise="none", seeds=1, text_features=features)


def drop_field(field):
    """Make the saved model one of format 2, which lacked this field."""
    structure, arrays = archive.read(Path("model"))
    _, encoder = dict(structure["model"]["model"][2]["part"][1]["dict"])["encoder"]["part"]
    encoder["dict"] = [pair for pair in encoder["dict"] if pair[0] != field]
    archive.write(Path("model"), structure, arrays)


@pytest.mark.parametrize("trained_on", [str, decomposed])
@pytest.mark.parametrize("features", ["tfidf", "encoder"])
def test_canonically_equal_texts_get_equal_probabilities(cli, hub, features, trained_on):
    write_reviews(change=trained_on)
    fit(cli, features)
    model, texts = pmlbench.load("model"), [*TOPICS.values()]

    assert np.array_equal(model.predict_proba([*map(decomposed, texts)]), model.predict_proba(texts))
    assert model.predict(texts).tolist() == [[1, 0], [0, 1]]


def test_composed_texts_keep_their_digest_and_decomposed_ones_take_it():
    expected = sha256(json.dumps(["phở"]).encode()).hexdigest()

    assert pmlbench.Texts(("phở",)).digest == pmlbench.Texts((decomposed("phở"),)).digest == expected


def test_an_earlier_model_of_composed_texts_now_reads_decomposed_ones(cli):
    texts = write_reviews()
    fit(cli, "tfidf")
    expected = pmlbench.load("model").predict_proba(texts)
    drop_field("composes")

    assert np.array_equal(pmlbench.load("model").predict_proba([*map(decomposed, texts)]), expected)


def test_an_earlier_model_of_decomposed_texts_still_finds_its_terms(cli, monkeypatch):
    texts = write_reviews(change=decomposed)
    with monkeypatch.context() as patch:
        patch.setattr("pmlbench.data.texts.composed", list)
        patch.setattr("pmlbench.protocol.text_features.composed", list)
        fit(cli, "tfidf")
        expected = pmlbench.load("model").predict_proba(texts)
    drop_field("composes")

    assert np.array_equal(pmlbench.load("model").predict_proba(texts), expected)


def test_a_text_that_fits_the_window_keeps_its_embedding(hub):
    texts = ["", "one", " ".join("abcdefghi")]

    assert np.array_equal(SentenceEncoder("encoder")([*texts, "long " * 40])[:3], np.float32(hub.plain(texts)))


def test_a_longer_text_gets_the_mean_of_its_pieces_by_their_tokens(hub):
    first, second = hub.plain(["aaa bbb ccc ddd", "e f g h i j k l"])

    (found,) = SentenceEncoder("encoder")(["aaa bbb ccc ddd e f g h i j k l"])

    np.testing.assert_allclose(found, unit(5 * first + 9 * second), atol=1e-6)


@pytest.mark.parametrize("length", [10, 19, 57])
def test_every_word_of_a_long_text_counts(hub, length):
    words = [f"w{number}" for number in range(length)]
    changed = [" ".join([*words[:place], words[place].upper(), *words[place + 1 :]]) for place in range(length)]

    original, *others = SentenceEncoder("encoder")([" ".join(words), *changed])

    assert min(np.linalg.norm(other - original) for other in others) > 0.01


def test_half_an_emoji_is_embedded(hub):
    assert np.array_equal(*SentenceEncoder("encoder")(["fine \ud83d", "fine ?"]))


def test_content_after_a_long_opening_is_learnt_and_not_taken_from_an_earlier_cache(hub):
    texts = write_reviews(opening="thank you for writing " * 5)
    cut = SentenceEncoder("org/model", None).cached(pmlbench.Texts(tuple(texts)), "cpu")

    assert np.ptp(cut, axis=0).max() == 0
    assert run("org/model")["map"][0] > 0.95


def test_an_earlier_model_still_cuts_its_texts(cli, hub):
    write_reviews()
    fit(cli, "encoder")
    drop_field("revision")
    model, text = pmlbench.load("model"), "a " * 9 + TOPICS["food"]

    np.testing.assert_allclose(model.decision_function([text]), model.method.decision_function(hub.plain([text])), 1e-5)


def test_stray_files_in_an_encoders_folder_are_no_part_of_it(cli, hub):
    write_reviews()
    Path("encoder/training.log").write_text("there at the training")
    fit(cli, "encoder")
    expected = cli("predict", "model", "reviews.csv").out
    Path("encoder/training.log").unlink()
    for name in ("notes.txt", "Thumbs.db", "predictions.json", "my.safetensors", "weights.bak"):
        Path("encoder", name).write_text("no part of the model")
    start_afresh()

    assert cli("predict", "model", "reviews.csv").out == expected != ""
    for name in ("config.json", "1_Pooling/config.json", "vocab.txt", "model.safetensors", "special_tokens_map.json"):
        (path := Path("encoder", name)).parent.mkdir(exist_ok=True)
        path.write_text("a part")
        assert cli("predict", "model", "reviews.csv").status == 2
        path.unlink()


def test_a_folder_whose_weights_changed_is_refused_until_the_right_one_is_named(cli, hub):
    texts = write_reviews()
    fit(cli, "encoder")
    expected, probabilities = cli("predict", "model", "reviews.csv").out, pmlbench.load("model").predict_proba(texts)
    shutil.copytree("encoder", "copy")
    Path("copy/.git").mkdir()
    Path("copy/.git/index").write_text("no part of the model")
    Path("encoder/weights").write_text("second")

    refused = cli("predict", "model", "reviews.csv")

    assert (refused.status, refused.out) == (2, "")
    assert "encoder has other files" in refused.err
    assert "--text-features" in refused.err
    assert cli("predict", "model", "reviews.csv", "--text-features", "copy").out == expected
    assert np.array_equal(pmlbench.load("model", text_features=Path("copy")).predict_proba(texts), probabilities)


@pytest.mark.parametrize(
    ("fitted", "given", "words"),
    [
        ("encoder", "org/model", "no folder here"),
        ("org/model", "encoder", f"commit {FIRST}"),
        ("tfidf", "encoder", "leave out --text-features"),
    ],
)
def test_another_kind_of_encoder_is_refused(cli, hub, fitted, given, words):
    write_reviews()
    fit(cli, fitted)

    with pytest.raises(pmlbench.InputError, match=words):
        pmlbench.load("model", text_features=given)


def test_a_model_keeps_the_revision_of_a_published_encoder(cli, hub):
    write_reviews()
    fit(cli, "org/model")
    expected = cli("predict", "model", "reviews.csv").out
    hub.head = SECOND
    start_afresh()

    assert cli("predict", "model", "reviews.csv").out == expected


def test_a_run_names_its_revision_and_is_reused_for_that_one_alone(hub):
    write_reviews()
    run("org/model")
    hub.head = SECOND
    run(f"org/model@{FIRST}")
    assert len(list(Path("runs").glob("*/record.json"))) == 1

    run("org/model")

    records = [json.loads(path.read_text()) for path in Path("runs").glob("*/record.json")]
    assert {one["spec"]["protocol"]["text_features"] for one in records} == {
        f"org/model@{FIRST}",
        f"org/model@{SECOND}",
    }


@pytest.mark.parametrize(
    "command",
    [
        "run --dataset reviews.csv --method ridge --noise none --seeds 1 --text text --text-features encoder",
        "fit reviews.csv --method ridge --text text --text-features encoder",
        "audit reviews.csv --text text --text-features encoder",
        "predict model reviews.csv",
    ],
)
def test_the_encoder_is_loaded_on_the_device_that_is_named(cli, hub, command):
    write_reviews()
    fit(cli, "encoder")
    shutil.rmtree("cache")
    start_afresh()
    hub.devices.clear()

    assert cli(*command.split(), "--device", "cpu:0").status == 0
    assert set(hub.devices) == {"cpu:0"}


@pytest.mark.slow
def test_a_real_encoder_reads_to_the_end_and_leaves_short_texts_alone():
    from sentence_transformers import SentenceTransformer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    plain, encoder = SentenceTransformer(name, device="cpu"), SentenceEncoder(name)
    openings = ["thank you for writing to us about your visit " * 30, "山川" * 400]
    short = ["The soup was cold.", "word " * 254]

    np.testing.assert_allclose(encoder(short), plain.encode(short, normalize_embeddings=True), atol=1e-6)
    for opening in openings:
        soup, waiter = encoder([f"{opening} The soup was cold.", f"{opening} The waiter was rude."])
        assert (soup - waiter) @ (plain.encode("soup") - plain.encode("waiter")) > 0.01
    assert encoder.revision == SentenceEncoder("all-MiniLM-L6-v2").revision == huggingface_hub.model_info(name).sha


def rerun_all():
    start_afresh()
    return rerun(Store("runs").read().records, 9, RerunOptions(tolerance=1e-6))


def test_a_rerun_uses_the_recorded_encoder_or_says_that_it_is_gone(hub):
    write_reviews(opening="thank you for writing " * 5)
    run("org/model")
    run("encoder")
    hub.head = SECOND
    shutil.rmtree("cache")
    both = rerun_all()
    Path("encoder/weights").write_text("second")

    one = rerun_all()

    assert (both.differences, both.faults, one.differences, one.faults) == ([0, 0], [], [0], [])
    assert "text encoder encoder@" in next(iter(one.skipped))
