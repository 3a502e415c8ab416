"""BRIGHTER: short texts labelled with emotions. The candidates come from the individual ratings."""

import re
import zipfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import IO, ClassVar

import numpy as np

from pmlbench.data.citations import cite
from pmlbench.data.dataset import Dataset
from pmlbench.data.lists import records
from pmlbench.data.pinned import PinnedSource
from pmlbench.data.sources import register_dataset
from pmlbench.data.texts import Texts
from pmlbench.errors import InputError
from pmlbench.text import counted

EMOTIONS = ("anger", "disgust", "fear", "joy", "sadness", "surprise")
_ROMANIAN = dict(zip(("furie", "dezgust", "frica", "bucurie", "tristete", "surpriza"), EMOTIONS, strict=True))
SPLITS = ("train", "dev", "test")
RATINGS = "individual_labels"


def _files(language: str, *ratings: str) -> tuple[str, ...]:
    return *(f"track_a/{split}/{language}.csv" for split in SPLITS), *(f"{RATINGS}/{name}" for name in ratings)


class _Brighter(PinnedSource):
    domain, family, folder = "text", "BRIGHTER", "real/brighter"
    citation, bibtex = cite(
        "muhammad2025brighter",
        "Muhammad, Shamsuddeen Hassan and Ousidhoum, Nedjma and others",
        "BRIGHTER: BRIdging the Gap in Human-Annotated Textual Emotion Recognition Datasets for 28 Languages",
        "ACL",
        2025,
    )
    licence = "CC BY 4.0"
    rule = (
        "An emotion is a candidate if any rater put it above 0. The truth and the split are those of SemEval-2025 "
        "Task 11, track A, and dev joins train. A text with no individual ratings is left out."
    )
    caveats = (
        "In BRIGHTER the truth is a vote among the same raters whose answers are the candidates, so a false "
        "candidate is a minority's opinion, and not always a mistake.",
    )
    obtaining = (
        "copy its three files of track_a and its one of individual_labels from "
        "https://github.com/emotion-analysis-project/SemEval2025-Task11 into real/brighter under the data root"
    )
    language: ClassVar[str]

    def read(self, folder: Path) -> Dataset:
        ratings = self._ratings_file(folder)
        rated = _rated_emotions(ratings)
        official = [
            (split, line) for split, name in zip(SPLITS, self.files, strict=False) for line in _official(folder / name)
        ]
        kept = [(split, line) for split, line in official if _key(line["text"]) in rated]
        if not kept:
            raise InputError(f"{ratings} rates none of the texts in {folder / self.files[0]}; restore both files.")
        lines = [line for _, line in kept]
        return Dataset(
            name=self.name,
            inputs=Texts(tuple(line["text"] for line in lines)),
            label_names=EMOTIONS,
            labels=np.array([[line[emotion] == "1" for emotion in EMOTIONS] for line in lines], np.int32),
            candidates=np.array([[one in rated[_key(line["text"])] for one in EMOTIONS] for line in lines], np.int32),
            test_rows=np.flatnonzero([split == "test" for split, _ in kept]),
            row_names=tuple(line["id"] for line in lines),
            reading=(f"{counted(len(official) - len(kept), 'text')} left out for want of individual ratings",),
        )

    def _ratings_file(self, folder: Path) -> Path:
        if len(self.files) > len(SPLITS):
            return folder / self.files[-1]
        named = sorted((folder / RATINGS).rglob(f"*{self.language}*"))
        found = [path for path in named if path.suffix in (".csv", ".zip") and not path.name.startswith(".")]
        if not found:
            raise InputError(f"{folder / RATINGS} has no CSV or ZIP file named for {self.language}; {self.cure()}.")
        return found[0]


@register_dataset("brighter-arq")
class AlgerianArabic(_Brighter):
    """1,852 texts in Algerian Arabic, with real candidates among 6 emotions."""

    title, language = "BRIGHTER-arq", "arq"
    files = _files(language, "arq_individuals.csv")


@register_dataset("brighter-swe")
class Swedish(_Brighter):
    """2,568 texts in Swedish, with real candidates among 6 emotions."""

    title, language = "BRIGHTER-swe", "swe"
    files = _files(language, "swe_individuals.csv")


@register_dataset("brighter-deu")
class German(_Brighter):
    """5,386 texts in German, with real candidates among 6 emotions."""

    title, language = "BRIGHTER-deu", "deu"
    files = _files(language, "deu_individual_intensities.csv.zip")


@register_dataset("brighter-ron")
class Romanian(_Brighter):
    """Texts in Romanian, with real candidates among 6 emotions. Reserved for a final check: tune nothing on it."""

    title, language = "BRIGHTER-ron", "ron"
    files = _files(language)


@register_dataset("brighter-ptbr")
class BrazilianPortuguese(_Brighter):
    """Texts in Brazilian Portuguese, with real candidates among 6 emotions. Reserved for a final check, as ron is."""

    title, language = "BRIGHTER-ptbr", "ptbr"
    files = _files(language)


def _key(text: str) -> str:
    """The two kinds of file share no ids, and differ in letter case, spaces and punctuation."""
    return re.sub(r"\W", "", text.lower())


def _official(path: Path) -> list[dict[str, str]]:
    lines = records(path, "id", "text", *EMOTIONS)
    for line in lines:
        if odd := [emotion for emotion in EMOTIONS if line[emotion] not in ("0", "1")]:
            raise InputError(f'{path}, text {line["id"]}: "{odd[0]}" is not 0 or 1; restore the official file.')
    return lines


def _rated_emotions(path: Path) -> dict[str, set[str]]:
    """Return, for each rated text's key, the emotions that any rater put above 0.

    A line is one text and emotion, with either a column for each rater or one rater's `intensity`. Empty is not rated.
    """
    import pandas as pd  # slow to import, and every command lists the data sets

    try:
        with ExitStack() as stack:
            content: Path | IO[bytes] = path
            if path.suffix == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(path))
                (member,) = (name for name in archive.namelist() if name.endswith(".csv") and "__MACOSX" not in name)
                content = stack.enter_context(archive.open(member))
            table = pd.read_csv(content, dtype=object, keep_default_na=False).rename(columns=str.lower)
        after_emotion = table.columns[table.columns.get_loc("emotion") + 1 :].drop("text", errors="ignore")
        ratings = table[["intensity"] if "intensity" in table else after_emotion]
        table["above"] = (ratings.where(ratings != "", "0").astype(float) > 0).any(axis=1)
        above = table.groupby(["text", "emotion"], sort=False)["above"].any()
    except (ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} does not hold BRIGHTER's ratings ({error!r}); restore the official file.") from error
    names = {name: _ROMANIAN.get(name.lower(), name.lower()) for name in above.index.unique("emotion")}
    if lacking := [emotion for emotion in EMOTIONS if emotion not in names.values()]:
        raise InputError(f"{path} has no rating of {lacking[0]}; restore the official file.")
    keys, rated = {text: _key(text) for text in above.index.unique("text")}, defaultdict[str, set[str]](set)
    for (text, name), is_above in above.items():
        rated[keys[text]] |= {names[name]} if is_above else set()
    return {key: emotions for key, emotions in rated.items() if key}
