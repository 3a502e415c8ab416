import numpy as np
import pytest
from scipy.sparse import csr_array

from pmlbench.auditing.directions import Directions
from pmlbench.auditing.duplicates import near_duplicates

FORMS = pytest.mark.parametrize("form", [np.asarray, csr_array])


@pytest.fixture
def features():
    """Sparse rows, with copies on both sides of a cosine of 0.9, and thirty near-copies of one row."""
    draws = np.random.default_rng(0)
    rows = draws.random((200, 300)) * (draws.random((200, 300)) < 0.2)
    rows = rows[draws.permutation(np.r_[np.arange(200), np.arange(150), [199] * 30])]
    return (rows * (1 + draws.normal(size=rows.shape) * draws.uniform(0, 0.5, (380, 1)))).astype(np.float32)


def plain_cosines(features):
    centred = features - features.mean(axis=0, dtype=np.float64)
    products = centred @ centred.T + 8 * centred.var(axis=0).mean()
    return products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))


@FORMS
def test_close_pairs_are_those_of_comparing_all_pairs(features, form):
    plain = plain_cosines(features)
    np.fill_diagonal(plain, -1)
    nearest = (-plain).argsort(axis=1)[:, :10]
    expected = {(row, other) for row in range(380) for other in nearest[row] if plain[row, other] > 0.9}

    first, second, cosines = Directions(form(features)).close_pairs(10)

    assert set(zip(first, second, strict=True)) == expected
    assert 300 < len(expected) < (plain > 0.9).sum() < (plain > 0.8).sum()
    np.testing.assert_allclose(cosines, plain[first, second], atol=1e-6)


@FORMS
def test_a_groups_mean_cosine_is_the_mean_over_its_pairs(features, form):
    plain = plain_cosines(features)
    three = (plain[4, 7] + plain[4, 9] + plain[7, 9]) / 3

    means = Directions(form(features)).mean_cosines(np.array([9, 2, 4, 7]), np.array([1, 0, 1, 1]))

    np.testing.assert_allclose(means, [three, np.inf, three, three], atol=1e-6)


def test_sparse_and_dense_rows_get_the_same_group_numbers():
    draws = np.random.default_rng(0)
    rows = (draws.integers(-2, 3, (400, 12)) * (draws.random((400, 12)) < 0.2)).astype(np.float32)
    stored_zeros = csr_array(np.where(draws.random(rows.shape) < 0.1, 9, 0) * (rows == 0) + rows, dtype=np.float32)
    stored_zeros.data[stored_zeros.data == 9] = 0

    groups = near_duplicates(stored_zeros, None, 5)

    assert np.array_equal(groups, near_duplicates(rows, None, 5))
    assert 100 < groups.max() < 399


@FORMS
def test_a_forest_finds_the_close_pairs_of_many_rows(form, monkeypatch):
    draws = np.random.default_rng(0)
    rows = np.tile(draws.random((1500, 200)) * (draws.random((1500, 200)) < 0.2), (2, 1))
    rows = (rows * (1 + draws.normal(size=rows.shape) * draws.uniform(0, 0.5, (3000, 1)))).astype(np.float32)
    plain = plain_cosines(rows) - np.eye(3000)
    monkeypatch.setattr("pmlbench.auditing.directions._MOST_COMPARED_ROWS", 0)

    first, second, cosines = Directions(form(rows)).close_pairs(10)

    assert 1000 < 0.998 * (plain > 0.9).sum() <= len(set(zip(first, second, strict=True))) == len(first)
    assert cosines.min() > 0.9
    np.testing.assert_allclose(cosines, plain[first, second], atol=1e-6)
