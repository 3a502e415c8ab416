"""The input side of the baseline: images loaded as research code usually loads them."""

import os

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

BATCH_SIZE = 32
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


class Cutout:
    """Cover a square of half the side with one random colour."""

    def __call__(self, image):
        x, y, *colour = (int(torch.randint(limit, ())) for limit in (*image.size, 256, 256, 256))
        reach = min(image.size) // 4
        ImageDraw.Draw(image).rectangle((x - reach, y - reach, x + reach - 1, y + reach - 1), tuple(colour))
        return image


class Jpegs(Dataset):
    def __init__(self, paths, transform):
        self.paths = paths
        self.transform = transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        with Image.open(self.paths[row]) as image:
            return self.transform(image.convert("RGB")), row


def plain_loader(paths, view, *, size=224, batch_size=BATCH_SIZE, shuffle=True):
    """Return a loader of (float32 [B, 3, size, size] in [0, 1], row numbers [B]) in the view named."""
    augmentations = {
        "plain": [],
        "weak": [transforms.RandomHorizontalFlip()],
        "strong": [transforms.RandomHorizontalFlip(), Cutout(), transforms.RandAugment()],
    }[view]
    transform = transforms.Compose([transforms.Resize((size, size)), *augmentations, transforms.ToTensor()])
    return DataLoader(
        Jpegs(paths, transform),
        batch_size=batch_size,
        shuffle=shuffle,
        num_workers=CORES,
        persistent_workers=True,  # So that starting the workers is not charged to each of a benchmark's short epochs.
        pin_memory=torch.cuda.is_available(),
    )


def write_photos(folder, count):
    """Write JPEGs with the size of VOC's, and with detail at every scale as a photograph has. Return their paths."""
    generator = np.random.default_rng(0)
    paths = [folder / f"{row:06}.jpg" for row in range(count)]
    for row, path in enumerate(paths):
        size = (375, 500) if row % 5 == 0 else (500, 375)
        photo = _noise((3, 3), "RGB", generator).resize(size, Image.Resampling.BILINEAR)
        for cell, share in ((32, 0.3), (8, 0.2), (1, 0.12)):
            detail = _noise((size[0] // cell, size[1] // cell), "L", generator).resize(size, Image.Resampling.BILINEAR)
            photo = Image.blend(photo, detail.convert("RGB"), share)
        photo.save(path, quality=90)
    return paths


def _noise(size, mode, generator):
    return Image.frombytes(mode, size, generator.bytes(size[0] * size[1] * len(mode)))
