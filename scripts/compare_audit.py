"""Print the audit's average precision at finding false candidates, beside cleanlab's on the same features and folds.

Usage: pip install cleanlab; python scripts/compare_audit.py DATA_ROOT [VOC_ROOT]

It takes the sets of the suite `real`. With VOC_ROOT, it takes VOC2007 under injected noise and the Yeast sets too.
"""

import sys
import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from cleanlab.multilabel_classification.rank import get_label_quality_scores_per_class
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import scale

import pmlbench
from pmlbench.problem.loader import Loader
from pmlbench.problem.prepare import OwnCandidates, prepare
from pmlbench.runner.setting import setting
from pmlbench.runner.suite import load_suite

INVERSE_STRENGTHS = 10.0 ** np.arange(-4, 2.1, 0.5)
TUNING_LABELS = 5
JUDGES = ("pml-em", "pml-em2")
THRESHOLD = 0.5  # of the cleaned copies that are compared
MOST_ROWS = 2000  # of a real set, drawn at random
VOC_NOISE = ("uniform:0.2", "uniform:0.8", "cooccurrence:0.2")


def real_problems(root: str) -> Iterator[tuple[str, Any, Any, Any]]:
    suite, loader = load_suite("real", data_root=root), Loader()
    for name in suite.dataset:
        ref, protocol, _ = setting(suite, name, loader)
        split, truth = prepare(loader, ref, OwnCandidates(with_test_rows=True), protocol, seed=0)
        rows = np.random.default_rng(0).permutation(split.rows)[:MOST_ROWS]
        yield f"`{name}`", split.preprocessing(rows)(rows), np.asarray(truth.train_labels)[rows], split.candidates[rows]


def other_problems(voc_root: str, folder: Path) -> Iterator[tuple[str, Any, Any, Any]]:
    suite, loader = load_suite("voc-frozen", data_root=voc_root, noise=VOC_NOISE), Loader()
    ref, protocol, problems = setting(suite, "voc2007", loader)
    for problem in problems:
        split, truth = prepare(loader, ref, problem, protocol, seed=0)
        yield f"VOC2007, `{problem.noise}`", split.reader(split.rows), truth.train_labels, split.candidates
    for name in ("YeastCC", "YeastBP"):
        table = pmlbench.read_table(folder / f"{name}.mat")
        # Both models are blind to a feature's mean, and without centring the rows stay sparse.
        yield f"{name}, real", scale(sparse.csr_array(table.features), with_mean=False), table.labels, table.candidates


def out_of_fold(features: Any, candidates: Any, folds: Any, inverse_strength: float) -> Any:
    model, split = LogisticRegression(C=inverse_strength, max_iter=300), PredefinedSplit(folds)
    columns = [cross_val_predict(model, features, own, cv=split, method="predict_proba")[:, 1] for own in candidates.T]
    return np.stack(columns, axis=1)


def tuned(features: Any, candidates: Any, folds: Any) -> float:
    """Weaken the penalty while the log-loss on some labels' candidates falls."""
    some, best = candidates[:, :: candidates.shape[1] // TUNING_LABELS], (np.inf, 0.0)
    for value in INVERSE_STRENGTHS:
        loss = log_loss(some.ravel(), out_of_fold(features, some, folds, value).ravel())
        if loss > best[0]:
            break
        best = loss, value
    return best[1]


def main(root: str, voc_root: str = "") -> None:
    warnings.simplefilter("ignore")
    print(f"| candidates | false | {' | '.join(JUDGES)} | cleanlab | its C | wrong labels: before, after each judge |")
    others = other_problems(voc_root, Path(root, "tabular")) if voc_root else ()
    for title, features, labels, candidates in chain(real_problems(root), others):
        audits = [pmlbench.audit(features, candidates, method=judge) for judge in JUDGES]
        strength = tuned(features, candidates, audits[0].folds)
        probabilities = out_of_fold(features, candidates, audits[0].folds, strength)
        theirs = get_label_quality_scores_per_class([np.flatnonzero(row).tolist() for row in candidates], probabilities)
        offered = candidates == 1
        ours = [np.nan_to_num(audit.probabilities, nan=2) for audit in audits]  # those of rare labels come last
        false = labels[offered] == 0
        figures = [false.mean(), *(average_precision_score(false, -own[offered]) for own in (*ours, theirs))]
        wrong = [int((kept != labels).sum()) for kept in (candidates, *(audit.cleaned(THRESHOLD) for audit in audits))]
        print(f"| {title} | {' | '.join(f'{100 * x:.1f}' for x in figures)} | {strength:.1g} | {wrong} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
