import time
import timeit

import pytest
import torch
from sklearn.linear_model import Ridge

import pmlbench
from pmlbench.blocks import reuse
from pmlbench.runner import usage

MOST_TIMES_RIDGE = dict.fromkeys(["ml-knn", "nlr", "schirn", "pml-lenfn"], 30)
MOST_TIMES_RIDGE |= dict.fromkeys(["particle-vls", "particle-map", "pml-plr"], 100)
MOST_BYTES = 4e9


@pytest.mark.benchmark(timer=time.process_time)  # so that other work on the machine does not count
@pytest.mark.parametrize("name", MOST_TIMES_RIDGE)
def test_a_rival_on_frozen_voc(benchmark, voc_features, name):
    training, method = voc_features, pmlbench.create(name, random_state=0, device="cpu", standardize=False)
    ridge_seconds = min(timeit.repeat(lambda: Ridge().fit(*training), timer=time.process_time, number=1, repeat=2))
    reuse.forget()  # or it would be given the last method's factorisation
    usage.start_measuring_memory(torch.device("cpu"))

    benchmark.pedantic(method.fit, training)

    times_ridge, added_bytes = benchmark.stats["min"] / ridge_seconds, usage.peak_memory()
    benchmark.extra_info.update(reference_seconds=ridge_seconds, times_ridge=times_ridge, added_bytes=added_bytes)
    assert times_ridge <= MOST_TIMES_RIDGE[name]
    assert added_bytes is None or added_bytes < MOST_BYTES  # only Linux tells
