"""The back end for a CPU: Pillow, an image at a time."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps

from pmlbench.data.images import Pixels
from pmlbench.deep.augment.plan import EXPOSED, Edit, Operation, Step

_EXPOSED_COLOUR = (EXPOSED,) * 3
_ENHANCERS = {
    Operation.COLOUR: ImageEnhance.Color,
    Operation.CONTRAST: ImageEnhance.Contrast,
    Operation.SHARPNESS: ImageEnhance.Sharpness,
    Operation.BRIGHTNESS: ImageEnhance.Brightness,
}


def apply(pixels: Pixels, steps: list[Step]) -> torch.Tensor:
    """Return a copy of `pixels` [B, H, W, 3] after `steps`."""
    result = np.array(pixels, order="C")

    def edit_row(row: int) -> None:
        image = Image.fromarray(result[row])
        for step in steps:
            if row in step:
                image = _edited(image, step[row])
        result[row] = np.asarray(image)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # Pillow releases the interpreter lock
        list(pool.map(edit_row, set().union(*steps)))
    return torch.from_numpy(result)


def _edited(image: Image.Image, edit: Edit) -> Image.Image:
    amount = edit.amount
    match edit.operation:
        case Operation.FLIP:
            return ImageOps.mirror(image)
        case Operation.CUTOUT:
            image.paste(edit.colour, edit.box)
            return image
        case Operation.SHEAR_X:
            return _transformed(image, (1, amount, 0, 0, 1, 0), Image.Resampling.BICUBIC)
        case Operation.SHEAR_Y:
            return _transformed(image, (1, 0, 0, amount, 1, 0), Image.Resampling.BICUBIC)
        case Operation.TRANSLATE_X:
            return _transformed(image, (1, 0, amount, 0, 1, 0), Image.Resampling.NEAREST)
        case Operation.TRANSLATE_Y:
            return _transformed(image, (1, 0, 0, 0, 1, amount), Image.Resampling.NEAREST)
        case Operation.ROTATE:
            return image.rotate(amount, fillcolor=_EXPOSED_COLOUR)
        case Operation.POSTERISE:
            return ImageOps.posterize(image, int(amount))
        case Operation.SOLARISE:
            return ImageOps.solarize(image, int(np.ceil(amount)))
        case Operation.INVERT:
            return ImageOps.invert(image)
        case Operation.AUTOCONTRAST:
            return ImageOps.autocontrast(image)
        case Operation.EQUALISE:
            return ImageOps.equalize(image)
        case _:
            return _ENHANCERS[edit.operation](image).enhance(amount)


def _transformed(image: Image.Image, matrix: tuple[float, ...], resample: Image.Resampling) -> Image.Image:
    return image.transform(image.size, Image.Transform.AFFINE, matrix, resample, fillcolor=_EXPOSED_COLOUR)
