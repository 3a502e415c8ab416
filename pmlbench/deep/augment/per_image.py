"""The back end for a CPU: an image at a time, mostly with Pillow, which is faster there than batched tensors."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps

from pmlbench.data.images import Pixels
from pmlbench.deep.augment.plan import EXPOSED, Edit, Edits, Operation

_BYTES_A_THREAD = 500_000  # Below about this, a thread spends its time in Python, where it cannot run beside others.
_EXPOSED_COLOUR = (EXPOSED,) * 3
_ENHANCERS = {
    Operation.COLOUR: ImageEnhance.Color,
    Operation.CONTRAST: ImageEnhance.Contrast,
    Operation.SHARPNESS: ImageEnhance.Sharpness,
    Operation.BRIGHTNESS: ImageEnhance.Brightness,
}


def apply(pixels: Pixels, steps: list[Edits]) -> torch.Tensor:
    """Return a copy of `pixels` [B, H, W, 3] after `steps`."""
    result = np.array(pixels, order="C")

    def edit_row(row: int) -> None:
        for step in steps:
            if row in step:
                _edit_in_place(result[row], step[row])

    threads = min(torch.get_num_threads(), result.size // _BYTES_A_THREAD)
    if threads > 1:
        with ThreadPoolExecutor(threads) as pool:  # Pillow releases the interpreter lock
            list(pool.map(edit_row, range(len(result))))
    else:
        for row in range(len(result)):
            edit_row(row)
    return torch.from_numpy(result)


def _edit_in_place(image: Pixels, edit: Edit) -> None:
    # The two commonest edits cost less than the conversion to Pillow's layout and back.
    if edit.operation is Operation.FLIP:
        for channel in image.transpose(2, 0, 1):  # NumPy is slow to copy pixels in runs of three bytes.
            channel[:] = channel[:, ::-1]
    elif edit.operation is Operation.CUTOUT:
        left, top, right, bottom = edit.box
        image[top:bottom, left:right] = np.full((right - left, 3), edit.colour, np.uint8)
    else:
        image[:] = np.asarray(_edited(Image.fromarray(image), edit))


def _edited(image: Image.Image, edit: Edit) -> Image.Image:
    amount = edit.amount
    match edit.operation:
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
