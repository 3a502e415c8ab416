"""Which devices a suite's runs get, here or on a cluster."""

import re

import torch

from pmlbench.blocks.devices import choose_device
from pmlbench.errors import InputError, unknown_name
from pmlbench.runner.suite import Suite


def has_gpu(suite: Suite) -> bool:
    """Whether runs get a CUDA device. A laptop's MPS is too slow for fine-tuning to be its default."""
    if suite.slurm:  # the machine that submits need not have one
        device, known = suite.device[0].lower(), ("auto", "cpu", "cuda")
        if device not in known:
            raise unknown_name("device for --slurm", device, known)
        requested = suite.resources.gpus > 0 or any(map(_asks_for_gpus, suite.resources.sbatch.items()))
        if device == "cuda" and not requested:
            raise InputError("--device is cuda, but no GPU is asked of Slurm; set gpus = 1 in the suite's [resources].")
        return requested and device != "cpu"
    return {choose_device(name).type for name in suite.device} == {"cuda"}


def _asks_for_gpus(option: tuple[str, object]) -> bool:
    """Whether an option of sbatch reserves a GPU. The name of an account or a constraint does not."""
    key, value = option[0].replace("_", "-"), str(option[1])
    if key in ("gres", "tres-per-task"):
        requests = [item.removeprefix("gres/").removeprefix("gres:") for item in value.split(",")]
        return any(re.match(r"gpu\b", item) and not re.search(r"[:=]0$", item) for item in requests)
    return bool(re.fullmatch(r"gpus(-per-(node|socket|task))?", key)) and value.rpartition(":")[2] not in ("0", "False")


def local_device(suite: Suite) -> torch.device:
    """Return the device of this process. With Slurm, --device speaks of the nodes."""
    return choose_device("auto" if suite.slurm else suite.device[0])
