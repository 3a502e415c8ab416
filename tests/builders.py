"""Records with chosen figures, and files in formats that no library writes."""

from itertools import product
from pathlib import Path

import h5py
import numpy as np
from scipy import sparse

from pmlbench.protocol.identity import Problem, Protocol, Spec, Variant
from pmlbench.store.folder import Store
from pmlbench.store.record import Bins, Cost, DataSize, Failure, Measurements, MethodCard, Record, Rows
from pmlbench.store.upgrade import _origin

HOSTILE = "a_b & <i>100%</i> | =1+1"
NAMES = [HOSTILE, "=2+2", "1e5", r"[x](y) *z* `q` \input $m$ ~^#{}", "_é β 字 --"]


def spec(method, seed=0, *, dataset="toy", noise="uniform:0.2", trial=0, selection="candidate-val", **variant):
    return Spec(
        problem=Problem(dataset=dataset, digest=dataset, folds=None, noise=noise),
        protocol=Protocol(track="tabular", selection=selection, scaling="standard"),
        variant=Variant(**{"name": method, "method": method, "version": 1, "settings": {}} | variant),
        seed=seed,
        trial=trial,
        parameters={},
    )


def record(method, percent, seed=0, *, validation=0.5, candidates="same", oracle=False, reference=False, **where):
    """`metrics` adds to mAP and ECE. Other keywords are fields of the record, or else go to `spec`."""
    metrics = where.pop("metrics", {})
    fields = {key: where.pop(key) for key in list(where) if key in Record.model_fields}
    run = Record(
        spec=spec(method, seed, **where),
        measured=Measurements(
            rows=Rows(fit=8, validation=2, test=100),
            candidates_digest=candidates,
            noise_rate=0.2,
            metrics={"map": percent / 100, "ece": percent / 1000} | metrics,
            class_ap=(percent / 100,),
            reliability=Bins(pairs=(100,) + (0,) * 19, positives=(0,) * 20, sums=(percent / 10,) + (0,) * 19),
        ),
        selection_score=validation,
        curves={"selection_score": (0.1, validation)},
        label_names=("a",),
        card=MethodCard(oracle=oracle, reference=reference, summary=f"About {method}."),
        cost=Cost(seconds=percent),
        arguments=(f"--method={method}",),
        scores_digest="",
    ).model_copy(update=fields)
    return with_origin(run, *run.arguments)


def with_origin(run, *flags):
    return run.model_copy(update={"arguments": flags, "origin": _origin(flags) if flags else None})


def changed(run, part, **values):
    """Return the run with other values in one part of its identity."""
    parts = dict(run.spec) | {part: getattr(run.spec, part).model_copy(update=values)}
    return run.model_copy(update={"spec": Spec(**parts)})


def seeds(method, percents, **where):
    return [record(method, percent, seed, **where) for seed, percent in enumerate(percents)]


def study(methods, datasets, noises=("extra:1", "extra:2"), folds=3):
    """Folds of made-up methods. An earlier method is better on the whole, but each data set has its own order."""
    draws, runs = np.random.default_rng(0), []
    for number, dataset in enumerate(datasets):
        for place, method in enumerate(methods):
            talent, title = 80 - place + 2 * draws.normal(), method.upper()
            card = MethodCard(title=title, family=("deep, robust loss", "shallow")[place % 2], summary=f"{title} fits.")
            for (level, noise), seed in product(enumerate(noises), range(folds)):
                percent = round(talent - 3 * level + draws.normal(), 2)
                metrics = {"instance_ap": percent / 100, "ranking_loss": 0.9 - percent / 100, "macro_f1": percent / 200}
                run = record(method, percent, seed, dataset=dataset, noise=noise, metrics=metrics, card=card)
                size = DataSize(rows=110, features=10 + number, true_a_row=1.5, candidates_a_row=2.5 + level)
                run = run.model_copy(update={"data": size, "curves": {"objective": (3.0 + level, 2.5, 2.1, 2.0)}})
                runs.append(changed(run, "problem", folds=folds))
    return runs


def failure(method, seed=0, *, cause="it broke", declined=False, **where):
    return Failure(spec=spec(method, seed, **where), cause=cause, declined=declined)


def stored(entries, path="runs"):
    store = Store(path)
    for entry in entries:
        if isinstance(entry, Record):
            store.keep(entry)
        else:
            store.fail(entry.spec, entry.cause, declined=entry.declined)
    return store


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def save_v73(path, matrices):
    """Write what MATLAB's `save -v7.3` does: HDF5 after a text block, columns first, and a group a sparse matrix."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, matrix in matrices.items():
            if sparse.issparse(matrix):
                group, matrix = file.create_group(name), matrix.tocsc()
                group.attrs["MATLAB_sparse"] = matrix.shape[0]
                group["data"], group["ir"], group["jc"] = matrix.data, matrix.indices, matrix.indptr
            else:
                file[name] = matrix.T
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def save_npz(path, matrices):
    with Path(path).open("wb") as file:
        np.savez(file, **{name: one.toarray() if sparse.issparse(one) else one for name, one in matrices.items()})
