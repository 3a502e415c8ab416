"""`ridge` on texts, its choice of λ included, against one fit of scikit-learn's `Ridge` that is told λ."""

import numpy as np
import pytest
from scipy.sparse import vstack
from sklearn.linear_model import Ridge

import pmlbench
from pmlbench.data.sources import DataOptions, load_dataset
from pmlbench.protocol.text_features import fit_tfidf


@pytest.mark.parametrize("rows", [4400, 50_000])
def test_ridge_on_texts(compare, shared, rows):
    """Beyond the set's own texts, a row has a random half of the terms of two."""
    data, draws = load_dataset("brighter-deu", DataOptions(root=shared / "data" / "real")), np.random.default_rng(0)
    features, candidates = fit_tfidf(data.inputs.strings)(data.inputs.strings)[:4400], data.offered[:4400]
    first, second = draws.integers(4400, size=(2, rows - 4400))
    mixed = features[first] + features[second]
    mixed.data *= draws.integers(2, size=mixed.nnz)
    mixed.eliminate_zeros()
    features = vstack([features, mixed], format="csr", dtype=np.float32)
    candidates = np.vstack([candidates, candidates[first] | candidates[second]])
    ours = pmlbench.create("ridge", standardize=False, device="cpu").fit(features, candidates)

    ratio = compare(
        lambda: ours.fit(features, candidates),
        lambda: Ridge(ours.strength_).fit(features, candidates),
        what=f"ridge on {rows:,} texts, against scikit-learn's",
        target=1 / 3,
        rounds=1,
        warm_up=False,
    )

    assert ratio >= 1 / 3
