"""What a checkpoint's headers say, as the formats' own libraries read them."""

import json
import math

import gguf
import torch
from safetensors import safe_open

DTYPES = {
    "I64": torch.int64,
    "F32": torch.float32,
    "BF16": torch.bfloat16,
    "F8_E8M0": torch.float8_e8m0fnu,
    "F8_E4M3": torch.float8_e4m3fn,
    "I8": torch.int8,
    "U8": torch.uint8,
}


def size(tensor):
    dtype, shape = tensor
    return DTYPES[dtype].itemsize * math.prod(shape)


def read_folder(folder, indexed=True):
    """Each tensor's dtype and shape, having checked the index."""
    tensors, shards = {}, {}
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "np") as shard:
            for name in shard.offset_keys():
                view = shard.get_slice(name)
                tensors[name], shards[name] = (view.get_dtype(), view.get_shape()), path.name
    index_path = folder / "model.safetensors.index.json"
    assert index_path.exists() == indexed
    if indexed:
        index = json.loads(index_path.read_text())
        assert index["weight_map"] == shards
        assert index["metadata"]["total_size"] == sum(map(size, tensors.values()))
    return tensors


class TensorReader(gguf.GGUFReader):
    """Skips the vocabulary, on which the package would spend many seconds."""

    def _get_field_parts(self, offset, kind):
        data = memoryview(self.data)[offset:]
        element, count = int.from_bytes(data[:4], "little"), int.from_bytes(data[4:12], "little")
        if kind != gguf.GGUFValueType.ARRAY or count < 1000:
            return super()._get_field_parts(offset, kind)
        if element != gguf.GGUFValueType.STRING:
            return 12 + 4 * count, [], [], []
        end = 12
        for _ in range(count):
            end += 8 + int.from_bytes(data[end : end + 8], "little")
        return end, [], [], []
