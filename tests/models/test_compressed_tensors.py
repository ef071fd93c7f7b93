"""Synthetic weights that the compressed-tensors package quantised, against its own values."""

from functools import partial

import pytest
import torch
from compressed_tensors.compressors.mxfp4.base import MXFP4PackedCompressor
from compressed_tensors.compressors.mxfp8.base import MXFP8QuantizationCompressor
from compressed_tensors.compressors.pack_quantized.base import PackedQuantizationCompressor
from compressed_tensors.quantization import preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams

from support import configs
from support.reference import Reference, assert_close, assert_matches
from support.releases import PROJECTIONS, Release
from support.safetensors_folder import write_folder
from support.weights import random_weights

PACKED = (PackedQuantizationCompressor, "pack-quantized")
SCHEMES = {
    "W4A16": (*PACKED, "W4A16", 128, torch.float16),
    "W4A16-32": (*PACKED, "W4A16", 32, torch.bfloat16),
    "MXFP4": (MXFP4PackedCompressor, "mxfp4-pack-quantized", "MXFP4A16", 32, torch.bfloat16),
    "MXFP8": (MXFP8QuantizationCompressor, "mxfp8-quantized", "MXFP8A16", 32, torch.bfloat16),
}
REFUSED = {
    "W8A16": (*PACKED, "W8A16", 128, torch.bfloat16),
    "zero points": (*PACKED, "W4A16_ASYM", 128, torch.bfloat16),
}


def encode(matrix, compressor, scheme, dtype):
    groups = matrix.to(dtype).unflatten(1, (-1, scheme.weights.group_size))
    scale, zero = calculate_qparams(groups.amin(2), groups.amax(2), scheme.weights)
    state = {"weight": matrix.to(dtype), "weight_scale": scale, "weight_zero_point": zero}
    stored = compressor.compress(state, scheme)
    # The package computes in its scales' type, and a code times a 16-bit scale needs more bits.
    scale = stored["weight_scale"]
    exact = stored | {"weight_scale": scale.float() if scale.is_floating_point() else scale}
    return stored, compressor.decompress(exact, scheme)["weight"].float()


def write_release(folder, compressor, layout, preset, group, dtype):
    scheme = preset_name_to_scheme(preset, ["Linear"])
    scheme.weights = scheme.weights.model_copy(update={"strategy": "group", "group_size": group})
    settings = {
        "quant_method": "compressed-tensors",
        "format": layout,
        "config_groups": {"group_0": scheme.model_dump(mode="json")},
        "quantization_status": "compressed",
    }
    encoder = partial(encode, compressor=compressor, scheme=scheme, dtype=dtype)
    config = configs.qwen3_5_moe(configs.BY_256)
    release = Release(settings, {PROJECTIONS: encoder})
    published, stored, values = release.encode(config, random_weights(config))
    return write_folder(folder, published, stored), Reference.of_weights(config, values)


@pytest.mark.parametrize("name", SCHEMES)
def test_runs_and_packs(spillway, tmp_path, name):
    model, reference = write_release(tmp_path / "model", *SCHEMES[name])
    expected = reference.expect(24)
    assert_matches(spillway, model, expected, chunks=[23])

    spillway.output("pack", model, tmp_path / "packed", dense="source", experts="source")
    packed = spillway.score(tmp_path / "packed", expected.tokens, reference=True)
    assert_close(packed.logits, expected.logits)


@pytest.mark.parametrize("name", REFUSED)
def test_other_integers_are_refused_by_name(spillway, tmp_path, name):
    model, _ = write_release(tmp_path / "model", *REFUSED[name])
    error = spillway.refusal("plan", model)
    assert name in error
    assert "download" not in error
