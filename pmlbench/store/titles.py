"""The titles that cards lack in records of format 1."""

from collections.abc import Sequence

from pmlbench.store.record import Record

_IN_CAPITALS = ("asl", "bce", "cdcr", "ll-r", "plain", "pml-cd", "pml-em", "pml-lrs", "pml-ni", "unm")
_OTHERS = {"ml-decoder": "ML-Decoder", "pml-cd-linear": "PML-CD (linear)", "ridge": "Ridge"}


def format_1_title(method: str, records: Sequence[Record]) -> str:
    """Return the title of a method that was built in then, unless one of its `records` has a newer card."""
    if any(record.format > 1 for record in records):
        return ""
    return method.upper() if method in _IN_CAPITALS else _OTHERS.get(method, "")
