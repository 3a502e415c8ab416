"""A hook or attribute of the wrong type is converted where its meaning is plain, and refused otherwise."""

import hashlib
from pathlib import Path

import pytest

import pmlbench
from pmlbench.runner.variants import Configuration, resolved
from pmlbench.store.folder import Store

pytestmark = pytest.mark.usefixtures("in_process")

PLUGIN = """
from pathlib import Path
import numpy as np, scipy.stats, torch, pmlbench
from pmlbench.registry import methods

@pmlbench.register("mine")
class Mine(methods.get("{base}")):
    weights: str = "w.txt"
    depth: int = 1
    {line}
"""
DIGEST = f"sha256:{hashlib.sha256(b'content').hexdigest()[:16]}"


@pytest.fixture
def plugin():
    def write(line, base="ridge"):
        Path("w.txt").write_text("content")
        Path("other.txt").write_text("content")
        Path("mine.py").write_text(PLUGIN.format(line=line, base=base))
        return "mine.py"

    return write


@pytest.fixture
def commands(table_file):
    data = [table_file, "--plugin", "mine.py", "--method", "mine"]
    return {
        "run": ["run", "--dataset", *data, "--noise", "uniform:0.2", "--seeds", 1],
        "fit": ["fit", *data],
        "check": ["check", "mine.py"],
    }


def loaded(path):
    pmlbench.registry.load_plugins([path])
    return pmlbench.create("mine")


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ("[self.weights]", {"weights": DIGEST}),
        ("Path(self.weights)", {"weights": DIGEST}),
        ("self.weights", {"weights": DIGEST}),
        ("{'weights': self.weights, 'optional': None}", {"weights": DIGEST}),
        ("(name for name in ('other.txt', self.weights))", {"weights": DIGEST, "file 1": DIGEST}),
        ("{self.weights, 'other.txt'}", {"weights": DIGEST, "file 1": DIGEST}),
        ("None", {"weights": "w.txt"}),
    ],
)
def test_files_join_the_identity_however_they_are_listed(plugin, returned, expected):
    settings = resolved(loaded(plugin(f"def files(self): return {returned}")), "tabular")

    assert {key: value for key, value in settings.items() if key.startswith(("weights", "file", "opt"))} == expected


@pytest.mark.parametrize(
    ("line", "read", "expected"),
    [
        ("def footnotes(self): return 'One note.'", lambda one: one.footnotes(), ["One note."]),
        ("def footnotes(self): pass", lambda one: one.footnotes(), []),
        ("footnotes = staticmethod(lambda: ('A.', 'B.'))", lambda one: one.footnotes(), ["A.", "B."]),
        ("def declines(self, rows, *_): return np.int64(rows) > 5", lambda one: one.declines(5, 1, 1), None),
        ("def declines(self, rows, *_): return rows > 5", lambda one: "too large" in one.declines(6, 1, 1), True),
        ("track_settings = classmethod(lambda *_: None)", lambda one: type(one).track_settings("frozen"), {}),
        ("is_oracle = property(lambda _: None)", lambda one: one.is_oracle, False),
        ("is_oracle = True", lambda one: one.is_oracle, True),
        ("early_trials = {'depth': 2}", lambda one: list(one.early_trials), [{"depth": 2}]),
        ("card = pmlbench.Card(differences='One.')", lambda one: one.card.differences, ("One.",)),
        ("card = {'year': '2020'}", lambda one: one.card, pmlbench.Card(year=2020)),
        ("accelerators = 'cuda'", lambda one: one.accelerators, ("cuda",)),
        ("views = 'weak'", lambda one: one.views, ("weak",)),
        ("def phases(self): return pmlbench.Phase('only')", lambda one: one.phases(), [pmlbench.Phase("only")]),
        ("def unused_in_first_phase(self): return 'depth'", lambda one: one.unused_in_first_phase(), {"depth"}),
    ],
)
def test_a_value_whose_meaning_is_plain_is_taken(plugin, line, read, expected):
    assert read(loaded(plugin(line, "bce"))) == expected


def test_a_list_in_a_search_space_is_a_choice(plugin):
    config = Configuration("mine", type(loaded(plugin("search_space = {'depth': [3, 5]}"))))

    assert {config.given("tabular", 0, trial)["depth"] for trial in range(1, 20)} == {3, 5}


def test_a_plugin_with_loose_types_runs_fits_and_passes_its_checks(cli, plugin, commands):
    plugin("def files(self): return [self.weights]\n    def footnotes(self): return 'It reads a file.'")

    assert [cli(*commands[name]).status for name in ("check", "run", "fit")] == [0, 0, 0]

    (record,) = Store("runs").read().records
    assert (record.card.footnotes, record.spec.parameters["weights"]) == (("It reads a file.",), DIGEST)


@pytest.mark.parametrize(
    ("line", "cure", "refused_by"),
    [
        ("def files(self): return 3", "return a dict", "run check"),
        ("def files(self): return {'weights': ['a', 'b']}", "return a dict", "run check"),
        ("def footnotes(self): return [1]", "list of sentences", "run check"),
        ("def declines(self, *_): return 5", "or None", "run fit check"),
        ("def resolve(self, track): super().resolve(track)", "super().resolve(track)", "run fit check"),
        ("track_settings = classmethod(lambda *_: ['depth'])", "return a dict", "run fit check"),
        ("def track_settings(self, track): return {}", "@classmethod", "run fit check"),
        ("def is_oracle(self): return False", "@property", "run fit check"),
        ("def declines(self, rows): pass", "declines(self, rows, features, labels)", "run fit check"),
        ("files = ['w.txt']", "def files(self)", "run fit check"),
        ("search_space = {'depth': (1, 9)}", "Uniform(low, high)", "run fit check"),
        ("search_space = {'depth': scipy.stats.randint(1, 9)}", "Choice(", "run"),
        ("def search_space(self): return {}", "give a dict", "run"),
        ("early_trials = ['depth']", "list of settings", "run"),
        ("card = 'A paper'", "pmlbench.Card", "run"),
        ("card = pmlbench.Card(year='last')", "int", "run"),
        ("version = 1.5", "whole number", "run"),
        ("authors_scaling = 'minmax'", "min-max", "run"),
        ("pretraining = 'voc2007'", "pmlbench.Pretraining", "run"),
        ("accelerators = ['gpu']", '("cuda",)', "run"),
    ],
)
def test_any_other_is_refused_with_the_method_the_hook_and_the_cure(cli, plugin, commands, line, cure, refused_by):
    plugin(line)
    hook = line.removeprefix("def ").replace("(", " ").split()[0]

    for command in refused_by.split():
        pmlbench.registry.methods._entries.pop("mine", None)  # each command is a process of its own
        status, out, err = cli(*commands[command])

        assert status != 0, command
        assert [part for part in (f"mine: {hook}", cure) if part not in " ".join((out + err).split())] == [], command


@pytest.mark.parametrize("hook", ["defaults", "phases", "build_optimizers"])
def test_a_deep_hook_that_forgets_to_return_is_refused(plugin, features, candidates, hook):
    method = loaded(plugin(f"def {hook}(self, *_): pass", "bce"))

    with pytest.raises(pmlbench.InputError, match=rf"mine: {hook}\(\) returned None; return"):
        method.fit(features, candidates)
