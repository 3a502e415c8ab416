"""All that an audit does after its model: learning from the sample, the copy, the lists and the page."""

import time
from pathlib import Path

import numpy as np
import pytest
import torch

from pmlbench.auditing.judging import Judgement
from pmlbench.auditing.lists import Findings
from pmlbench.auditing.page import Commands, page
from pmlbench.auditing.sample import Sample
from pmlbench.auditing.summary import Summary
from pmlbench.blocks.cross_fitting import CrossFit
from pmlbench.data.dataset import Dataset
from pmlbench.data.texts import Texts
from pmlbench.text import numbered

pytestmark = pytest.mark.benchmark(timer=time.process_time)


def review(rows, labels):
    draws = np.random.default_rng(0)
    logits = draws.normal(-4, 2, (rows, labels))
    true = logits + draws.logistic(size=logits.shape) > 0
    candidates, verdicts = (true | (draws.random(true.shape) < 0.1)).astype(np.int32), np.full(true.shape, np.nan)
    checked = Sample(candidates, verdicts, 0).to_check()
    verdicts[checked] = np.where(candidates[checked], true[checked], np.nan)
    texts = Texts(tuple(f"text {row} " * 20 for row in range(rows)))
    data = Dataset(name="toy", inputs=texts, label_names=numbered("tag", labels), labels=candidates)
    fit = CrossFit(torch.zeros(labels), torch.tensor(logits), torch.tensor(candidates / 2))
    judged = Judgement(candidates=candidates, fit=fit, groups=np.arange(rows), folds=np.arange(rows) % 5)

    def write():
        findings = Findings(data, judged.reviewed(Sample(candidates, verdicts, 0)), None, 0.5)
        return findings.as_lists(), page(Summary(findings), Path("audit"), Commands("", ""))

    return write


@pytest.mark.parametrize(("what", "shape"), [("rows", (50_000, 20)), ("labels", (5000, 200))])
def test_a_review_is_linear(compare, what, shape):
    what = f"an audit's lists and page at ten times the {what}"
    compare(review(*shape), review(5000, 20), what=what, target=1 / 12, rounds=2)
