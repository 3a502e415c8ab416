"""Filling in what a model file of an earlier format lacks, so that the model scores as it was fitted."""

from types import SimpleNamespace
from typing import Any

from pmlbench.data.texts import composed
from pmlbench.deep.method import DeepMethod
from pmlbench.method import Method
from pmlbench.runner.source_code import taken_fields


def part(name: str, values: dict[str, Any]) -> dict[str, Any]:
    if name == "TfIdf":
        return {"composes": all(composed(terms) == terms for terms in values["vocabularies"])} | values
    return {"revision": None} | values if name == "SentenceEncoder" else values


def method(kind: type[Method], described: dict[str, Any], written_by: str) -> dict[str, Any]:
    fitted = described["fitted"]
    if issubclass(kind, DeepMethod):
        settings = {**kind.added_later, **vars(fitted["settings_"])}
        if written_by.startswith("0.1.") and "token_scale" in taken_fields(kind):
            settings["token_scale"] = None  # that version built the network without a plugin's typed value
        fitted = {"sparse_layer_": False} | fitted | {"settings_": SimpleNamespace(**settings)}
    return described | {"parameters": {**kind.added_later, **described["parameters"]}, "fitted": fitted}
