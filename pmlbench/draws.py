"""Seeded random numbers that no library upgrade can change.

NumPy promises that a bit generator's raw stream is stable, but not what its distributions make of it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from pmlbench.digests import digest_json
from pmlbench.errors import InputError

_MANTISSA_BITS = 53


def uniforms(shape: tuple[int, ...], seed: int, purpose: str) -> NDArray[np.float64]:
    """Draw from [0, 1). Each `purpose` has its own stream, so one use never shifts another."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"the seed is {seed!r}; give a whole number from 0 up.")
    stream = np.random.PCG64(int(digest_json([int(seed), purpose]), 16))
    bits = stream.random_raw(math.prod(shape)) >> np.uint64(64 - _MANTISSA_BITS)
    return (bits * 2.0**-_MANTISSA_BITS).reshape(shape)


def permutation(count: int, seed: int, purpose: str) -> NDArray[np.intp]:
    return np.argsort(uniforms((count,), seed, purpose), kind="stable")
