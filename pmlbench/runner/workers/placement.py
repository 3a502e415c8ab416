"""Keeping runs away from a GPU: those of a method that would not use it, and those on small tables."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence

import torch

from pmlbench.blocks.devices import choose_device
from pmlbench.registry import methods
from pmlbench.runner.accelerators import device_for
from pmlbench.runner.job import Job, Queue
from pmlbench.text import counted

logger = logging.getLogger(__name__)

# On a small table, launching a kernel takes longer than its arithmetic.
SMALL_TABLE = 2_000_000  # rows × features; an estimate, which no GPU has confirmed


def by_device(jobs: Sequence[Job], names: Sequence[str], present: Sequence[str] = ()) -> list[Queue]:
    """Return groups of jobs, each with its devices. A device that was named is used by every method that can use it.

    `present` has the devices that `names` stand for, if they are not this machine's.
    """
    devices = list(present) or [str(choose_device(name)) for name in names]
    usable = {
        name: [one for one in devices if device_for(methods.get(name), torch.device(one)) == torch.device(one)]
        for name in {job.spec.variant.method for job in jobs}
    }
    movable = [job for job in jobs if usable[job.spec.variant.method] not in ([], ["cpu"])]
    is_auto = [name.strip().lower() for name in names] == ["auto"]
    small = {job.spec.id for job in movable if is_auto and 0 < math.prod(job.size) <= SMALL_TABLE}
    if small:
        logger.info(
            "Small tables stay on the CPU (%s); --device %s overrides that.", counted(len(small), "run"), devices[0]
        )
    if unable := sorted(name for name in usable if not usable[name]):
        logger.info("These methods do not compute on %s, and run on the CPU: %s.", devices[0], ", ".join(unable))
    groups = defaultdict(list)
    for job in jobs:
        groups[("cpu",) if job.spec.id in small else tuple(usable[job.spec.variant.method] or ["cpu"])].append(job)
    return [Queue(group, list(key)) for key, group in groups.items()]
