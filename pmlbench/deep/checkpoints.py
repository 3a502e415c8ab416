"""A nest of dictionaries, lists, numbers and tensors as one safetensors file, with no pickle."""

import json
from typing import Any

import numpy as np
import safetensors.torch
import torch

_NEST = "nest"  # the tensor that holds the JSON; a header would limit its size


def pack(nest: Any) -> bytes:
    tensors: dict[str, torch.Tensor] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            # A copy, as safetensors refuses tensors that share memory.
            tensors[str(len(tensors))] = value.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
            return {"tensor": str(len(tensors) - 1)}
        if isinstance(value, dict):  # as pairs, since an optimiser's keys are numbers
            return {"dict": [[key, encode(item)] for key, item in value.items()]}
        if isinstance(value, tuple):
            return {"tuple": [encode(item) for item in value]}
        if isinstance(value, list):
            return [encode(item) for item in value]
        return value.tolist() if isinstance(value, np.generic | np.ndarray) else value

    text = json.dumps(encode(nest)).encode()
    return safetensors.torch.save(tensors | {_NEST: torch.frombuffer(bytearray(text), dtype=torch.uint8)})


def unpack(content: bytes) -> Any:
    tensors = safetensors.torch.load(content)

    def decode(value: Any) -> Any:
        match value:
            case {"tensor": key}:
                return tensors[key].clone()
            case {"dict": pairs}:
                return {key: decode(item) for key, item in pairs}
            case {"tuple": items}:
                return tuple(map(decode, items))
            case list():
                return list(map(decode, value))
        return value

    return decode(json.loads(tensors[_NEST].numpy().tobytes()))
