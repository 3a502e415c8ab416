"""Make the model-labelled candidates in datasets/tagged/ from SigLIP's zero-shot scores. No true label is read.

    pip install transformers sentencepiece
    python scripts/tag_images.py voc2007-tagged voc2007-top5 coco-6k-tagged

The committed files were made from voc2007-224 and coco-6k, in bfloat16 on a CPU.
Other hardware may decide a few close cases the other way.
"""

import argparse
import gzip
from collections.abc import Sequence
from functools import cache as memoize
from typing import Any, cast

import numpy as np
import torch
from torch import nn
from transformers import AutoModel, AutoTokenizer

from pmlbench.arrays import Floats
from pmlbench.data import cache
from pmlbench.data.images import Images
from pmlbench.data.lists import records_as_csv
from pmlbench.data.sources import DataOptions, sources
from pmlbench.files import write_bytes

MODEL, IMAGE_SIZE, TEXT_LENGTH = "google/siglip-base-patch16-224", 224, 64
PROMPT = "a photo with a {}."
IN_WORDS = {"diningtable": "dining table", "pottedplant": "potted plant", "tvmonitor": "tv monitor"}
BATCH, TOKENS = 8, 196


class PackedLinear(nn.Module):
    """Equals a linear layer. Its weights are packed once, which saves a quarter of a product's time."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = torch.ops.mkldnn._reorder_linear_weight(layer.weight, BATCH * TOKENS), layer.bias

    def forward(self, inputs: torch.Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")


@memoize
def tagger() -> Any:
    model = AutoModel.from_pretrained(MODEL, attn_implementation="eager").eval()
    layers = model.vision_model.to(torch.bfloat16).encoder
    for name, layer in list(layers.named_modules()):
        if isinstance(layer, nn.Linear):
            layers.set_submodule(name, PackedLinear(layer))
    return model


@torch.inference_mode()
def similarities(images: Images, names: Sequence[str]) -> Floats:
    """Return the cosine [n, C] of each image with each label's prompt. SigLIP's logit is an affine map of it."""

    def embed(rows: range) -> Floats:
        pixels = torch.from_numpy(images.read(rows, IMAGE_SIZE)).permute(0, 3, 1, 2) / 127.5 - 1
        return cast(Floats, tagger().vision_model(pixels.bfloat16()).pooler_output.float().numpy())

    key, shape = {"images": images.digest, "tagger": MODEL}, (len(images), tagger().config.vision_config.hidden_size)
    seen = cache.array("embeddings", key, shape=shape, dtype=np.float32, compute=embed, block_rows=BATCH)
    prompts = [PROMPT.format(IN_WORDS.get(name, name)) for name in names]
    tokens = AutoTokenizer.from_pretrained(MODEL)(prompts, padding="max_length", max_length=TEXT_LENGTH)
    said = tagger().text_model(torch.tensor(tokens["input_ids"])).pooler_output
    return (nn.functional.normalize(torch.tensor(seen)) @ nn.functional.normalize(said).T).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", help="tagged data sets; PMLBENCH_DATA names the data root")
    for name in parser.parse_args().names:
        source = cast(Any, sources.get(name))()
        data = source.origin().load(DataOptions())
        scores = similarities(cast(Images, data.inputs), data.label_names)
        training = np.delete(scores, np.asarray(data.test_rows), axis=0)
        chosen = source.choose((scores - training.mean(axis=0)) / training.std(axis=0))
        lines = [
            {"image": image, "model_labelled_candidates": "|".join(np.compress(row, data.label_names))}
            for image, row in zip(data.names_of_rows(), chosen, strict=True)
        ]
        write_bytes(source.file(), gzip.compress(records_as_csv(lines), mtime=0))
        print(f"{source.file()} has {chosen.sum(axis=1).mean():.2f} candidates an image.")


if __name__ == "__main__":
    main()
