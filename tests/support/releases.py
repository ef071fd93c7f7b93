"""Synthetic quantised releases. An encoder gives a matrix's stored tensors and their value."""

import re
from dataclasses import dataclass
from functools import partial

import torch

from support.weights import separate_experts

E4M3_MAX = 448
UE8M0 = torch.float8_e8m0fnu
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


def _loose(scale, dtype):
    """Random headroom sets neighbouring scales far apart, so that taking the wrong one shows."""
    scale = scale * (1.01 + 2 * torch.rand(scale.shape))
    return (scale.log2().ceil().exp2() if dtype == UE8M0 else scale).to(dtype)


def _fp8(matrix, scale):
    codes = (matrix / scale.float()).to(torch.float8_e4m3fn)
    return codes, codes.float() * scale.float()


def fp8_block(matrix, dtype):
    largest = torch.nn.functional.max_pool2d(matrix.abs()[None], 128, ceil_mode=True)[0]
    scale = _loose(largest / E4M3_MAX, dtype)
    rows, cols = (torch.arange(size) // 128 for size in matrix.shape)
    codes, value = _fp8(matrix, scale.float()[rows][:, cols])
    return {"weight": codes, "scale" if dtype == UE8M0 else "weight_scale_inv": scale}, value


def fp8_tensor(matrix):
    scale = _loose(matrix.abs().max() / E4M3_MAX, torch.float32)
    codes, value = _fp8(matrix, scale)
    return {"weight": codes, "weight_scale": scale, "input_scale": torch.tensor(0.03)}, value


def fp8_channel(matrix, dtype, shape):
    scale = _loose(matrix.abs().amax(1, keepdim=True) / E4M3_MAX, dtype)
    codes, value = _fp8(matrix, scale)
    return {"weight": codes, "weight_scale": scale.reshape(shape)}, value


def _e2m1_codes(wanted):
    return torch.bucketize(wanted.abs(), (E2M1[:7] + E2M1[1:8]) / 2) + 8 * (wanted < 0)


def _nibbles(codes):
    return (codes[:, 0::2] | codes[:, 1::2] << 4).to(torch.uint8)


def _nvfp4(matrix):
    """Packed codes, block scales, the global scale, and the value before the global scale."""
    overall = _loose(matrix.abs().max() / (6 * E4M3_MAX), torch.float32)
    blocks = matrix.unflatten(1, (-1, 16)) / overall
    scale = (blocks.abs().amax(2) / 6).to(torch.float8_e4m3fn)
    spread = scale.float().repeat_interleave(16, 1)
    codes = _e2m1_codes(blocks.flatten(1) / spread)
    return _nibbles(codes), scale, overall, E2M1[codes] * spread


def nvfp4_modelopt(matrix):
    packed, scale, overall, value = _nvfp4(matrix)
    stored = {"weight": packed, "weight_scale": scale, "weight_scale_2": overall}
    return stored | {"input_scale": torch.tensor(0.002)}, value * overall


def nvfp4_compressed(matrix):
    packed, scale, overall, value = _nvfp4(matrix)
    divisor = 1 / overall.reshape(1)
    stored = {"weight_packed": packed, "weight_scale": scale, "weight_global_scale": divisor}
    return stored | {"input_global_scale": torch.tensor([500.0])}, value / divisor


def fp4_deepseek(matrix):
    largest = matrix.unflatten(1, (-1, 32)).abs().amax(2)
    scale = (largest / 6).log2().ceil().exp2()
    spread = scale.repeat_interleave(32, 1)
    codes = _e2m1_codes(matrix / spread)
    stored = {"weight": _nibbles(codes).view(torch.int8), "scale": scale.to(UE8M0)}
    return stored, E2M1[codes] * spread


def colibri(matrix, bits, group=None):
    """Flat, with one scale for each row unless `group` says otherwise."""
    groups = matrix.unflatten(1, (-1, group or matrix.shape[1]))
    scale = groups.abs().amax(2, keepdim=True) / (2 ** (bits - 1) - 1)
    steps = (groups / scale).round()
    codes = steps.flatten(1).to(torch.int8)
    data = _nibbles(codes.int() + 8) if bits == 4 else codes.view(torch.uint8)
    return {"weight": data.flatten(), "weight.qs": scale.flatten()}, (steps * scale).flatten(1)


@dataclass(frozen=True)
class Release:
    quantization_config: dict | None
    encoders: dict  # by a pattern of module names; what none matches is BF16
    kept: str = ""  # a pattern of the modules that keep their own type instead

    def encode(self, config, weights):
        """The config and tensors to publish, and the F32 weights that they stand for."""
        torch.manual_seed(1)
        stored, values = {}, {}
        for name, tensor in separate_experts(weights).items():
            module = name.removesuffix(".weight")
            encoder = self._encoder(module)
            if encoder:
                parts, values[name] = encoder(tensor)
                stored |= {f"{module}.{leaf}": part for leaf, part in parts.items()}
            elif re.fullmatch(self.kept, module):
                stored[name] = values[name] = tensor
            else:
                stored[name] = tensor.bfloat16()
                values[name] = stored[name].float()
        if self.quantization_config:
            config = config | {"quantization_config": self.quantization_config}
        return config, stored, values

    def _encoder(self, module):
        for pattern, encoder in self.encoders.items():
            if re.fullmatch(pattern, module):
                return encoder
        return None


MIXERS = r"model\..*\.([qkvo]_proj|in_proj_qkv|in_proj_z|out_proj)"
FFNS = r"model\..*\.(gate|up|down)_proj"
PROJECTIONS = f"{MIXERS}|{FFNS}"

_BLOCK = {
    "quant_method": "fp8",
    "fmt": "e4m3",
    "activation_scheme": "dynamic",
    "weight_block_size": [128, 128],
}
_FLOAT = {"quant_method": "compressed-tensors", "format": "float-quantized"}

RELEASES = {
    # As Qwen publishes FP8.
    "fp8-block-bf16": Release(_BLOCK, {PROJECTIONS: partial(fp8_block, dtype=torch.bfloat16)}),
    "fp8-block-f32": Release(_BLOCK, {PROJECTIONS: partial(fp8_block, dtype=torch.float32)}),
    "fp8-tensor": Release(
        {"quant_method": "modelopt", "quant_algo": "FP8"}, {PROJECTIONS: fp8_tensor}
    ),
    "fp8-channel": Release(
        _FLOAT,
        {
            MIXERS: partial(fp8_channel, dtype=torch.float32, shape=(-1,)),
            FFNS: partial(fp8_channel, dtype=torch.bfloat16, shape=(-1, 1)),
        },
    ),
    # As NVIDIA publishes Qwen3.6.
    "nvfp4-modelopt": Release(
        {"quant_method": "modelopt", "quant_algo": "MIXED_PRECISION"},
        {MIXERS: fp8_tensor, f"{FFNS}|lm_head": nvfp4_modelopt},
    ),
    "nvfp4-compressed": Release(
        {"quant_method": "compressed-tensors", "format": "nvfp4-pack-quantized"},
        {f"{PROJECTIONS}|lm_head": nvfp4_compressed},
    ),
}

_GLM_BIAS = r".*\.e_score_correction_bias"
_GLM_MATRICES = r".*\.(q_[ab]_proj|kv_a_proj_with_mqa|kv_b_proj|(o|gate|up|down)_proj|wq_b|wk)"


def _colibri_release(group):
    encoders = {
        _GLM_MATRICES: partial(colibri, bits=4, group=group),
        r"lm_head|.*\.(embed_tokens|weights_proj|eh_proj)": partial(colibri, bits=8),
    }
    return Release(_BLOCK, encoders, kept=".*")  # it keeps the config of its source


GLM_RELEASES = {
    "bf16": Release(None, {}, _GLM_BIAS),
    "fp8": Release(_BLOCK, {_GLM_MATRICES: partial(fp8_block, dtype=torch.float32)}, _GLM_BIAS),
    "nvfp4": Release(
        {"quant_method": "modelopt", "quant_algo": "NVFP4"},
        {r".*\.experts\..*": nvfp4_modelopt},
        _GLM_BIAS,
    ),
    "colibri-rows": _colibri_release(None),
    "colibri-64": _colibri_release(64),
    "colibri-128": _colibri_release(128),
}


def _deepseek_release(experts):
    fp8 = partial(fp8_block, dtype=UE8M0)
    encoders = {
        r"layers\.\d+\.ffn\.experts\..*": experts or fp8,
        r"mtp\.\d+\.ffn\.experts\..*": fp4_deepseek,
        r".*\.(attn\.wkv|w[qo]_[ab]|w[123]|(e|h|main)_proj)": fp8,
    }
    kept = r".*(hc_\w+|attn_sink|\.ape|\.bias|tid2eid)"
    return Release(_BLOCK | {"scale_fmt": "ue8m0"}, encoders, kept)


DEEPSEEK_RELEASES = {
    "fp4": _deepseek_release(fp4_deepseek),
    "fp8": _deepseek_release(None),  # as the -Base models are
    "nvfp4": _deepseek_release(nvfp4_modelopt),
}
