"""Each deep method's idea, seen through `fit`. A test here fails when that idea is switched off."""

import numpy as np
import pytest
import torch
from scipy.special import logit

import pmlbench
from pmlbench.methods.pml_cd.calibrator import Calibrator

# Rows of two labels. The candidates are the first five rows of the first label, and the first row of the second.
CONFIDENCES = np.array([[0.9, 0.8], [0.7, 0.5], [0.4, 0.3], [0.2, 0.1], [0.1, 0.04], [0.3, 0.02]])
CANDIDATES = np.array([[1, 1], [1, 0], [1, 0], [1, 0], [1, 0], [0, 0]])
BCE_GRADIENT = CONFIDENCES - CANDIDATES
WIDTH = 8


class Probe(torch.nn.Module):
    """A head that always gives CONFIDENCES, and notes each step's gradients. Its input is a row's number."""

    def __init__(self):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.zeros(CANDIDATES.shape))
        self.embeddings = torch.nn.Parameter(torch.zeros(*CANDIDATES.shape, WIDTH))
        self.gradients, self.embedding_gradients = [], []
        self.logits.register_hook(lambda gradient: self.gradients.append(gradient.numpy() * CANDIDATES.size))
        self.embeddings.register_hook(lambda gradient: self.embedding_gradients.append(gradient.norm(dim=-1).numpy()))

    def forward(self, tokens):
        rows = tokens[:, 0, 0].long()
        logits = torch.tensor(logit(CONFIDENCES)).float() + (self.logits - self.logits.detach())
        return pmlbench.Output(logits=logits[rows], embeddings=(1 + self.embeddings - self.embeddings.detach())[rows])


def probed(name, labels=None, **settings):
    """Fit with one step an epoch, and return the probe."""
    rows = np.arange(len(CANDIDATES), dtype=np.float32).reshape(-1, 1, 1)
    usual = {"epochs": 1, "patience": 9, "augment": False, "standardize": False, "precision": "float32"}
    usual |= {"feature_length": None}
    method, probe = pmlbench.create(name, random_state=0, width=WIDTH, warm_start=False, **usual | settings), Probe()
    method.build_head = lambda task: probe
    method.fit(rows, CANDIDATES, monitor=pmlbench.Monitor(rows, CANDIDATES), labels=labels)
    return probe


def assert_weights(gradient, of_candidates):
    """Check the weight of each candidate, in row order. That of a non-candidate is 1."""
    weights = np.ones(CANDIDATES.shape)
    weights[CANDIDATES == 1] = of_candidates
    np.testing.assert_allclose(gradient, weights * BCE_GRADIENT, atol=1e-5)


def test_bce_takes_every_candidate_as_true():
    assert_weights(probed("bce").gradients[0], 1)


def test_bce_clean_fits_the_clean_labels():
    labels = CANDIDATES * (CONFIDENCES > 0.5)

    np.testing.assert_allclose(probed("bce-clean", labels).gradients[0], CONFIDENCES - labels, atol=1e-5)


@pytest.mark.parametrize("warm_start", [False, True])
def test_bce_clean_is_bce_given_the_labels(warm_start, features, candidates, labels):
    settings = {"epochs": 1, "random_state": 0, "warm_start": warm_start}
    tokens, given = features[:, None], candidates.copy()
    monitor = pmlbench.Monitor(tokens, candidates)

    oracle = pmlbench.create("bce-clean", **settings).fit(tokens, candidates, labels=labels, monitor=monitor)
    plain = pmlbench.create("bce", **settings).fit(tokens, labels, monitor=monitor)

    np.testing.assert_array_equal(oracle.decision_function(tokens), plain.decision_function(tokens))
    np.testing.assert_array_equal(candidates, given)
    assert (oracle.is_oracle, oracle.card.reference, plain.is_oracle) == (True, True, False)


def test_asl_discounts_the_non_candidates_and_drops_the_easiest():
    gradient = probed("asl", gamma_pos=0, gamma_neg=2, margin=0.05).gradients[0]

    np.testing.assert_allclose(gradient[CANDIDATES == 1], BCE_GRADIENT[CANDIDATES == 1], atol=1e-5)
    assert gradient[1, 1] == pytest.approx(0.45**2 * 0.5 * 0.5 / 0.55, abs=1e-5)  # q²·p(1 − p) / (1 − q) at p = 0.5
    assert gradient[4:, 1].tolist() == [0, 0]


