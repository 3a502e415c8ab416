"""Keeping a costly result, such as a factorisation, for later fits of the same rows in this process.

The trials of a search, and many methods, need the same distances and decompositions, so only the first computes them.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

import torch
from scipy.sparse import issparse

from pmlbench.digests import digest_array

MOST_BYTES = 2**30  # kept in all. One result may take half: enough for the factorisation of 8,000 rows or features.
MOST_RESULTS = 128

Tensors = tuple[torch.Tensor, ...]
Result = TypeVar("Result", bound=tuple[Any, ...])


class _Cost(NamedTuple):
    seconds: float  # without those of the kept results that it was made from
    size: int


@dataclass
class SharedWork:
    """What a stretch of code has taken from earlier fits, and would otherwise have had to compute."""

    _needed: dict[Hashable, _Cost] = field(default_factory=dict)
    _computed: set[Hashable] = field(default_factory=set)

    @property
    def seconds(self) -> float:
        """The time that those results took. Each counts once."""
        return sum(cost.seconds for key, cost in self._needed.items() if key not in self._computed)

    @property
    def size(self) -> int:
        """Their bytes."""
        return sum(cost.size for key, cost in self._needed.items() if key not in self._computed)


class _Kept(NamedTuple):
    result: tuple[Any, ...]
    costs: dict[Hashable, _Cost]  # its own, and those of the results that it was made from
    changes: list[int]


_kept: OrderedDict[Hashable, _Kept] = OrderedDict()  # the least recently used comes first
_lock = threading.Lock()
_counting: ContextVar[tuple[SharedWork, ...]] = ContextVar("counting", default=())
_scope: Any = None


def fingerprint(matrix: Any) -> Hashable:
    """Return a key that stands for the type, shape and values of an array or a CSR array."""
    if issparse(matrix):
        return matrix.shape, *map(digest_array, (matrix.data, matrix.indices, matrix.indptr))
    return digest_array(matrix)


def reused(key: Hashable, compute: Callable[[], Result], *, copy: bool = True) -> Result:
    """Return `compute()`, or a copy of what it gave earlier. `key` must hold everything that decides the result.

    The result is a tuple of tensors or arrays. With `copy=False`, callers share them and must not change them.
    """
    key = key, torch.get_num_threads()  # which decides the order of sums, and so the last bits
    with _lock:
        if (found := _kept.get(key)) and found.changes != _changes(found.result):
            _kept.clear()  # a caller has changed it, and others may have been made from it since
            found = None
        elif found:
            _kept.move_to_end(key)
    result, costs = (found.result, found.costs) if found else _compute(key, compute)
    for work in _counting.get():
        work._needed |= costs
        work._computed |= set() if found else {key}
    if not found and not _keep(key, result, costs):
        return cast("Result", result)
    return cast("Result", tuple(map(_copy, result)) if copy else result)


@contextmanager
def shared_work() -> Iterator[SharedWork]:
    """Count what `reused` spares the code inside, so that a fit's cost need not depend on the fits before it."""
    token = _counting.set((*_counting.get(), work := SharedWork()))
    try:
        yield work
    finally:
        _counting.reset(token)


def keep_for(scope: Any) -> None:
    """Drop all that is kept, unless the last call named an equal `scope`, such as the same split."""
    global _scope
    if scope != _scope:
        forget()
    _scope = scope


def forget() -> None:
    """Drop all that is kept, so that the next fit takes its full time and memory."""
    with _lock:
        _kept.clear()


def _compute(key: Hashable, compute: Callable[[], tuple[Any, ...]]) -> tuple[tuple[Any, ...], dict[Hashable, _Cost]]:
    start = time.perf_counter()
    with shared_work() as parts:
        result = compute()
    seconds = time.perf_counter() - start - sum(parts._needed[part].seconds for part in parts._computed)
    return result, parts._needed | {key: _Cost(seconds, sum(part.nbytes for part in result))}


def _keep(key: Hashable, result: tuple[Any, ...], costs: dict[Hashable, _Cost]) -> bool:
    if 2 * costs[key].size > MOST_BYTES:
        return False
    with _lock:
        _kept[key] = _Kept(result, costs, _changes(result))
        while len(_kept) > MOST_RESULTS or sum(one.costs[name].size for name, one in _kept.items()) > MOST_BYTES:
            _kept.popitem(last=False)
    return True


def _changes(result: tuple[Any, ...]) -> list[int]:
    """Return how often torch has changed each tensor in place."""
    return [part._version for part in result if isinstance(part, torch.Tensor) and not part.is_inference()]


def _copy(part: Any) -> Any:
    return part.clone() if isinstance(part, torch.Tensor) else part.copy()
