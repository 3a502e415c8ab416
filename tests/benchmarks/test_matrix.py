"""Every method and command, on each kind of input, at a usual size and at ten times the rows, features and labels."""

import itertools
import re
import subprocess
import sys
import timeit

import pytest
from clocks import cpu_seconds
from matrix_inputs import KINDS, SIZES, write_input
from sklearn.feature_extraction.text import TfidfVectorizer

import pmlbench
from pmlbench.blocks.reuse import forget
from pmlbench.problem.loader import Loader
from pmlbench.problem.prepare import OwnCandidates, prepare
from pmlbench.registry import methods
from pmlbench.runner.setting import setting
from pmlbench.runner.suite import load_suite

pytestmark = [pytest.mark.benchmark(timer=cpu_seconds), pytest.mark.filterwarnings("ignore")]

GROWTH = 12  # for ten times the size, where the cost is linear
MOST_IMPORTS = 4  # at the usual size, in units of importing torch and scikit-learn
LETTERS = {"rows": "nmh", "features": "dm", "labels": "C"}  # in a card's cost; m and h may grow with the data
RUN = {"noise": "uniform:0.3", "device": "cpu"}
COMMANDS = ("run", "audit", "fit", "predict", "leaderboard", "paper", "site")
NAMES = map(str, itertools.count())


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def shell(*arguments, **flags):
    python("-m", "pmlbench", *arguments, *(f"--{key.replace('_', '-')}={value}" for key, value in flags.items()))


def seconds(work):
    return timeit.timeit(work, timer=cpu_seconds, number=1)


@pytest.fixture(scope="module")
def importing():
    return min(seconds(lambda: python("-c", "import torch, sklearn.linear_model")) for _ in range(3))


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def prepared(kind, tmp_path_factory):
    """By size: the input, a store of its runs, and a model. Making these also fills the caches."""
    found = {}
    for size in SIZES:
        data = write_input(folder := tmp_path_factory.mktemp(f"{kind}-{size}"), kind, size)
        store, model = folder.with_name(f"{folder.name}-runs"), folder.with_name(f"{folder.name}.safetensors")
        pmlbench.run(dataset=data.file, method="ridge,bce", seeds=2, store=store, debug=True, **RUN, **data.flags)
        shell("fit", data.file, out=model, **data.flags)
        found[size] = data, store, model
    return found


@pytest.fixture
def measure(benchmark, report_ratio, importing, kind, prepared):
    """Time `work` at each size. It returns False where it declines, which it must do as fast as it usually works."""

    def times(subject, work, powers=None):
        forget()
        benchmark.pedantic(work, prepared["usual"], rounds=1)
        usual, growth, limits = benchmark.stats["min"], {}, {}
        for size in LETTERS:
            started = cpu_seconds()
            declined = work(*prepared[size]) is False
            growth[size] = (cpu_seconds() - started) / usual
            limits[size] = GROWTH ** (1 if declined or not powers else powers[size])
            benchmark.extra_info[size] = None if declined else growth[size]
        benchmark.extra_info.update(subject=subject, kind=kind, limits=limits)
        report_ratio(f"{subject} on {kind}, against importing torch", usual, importing, 1 / MOST_IMPORTS)
        assert {size: round(ratio, 1) for size, ratio in growth.items() if ratio > limits[size]} == {}

    return times


def power_in(cost, letters):
    return max(("¹²³".index(power) + 1 for power in re.findall(f"[{letters}]([²³])", cost)), default=1)


@pytest.mark.parametrize("name", [name for name in pmlbench.list_methods() if not methods.get(name).card.variant_of])
def test_a_method(measure, name, caplog):
    def work(data, *_):
        ran = pmlbench.run(dataset=data.file, method=name, seeds=1, store=next(NAMES), debug=True, **RUN, **data.flags)
        assert not [entry.message for entry in caplog.records if entry.levelname == "ERROR"]
        return len(ran) > 0

    measure(name, work, {size: power_in(methods.get(name).card.cost, LETTERS[size]) for size in LETTERS})


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_from_the_shell(measure, command):
    def work(data, store, model):
        out, reading = next(NAMES), {key: data.flags[key] for key in data.flags.keys() - {"track", "grid"}}
        arguments, flags = {
            "run": ([], {"dataset": data.file, "method": "ridge,bce", "seeds": 2, "store": out} | RUN | data.flags),
            "audit": ([data.file], {"out": f"{out}.csv"} | reading),
            "fit": ([data.file], {"out": f"{out}.safetensors"} | data.flags),
            "predict": ([model, data.file], {"out": f"{out}.csv"}),
            "leaderboard": ([], {"store": store, "out": out}),
            "paper": ([], {"store": store, "out": out, "ours": "bce"}),
            "site": ([store], {"out": out}),
        }[command]
        shell(command, *arguments, **flags)

    measure(f"pmlbench {command}", work)


@pytest.mark.parametrize("command", COMMANDS[:-1])  # `site` is no function
def test_a_command_from_python(measure, command, kind):
    def features(data):
        """`audit` and `fit` take arrays here. For images, these are the features that the store's runs cached."""
        if kind == "images":
            return pooled(data)
        return TfidfVectorizer().fit_transform(data.inputs) if kind == "texts" else data.inputs

    def work(data, store, model):
        out = next(NAMES)
        {
            "run": lambda: pmlbench.run(dataset=data.file, method="ridge,bce", seeds=2, store=out, **RUN, **data.flags),
            "audit": lambda: pmlbench.audit(features(data), data.labels),
            "fit": lambda: pmlbench.save(pmlbench.create("pml-em").fit(features(data), data.labels), out),
            "predict": lambda: pmlbench.load(model).predict_proba(data.inputs),
            "leaderboard": lambda: pmlbench.leaderboard(store, out),
            "paper": lambda: pmlbench.paper(store, out, ours="bce"),
        }[command]()

    measure(f"pmlbench.{command}", work)


def pooled(data):
    loader = Loader()
    ref, protocol, _ = setting(load_suite(dataset=data.file, **RUN, **data.flags), str(data.file), loader)
    split, _ = prepare(loader, ref, OwnCandidates(), protocol, 0)
    return split.inputs(split.fit)
