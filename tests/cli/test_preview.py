"""`plan` on a hub id, and the check before a large download, against a mock hub."""

import json
import math
import struct
from dataclasses import replace

import gguf
import pytest

from checkpoint.mock_hub import DOWNLOAD_RANGE, REPO, MockHub, in_lfs
from support import configs
from support.gguf_file import write_gguf
from support.safetensors_folder import write_folder
from support.weights import random_weights

KIB, MIB, GIB = 2**10, 2**20, 2**30
CONFIG = configs.qwen3_moe()
SHARD = "model-00002-of-00002.safetensors"
STARTED = "HTTP 410"  # how the mock ends the download of a padded file


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("preview") / "model"
    return write_folder(path, CONFIG, random_weights(CONFIG), shards=2)


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def hub(spillway, folder, tmp_path):
    hub = MockHub()
    hub.files = files_of(folder)
    hub.cache = tmp_path / "hub"
    settings = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": hub.cache, "HF_HOME": tmp_path}
    spillway.environment = {
        name: value for name, value in spillway.environment.items() if not name.startswith("HF_")
    } | {name: str(value) for name, value in settings.items()}
    yield hub
    hub.close()


@pytest.fixture
def large(hub):
    hub.padded[SHARD] = GIB
    return hub


def serve_hollow_model(hub, **sizes):
    """Only a header, in which all tensors share the same bytes, so that any disk has room."""
    s = replace(configs.ODD, kv_heads=8, head_dim=128, expert_width=1024, **sizes)
    queries, keys = s.heads * s.head_dim, s.kv_heads * s.head_dim
    layer = {
        "input_layernorm": [s.hidden],
        "post_attention_layernorm": [s.hidden],
        "self_attn.q_norm": [s.head_dim],
        "self_attn.k_norm": [s.head_dim],
        "self_attn.q_proj": [queries, s.hidden],
        "self_attn.k_proj": [keys, s.hidden],
        "self_attn.v_proj": [keys, s.hidden],
        "self_attn.o_proj": [s.hidden, queries],
        "mlp.gate": [s.experts, s.hidden],
    }
    shapes = {f"model.layers.{i}.{k}.weight": v for i in range(s.layers) for k, v in layer.items()}
    for experts in (f"model.layers.{i}.mlp.experts" for i in range(s.layers)):
        shapes[f"{experts}.gate_up_proj"] = [s.experts, 2 * s.expert_width, s.hidden]
        shapes[f"{experts}.down_proj"] = [s.experts, s.hidden, s.expert_width]
    shapes["model.norm.weight"] = [s.hidden]
    shapes["model.embed_tokens.weight"] = shapes["lm_head.weight"] = [s.vocab, s.hidden]
    header = {
        name: {"dtype": "BF16", "shape": shape, "data_offsets": [0, 2 * math.prod(shape)]}
        for name, shape in shapes.items()
    }
    text = json.dumps(header).encode()
    hub.files = {
        "config.json": json.dumps(configs.qwen3_moe(s)).encode(),
        "model.safetensors": struct.pack("<Q", len(text)) + text,
    }
    hub.padded = {"model.safetensors": len(text) + 8 + GIB}


def weight_bytes_sent(hub):
    return sum(hub.bytes_sent(name) for name in hub.files if in_lfs(name))


def only_headers_were_asked_for(hub):
    whole = any(None in hub.downloads(name) for name in hub.files if in_lfs(name))
    return not whole and not hub.refused


def from_headers(plan):
    """What depends neither on a measurement nor on the process's own size."""
    same = ("family", "context", "model_context", "state_bytes_per_token", "experts")
    return {key: plan[key] for key in same} | {"weights": plan["memory"]["weights"]}


