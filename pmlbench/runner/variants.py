"""From a suite's methods, settings and sweeps to the variants that run, and their trials."""

import copy
import itertools
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from pmlbench.digests import digest_file
from pmlbench.errors import InputError, unknown_name
from pmlbench.hyperparameters import Track, checked, on_track, show
from pmlbench.method import EXECUTION_PARAMETERS, Method, settable_keys
from pmlbench.protocol.identity import Variant
from pmlbench.protocol.trials import grid_size, grid_trial, search_trial
from pmlbench.registry import create, list_methods, methods
from pmlbench.runner.suite import Suite
from pmlbench.text import split_list

DEEP = "deep"  # a scope for every method that trains a head on tokens


@dataclass(frozen=True)
class Configuration:
    """A variant whose settings are checked, but not yet resolved for a track."""

    name: str
    method: type[Method]
    fixed: dict[str, Any] = field(default_factory=dict)
    sweep: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)  # from --tune, in place of the method's own search
    sized: dict[str, Any] = field(default_factory=dict)  # the method's `size_settings` and `family_settings`

    def answers_to(self, scope: str) -> bool:
        scopes = {"", self.name.lower(), self.method.name.lower(), *[DEEP] * (self.method.takes == "tokens")}
        return scope.lower() in scopes

    def key_set_by(self, assignment: str) -> str | None:
        """Return the hyper-parameter that `[SCOPE.]KEY` names, if it is one of this variant's."""
        scope, key = _split(assignment)
        return _matching_key(self.method, key) if self.answers_to(scope) else None

    def given(self, track: Track, seed: int = 0, trial: int = 0) -> dict[str, Any]:
        """Return the hyper-parameters that a trial passes to the method."""
        method, usual = self.method, self.method.track_settings(track) | self.sized
        if self.grid:
            return dict(_plain(usual | self.fixed | grid_trial(self.grid, trial)))
        tried = search_trial(method.name, on_track(method.search_space, track), method.early_trials, seed, trial)
        return dict(_plain(usual | tried | self.fixed))

    def variant(self, track: Track) -> Variant:
        space = {
            key: str(one) for key, one in on_track(self.method.search_space, track).items() if key not in self.fixed
        }
        grid = {key: f"the grid {', '.join(map(show, values))}" for key, values in self.grid.items()}
        return Variant(
            name=self.name,
            method=self.method.name,
            version=self.method.version,
            settings=resolved(create(self.method.name, **self.given(track)), track),
            searched=grid or space,
            early_trials=() if grid else _plain(self.method.early_trials),
            sweep=_plain(self.sweep),
        )


def configurations(suite: Suite, dataset: str) -> list[Configuration]:
    """Return the variants of one data set. A later layer of settings outranks an earlier one."""
    names = suite.method or list(suite.variants) or _scoped_names(suite) or default_methods()
    chosen = list({config.name: config for config in (_named(suite, name) for name in names)}.values())
    everything = [*(_named(suite, name) for name in (*suite.variants, *list_methods()))]
    # Flags may narrow a suite to methods that some of its settings do not concern.
    for assignment in (*suite.set, *suite.section(dataset).set):
        _check(assignment, everything, everything)
    for assignment in (*suite.overrides, *suite.sweep, *suite.tune):
        _check(assignment, chosen, everything)
    result = []
    for config in chosen:
        layers = [_for(config, suite.set), _for(config, suite.section(dataset).set), config.fixed]
        fixed = {key: value for layer in (*layers, _for(config, suite.overrides)) for key, value in layer.items()}
        grid = {key: _values(config, key, values) for key, values in _for(config, suite.tune).items()}
        fixed = {key: value for key, value in fixed.items() if key not in grid}
        base = Configuration(config.name, config.method, checked(config.method, config.name, fixed), grid=grid)
        result += [base, *_sweep(base, _for(config, suite.sweep))]
    return result


def default_methods() -> list[str]:
    """Return the methods that run when none is named: all but those that repeat another with its authors' settings."""
    return [name for name in list_methods() if not methods.get(name).card.variant_of]


def budget(suite: Suite, chosen: list[Configuration]) -> int:
    """Return the number of trials that every variant gets: the size of the largest grid, or else --trials."""
    size = max((grid_size(config.grid) for config in chosen if config.grid), default=suite.trials)
    if size != suite.trials and "trials" in suite.model_fields_set:
        raise InputError(f"the largest grid of --tune has {size} points, which is the budget; leave out --trials.")
    return size


