"""Products with sparse rows, against NumPy's with dense ones."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from pmlbench.blocks import sparse_products
from pmlbench.blocks.sparse_products import SparseProducts, inner_products


def rows(count, seed):
    """Columns from full to nearly empty, and an empty last row."""
    draws = np.random.default_rng(seed)
    values = draws.normal(size=(count, 90)) * (draws.random((count, 90)) < 1 / np.arange(1, 91))
    values[-1] = 0
    return values


@pytest.mark.parametrize("block", [100, 2**23])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_inner_products_keep_the_precision_of_the_rows(block, dtype, tolerance, monkeypatch):
    monkeypatch.setattr(sparse_products, "_BLOCK_ENTRIES", block)
    A, B = rows(70, 0), rows(40, 1)
    left, right = csr_array(A, dtype=dtype), csr_array(B, dtype=dtype)

    assert inner_products(left, right).dtype == dtype
    np.testing.assert_allclose(inner_products(left, right), A @ B.T, atol=tolerance)
    np.testing.assert_allclose(inner_products(left, left), A @ A.T, atol=tolerance)


def test_products_with_the_rows_and_their_transpose():
    X, W, M = rows(70, 0), np.random.default_rng(1).normal(size=(90, 3)), np.random.default_rng(2).normal(size=(70, 3))

    products = SparseProducts(csr_array(X))

    np.testing.assert_allclose(products.times(torch.tensor(W)), X @ W, atol=1e-5)
    np.testing.assert_allclose(products.transposed_times(torch.tensor(M)), X.T @ M, atol=1e-5)
