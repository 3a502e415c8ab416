"""Print how often the intervals of `audit` and `fit --reviewed` hold the truth, on the real sets.

Usage: python scripts/simulate_audit.py DATA_ROOT audit|fit [SET ...]

A set's own truth gives the verdicts. The judge sees no verdict, so one fit of it serves every sample.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_fscore_support

from pmlbench.auditing import SAMPLE_SIZE
from pmlbench.auditing.cleaning import removed_unreviewed
from pmlbench.auditing.estimates import Estimate
from pmlbench.auditing.reviewed_fit import ReviewedFit
from pmlbench.auditing.sample import Sample
from pmlbench.data.texts import Texts
from pmlbench.draws import uniforms
from pmlbench.models.fit_model import Training
from pmlbench.problem.loader import Loader
from pmlbench.protocol.splits import deal
from pmlbench.registry import methods
from pmlbench.runner.setting import load
from pmlbench.runner.suite import load_suite

METHOD = "pml-verdict"
SETS = (
    "mirflickr-5k", "crowdtruth-open", "crowdtruth-medical", "brighter-arq", "brighter-swe", "brighter-deu",
    "conll-crowd", "ontonotes-rules", "drug-indications", "llm-restaurants",
)  # fmt: skip
AUDITS, CLEAN_AUDITS, FITS = 100, 10, 20  # samples of each set
FITTED_ROWS = 800  # about; every sample costs six fits
SKIPPED = 0.02  # of the sample's candidates, by the hasty user
LOADER = Loader()


class Owner:
    """Someone who has a part of a real set as a file, and knows its truth. The other rows are new to the model."""

    def __init__(self, root: str, name: str, rows: int | None = None, *, is_clean: bool = False) -> None:
        """The file has about `rows` rows, and at most two thirds of them. By default it has all."""
        ref, data = load(load_suite(dataset=name, data_root=root), name, LOADER)
        source, truth = ref.source(), np.asarray(data.labels)
        parts = deal(data.together, 30, 0, "owner")
        is_own = parts < (30 if rows is None else min(round(30 * rows / len(data)), 20))
        own, new = np.flatnonzero(is_own), np.flatnonzero(~is_own)
        self.labels, self.candidates = truth[own], (truth if is_clean else data.offered)[own]
        self.new_labels, self.new_candidates = truth[new], data.offered[new]

        is_text = isinstance(data.inputs, Texts)
        inputs = pd.DataFrame({"text": data.inputs.strings}) if is_text else pd.DataFrame(data.inputs).add_prefix("x")
        self.new_inputs = inputs.iloc[new]
        table = inputs.iloc[own].reset_index(drop=True).join(pd.DataFrame(self.candidates).add_prefix("tag"))
        with TemporaryDirectory() as folder:
            table.assign(group=data.together[own]).to_csv(path := Path(folder, f"{name}.csv"), index=False)
            prior = methods.get(METHOD).family_settings(source.family or source.name)
            settings = [f"{key}={value}" for key, value in prior.items() if value]
            reading = {"labels": "tag*", "group": "group", "text": "text" if is_text else None}
            training = Training(load_suite(dataset=path, method=METHOD, set=settings, **reading), 0, Path(folder, "m"))
        self.fitter = ReviewedFit(training, training.split(validates=False))

    def checks(self, seed: int, size: int = SAMPLE_SIZE, *, also: Any = False, skips: Any = False) -> Sample:
        """Give verdicts on the sample, but for the pairs that `skips` marks, and on those that `also` marks."""
        chosen = np.zeros(self.candidates.shape, bool)
        chosen[Sample(self.candidates, np.full(chosen.shape, np.nan), seed).to_check(size)] = True
        chosen = (chosen & ~np.asarray(skips) | also) & (self.candidates == 1)
        return Sample(self.candidates, np.where(chosen, self.labels, np.nan), seed)

    def most_doubtful(self, beliefs: Any) -> Any:
        """Mark the candidates [n, C] with the lowest beliefs, as many as a sample has."""
        ranks = np.where(self.candidates == 1, beliefs, np.inf).argsort(axis=None, kind="stable").argsort()
        return ranks.reshape(beliefs.shape) < SAMPLE_SIZE


def holds(estimate: Estimate, truth: float) -> bool:
    return estimate.low - 1e-9 <= truth <= estimate.high + 1e-9


def audits(owner: Owner, samples: Iterator[Sample]) -> Any:
    """Return the means of: the false share's coverage and width, the coverage of the tags lost, and those removed."""
    figures, false_share = [], 1 - owner.labels[owner.candidates == 1].mean()
    for sample in samples:
        doubted, estimate = owner.fitter.judged.reviewed(sample).doubted(), sample.false_share()
        unreviewed = np.isnan(sample.verdicts) & (owner.candidates == 1)
        lost = holds(removed_unreviewed(sample, doubted)[1], owner.labels[doubted & unreviewed].sum())
        figures.append([holds(estimate, false_share), estimate.high - estimate.low, lost, doubted[unreviewed].mean()])
    return np.mean(figures, axis=0)


def audit_line(root: str, name: str) -> list[float]:
    owner, clean = Owner(root, name), Owner(root, name, is_clean=True)
    doubtful = owner.most_doubtful(owner.fitter.judged.fit.posteriors.numpy())
    hasty = (
        owner.checks(seed, SAMPLE_SIZE // 2, also=doubtful, skips=uniforms(doubtful.shape, seed, "skips") < SKIPPED)
        for seed in range(AUDITS, 2 * AUDITS)
    )
    careful, hurried = audits(owner, map(owner.checks, range(AUDITS))), audits(owner, hasty)
    removed = audits(clean, map(clean.checks, range(CLEAN_AUDITS)))[3]
    return [1 - owner.labels[owner.candidates == 1].mean(), *careful, hurried[0], hurried[2], removed]


def fit_line(root: str, name: str) -> list[float]:
    owner, figures, features = Owner(root, name, FITTED_ROWS), [], None
    for seed in range(FITS):
        model, said = owner.fitter.fit(owner.checks(seed))
        features = features or [*model.preparation.blocks(owner.new_inputs, model.method)]
        probabilities = np.concatenate([model.method.predict_proba(block) for block in features])
        for threshold, estimates in said.items():
            among_tags, real = (
                precision_recall_fscore_support(truth, probabilities >= threshold, average="micro", zero_division=0)
                for truth in (owner.new_labels & owner.new_candidates, owner.new_labels)
            )
            f1 = estimates.f1
            covered = map(holds, estimates, among_tags)
            figures.append([*covered, f1.high - f1.low, f1.value - among_tags[2], real[1] - among_tags[1]])
    return [*np.mean(figures, axis=0)]


TABLES = {
    "audit": (
        audit_line,
        "false | holds | width | lost: holds | removed | hasty: holds | lost: holds | clean: removed",
    ),
    "fit": (fit_line, "precision holds | recall holds | F1 holds | F1: width | F1: mean error | recall on all labels"),
}


def main(root: str, table: str, *names: str) -> None:
    line, header = TABLES[table]
    print(f"| set | {header} |")
    for name in names or SETS:
        print(f"| `{name}` | {' | '.join(f'{100 * figure:.1f}' for figure in line(root, name))} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
