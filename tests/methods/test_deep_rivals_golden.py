"""uPML, ProPML, PML-MD and CoNeS against the values of their authors' code."""

import numpy as np
import pytest
import torch

import pmlbench
from pmlbench.deep.inputs import as_inputs
from pmlbench.deep.method import prepare
from pmlbench.methods import pml_md, upml

DESCENT_STEPS, DESCENT_RATE = 50, 0.1


class Case:
    """One case of a golden file, with its method ready to take steps."""

    def __init__(self, golden, method, name):
        self.name, values = method, golden(method)
        case = next(case for case in values["cases"] if case["name"] == name)
        self.inputs = {key: torch.tensor(value).float() for key, value in values["inputs"].items()}
        self.params, self.expected = case["params"], case["expected"]

    def prepare(self, *keys, **settings):
        settings |= {key: self.params[key] for key in keys}
        self.method = pmlbench.create(self.name, standardize=False, feature_length=None, **settings)
        candidates = self.inputs["candidates"].int().numpy()
        tokens = as_inputs(np.zeros((len(candidates), 1, 6 if self.name == "cones" else 8), np.float32))
        self.stepper = prepare(self.method, tokens, candidates, torch.device("cpu"), 0, labels=candidates)
        self.stepper.phase, self.stepper.precision = self.method.phases()[0], "float32"
        return self.method.state_

    def batch(self, start, stop):
        rows = torch.arange(start, stop)
        views = {"strong": self.inputs["X_train"][rows, None]} if "X_train" in self.inputs else {}
        return pmlbench.Batch(candidates=self.inputs["candidates"][rows], rows=rows, views=views)

    def loss(self, logits):
        return self.stepper.loss(pmlbench.Output(logits=logits), self.batch(0, len(logits)))

    def check(self, key, actual, reverse=False):
        item = self.expected[key]
        expected = item["value"][::-1] if reverse else item["value"]
        np.testing.assert_allclose(actual.detach(), expected, atol=item.get("atol", 0), rtol=item.get("rtol", 0))

    def check_loss(self, loss_of):
        logits = self.inputs[self.params.get("logits", "logits")].requires_grad_()
        loss = loss_of(logits)
        self.check("loss", loss)
        self.check("logit_gradient", torch.autograd.grad(loss, logits)[0])

    def check_descent(self):
        weights, bias = self.inputs["W_init"].requires_grad_(), self.inputs["b_init"].requires_grad_()
        optimizer = torch.optim.SGD([weights, bias], DESCENT_RATE)
        for _ in range(DESCENT_STEPS):
            optimizer.zero_grad()
            self.loss(self.inputs["X_train"] @ weights + bias).backward()
            optimizer.step()
        self.check("test_scores", self.inputs["X_test"] @ weights + bias)


@pytest.mark.parametrize("name", ["logistic", "negative-unclamped", "negative-clamped", "hinge"])
def test_upmls_label_wise_loss(golden, name):
    case = Case(golden, "upml", name)
    case.prepare("loss", "rho", "clamp")

    case.check_loss(case.loss)
    if name == "logistic":
        case.check_descent()


def test_upmls_ranking_loss(golden):
    case = Case(golden, "upml", "ranking")
    absent = (1 - case.inputs["candidates"][:8]) / (1 - torch.tensor(case.params["rho"]))

    case.check_loss(lambda logits: upml.ranking_loss(logits, absent))


@pytest.mark.parametrize("name", ["release-default", "extreme-logits"])
def test_propml(golden, name):
    case = Case(golden, "propml", name)
    case.prepare("lam")

    case.check_loss(case.loss)
    if name == "release-default":
        case.check_descent()


def test_pml_md_through_ten_epochs(golden):
    case = Case(golden, "pml-md", "ten-epochs")
    state = case.prepare("weight_decay", optimizer="sgd", lr=case.params["rate"], clean_rows=10)
    inputs, method, linear = case.inputs, case.method, case.method.model_.head.linear
    linear.load_state_dict({"weight": inputs["W_init"].T, "bias": inputs["b_init"]})
    state.slots, state.labels[:10] = torch.arange(60).clamp(max=10), inputs["clean_labels"]
    state.features[:10], state.seen[:] = inputs["X_train"][:10], 1
    features, most = inputs["X_train"][10:35], method.most_candidates_
    method.most_labels_ = int(inputs["clean_labels"].sum(dim=1).max())

    case.check("first_clean_loss", pml_md.ranking_loss(linear(state.features[:10]), state.labels[:10], most))
    changes = method.change_along_clean_gradient(features, case.stepper)
    case.check("first_confidences", pml_md.confidences(linear(features), changes, inputs["candidates"][10:35], most))
    losses = [case.stepper.take(case.batch(start, start + 25)) for start in (10, 35) * case.params["epochs"]]
    case.check("first_training_loss", losses[0])
    case.check("test_scores", linear(inputs["X_test"]))


def test_the_first_step_of_cones(golden):
    case = Case(golden, "cones", "first-step")
    state = case.prepare("r", "beta", "mu")

    case.check("correlation", state.correlation)
    case.check_loss(case.loss)
    case.check("confidences", state.confidences[:8])


def test_the_correlation_update_of_cones(golden):
    case = Case(golden, "cones", "correlation-update")
    state = case.prepare("gamma", "clusters")
    state.prototypes[:, :15], state.counts[:] = case.inputs["centres"].repeat(1, 3, 1), 15

    case.method.update_correlation()

    case.check("correlation", state.correlation)


@pytest.mark.parametrize("mirror", [True, False])
def test_the_prototypes_of_cones(golden, mirror):
    case = Case(golden, "cones", "prototypes")
    state = case.prepare("tau", mirror=mirror)

    case.method.remember(case.inputs["tokens"], case.inputs["head_weights"].T)

    case.check("active_classes", state.counts.nonzero()[:, 0])
    case.check("stored", state.prototypes[:, 0], reverse=not mirror)