def test_plan_needs_only_headers(spillway, hub, folder):
    plan = spillway.json("plan", REPO, ram="1G")
    local = spillway.json("plan", folder, ram="1G")
    assert from_headers(plan) == from_headers(local)
    assert local["download"] is None
    size = sum(map(len, hub.files.values()))
    assert plan["download"].pop("free_bytes") > size
    assert plan["download"] == {"bytes": size, "missing_bytes": size, "fits": True}
    assert plan["decode"]["disk_bytes_per_s"] > 0
    assert weight_bytes_sent(hub) == 2 * 64 * KIB < size / 4
    assert list(hub.cache.iterdir()) == []


def test_plan_fetches_a_long_safetensors_header(spillway, hub):
    (length,) = struct.unpack_from("<Q", hub.files[SHARD])
    spaces = b" " * MIB
    hub.files[SHARD] = struct.pack("<Q", length + MIB) + spaces + hub.files[SHARD][8:]
    assert spillway.json("plan", REPO)["family"] == "qwen3_moe"
    assert hub.bytes_sent(SHARD) == 8 + MIB + length
    assert len(hub.downloads(SHARD)) == 2


def test_plan_fetches_the_headers_of_a_split_gguf(spillway, hub, tmp_path, monkeypatch):
    monkeypatch.setattr("support.gguf_file.CHAT_TEMPLATE", "{# a long header #}" * 100_000)
    (tmp_path / "gguf").mkdir()
    first = write_gguf(tmp_path / "gguf/m-BF16.gguf", CONFIG, random_weights(CONFIG), split=20)
    hub.files = {f"BF16/{name}": content for name, content in files_of(first.parent).items()}
    hub.padded = dict.fromkeys(hub.files, 100 * GIB)
    assert len(hub.files) > 1
    plan = spillway.json("plan", f"{REPO}:BF16", ram="1G")
    assert from_headers(plan) == from_headers(spillway.json("plan", first, ram="1G"))
    header = gguf.GGUFReader(first).data_offset
    assert MIB < header <= hub.bytes_sent(f"BF16/{first.name}") <= 2 * header + MIB
    assert weight_bytes_sent(hub) <= 2 * header + len(hub.files) * MIB


def test_plan_says_when_the_disk_is_too_small(spillway, hub):
    hub.padded[SHARD] = 15 * 2**40
    assert "15.0 TiB; the disk has" in (text := spillway.output("plan", REPO))
    assert "set HF_HOME to another disk" in text
    assert spillway.json("plan", REPO)["download"]["fits"] is False


def test_plan_counts_what_is_cached_and_then_needs_no_hub(spillway, hub):
    snapshot = hub.cache / spillway.output("pull", REPO).strip()
    assert hub.downloads(SHARD) == [None]  # a small download is not checked
    hub.requests.clear()
    assert spillway.json("plan", REPO)["download"] is None
    assert hub.requests == []
    (snapshot / SHARD).resolve().unlink()
    assert spillway.json("plan", REPO)["download"]["missing_bytes"] == len(hub.files[SHARD])


def test_plan_explains_a_model_that_is_not_there(spillway, hub):
    assert "neither a local path nor cached" in spillway.refusal("plan", "maker/other")
    spillway.environment["HF_HUB_OFFLINE"] = "1"
    assert "HF_HUB_OFFLINE" in spillway.refusal("plan", REPO)


@pytest.mark.parametrize("command", ["plan", "chat", "run", "score", "serve", "bench speed"])
def test_no_download_starts_without_the_memory_to_run_it(spillway, large, command):
    rest = {
        "run": ["Hi"],
        "score": ["--token-ids", spillway.token_file([1])],
        "serve": ["--port", 0],
    }
    result = spillway.call(*command.split(), REPO, *rest.get(command, []), ram="1M")
    assert result.returncode == 1
    assert result.stderr.startswith(f"spillway: {REPO}: 1.0 MiB of RAM is too little")
    assert "it needs --ram" in result.stderr
    assert only_headers_were_asked_for(large)


