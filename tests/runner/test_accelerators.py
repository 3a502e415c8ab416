"""A run is scheduled and recorded where it computes. The GPU is a stand-in, except in the tests marked `gpu`."""

import gc
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch

import pmlbench
from pmlbench.authoring.conformance import check_method
from pmlbench.method import fit_method
from pmlbench.registry import load_plugins, methods
from pmlbench.runner import estimates, plan, usage
from pmlbench.runner.accelerators import accelerators_of
from pmlbench.runner.job import Execution
from pmlbench.runner.preview import preview
from pmlbench.runner.rerun import RerunOptions, rerun
from pmlbench.runner.suite import load_suite
from pmlbench.runner.workers import pool
from pmlbench.runner.workers.placement import by_device
from pmlbench.runner.workers.slots import Ending
from pmlbench.store.folder import Store

EVERY, GPU = ("cuda", "mps"), torch.device("cuda:0")
SHALLOW = [name for name in pmlbench.list_methods() if not issubclass(methods.get(name), pmlbench.DeepMethod)]


@pytest.fixture
def two_gpus(monkeypatch):
    """torch says that there are two, but any tensor that is sent to one raises."""
    answers = {"device_count": 2, "is_available": True, "current_device": 0, "device": nullcontext()}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: sys.exit("the GPU was used"))


def suite_of(table_file, *names, **flags):
    return load_suite(None, dataset=[str(table_file)], method=[*names], noise=["uniform:0.2"], **{"seeds": 1} | flags)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in SHALLOW if not methods.get(name).card.variant_of])
def test_a_method_declares_a_gpu_exactly_if_its_fit_asks_for_one(name, features, candidates, labels):
    method = pmlbench.create(name, random_state=0, device="cuda:99")

    with pytest.raises(pmlbench.InputError, match="cuda:99") if accelerators_of(type(method)) else nullcontext():
        fit_method(method, features, candidates, labels)
        method.decision_function(features)


PLUGIN = """
import logging
from sklearn.linear_model import Ridge
import pmlbench
from pmlbench.registry import methods

@pmlbench.register("mine")
class Mine({base}):
    "It needs no GPU or other device."

    {line}

    def fit(self, features, candidates):
        self.model_ = Ridge().fit(*self.begin_fit(features, candidates))
        return self

    def decision_function(self, features):
        return self.model_.predict(features)
"""


@pytest.fixture
def plugin(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(line="", base="pmlbench.Method"):
        Path("mine.py").write_text(PLUGIN.format(line=line, base=base))
        load_plugins(["mine.py"])
        return methods.get("mine")

    return load


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", ()),
        ("def work(self): return self.device", EVERY),
        ("def work(self): return self.get_params()['device']", EVERY),
        ("def work(self): return pmlbench.create('bce')", EVERY),
        ("import torch", EVERY),
        ("def work(self): from finds_a_gpu_by_itself import fit", EVERY),
        ("import torch; accelerators = ()", ()),
        ("accelerators = ('cuda',)", ("cuda",)),
    ],
)
def test_a_plugin_gets_a_gpu_if_its_file_may_reach_one(plugin, line, expected):
    assert accelerators_of(plugin(line)) == expected


@pytest.mark.parametrize(
    ("base", "line", "expected"),
    [("ml-knn", "", ()), ("ml-knn", "import torch", EVERY), ("ridge", "import torch", ("cuda",)), ("bce", "", EVERY)],
)
def test_a_base_classs_declaration_holds_for_a_plugin(plugin, base, line, expected):
    assert accelerators_of(plugin(line, f"methods.get('{base}')")) == expected


def test_a_class_with_no_file_to_read_gets_a_gpu():
    assert accelerators_of(type("Mine", (pmlbench.Method,), {"__module__": "notebook"})) == EVERY


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("import torch", "its runs hold a GPU"),
        ("def begin_fit(self, *data): assert 'cuda:99' not in repr(self); return data", "its runs get no GPU"),
    ],
)
def test_check_warns_of_a_plugin_that_is_placed_wrongly(plugin, line, advice):
    plugin(line)

    (finding,) = [one for one in check_method("mine") if one.state in ("warning", "FAILED")]

    assert (finding.check, finding.state) == ("scheduling", "warning")
    assert advice in finding.advice
    assert "; set accelerators" in finding.advice


