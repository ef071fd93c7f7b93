"""Synthetic files from the gguf and safetensors packages, against gguf's and torch's values."""

import json
import resource
import subprocess
import sys

import gguf
import numpy as np
import pytest
import torch
from gguf import GGMLQuantizationType as Ggml
from safetensors import safe_open
from safetensors.torch import save_file

from support.converter import source_folder

UNSUPPORTED = [Ggml.Q8_K, Ggml.I8, Ggml.I16, Ggml.I32, Ggml.I64, Ggml.F64]
# The package gives Q8_1, which no file holds, a size that ggml has since changed. It cannot decode
# Q1_0, and lacks two more of NEWEST.
SUPPORTED = [kind for kind in Ggml if kind not in [*UNSUPPORTED, Ggml.Q8_1, Ggml.Q1_0]]
NEWEST = ["Q1_0", "Q2_0", "F8_E4M3"]
FLOATS = [torch.float32, torch.float16, torch.bfloat16]
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(1)


@pytest.fixture
def probe(build_dir):
    def run(*args, **options):
        command = [build_dir / "tests" / "checkpoint_probe", *map(str, args)]
        return subprocess.run(command, capture_output=True, check=False, **options)

    return run


@pytest.fixture
def decode(probe):
    def run(*args):
        result = probe(*args)
        assert result.returncode == 0, result.stderr
        shape, values = result.stdout.split(b"\n", 1)
        return np.frombuffer(values, np.float32).reshape([int(size) for size in shape.split()])

    return run


@pytest.fixture
def save(tmp_path):
    def run(tensors):
        (tmp_path / "config.json").write_text("{}")
        save_file(tensors, tmp_path / "model.safetensors", metadata={"format": "pt"})
        return tmp_path

    return run


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def random_blocks(kind, *outer):
    """Three blocks a row, with every bit random, so that infinite and subnormal scales occur."""
    row_bytes = 3 * gguf.GGML_QUANT_SIZES[kind][1]
    return torch.randint(256, (*outer, row_bytes), dtype=torch.uint8).numpy()


def dequantize(blocks, kind):
    with np.errstate(all="ignore"):
        values = gguf.quants.dequantize(blocks, kind)
    if kind == Ggml.MXFP4:  # the package reads the scale that means NaN as a number
        values[(blocks[..., ::17] == 0xFF).repeat(32, -1)] = np.nan
    return values


def pack_nibbles(codes):
    return (codes[:, 0::2] | codes[:, 1::2] << 4).to(torch.uint8)


def filled(byte, dtype, *shape):
    return torch.full(shape, byte, dtype=torch.uint8).view(dtype)


def random_fp8(*shape):
    codes = torch.randint(256, shape, dtype=torch.uint8)
    codes[codes & 0x7F == 0x7F] = 0  # the two NaNs
    return codes.view(torch.float8_e4m3fn)


def per_value(block_scales, rows, cols):
    return (
        block_scales.float()
        .repeat_interleave(128, -2)
        .repeat_interleave(128, -1)[..., :rows, :cols]
    )


@pytest.mark.parametrize("kind", SUPPORTED, ids=lambda kind: kind.name)
@pytest.mark.parametrize("alignment", [None, 4096])
def test_gguf_encodings(decode, tmp_path, kind, alignment):
    path = tmp_path / "synthetic.gguf"
    blocks = random_blocks(kind, 5, 37)
    writer = gguf.GGUFWriter(path, "llama")
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_tensor("before", np.ones(3, np.float32))
    writer.add_tensor("experts.weight", blocks, raw_dtype=kind)
    finish(writer)

    expected = dequantize(blocks, kind)
    np.testing.assert_array_equal(decode(path, "experts.weight"), expected.reshape(5 * 37, -1))
    np.testing.assert_array_equal(decode(path, "experts.weight", 3 * 37, 37), expected[3])


# Run with the newer `gguf` package that comes with llama.cpp's converter.
WRITE_NEWEST = """
import sys, gguf, numpy as np
folder, *names = sys.argv[1:]
writer = gguf.GGUFWriter(f"{folder}/synthetic.gguf", "llama")
for name in names:
    kind = gguf.GGMLQuantizationType[name]
    shape = (37, 3 * gguf.GGML_QUANT_SIZES[kind][1])
    blocks = np.random.default_rng(1).integers(256, size=shape, dtype=np.uint8)
    if name == "F8_E4M3":
        blocks[blocks & 0x7F == 0x7F] = 0  # the two NaNs
    writer.add_tensor(name, blocks, raw_dtype=kind)
    np.save(f"{folder}/{name}.npy", gguf.quants.dequantize(blocks, kind))
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
"""


