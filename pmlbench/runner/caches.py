"""Building the caches that a suite's runs share, before those runs would queue for them."""

from collections.abc import Sequence

import torch

from pmlbench.problem.loader import Loader
from pmlbench.problem.prepare import Form, OwnCandidates, prepare
from pmlbench.protocol.pretrained_encoders import load_encoder
from pmlbench.registry import methods
from pmlbench.runner.job import Job


def one_for_each_cache(jobs: Sequence[Job]) -> list[Job]:
    """Return a few of the jobs that together need every cache."""
    needs = {
        (
            job.data.model_dump_json(),
            job.spec.with_verdicts(0).protocol,
            methods.get(job.spec.variant.method).takes,
        ): job
        for job in jobs
        if job.spec.protocol.track != "tabular" or job.spec.protocol.text_features
    }
    return list(needs.values())


def build_caches(jobs: Sequence[Job], device: torch.device, loader: Loader) -> None:
    """Build each once, with every core."""
    for job in one_for_each_cache(jobs):
        form = Form.of(methods.get(job.spec.variant.method))
        split, _ = prepare(loader, job.data, OwnCandidates(), job.spec.protocol, 0, form, device)
        split.inputs(split.fit[:1])
    load_encoder.cache_clear()
    torch.cuda.empty_cache()  # the workers will need that memory