@pytest.mark.parametrize(("body", "expected"), [("method.strength", ()), ("method.device", EVERY)])
def test_a_plugins_helper_module_counts_as_its_code(cli, monkeypatch, body, expected):
    monkeypatch.setattr(sys, "path", list(sys.path))
    helper = f"helper_of_{body.partition('.')[2]}"
    Path(f"{helper}.py").write_text(f"def work(method):\n    return {body}\n")
    cli("new", "mine", "--shallow")
    text = Path("mine.py").read_text().replace("return self\n", f"return {helper}.work(self)\n")
    Path("mine.py").write_text(f"import {helper}\n{text}")

    load_plugins(["mine.py"])

    assert accelerators_of(methods.get("mine")) == expected


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        (["cuda:0", "cuda:1"], {"cuda:0,cuda:1": {"bce", "ridge"}, "cpu": {"ml-knn"}}),
        (["cuda:1", "cpu"], {"cuda:1,cpu": {"bce", "ridge"}, "cpu": {"ml-knn"}}),
        (["mps"], {"mps": {"bce"}, "cpu": {"ridge", "ml-knn"}}),
        (["cpu"], {"cpu": {"bce", "ridge", "ml-knn"}}),
    ],
)
def test_a_run_queues_only_for_devices_that_it_computes_on(two_gpus, monkeypatch, table_file, named, expected):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)

    queues = by_device(plan.plan(suite_of(table_file, "bce", "ml-knn", "ridge")), named)

    assert {",".join(devices): {job.spec.variant.method for job in jobs} for jobs, devices in queues} == expected


def test_the_cpus_runs_go_on_beside_a_long_gpu_run_and_an_idle_worker_ends(two_gpus, monkeypatch, table_file):
    events = []

    class Slot:
        connection = None

        def __init__(self, execution, device, threads):
            self.device = device

        def start(self, job):
            events.append((job.spec.variant.method, self.device))

        def poll(self):  # the GPU's run lasts until the CPU's worker has ended
            return Ending() if self.device == "cpu" or ("closed", "cpu") in events else None

        def close(self):
            events.append(("closed", self.device))

        def terminate(self):
            pass

    monkeypatch.setattr(pool, "WorkerSlot", Slot)
    jobs = plan.plan(suite_of(table_file, "bce", "prior", "ml-knn"))
    for job in jobs:
        Store("runs").plan(job.spec)

    ended = pool.run_jobs(by_device(jobs, ["cuda"]), Execution(store="runs"), None, lambda _: False)

    assert [job.spec.variant.method for job in ended] == ["prior", "ml-knn", "bce"]
    assert events[:4] == [("bce", "cuda:0"), ("prior", "cpu"), ("ml-knn", "cpu"), ("closed", "cpu")]


@pytest.mark.parametrize("debug", [False, True])
def test_records_and_reruns_name_the_cpu_when_a_gpu_was_offered(two_gpus, in_process, plugin, table_file, debug):
    plugin()
    flags = {"dataset": [str(table_file)], "noise": ["uniform:0.2"], "seeds": 1, "debug": debug}

    pmlbench.run(**flags, method=["pml-em2", "prior", "mine"], device=["cuda:1"])

    records = Store("runs").read().records
    assert [(one.environment["device"], one.cost.peak_gpu_memory) for one in records] == [("cpu", None)] * 3
    again = rerun(records, 3, RerunOptions(tolerance=0.01, device="cuda:1"))
    assert (again.faults, len(again.differences)) == ([], 3)


@pytest.mark.parametrize(
    ("name", "device", "timed"), [("ml-knn", "cuda", "cpu"), ("ridge", "cuda", "cuda"), ("ridge", "auto", "cpu")]
)
def test_a_dry_run_times_the_device_that_the_run_would_get(two_gpus, monkeypatch, table_file, name, device, timed):
    asked = []
    monkeypatch.setattr(estimates, "_speed", lambda device: asked.append(device.type) or 1e9)

    preview(suite_of(table_file, name, device=[device]))

    assert asked == [timed]


def test_the_gpus_peak_leaves_out_what_earlier_runs_have_left(monkeypatch):
    memory = {"now": 0, "peak": 0}

    class Tensor:
        def __init__(self, size):
            self.size, self.cycle = size, self
            memory["now"] += size
            memory["peak"] = max(memory.values())

        def __del__(self):
            memory["now"] -= self.size

    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: memory["now"])
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda _: memory["peak"])
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda _: memory.update(peak=memory["now"]))
    _kept, _ = Tensor(500), Tensor(300).size

    usage.start_measuring_memory(GPU)
    gc.collect()
    Tensor(40)

    assert usage.peak_gpu_memory(GPU) == 40


@pytest.mark.gpu
def test_each_record_names_its_own_device_and_memory_on_a_real_gpu(table_file):
    def run(store, *names):
        flags = {"dataset": [str(table_file)], "noise": ["uniform:0.2"], "seeds": 1, "set": {"epochs": 1}}
        pmlbench.run(**flags, method=[*names], device=["cuda"], store=store)
        return {record.spec.variant.method: record for record in Store(store).read().records}

    alone, after = run("alone", "bce"), run("after", "kernel-ridge", "pml-cd", "ml-knn", "bce")

    assert (after["ml-knn"].environment["device"], after["ml-knn"].cost.peak_gpu_memory) == ("cpu", None)
    assert after["kernel-ridge"].environment["device"] == torch.cuda.get_device_name()
    assert 0 < after["bce"].cost.peak_gpu_memory <= alone["bce"].cost.peak_gpu_memory  # the first pays for cuBLAS