def test_newest_gguf_encodings(decode, tmp_path):
    command = [sys.executable, "-c", WRITE_NEWEST, tmp_path, *NEWEST]
    subprocess.run(command, cwd=source_folder() / "gguf-py", check=True)
    for name in NEWEST:
        expected = np.load(tmp_path / f"{name}.npy")
        np.testing.assert_array_equal(decode(tmp_path / "synthetic.gguf", name), expected)


@pytest.mark.parametrize("kind", [Ggml.NVFP4, Ggml.Q4_K, Ggml.BF16], ids=lambda kind: kind.name)
def test_gguf_scale_tensors(decode, probe, tmp_path, kind):
    path = tmp_path / "synthetic.gguf"
    blocks = random_blocks(kind, 3, 7)
    scales = np.array([0.5, 3, 1e-4], np.float32)
    writer = gguf.GGUFWriter(path, "llama")
    for name, codes, scale in [
        ("ffn_up_exps", blocks, scales),
        ("ffn_up", blocks[1], scales[1:2]),
        ("ffn_down_exps", blocks, scales[:2]),
        ("attn_k_b", blocks, scales),
    ]:
        writer.add_tensor(f"{name}.weight", codes, raw_dtype=kind)
        writer.add_tensor(f"{name}.scale", scale)
    finish(writer)

    with np.errstate(all="ignore"):
        expected = dequantize(blocks, kind) * scales[:, None, None]
    np.testing.assert_array_equal(decode(path, "ffn_up.weight"), expected[1])
    for expert in range(3):
        rows = decode(path, "ffn_up_exps.weight", 7 * expert + 2, 5)
        np.testing.assert_array_equal(rows, expected[expert, 2:])
    assert b"7 rows to each scale" in probe(path, "ffn_up_exps.weight", 5, 5).stderr
    assert b"where it needs 3 F32" in probe(path, "ffn_down_exps.weight").stderr
    assert b"where it needs 1 F32" in probe(path, "attn_k_b.weight").stderr


@pytest.mark.parametrize("kind", UNSUPPORTED, ids=lambda kind: kind.name)
def test_other_ggml_types_are_known_by_name_and_size(probe, tmp_path, kind):
    path = tmp_path / "synthetic.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("w", random_blocks(kind, 32), raw_dtype=kind)  # 32 rows need no padding
    finish(writer)

    assert probe(path).returncode == 0
    error = probe(path, "w").stderr.decode()
    assert "unsupported encoding" in error
    assert f"{kind.name})" in error
    path.write_bytes(path.read_bytes()[:-1])
    assert b"cut short" in probe(path).stderr


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_split_gguf_opens_from_any_part_or_its_folder(decode, tmp_path, small_first_shard):
    tensors = {f"w{i}": random_blocks(Ggml.Q8_0, 3) for i in range(5)}
    writer = gguf.GGUFWriter(
        tmp_path / "synthetic.gguf",
        "llama",
        split_max_tensors=2,
        small_first_shard=small_first_shard,
    )
    for name, blocks in tensors.items():
        writer.add_tensor(name, blocks, raw_dtype=Ggml.Q8_0)
    finish(writer)

    parts = list(tmp_path.iterdir())
    assert len(parts) == 3 + small_first_shard
    for path in [*parts, tmp_path]:
        for name, blocks in tensors.items():
            np.testing.assert_array_equal(decode(path, name), dequantize(blocks, Ggml.Q8_0))


