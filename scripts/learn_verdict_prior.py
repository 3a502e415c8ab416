"""Learn pml-verdict's priors: one from all the teaching sets, and one without each of their families.

Usage: python scripts/learn_verdict_prior.py DATA_ROOT [--ablate]

It reads the truth of fitted rows alone, and writes methods/pml_verdict/priors.json. With --ablate it writes nothing,
and prints what leaving out each part does to the mAP on real noise. No set's prior has seen its family.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression

import pmlbench
from pmlbench.blocks.cross_fitting import FoldRidges, random_folds
from pmlbench.blocks.linear_kernel import LinearKernel
from pmlbench.data.sources import sources
from pmlbench.methods.pml_verdict.calibrator import PRIORS, Calibrator, Prior, Spreads
from pmlbench.methods.pml_verdict.descriptions import NAMES, describe
from pmlbench.problem.loader import Loader
from pmlbench.problem.prepare import Form, prepare
from pmlbench.protocol.checking import draw_verdicts
from pmlbench.runner.setting import setting
from pmlbench.runner.suite import load_suite

REAL = ["mirflickr-5k", "crowdtruth-open", "crowdtruth-medical", "brighter-arq", "brighter-swe", "brighter-deu"]
# Clean labels and injected noise keep the prior from taking every data set for a noisy crowd's.
INJECTED = ["dev-bibtex", "dev-arts", "dev-education", "dev-corel5k", "dev-cal500", "dev-voc"]
NOISES = ["none", "uniform:0.2", "uniform:0.6", "extra:2", "cooccurrence:0.4", "instance:0.4"]
IMAGES: dict[str, dict[str, Any]] = {"dev-voc": {"track": "frozen", "backbone": "resnet18.a1_in1k", "image_size": 128}}
MERGED = {"tagged images": "VOC2007"}  # they share images and truth
SEEDS = [10, 11]  # no board has them
PENALTY = 0.02  # on the weights of standardised descriptions, beside the mean log-loss
FOLDS, VERDICTS = 5, 200


@dataclass(frozen=True)
class Lesson:
    """One split of a teaching set. Its rows are the fitted ones, and then the validation rows."""

    name: str
    family: str
    is_real: bool
    features: Any  # of the fitted rows
    candidates: Any
    labels: Any
    descriptions: Any
    scored: tuple[Any, Any]  # features and labels of the rows that an ablation scores


def family_of(name: str) -> str:
    source = sources.get(getattr(sources.get(name), "whole", name))
    return MERGED.get(source.family, source.family or source.name)


def lessons(root: Path) -> Iterator[Lesson]:
    loader = Loader()
    for name in REAL + INJECTED:
        suite = load_suite(
            dataset=name, data_root=root, noise=["given"] if name in REAL else NOISES, **IMAGES.get(name, {})
        )
        ref, protocol, problems = setting(suite, name, loader)
        for problem in problems:
            for seed in SEEDS:
                split, truth = prepare(loader, ref, problem, protocol, seed, Form(sparse=True))
                assert truth.train_labels is not None
                features, held, order = (
                    split.inputs(split.fit),
                    split.inputs(split.validation),
                    np.r_[split.fit, split.validation],
                )
                kernel, candidates = LinearKernel.of(features, standardize=False), split.candidates[order]
                ridges = FoldRidges(
                    kernel.rows(features), random_folds(len(split.fit), FOLDS, seed, split.groups[split.fit])
                )
                found = describe(ridges, torch.tensor(candidates).float(), kernel.rows(held))
                scored = held, truth.train_labels[split.validation]
                if name not in IMAGES:  # VOC's test images stay unseen
                    scored = split.reader(truth.test_rows), truth.test_labels
                yield Lesson(
                    name, family_of(name), name in REAL, features, candidates, truth.train_labels[order], found, scored
                )


def learn(every: Sequence[Lesson], without: str, kept: Any = slice(None)) -> Prior:
    """Each real family has the same weight, and all injected noise together has that of one more."""
    taught = [one for one in every if one.family != without]
    counts = Counter(one.is_real and one.family for one in taught)
    lines, truths, weights = [], [], []
    for one in taught:
        fitted = slice(one.features.shape[0])
        truths.append(one.labels[fitted][one.candidates[fitted] == 1])
        lines.append(one.descriptions[: len(truths[-1])])
        weights.append(
            np.full(len(truths[-1]), 1 / (len(truths[-1]) * counts[one.is_real and one.family] * len(counts)))
        )
    X, weight = np.vstack(lines), np.concatenate(weights)
    means, deviations = weight @ X, np.sqrt(weight @ np.square(X - weight @ X))
    model = LogisticRegression(C=1 / PENALTY, solver="newton-cholesky")
    model.fit(((X - means) / deviations)[:, kept], np.concatenate(truths), weight)
    slopes = model.coef_[0] / deviations[kept]
    return Prior(model.intercept_[0] - means[kept] @ slopes, slopes, deviations[kept])


def write(every: Sequence[Lesson]) -> None:
    taught = sorted({one.family for one in every})
    priors = {family: vars(learn(every, family)) for family in ["", *taught]}
    content = {
        "descriptions": NAMES,
        # From the word that the runner gives for a data set.
        "families": MERGED
        | {sources.get(name).family or name: family_of(name) for name in sources.names() if family_of(name) in taught},
        "priors": {
            name: {key: np.round(value, 3).tolist() for key, value in prior.items()} for name, prior in priors.items()
        },
    }
    PRIORS.write_text(json.dumps(content, indent=1) + "\n")


def scores(every: Sequence[Lesson], without: str) -> Iterator[dict[str, Any]]:
    """Yield the mAP of each real lesson, without a description, a term of the update, or a part of the link."""
    kept = [index for index, name in enumerate(NAMES) if name != without]
    spreads = replace(Spreads(), **{item.name: 0 for item in fields(Spreads) if without == f"{item.name} term"})
    settings = {key: 0 for key in ("competition", "coupling") if key == without}
    teachers = [one for one in every if one.is_real or without != "injected noise"]
    priors = {family: learn(teachers, family, kept) for family in {one.family for one in every if one.is_real}}
    for one in (one for one in every if one.is_real):
        calibrator, fitted = (
            Calibrator(one.candidates, one.descriptions[:, kept], priors[one.family], spreads),
            one.features.shape[0],
        )
        for budget in [VERDICTS] if without.endswith(" term") else [0, VERDICTS]:
            truth = np.full(one.labels.shape, np.nan)
            if budget:
                rows, found = draw_verdicts(one.candidates[fitted:], one.labels[fitted:], budget, 0)
                truth[fitted + rows] = found
            method: Any = pmlbench.create("pml-verdict", standardize=False, **settings)
            method.fit(one.features, one.candidates[:fitted], posteriors=calibrator.posteriors(truth)[:fitted])
            yield {
                "without": without,
                "verdicts": budget,
                "map": 100 * method.score(*one.scored),
            }


def ablate(every: Sequence[Lesson]) -> None:
    parts = [*NAMES, "injected noise", *(f"{item.name} term" for item in fields(Spreads)), "competition", "coupling"]
    table = pd.DataFrame(line for part in ["nothing", *parts] for line in scores(every, part))
    means = table.pivot_table("map", "without", "verdicts", sort=False)
    print((means - means.loc["nothing"]).round(2).to_markdown())


if __name__ == "__main__":
    (ablate if "--ablate" in sys.argv else write)([*lessons(Path(sys.argv[1]))])
