"""Nested dictionaries, lists, numbers and tensors as one safetensors file, with no pickle."""

import io
import json
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.torch
import torch

_STRUCTURE = "nest"  # the tensor that holds the JSON; a header would limit its size
_CHECKSUM = "checksum"
_SHORT_KINDS = {"bfloat": "BF", "float": "F", "uint": "U", "int": "I", "complex": "C", "bool": "BOOL"}


def write(checkpoint: Any, file: BinaryIO) -> None:
    """Write one tensor at a time. The library's own writers hold up to two more copies of them all."""
    tensors: dict[str, torch.Tensor] = {}
    text = json.dumps(_encode(checkpoint, tensors)).encode()
    tensors[_STRUCTURE] = torch.frombuffer(bytearray(text), dtype=torch.uint8)
    tensors[_CHECKSUM] = torch.tensor(_checksum(tensors))
    tensors = dict(sorted(tensors.items(), key=lambda item: -item[1].itemsize))  # so that each is aligned
    file.write(_header(tensors))
    for tensor in tensors.values():
        file.write(_content(tensor))


def read(path: Path) -> Any:
    """Return what `write` was given. Damage raises `ValueError` or `SafetensorError`."""
    return _decode(safetensors.torch.load_file(path))


def pack(checkpoint: Any) -> bytes:
    write(checkpoint, file := io.BytesIO())
    return file.getvalue()


def unpack(content: bytes) -> Any:
    return _decode(safetensors.torch.load(content))


def size(checkpoint: Any) -> int:
    """Return the bytes of a checkpoint's tensors."""
    _encode(checkpoint, tensors := dict[str, torch.Tensor]())
    return sum(tensor.nbytes for tensor in tensors.values())


def _encode(value: Any, tensors: dict[str, torch.Tensor]) -> Any:
    """Return `value` as JSON's types, and move its tensors to `tensors`."""
    if isinstance(value, torch.Tensor):
        tensors[str(len(tensors))] = value
        return {"tensor": str(len(tensors) - 1)}
    if isinstance(value, dict):  # as pairs, since an optimiser's keys are numbers
        return {"dict": [[key, _encode(item, tensors)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_encode(item, tensors) for item in value]}
    if isinstance(value, list):
        return [_encode(item, tensors) for item in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _header(tensors: dict[str, torch.Tensor]) -> bytes:
    entries, end = {}, 0
    for key, tensor in tensors.items():
        kind = str(tensor.dtype).removeprefix("torch.")
        letters = kind.rstrip("0123456789")
        start, end = end, end + tensor.nbytes
        entries[key] = {
            "dtype": kind.replace(letters, _SHORT_KINDS[letters]),
            "shape": tensor.shape,
            "data_offsets": [start, end],
        }
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def _content(tensor: torch.Tensor) -> memoryview:
    values = tensor.detach().cpu().contiguous()
    return values.as_strided([values.numel()], [1]).view(torch.uint8).numpy().data  # one entry may have any stride


def _decode(tensors: dict[str, torch.Tensor]) -> Any:
    stored = tensors.pop(_CHECKSUM, None)
    if stored is None or stored.item() != _checksum(tensors):
        raise ValueError("its checksum does not hold")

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

    return decode(json.loads(tensors[_STRUCTURE].numpy().tobytes()))


def _checksum(tensors: dict[str, torch.Tensor]) -> int:
    """A CRC, which is several times as fast as a SHA-256 and as good against damage."""
    checksum = 0
    for key in sorted(tensors):
        checksum = zlib.crc32(_content(tensors[key]), checksum)
    return checksum