def test_gguf_metadata_of_every_type(probe, tmp_path):
    values = {
        "uint8": 255,
        "int8": -128,
        "uint16": 65535,
        "int16": -32768,
        "uint32": 2**32 - 1,
        "int32": -(2**31),
        "uint64": 2**64 - 1,
        "int64": -(2**63),
        "float32": 0.375,
        "float64": 0.1,
        "bool": True,
        "string": "한글\n" * 100_000,
        "array": [[1, 2], [3]],
    }
    tokens = [f"Ġtoken{i}" for i in range(248_000)]
    writer = gguf.GGUFWriter(tmp_path / "synthetic.gguf", "llama")
    for kind, value in values.items():
        getattr(writer, f"add_{kind}")(kind, value)
    writer.add_token_list(tokens)
    finish(writer)

    expected = {"general.architecture": "llama", **values, "tokenizer.ggml.tokens": tokens}
    assert json.loads(probe(tmp_path).stdout) == expected


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(), (37,), (19, 37), (11, 1, 4), (2, 3, 5, 7)], ids=str)
def test_safetensors_floats(decode, save, dtype, shape):
    values = torch.randn(shape).to(dtype)
    folder = save({"A_log": values, "unused": torch.arange(3), "empty": torch.zeros(0, 2)})
    expected = values.float().reshape(-1, shape[-1] if shape else 1)
    np.testing.assert_array_equal(decode(folder, "A_log"), expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("scale_name", ["weight_scale_inv", "weight_scale"])
@pytest.mark.parametrize(("rows", "cols"), [(300, 421), (77, 300), (300, 77), (256, 128)])
def test_fp8_blocks(decode, save, dtype, scale_name, rows, cols):
    codes = random_fp8(rows, cols)
    scales = torch.rand(-(-rows // 128), -(-cols // 128)).to(dtype)
    folder = save({"x.weight": codes, f"x.{scale_name}": scales})
    expected = codes.float() * per_value(scales, rows, cols)
    np.testing.assert_array_equal(decode(folder, "x.weight"), expected)
    np.testing.assert_array_equal(decode(folder, "x.weight", rows - 1, 1), expected[-1:])


@pytest.mark.parametrize("rows", [256, 48])
def test_fp8_blocks_of_stacked_experts(decode, save, rows):
    codes = random_fp8(3, rows, 200)
    scales = torch.rand(3, -(-rows // 128), 2)
    folder = save({"experts.down_proj": codes, "experts.down_proj_scale_inv": scales})
    expected = codes.float() * per_value(scales, rows, 200)
    np.testing.assert_array_equal(decode(folder, "experts.down_proj", 2 * rows, rows), expected[2])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(), (1,), (150,), (150, 1)], ids=str)
def test_fp8_per_tensor_and_per_channel(decode, save, dtype, shape):
    codes = random_fp8(150, 203)
    scales = torch.rand(shape).to(dtype)
    folder = save({"x.weight": codes, "x.weight_scale": scales, "x.input_scale": torch.rand(())})
    expected = codes.float() * scales.float().reshape(-1, 1)
    np.testing.assert_array_equal(decode(folder, "x.weight"), expected)
    np.testing.assert_array_equal(decode(folder, "x.weight", 7, 140), expected[7:147])


@pytest.mark.parametrize(
    ("codes_name", "global_name", "global_scale"),
    [
        ("weight", "weight_scale_2", torch.tensor(1 / 8000)),
        ("weight_packed", "weight_global_scale", torch.tensor([8000.0])),
    ],
    ids=["modelopt", "compressed-tensors"],
)
def test_nvfp4(decode, save, codes_name, global_name, global_scale):
    codes = torch.randint(16, (37, 80))
    packed = pack_nibbles(codes)
    scales = random_fp8(37, 5)
    folder = save(
        {f"x.{codes_name}": packed, "x.weight_scale": scales, f"x.{global_name}": global_scale}
    )
    expected = E2M1[codes] * scales.float().repeat_interleave(16, 1) / 8000
    np.testing.assert_allclose(decode(folder, "x.weight"), expected, rtol=3e-7)
    np.testing.assert_allclose(decode(folder, "x.weight", 5, 9), expected[5:14], rtol=3e-7)


@pytest.mark.parametrize("dtype", [torch.float8_e8m0fnu, torch.float32], ids=str)
def test_deepseek_fp8(decode, save, dtype):
    codes = random_fp8(300, 421)
    scales = (2.0 ** torch.randint(-20, 4, (3, 4))).to(dtype)
    folder = save({"x.weight": codes, "x.scale": scales})
    expected = codes.float() * per_value(scales, 300, 421)
    np.testing.assert_array_equal(decode(folder, "x.weight"), expected)
    np.testing.assert_array_equal(decode(folder, "x.weight", 128, 130), expected[128:258])


def test_deepseek_fp4(decode, save):
    codes = torch.randint(16, (64, 128))
    scales = torch.randperm(256).to(torch.uint8).view(torch.float8_e8m0fnu).reshape(64, 4)
    folder = save({"x.weight": pack_nibbles(codes).view(torch.int8), "x.scale": scales})
    expected = E2M1[codes] * scales.float().repeat_interleave(32, 1)
    np.testing.assert_array_equal(decode(folder, "x.weight"), expected)
    np.testing.assert_array_equal(decode(folder, "x.weight", 5, 9), expected[5:14])


@pytest.mark.parametrize(("bits", "group"), [(8, None), (4, None), (4, 64), (4, 128)])
@pytest.mark.parametrize("cols", [192, 512, 202])
def test_flattened_integers(decode, save, bits, group, cols):
    group = group or cols
    values = torch.randint(-(2 ** (bits - 1)), 2 ** (bits - 1), (37, cols))
    codes = pack_nibbles(values + 8) if bits == 4 else values.to(torch.int8).view(torch.uint8)
    scales = torch.rand(37, -(-cols // group))
    folder = save({"x.weight": codes.flatten(), "x.weight.qs": scales.flatten()})
    expected = values * scales.repeat_interleave(group, 1)[:, :cols]
    np.testing.assert_array_equal(decode(folder, "x.weight", "--cols", cols), expected)


def test_worked_examples(decode, save, tmp_path):
    int4 = filled(0x88, torch.uint8, 3 * 3072)
    int4[6209] = 0x2D
    int4_scales = torch.ones(3 * 96)
    int4_scales[194] = 0.01
    folder = save(
        {
            "fp8.weight": filled(0x5C, torch.float8_e4m3fn, 1, 1),
            "fp8.scale": filled(0x73, torch.float8_e8m0fnu, 1, 1),
            "fp4.weight": filled(0xB5, torch.int8, 1, 16),
            "fp4.scale": filled(0x79, torch.float8_e8m0fnu, 1, 1),
            "int4.weight": int4,
            "int4.weight.qs": int4_scales,
        }
    )
    assert decode(folder, "fp8.weight").item() == 0.005859375
    assert decode(folder, "fp4.weight")[0, :2].tolist() == [0.046875, -0.0234375]
    values = decode(folder, "int4.weight", "--cols", 6144)
    assert np.count_nonzero(values) == 2
    assert values[2, 130:132] == pytest.approx([0.05, -0.06])

    writer = gguf.GGUFWriter(tmp_path / "synthetic.gguf", "llama")
    writer.add_tensor("w", np.array([[0x79, 0xB5] + [0] * 15], np.uint8), raw_dtype=Ggml.MXFP4)
    finish(writer)
    assert decode(tmp_path / "synthetic.gguf", "w")[0, ::16].tolist() == [0.046875, -0.0234375]


def test_tables_of_integers(probe, save, tmp_path):
    wide = torch.randint(-(2**62), 2**62, (37, 6))
    folder = save({"table": wide, "floats": torch.ones(2)})
    assert json.loads(probe(folder, "table", "--integers").stdout) == wide.tolist()
    assert b"holds F32 where I32 or I64" in probe(folder, "floats", "--integers").stderr
    assert b"'absent' is missing" in probe(folder, "absent", "--integers").stderr

    narrow = wide.to(torch.int32)
    writer = gguf.GGUFWriter(tmp_path / "synthetic.gguf", "llama")
    writer.add_tensor("table", narrow.numpy())
    finish(writer)
    result = probe(tmp_path / "synthetic.gguf", "table", "--integers")
    assert json.loads(result.stdout) == narrow.tolist()


def test_a_published_model(decode, hub_model):
    folder = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    name = "model.layers.7.mlp.down_proj.weight"
    with safe_open(folder / "model.safetensors", "pt") as file:
        np.testing.assert_array_equal(decode(folder, name), file.get_tensor(name).float())


def test_more_shards_than_descriptors(probe, tmp_path):
    weight_map = {f"w{i}": f"part{i}.safetensors" for i in range(100)}
    for name, shard in weight_map.items():
        save_file({name: torch.ones(1)}, tmp_path / shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    (tmp_path / "config.json").write_text("{}")

    def with_limits(*limits):
        return probe(
            tmp_path, "w99", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        )

    assert with_limits(64, 512).returncode == 0
    assert b"the limit is 64; raise it with ulimit -n" in with_limits(64, 64).stderr
