"""Finding one revision of a sentence-transformers model, loading it, and embedding texts of any length with it."""

import re
from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from pmlbench.arrays import Floats
from pmlbench.digests import digest_file, digest_json
from pmlbench.errors import InputError

_DIGEST = "sha256-"  # begins a folder's revision; a published model's is its commit
_PINNED = re.compile(rf"(.+)@([0-9a-f]{{40}}|{_DIGEST}[0-9a-f]{{16}})")
# The weights, settings and vocabularies that transformers and sentence-transformers load. Other files are the user's.
_OF_A_MODEL = re.compile(
    r"(\w+_)?model(-\d+-of-\d+)?\.(safetensors|bin)(\.index\.json)?|.+\.(model|spm|codes|tiktoken|jinja)"
    r"|([\w-]+[_-])?(config|modules|tokenizer|tokens|vocab|merges|dict|weights)(_\w+)?(\.json|\.txt)?"
)
_BUT_THE_CARD = re.compile(r".*(?<!\.md)", re.DOTALL)  # what some stored runs and models have the digest of


def name_and_revision(text: str) -> tuple[str, str | None]:
    """Split NAME@REVISION. The revision may be left out."""
    return (match[1], match[2]) if (match := _PINNED.fullmatch(text)) else (text, None)


def is_of_folder(revision: str | None) -> bool:
    return revision is not None and revision.startswith(_DIGEST)


def current_revision(name: str) -> str:
    """Return the digest of the model's files in a folder, or the commit that a published model is at."""
    return _digest(Path(name), _OF_A_MODEL) if Path(name).is_dir() else _commit(name)


def _digest(folder: Path, names: re.Pattern[str]) -> str:
    # A copy differs in the hidden files of git and of a download.
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and names.fullmatch(path.name)]
    files = {path.as_posix(): digest_file(folder / path) for path in paths if "/." not in f"/{path.as_posix()}"}
    return _DIGEST + digest_json(files)[:16]


@cache
def _commit(name: str) -> str:
    _require_library(name)
    from huggingface_hub import hf_hub_download

    # sentence-transformers lets a name leave out its own organisation, and also takes a plain transformer.
    repositories = [name] if "/" in name else [f"sentence-transformers/{name}", name]
    for repository, file in product(repositories, ("modules.json", "config.json")):
        try:
            return Path(hf_hub_download(repository, file)).parent.name  # offline, the commit that was last downloaded
        except (OSError, ValueError) as error:
            failure = error
    raise _unloadable(name, failure) from failure


def check_revision(name: str, revision: str | None) -> None:
    """Refuse a `name` that cannot give this revision. The hub keeps a published model's earlier ones."""
    is_folder, cure = Path(name).is_dir(), "with --text-features, or with text_features= in Python"
    digests = (_digest(Path(name), names) for names in (_OF_A_MODEL, _BUT_THE_CARD))
    if revision and is_of_folder(revision) and (not is_folder or revision not in digests):
        fault = "has other files than it had for the training" if is_folder else "is no folder here"
        raise InputError(f"the text encoder {name} {fault}; give the folder that was trained with ({revision}) {cure}.")
    if revision and not is_of_folder(revision) and is_folder:
        raise InputError(
            f"the text encoder {name} is a folder here, but the training used commit {revision} of a published model; "
            f"give that model's full name {cure}."
        )


@lru_cache(maxsize=1)
def load_encoder(name: str, revision: str | None, device: str) -> Any:
    _require_library(name)
    check_revision(name, revision)
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(name, revision=None if is_of_folder(revision) else revision, device=device)
    except (OSError, ValueError) as error:
        raise _unloadable(f"{name}@{revision}" if revision else name, error) from error


def _require_library(name: str) -> None:
    if not find_spec("sentence_transformers"):
        raise InputError(
            f"--text-features {name} needs sentence-transformers; install pmlbench's extra `text`, or use tfidf."
        )


def _unloadable(name: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0]
    return InputError(
        f"the text encoder {name} could not be loaded ({cause}); "
        "give tfidf, the name of a sentence-transformers model, or its folder."
    )


def embed(model: Any, texts: list[str]) -> Floats:
    """Return rows of length 1. The model drops what is beyond its window."""
    return np.asarray(model.encode(texts, normalize_embeddings=True), np.float32)


def embed_whole(model: Any, texts: list[str]) -> Floats:
    """As `embed`, but a text that exceeds the window gets the mean of its pieces, weighted by their tokens."""
    if not callable(model.tokenizer):  # a model of word vectors, which has no window
        return embed(model, texts)
    pieces = [_pieces(model, text) for text in texts]
    embedded = embed(model, [piece for parts in pieces for piece, _ in parts])
    rows = []
    for parts, vectors in zip(pieces, np.split(embedded, np.cumsum([*map(len, pieces)])[:-1]), strict=True):
        total = np.array([tokens for _, tokens in parts]) @ vectors
        rows.append(vectors[0] if len(parts) == 1 else total / np.linalg.norm(total))
    return np.array(rows, np.float32)


def _pieces(model: Any, text: str) -> list[tuple[str, int]]:
    """Halve a text until each piece fits the window, at a space if one is near. Give each with its count of tokens."""
    prompt = model.prompts.get(model.default_prompt_name) or ""
    tokens = len(model.tokenizer(prompt + text, verbose=False)["input_ids"])
    if tokens <= model.max_seq_length or len(text) < 2:
        return [(text, tokens)]
    middle = len(text) // 2
    cut = space if (space := text.rfind(" ", middle // 2, middle + 1)) > 0 else middle
    return _pieces(model, text[:cut]) + _pieces(model, text[cut:])
