"""Print the audit's average precision at finding false candidates, beside cleanlab's on the same features and folds.

Usage: pip install cleanlab; python scripts/compare_audit.py VOC_ROOT TABULAR_FOLDER
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ablate_pml_em import voc_training_rows
from cleanlab.multilabel_classification.rank import get_label_quality_scores_per_class
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import scale

import pmlbench

INVERSE_STRENGTHS = 10.0 ** np.arange(-4, 1.1, 0.5)
TUNING_LABELS = 5


def problems(voc_root: str, folder: Path) -> Iterator[tuple[str, Any, Any, Any]]:
    features, labels = voc_training_rows(voc_root)
    for noise in ("uniform:0.2", "uniform:0.8", "cooccurrence:0.2"):
        yield f"VOC2007, `{noise}`", features, labels, pmlbench.add_noise(labels, noise, seed=0)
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


def main(voc_root: str, folder: str) -> None:
    warnings.simplefilter("ignore")
    print("| candidates | share that is false | `audit` | cleanlab | its C |\n|---|---:|---:|---:|---:|")
    for title, features, labels, candidates in problems(voc_root, Path(folder)):
        found = pmlbench.audit(features, candidates)
        strength = tuned(features, candidates, found.folds)
        probabilities = out_of_fold(features, candidates, found.folds, strength)
        theirs = get_label_quality_scores_per_class([np.flatnonzero(row).tolist() for row in candidates], probabilities)
        offered = candidates == 1
        false, ours = labels[offered] == 0, np.nan_to_num(found.probabilities, nan=2)  # those of rare labels come last
        figures = [false.mean(), *(average_precision_score(false, -own[offered]) for own in (ours, theirs))]
        print(f"| {title} | {' | '.join(f'{100 * value:.2f}' for value in figures)} | {strength:.1g} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
