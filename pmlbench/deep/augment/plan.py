"""Every random choice of a view, drawn on the host so that each back end applies the same ones.

The recipe is that of PML-CD (Li et al., 2025), whose RandAugment is the `randaugment` package's and not torchvision's.
"""

from enum import Enum, auto
from typing import NamedTuple, get_args

import numpy as np

from pmlbench.deep.hooks import View
from pmlbench.errors import unknown_name

EXPOSED = 128  # The value of a pixel that a shear, translation or rotation leaves uncovered.

_RANDAUGMENT_STEPS = 2
_LEVELS = 9
_SMALL_CUTOUT_COLOUR = (125, 122, 113)


class Operation(Enum):
    FLIP = auto()
    SHEAR_X = auto()
    SHEAR_Y = auto()
    TRANSLATE_X = auto()
    TRANSLATE_Y = auto()
    ROTATE = auto()
    COLOUR = auto()
    CONTRAST = auto()
    SHARPNESS = auto()
    BRIGHTNESS = auto()
    POSTERISE = auto()
    SOLARISE = auto()
    CUTOUT = auto()
    INVERT = auto()
    AUTOCONTRAST = auto()
    EQUALISE = auto()


_RANDAUGMENT = [operation for operation in Operation if operation is not Operation.FLIP]


class Edit(NamedTuple):
    """One operation on one image. `amount` is in the unit that Pillow takes: a slope, pixels, degrees and so on."""

    operation: Operation
    amount: float = 0.0
    box: tuple[int, int, int, int] = (0, 0, 0, 0)  # A cutout's left, top, right and bottom, within the image.
    colour: tuple[int, ...] = (0, 0, 0)  # What fills that box.


Edits = dict[int, Edit]  # By row of the batch. A row that is absent stays as it is.


def draw(name: View, shape: tuple[int, ...], generator: np.random.Generator) -> list[Edits]:
    """Return the steps, in order, that make a view of a batch of `shape` [B, H, W, 3]."""
    if name not in get_args(View):
        raise unknown_name("view", name, get_args(View))
    if name == "plain":
        return []
    count, height, width, _ = shape
    flips = {row: Edit(Operation.FLIP) for row in np.flatnonzero(generator.random(count) < 0.5).tolist()}
    if name == "weak":
        return [flips]
    cutouts = _draw_cutouts(count, height, width, generator)
    return [flips, cutouts, *(_draw_randaugment(count, height, width, generator) for _ in range(_RANDAUGMENT_STEPS))]


def _draw_cutouts(count: int, height: int, width: int, generator: np.random.Generator) -> Edits:
    side = min(height, width) // 2
    choices = _draw_below([width, height, 256, 256, 256], count, generator)
    return {
        row: Edit(Operation.CUTOUT, box=_square(x, y, side, height, width), colour=tuple(colour))
        for row, (x, y, *colour) in enumerate(choices)
    }


def _draw_randaugment(count: int, height: int, width: int, generator: np.random.Generator) -> Edits:
    step = {}
    choices = _draw_below([2, len(_RANDAUGMENT), _LEVELS, 2, width, height], count, generator)
    for row, (applied, index, level, negative, x, y) in enumerate(choices):
        if not applied:
            continue
        operation, strength = _RANDAUGMENT[index], (level + 1) / _LEVELS
        if operation is Operation.CUTOUT:
            box = _square(x, y, round(20 * strength), height, width)
            step[row] = Edit(operation, box=box, colour=_SMALL_CUTOUT_COLOUR)
        else:
            step[row] = Edit(operation, _amount(operation, strength, -1 if negative else 1, height, width))
    return step


def _amount(operation: Operation, strength: float, sign: int, height: int, width: int) -> float:
    match operation:
        case Operation.SHEAR_X | Operation.SHEAR_Y:
            return sign * 0.3 * strength
        case Operation.TRANSLATE_X | Operation.TRANSLATE_Y:
            side = width if operation is Operation.TRANSLATE_X else height
            return sign * round(150 / 331 * strength * side)  # Whole pixels, as nearest-neighbour sampling makes it.
        case Operation.ROTATE:
            return 30 * strength
        case Operation.COLOUR | Operation.CONTRAST | Operation.SHARPNESS | Operation.BRIGHTNESS:
            return 1 + sign * 0.9 * strength
        case Operation.POSTERISE:
            return round(8 - 4 * strength)
        case Operation.SOLARISE:
            return 256 * (1 - strength)
        case _:
            return 0.0


def _square(x: int, y: int, side: int, height: int, width: int) -> tuple[int, int, int, int]:
    left, top = x - side // 2, y - side // 2
    return max(left, 0), max(top, 0), min(left + side, width), min(top + side, height)


def _draw_below(limits: list[int], count: int, generator: np.random.Generator) -> list[list[int]]:
    """Return [count, len(limits)] whole numbers, each uniform from 0 up to, but without, its column's limit."""
    return (generator.random((count, len(limits))) * limits).astype(np.int64).tolist()