def test_a_model_that_would_run_is_downloaded(spillway, large):
    assert STARTED in spillway.refusal("run", REPO, "Hi")
    ranges = {f"bytes={n}-{n + DOWNLOAD_RANGE - 1}" for n in range(0, GIB, DOWNLOAD_RANGE)}
    assert set(large.refused) <= ranges


def unknown_family(files):
    files["config.json"] = json.dumps(CONFIG | {"model_type": "mamba"}).encode()
    return "the model family 'mamba'"


def unknown_encoding(files):
    for name in filter(in_lfs, files):
        files[name] = files[name].replace(b'"BF16"', b'"I16" ').replace(b'"F32"', b'"I32"')
    return "unsupported encoding"


@pytest.mark.parametrize("spoil", [unknown_family, unknown_encoding])
def test_an_unsupported_model_is_downloaded_only_on_request(spillway, large, spoil):
    cause = spoil(large.files)
    for call in (["run", REPO, "Hi"], ["pull", REPO]):
        line = spillway.refusal(*call)
        assert line.startswith(f"spillway: {REPO}")
        assert cause in line
        assert "pull --no-check" in line
    assert only_headers_were_asked_for(large)
    assert STARTED in spillway.refusal("pull", REPO, no_check=True)


def test_only_commands_with_text_check_the_tokenizer(spillway, large):
    del large.files["tokenizer.json"]
    assert "tokenizer" in spillway.refusal("run", REPO, "Hi")
    assert only_headers_were_asked_for(large)
    assert STARTED in spillway.refusal("bench", "speed", REPO)


def test_pull_only_warns_of_a_model_for_a_larger_machine(spillway, hub):
    serve_hollow_model(hub, hidden=16384, heads=256, layers=1000, experts=4)  # 2 TiB resident
    warning, error = spillway.call("pull", REPO).stderr.splitlines()
    assert "too little free memory" in warning
    assert STARTED in error


def test_a_hub_without_ranges_costs_only_the_check(spillway, large):
    large.honours_range = False
    assert "does not serve parts of files" in spillway.refusal("plan", REPO)
    warning, error = spillway.call("run", REPO, "Hi").stderr.splitlines()
    assert "cannot be checked in advance" in warning
    assert STARTED in error


@pytest.mark.parametrize(
    ("ram", "expected"),
    [
        ("12G", ["spillway pack", "--ram 24G", "--ram 26G", "--disk-rate 6G"]),
        ("26G", ["--dense int4", "--vram 8G"]),
    ],
)
def test_upgrades_gain_what_their_own_plans_say(spillway, hub, ram, expected):
    serve_hollow_model(hub, hidden=4096, heads=32, layers=16, experts=64)  # 24 GiB of experts
    machine = {"ram": ram, "ram_rate": "40G", "disk_rate": "1G", "prefill_chunk": 64}
    plan = spillway.json("plan", REPO, **machine)
    assert [upgrade["flag"] for upgrade in plan["upgrades"]] == expected
    for upgrade in plan["upgrades"]:
        if upgrade["flag"] == "spillway pack":  # 4.5 bits for 16, and then all fit
            assert "6.8 GiB" in upgrade["description"]
            assert upgrade["tps"] == pytest.approx(plan["upgrades"][2]["tps"])
            continue
        name, value = upgrade["flag"].removeprefix("--").split()
        better = spillway.json("plan", REPO, **machine | {name.replace("-", "_"): value})
        if name == "vram":
            assert better["upgrades"] == []
            assert better["decode"]["tps"] > 1.15 * plan["decode"]["tps"]
        else:
            assert upgrade["tps"] == pytest.approx(better["decode"]["tps"], rel=0.02)


def test_pack_warns_of_a_model_for_a_larger_machine(spillway, hub, tmp_path):
    serve_hollow_model(hub, hidden=16384, heads=256, layers=1000, experts=4)
    stderr = spillway.call("pack", REPO, tmp_path / "packed").stderr
    assert "too little free memory" in stderr
