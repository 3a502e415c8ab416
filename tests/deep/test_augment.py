import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2 import functional as reference

from pmlbench.deep import augment
from pmlbench.deep.augment import batched, per_image
from pmlbench.deep.augment.plan import Edit, Operation, draw

CPU = torch.device("cpu")


@pytest.fixture
def pixels():
    coarse = np.random.default_rng(0).integers(20, 230, size=(64, 6, 6, 3), dtype=np.uint8)
    return np.stack([Image.fromarray(image).resize((40, 32), Image.Resampling.BILINEAR) for image in coarse])


def gaps(first, second):
    return (first.int() - second.int()).abs()


@pytest.mark.parametrize("operation", list(Operation), ids=lambda operation: operation.name)
def test_each_batched_operation_equals_pillows(operation, pixels):
    plans = [draw("strong", pixels.shape, np.random.default_rng(seed)) for seed in range(8)]
    edits = [edit for plan in plans for step in plan for edit in step.values() if edit.operation is operation]
    steps = [dict(enumerate(edits[-len(pixels) :]))]

    ours, pillows = batched.apply(torch.tensor(pixels), steps), per_image.apply(pixels, steps)

    assert len(edits) > 10
    assert not np.array_equal(pillows, pixels)
    assert gaps(ours, pillows).max() <= 1


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (Edit(Operation.FLIP), reference.horizontal_flip),
        (Edit(Operation.INVERT), reference.invert),
        (Edit(Operation.POSTERISE, 4), lambda image: reference.posterize(image, 4)),
        (Edit(Operation.SOLARISE, 100), lambda image: reference.solarize(image, 100)),
        (Edit(Operation.BRIGHTNESS, 1.5), lambda image: reference.adjust_brightness(image, 1.5)),
        (Edit(Operation.TRANSLATE_X, 5), lambda image: reference.affine(image, 0, [-5, 0], 1, 0, fill=[128])),
        (
            Edit(Operation.CUTOUT, box=(3, 4, 13, 9), colour=(7, 7, 7)),
            lambda image: reference.erase(image, 4, 3, 5, 10, torch.tensor(7)),
        ),
    ],
)
def test_an_edit_means_what_torchvision_means(edit, expected, pixels):
    ours = per_image.apply(pixels[:1], [{0: edit}])[0]

    assert gaps(ours, expected(torch.tensor(pixels[0]).permute(2, 0, 1)).permute(1, 2, 0)).max() <= 1


def test_each_image_gets_its_own_draw_and_the_source_is_untouched(pixels):
    same = np.repeat(pixels[:1], 64, axis=0)

    views = {name: augment.view(same, name, np.random.default_rng(0), CPU) for name in ("plain", "weak", "strong")}

    assert {name: len(view.unique(dim=0)) for name, view in views.items()} == {"plain": 1, "weak": 2, "strong": 64}
    assert (same == pixels[0]).all()


def test_the_strong_view_follows_the_papers_recipe():
    flips, cutouts, *random = draw("strong", (4000, 224, 224, 3), np.random.default_rng(0))

    assert [len(step) / 4000 for step in (flips, cutouts, *random)] == pytest.approx([0.5, 1, 0.5, 0.5], abs=0.03)
    assert max(edit.box[2] - edit.box[0] for edit in cutouts.values()) == 112
    assert len({edit.operation for edit in random[0].values()}) == 15


@pytest.mark.gpu
def test_a_gpu_gives_the_cpus_views(pixels):
    cpu, gpu = (augment.view(pixels, "strong", np.random.default_rng(0), torch.device(one)) for one in ("cpu", "cuda"))

    assert gaps(cpu, gpu.cpu()).float().mean() < 0.1
