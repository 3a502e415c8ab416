"""Sentences from restaurant reviews, whose aspects a language model labelled 15 times."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain

from pmlbench.data.citations import cite
from pmlbench.data.pinned_texts import PinnedTexts, Row
from pmlbench.data.sources import register_dataset


@register_dataset("llm-restaurants")
class LLMRestaurants(PinnedTexts):
    """1,653 sentences, with 12 aspects. The candidates are model-labelled by Gemma 3, and people gave the truth."""

    title, folder = "LLM-Restaurants", "real/llm-restaurants"
    citation, bibtex = cite(
        "hellwig2026llm", "Hellwig and Fehle and Kruschwitz and Wolff", "LLM-as-an-Annotator", "LREC", 2026
    )
    licence = "None is stated. The text and the truth are SemEval-2016's (Pontiki and others). Cite the makers."
    rule = (
        "An aspect is a candidate if any of 15 runs gave it: five seeds, with 0, 10 and 50 examples. "
        "It has no split, and equal sentences stay in one fold."
    )
    caveats = (
        "LLM-Restaurants' candidates are model-labelled. Pooling the model's runs was chosen after the scores of "
        "other rules were seen.",
    )

    def rows(self, exports: Iterable[bytes]) -> Iterator[Row]:
        """A sentence that occurs twice in the reviews is one row, with the aspects of both."""
        rows: dict[str, Row] = {}
        runs = [json.loads(export) for export in exports]
        for answer in chain(*runs):
            row = rows.setdefault(answer["text"], Row({"text": answer["text"]}, set(), set()))
            row.candidates.update(triple[1] for triple in answer["pred_label"])
            row.truth.update(triple[1] for triple in answer["tuple_list"])
        in_all = set(rows).intersection(*({answer["text"] for answer in run} for run in runs))
        return (row for text, row in rows.items() if text in in_all)
