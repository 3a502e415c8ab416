"""Print what `audit` and `fit --reviewed` make of 200 verdicts, beside cleanlab on the same features and folds.

Usage: pip install cleanlab; python scripts/compare_audit.py DATA_ROOT [VOC_ROOT]

It takes the real sets. With VOC_ROOT, it also ranks false candidates in VOC2007 under injected noise and in Yeast.
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from cleanlab.multilabel_classification.filter import find_multilabel_issues_per_class
from cleanlab.multilabel_classification.rank import get_label_quality_scores_per_class
from scipy import sparse
from simulate_audit import SETS, Owner
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import scale

import pmlbench
from pmlbench.auditing.judging import obeying
from pmlbench.metrics.ranking import mean_average_precision
from pmlbench.problem.loader import Loader
from pmlbench.problem.prepare import prepare
from pmlbench.runner.setting import setting
from pmlbench.runner.suite import load_suite

INVERSE_STRENGTHS = 10.0 ** np.arange(-4, 2.1, 0.5)
UNIT_ROWS_START = 7  # rows of length 1 need no stronger penalty than this one of them
TUNING_LABELS = 5
SAMPLES = 3
VOC_NOISE = ("uniform:0.2", "uniform:0.8", "cooccurrence:0.2")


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
    some, best = candidates[:, :: max(candidates.shape[1] // TUNING_LABELS, 1)], (np.inf, 0.0)
    for value in INVERSE_STRENGTHS[UNIT_ROWS_START * ((features[:1] ** 2).sum() < 2) :]:
        loss = log_loss(some.ravel(), out_of_fold(features, some, folds, value).ravel())
        if loss > best[0]:
            break
        best = loss, value
    return best[1]


def as_lists(candidates: Any) -> list[list[int]]:
    return [np.flatnonzero(row).tolist() for row in candidates]


def cleanlabs_copy(corrected: Any, verdicts: Any, probabilities: Any) -> Any:
    """Remove the unreviewed candidates that cleanlab flags. Like an audit, it adds no label."""
    flagged = find_multilabel_issues_per_class(as_lists(corrected), probabilities, n_jobs=1)
    return obeying(verdicts, corrected & ~flagged).astype(int)


def ranking(labels: Any, candidates: Any, beliefs: Any) -> float:
    """Return the average precision at finding the false candidates. Those of rare labels come last."""
    offered = candidates == 1
    return 100 * average_precision_score(labels[offered] == 0, -np.nan_to_num(beliefs, nan=2)[offered])


def job(root: str, name: str) -> dict[str, float]:
    """Return, for each way to use the verdicts, the wrong tags that are left, and a model's mAP on the other rows."""
    owner = Owner(root, name, sys.maxsize)
    fitter, labels, candidates = owner.fitter, owner.labels, owner.candidates
    features, judged, groups = fitter.split.inputs(fitter.split.fit), fitter.judged, fitter.split.groups
    strength = tuned(features, candidates, judged.folds)
    probabilities = out_of_fold(features, candidates, judged.folds, strength)
    theirs = get_label_quality_scores_per_class(as_lists(candidates), probabilities)
    plain = fitter.training.model(fitter.training.fit(fitter.split), fitter.split, None)
    (new,) = plain.preparation.blocks(owner.new_inputs, plain.method)

    def score(method: Any) -> float:
        return 100 * mean_average_precision(owner.new_labels, method.decision_function(new))

    def of_copy(title: str, copy: Any) -> dict[str, float]:
        ridge = pmlbench.create("ridge", standardize=False).fit(features, copy, groups=groups)
        false, lost = (copy > labels).sum(), ((candidates & labels) > copy).sum()
        return {f"{title}: false": false, f"{title}: lost": lost, f"{title}: mAP": score(ridge)}

    def of_sample(seed: int) -> dict[str, float]:
        sample = owner.checks(seed)
        corrected, (split, keywords) = obeying(sample.verdicts, candidates).astype(int), fitter.given(sample)
        refitted = out_of_fold(features, corrected, judged.folds, strength)
        return {
            **of_copy("audit", judged.reviewed(sample).cleaned()),
            **of_copy("cleanlab", cleanlabs_copy(corrected, sample.verdicts, refitted)),
            "fit --reviewed: mAP": score(fitter.training.fit(split, **keywords)),
        }

    samples, doubtful = [*map(of_sample, range(SAMPLES))], owner.most_doubtful(theirs)
    first = pmlbench.create("pml-em", standardize=False, random_state=0)
    return {
        "audit: AP": ranking(labels, candidates, judged.fit.posteriors.numpy()),
        "cleanlab: AP": ranking(labels, candidates, theirs),
        **of_copy("given", candidates),
        **of_copy("doubtful", np.where(doubtful, labels, candidates)),
        **{key: np.mean([one[key] for one in samples]) for key in samples[0]},
        "pml-verdict, no verdicts: mAP": score(plain.method),
        "pml-em: mAP": score(first.fit(features, candidates, groups=groups)),
    }


def main(root: str, voc_root: str = "") -> None:
    warnings.simplefilter("ignore")
    for name in SETS:
        figures = job(root, name)
        if name == SETS[0]:
            print(f"| set | {' | '.join(figures)} |")
        cells = (f"{value:.1f}" if key.endswith("AP") else f"{value:,.0f}" for key, value in figures.items())
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    for title, features, labels, candidates in other_problems(voc_root, Path(root, "tabular")) if voc_root else ():
        found = pmlbench.audit(features, candidates, method="pml-em")
        probabilities = out_of_fold(features, candidates, found.folds, tuned(features, candidates, found.folds))
        theirs = get_label_quality_scores_per_class(as_lists(candidates), probabilities)
        false = 100 * (1 - labels[candidates == 1].mean())
        figures = [false, *(ranking(labels, candidates, own) for own in (found.probabilities, theirs))]
        wrong = [int((kept != labels).sum()) for kept in (candidates, found.cleaned(0.5))]
        print(f"| {title} | {' | '.join(f'{x:.1f}' for x in figures)} | wrong before and after: {wrong} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