def resolved(method: Method, track: Track) -> dict[str, Any]:
    """Return the hyper-parameters that decide a result, with each file as the digest of its content."""
    settings = {key: value for key, value in method.resolve(track).items() if key not in EXECUTION_PARAMETERS}
    settings = {key: value for key, value in settings.items() if (key, value) not in method.added_later.items()}
    # Which file "auto" stands for may depend on the track.
    located = copy.copy(method).set_params(**{key: settings[key] for key in method.files() if key in settings})
    for key, path in located.files().items():
        if not path.is_file():
            raise InputError(f"{method.name}: {key} is {path}, which does not exist; give the path of a file.")
        settings[key] = f"sha256:{digest_file(path)[:16]}"
    return dict(_plain(settings))


def _named(suite: Suite, name: str) -> Configuration:
    for variant, section in suite.variants.items():
        if variant.lower() == name.lower():
            method = methods.get(section.method)
            for key in section.set:
                _check(key, [Configuration(variant, method)], [])
            return Configuration(variant, method, _for(Configuration(variant, method), section.set))
    if name not in methods:
        known = [*suite.variants, *list_methods()]
        raise unknown_name("method", name, known, otherwise="list all names with `pmlbench methods`")
    return Configuration(methods.get(name).name, methods.get(name))


def _scoped_names(suite: Suite) -> list[str]:
    scopes = [_split(assignment)[0] for assignment in (*suite.sweep, *suite.tune)]
    return scopes if all(scope and scope.lower() != DEEP for scope in scopes) else []


def _split(assignment: str) -> tuple[str, str]:
    scope, _, key = assignment.rpartition(".")
    return scope.strip(), key.strip().replace("-", "_")


def _matching_key(method: type[Method], key: str) -> str | None:
    keys = settable_keys(method)
    return key if key in keys else next((name for name in keys if name.lower() == key.lower()), None)


def _check(assignment: str, among: list[Configuration], everything: list[Configuration]) -> None:
    scope, key = _split(assignment)
    if key.lower() in EXECUTION_PARAMETERS:
        flag = "--seeds" if key.lower() == "random_state" else f"--{key.lower()}"
        raise InputError(f"{key} is the same for every method, so it cannot be set as a hyper-parameter; use {flag}.")
    concerned = [config for config in among if config.answers_to(scope)]
    if not concerned and any(config.answers_to(scope) for config in everything):
        raise InputError(f'"{assignment}" concerns no method that is to run; add it to --method.')
    if not concerned:
        raise unknown_name("method", scope, [DEEP, *(config.name for config in everything or among)])
    if not any(_matching_key(config.method, key) for config in concerned):
        kind = f"{concerned[0].name} hyper-parameter" if len(concerned) == 1 else "hyper-parameter"
        raise unknown_name(kind, key, {name for config in concerned for name in settable_keys(config.method)})


def _for(config: Configuration, assignments: dict[str, Any]) -> dict[str, Any]:
    """Return the assignments that concern a variant. The narrowest scope wins."""
    narrowness = {"": 0, DEEP: 1, config.method.name.lower(): 2, config.name.lower(): 3}
    keys = {text: key for text in assignments if (key := config.key_set_by(text))}
    widest_first = sorted(keys, key=lambda text: narrowness[_split(text)[0].lower()])
    return {keys[text]: assignments[text] for text in widest_first}


def _values(config: Configuration, key: str, listed: Any) -> list[Any]:
    values = listed if isinstance(listed, list) else split_list(str(listed))
    if not values:
        raise InputError(f"{config.name}.{key} is given no values; write, for example, {config.name}.{key}=0.01,0.1.")
    return [checked(config.method, config.name, {key: value})[key] for value in values]


def _sweep(base: Configuration, axes: dict[str, Any]) -> list[Configuration]:
    lists = [_values(base, key, values) for key, values in axes.items()]
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*lists)]
    named = {", ".join(f"{key}={show(value)}" for key, value in point.items()): point for point in points if point}
    grid = {key: values for key, values in base.grid.items() if key not in axes}
    return [
        Configuration(f"{base.name} ({name})", base.method, base.fixed | point, point, grid)
        for name, point in named.items()
    ]


def _plain(value: Any) -> Any:
    return to_jsonable_python(value, fallback=lambda item: getattr(item, "__qualname__", None) or repr(item))
