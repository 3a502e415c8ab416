"""Giving runs the settings and inputs that a record has, whatever the defaults are today."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pmlbench.data.sources import DerivedSource, sources
from pmlbench.digests import digest_file
from pmlbench.errors import InputError
from pmlbench.method import settable_keys
from pmlbench.problem.loader import Loader
from pmlbench.problem.ref import DataRef
from pmlbench.protocol.identity import CORE_VERSION, Spec
from pmlbench.protocol.pretrained_encoders import current_revision, is_of_folder, name_and_revision
from pmlbench.registry import create, methods
from pmlbench.report.commands import Recorded
from pmlbench.runner.job import Job
from pmlbench.runner.suite import Suite
from pmlbench.runner.variants import configurations, resolved

logger = logging.getLogger(__name__)

_DIGEST = "sha256:"
_CURE = "copy the command again, or leave out --recorded to run with today's defaults"


def as_recorded(suite: Suite, text: str, jobs: Sequence[Job]) -> list[Job]:
    """Return the jobs that the `text` of --recorded lists, with its variant and its trials."""
    recorded, repeated = _read(suite, text), []
    fixed = {name: configurations(suite, name)[0].fixed for name in suite.dataset}
    for job in jobs:
        planned = job.spec
        if planned.variant.method != recorded.variant.method:
            raise InputError(f"--recorded is of {recorded.variant.method}, and not {planned.variant.method}; {_CURE}.")
        if planned.trial < len(recorded.trials.get(planned.seed, ())):
            parameters = recorded.parameters(planned.seed, planned.trial)
            protocol = planned.protocol.model_copy(update={"pooling": recorded.pooling})
            spec = Spec.model_validate(
                dict(planned) | {"protocol": protocol, "variant": recorded.variant, "parameters": parameters}
            )
            if recorded.has_inputs_of(spec) and not spec.cell.startswith(recorded.cell):
                raise InputError(
                    f"{spec} would have another noise, split or protocol than --recorded was written for; "
                    f"if no flag was changed, use the pmlbench that made the runs. Otherwise {_CURE}."
                )
            given = recorded_settings(spec, fixed[job.data.dataset])
            data, published = (
                one.model_copy(update={"precision": recorded.feature_precision}) for one in (job.data, job.origin.data)
            )
            changes = {"data": data, "origin": job.origin.model_copy(update={"data": published})}
            repeated.append(job.model_copy(update=changes | {"spec": spec, "given": given, "warm_up": None}))
    for name in {job.spec.problem.dataset for job in repeated if not recorded.has_inputs_of(job.spec)}:
        logger.warning(
            "%s has other data or weights here than the recorded runs had, so yours will not join them.", name
        )
    return repeated


def _read(suite: Suite, text: str) -> Recorded:
    try:
        recorded = Recorded.model_validate_json(text)
    except ValidationError:
        raise InputError(f"--recorded is not what a board's cell gives; {_CURE}.") from None
    most_trials = max(map(len, recorded.trials.values()), default=0)
    if suite.seeds > 1 + max(recorded.trials, default=0) or suite.trials > most_trials or suite.tune or suite.sweep:
        raise InputError(f"the flags ask for seeds, trials or variants that --recorded does not have; {_CURE}.")
    return recorded


def recorded_settings(spec: Spec, fixed: Mapping[str, Any], places: Sequence[Path] = ()) -> dict[str, Any]:
    """Return the hyper-parameters that resolve to a run's own. `fixed` must agree, and `places` may hold its files."""
    if spec.variant.method not in methods:
        raise InputError(f"the method {spec.variant.method} is not registered; give its file with --plugin.")
    method = methods.get(spec.variant.method)
    if (method.version, CORE_VERSION) != (spec.variant.version, spec.protocol.core_version):
        raise InputError(f"{method.name} has another version now; use the pmlbench that made the runs.")
    files = [key for key, value in spec.parameters.items() if str(value).startswith(_DIGEST)]
    given = {**method.added_later, **{key: x for key, x in spec.parameters.items() if key not in files}, **fixed}
    usual = create(method.name, **given).files()
    given |= {key: str(_file(spec, key, usual.get(key), places)) for key in files if key in settable_keys(method)}
    now = resolved(create(method.name, **given), spec.protocol.track)
    if changed := sorted(key for key in now | spec.parameters if now.get(key, ...) != spec.parameters.get(key, ...)):
        if changed[0] in fixed:
            raise InputError(f"--set gives {changed[0]} another value than --recorded has; {_CURE}.")
        raise InputError(
            f"{method.name} no longer takes {changed[0]} as the runs had it, so a rerun would get another name."
        )
    return given


def _file(spec: Spec, key: str, usual: Path | None, places: Sequence[Path]) -> Path:
    """Find a file by its digest: among the `places`, or beside the one that the method would load."""
    beside = sorted(usual.parent.glob(f"*{usual.suffix}")) if usual else []
    digest = spec.parameters[key].removeprefix(_DIGEST)
    for path in (*places, *beside):
        if path.is_file() and digest_file(path).startswith(digest):
            return path
    raise InputError(
        f"no file here is the {key} that {spec.variant.method} had; put it in this folder, or for `verify` "
        "under --data-root."
    )


def found_here(published: DataRef, spec: Spec, root: Path | None, encoder: str | None = None) -> DataRef:
    """Return where a run's inputs would be on this machine: in the working folder, or under the data `root`."""
    if spec.protocol.text_features:
        encoder = _encoder_folder(spec.protocol.text_features, [Path(encoder)] if encoder else [], root)
    return published.by_name(spec.problem.dataset, root).model_copy(update={"text_encoder": encoder})


def checked_inputs(ref: DataRef, spec: Spec, loader: Loader) -> DataRef:
    """Return the reference that leads to a run's own data and weights here."""
    ref, protocol = _with_same_data(ref, spec, loader), spec.protocol
    if protocol.weights and loader.backbone(ref, protocol.image_size).digest != protocol.weights:
        raise InputError(f"{protocol.backbone} has other weights here than it had for the runs.")
    return ref


def copies_of(ref: DataRef) -> list[str]:
    """Name the data sets that are this one in another form, such as resized. Runs may have used one under its name."""
    source, every = ref.source(), map(sources.get, sources.names())
    derived = [one for one in every if issubclass(one, DerivedSource) and one.origin is source]
    return [one.name for one in derived if issubclass(one, one.origin)]


def _with_same_data(ref: DataRef, spec: Spec, loader: Loader) -> DataRef:
    copies = copies_of(ref)
    for one in (ref, *(ref.model_copy(update={"dataset": name}) for name in copies)):
        with suppress(InputError):
            if loader.dataset(one).digest == spec.problem.digest:
                return one
    loader.dataset(ref)  # if it cannot be read, its own error says more
    cure = "".join(f"run `pmlbench datasets download {name}`, or " for name in copies)
    cure += "give their files with --data-root"
    raise InputError(f"{ref.dataset} holds other data here than it did for the runs; {cure}.")


def _encoder_folder(identity: str, places: list[Path], root: Path | None) -> str | None:
    """Find a local text encoder among the `places`, or by its name. A published one needs no folder."""
    name, revision = name_and_revision(identity)
    if "@" in name and revision is None:
        raise InputError(f"the runs cut their texts at the window of {name}; use the pmlbench that made the runs.")
    if not is_of_folder(revision):
        return None
    for folder in (*places, Path(name), (root or Path()) / name):
        if folder.is_dir() and current_revision(str(folder)) == revision:
            return str(folder)
    raise InputError(f"no folder here is the text encoder {identity}; put it under --data-root.")
