import numpy as np
import torch
from scipy.sparse import csr_array

from pmlbench.blocks.row_space import RowSpace


def test_a_row_space_keeps_inner_products_and_scores_even_of_repeated_rows():
    draws = np.random.default_rng(0)
    rows = (draws.random((20, 300)) < 0.05) * draws.random((20, 300))
    rows[1] = rows[0]
    centred, space, weights = rows - rows.mean(axis=0), RowSpace(csr_array(rows)), torch.ones(20, 2)

    np.testing.assert_allclose(space.coordinates @ space.coordinates.T, centred @ centred.T, atol=1e-4)
    np.testing.assert_allclose(centred @ space.to_features(weights).numpy(), space.coordinates @ weights, atol=2e-3)