def test_ml_decoder_learns_what_the_mean_of_the_tokens_hides():
    first = np.random.default_rng(0).normal(size=(300, 2)).astype(np.float32)
    tokens, labels = np.stack([first, -first], axis=1), (abs(first) > 1).astype(int)
    settings = {"width": 16, "hidden": 16, "lr": 0.01, "epochs": 6, "augment": False, "precision": "float32"}

    method = pmlbench.create("ml-decoder", random_state=0, **settings).fit(tokens[:200], labels[:200])

    assert method.score(tokens[200:], labels[200:]) > 0.9  # by chance, 0.32


def test_ll_r_rejects_more_of_the_least_likely_candidates_each_epoch():
    first, second, third = probed("ll-r", delta=0.25, epochs=3).gradients

    assert_weights(first, 1)
    assert_weights(second, [1, 1, 1, 1, 0, 0])  # a quarter of six, rounded up
    assert_weights(third, [1, 1, 1, 0, 0, 0])


def test_cdcr_trusts_only_confident_candidates_after_its_warm_up():
    warm_up, curriculum = probed("cdcr", threshold=0.6, class_difficulty=False).gradients

    assert_weights(warm_up, 1)
    assert_weights(curriculum, [1, 1, 1, 0, 0, 0])


def test_cdcr_can_judge_a_candidate_against_its_own_class():
    # The classes' means are 0.46 and 0.8, and that of all candidates is 0.517.
    _, curriculum = probed("cdcr", threshold=0.6, class_difficulty=True).gradients

    assert_weights(curriculum, [1, 0, 1, 0, 0, 0])


def test_unm_gives_the_candidates_of_largest_loss_their_own_confidence_as_a_target():
    *earlier, retraining = probed("unm", cycles=1, noisy_fraction=0.5, alignment=0, cooccurrence=0).gradients

    assert len(earlier) == 1 + 3
    assert_weights(earlier[-1], 1)
    assert_weights(retraining, [1, 1, 1, 0, 0, 0])


def test_unm_draws_correlated_labels_together_and_embeddings_to_their_prototypes():
    probe = probed("unm", cycles=1, alignment=1, cooccurrence=1)

    correlation = np.corrcoef(CANDIDATES.T)[0, 1]
    pull = 4 * correlation * (CONFIDENCES - CONFIDENCES[:, ::-1]) * CONFIDENCES * (1 - CONFIDENCES)
    np.testing.assert_allclose(probe.gradients[0], BCE_GRADIENT + pull, atol=1e-5)
    assert probe.embedding_gradients[0].all()


@pytest.fixture
def straight_calibrator(tmp_path):
    """A calibrator whose curve is (k + 1) / 20 at the centre of bin k, and so t + 0.025."""
    calibrator, path = Calibrator().requires_grad_(False), tmp_path / "straight.safetensors"
    calibrator.second.weight.zero_(), calibrator.second.bias.zero_()
    path.write_bytes(calibrator.to_bytes())
    return str(path)


@pytest.mark.parametrize("name", ["pml-cd", "pml-cd-linear"])
def test_pml_cd_weights_candidates_by_its_calibrator_after_its_warm_up(name, straight_calibrator):
    warm_up, disambiguation = probed(name, calibrator=straight_calibrator, stretch=False).gradients

    assert_weights(warm_up, 1)
    assert_weights(disambiguation, [0.925, 0.825, 0.725, 0.425, 0.225, 0.125])


def test_pml_cd_stretches_its_weights_when_asked(straight_calibrator):
    _, disambiguation = probed("pml-cd", calibrator=straight_calibrator, stretch=True).gradients

    assert_weights(disambiguation, [1, 0.89, 0.77, 0.41, 0.17, 0.05])


@pytest.mark.parametrize(("name", "steps"), [("pml-cd", 1), ("pml-cd-linear", 0)])
def test_only_pml_cds_decoder_aligns_its_embeddings_and_only_in_the_second_phase(name, steps):
    assert [gradient.all() for gradient in probed(name, weighting="identity").embedding_gradients] == [True] * steps
