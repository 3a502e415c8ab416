"""The link's coupling beyond the number of labels at which each pair has a weight."""

import numpy as np
import pytest
import torch

import pmlbench
from pmlbench.blocks import cross_fitting, link
from pmlbench.blocks.link import Link


@pytest.fixture
def low_rank(monkeypatch):
    monkeypatch.setattr(link, "_MOST_PAIRED_LABELS", 3)
    monkeypatch.setattr(link, "_BLOCK_ROWS", 50)


def test_a_links_size_is_linear_in_many_labels():
    small, large = (Link(labels, competition=True, coupling=1).coupling.numel() for labels in (2000, 20_000))

    assert large == 10 * small


@pytest.mark.usefixtures("low_rank")
def test_a_low_rank_link_equals_the_link_of_its_factors_product(features, labels):
    scores, fitted = torch.tensor(labels + features[:, :4]).float(), Link(4, competition=True, coupling=0.75)
    fitted.fit_targets(scores, torch.tensor(labels).float())
    (U, V), plain = fitted.coupling, Link(4, competition=True, coupling=0.75)

    plain.load_state_dict(fitted.state_dict() | {"coupling": U.T @ V})

    assert not plain.is_low_rank
    assert V.abs().max() > 0.01
    torch.testing.assert_close(U.T @ U, torch.eye(4))
    torch.testing.assert_close(fitted(scores), plain(scores))


@pytest.mark.parametrize("name", ["pml-em", "pml-em2"])
def test_at_full_rank_and_in_blocks_the_fit_is_the_plain_one_and_both_load(name, features, candidates, request):
    plain = pmlbench.create(name, random_state=0, rounds=1).fit(features, candidates)
    expected = plain.predict_proba(features)
    pmlbench.save(plain, "plain.model")
    request.getfixturevalue("low_rank")

    fitted = pmlbench.create(name, random_state=0, rounds=1).fit(features, candidates)
    pmlbench.save(fitted, "low.model")

    np.testing.assert_allclose(fitted.predict_proba(features), expected, atol=0.01)
    np.testing.assert_array_equal(pmlbench.load("plain.model").predict_proba(features), expected)
    np.testing.assert_array_equal(pmlbench.load("low.model").predict_proba(features), fitted.predict_proba(features))


def test_ridges_in_blocks_of_labels_equal_those_of_all_labels(features, candidates, monkeypatch):
    ridges = cross_fitting.FoldRidges(torch.tensor(features), torch.arange(120) % 5)
    ridges.use(1.0)
    targets = torch.tensor(candidates).float()
    whole = ridges.fit(targets)

    monkeypatch.setattr(cross_fitting, "_BLOCK_LABELS", 3)

    torch.testing.assert_close(ridges.fit(targets), whole)
