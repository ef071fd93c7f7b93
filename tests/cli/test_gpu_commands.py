"""What the commands say of a GPU. The card is the tests' stand-in, and the weights synthetic."""

import json
from dataclasses import replace

import pytest

from support import configs
from support.safetensors_folder import write_folder
from support.weights import random_weights

GIB = 2**30
SIZES = replace(configs.ODD, experts=16, top_k=2)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    config = configs.qwen3_5_moe(SIZES)
    return write_folder(tmp_path_factory.mktemp("gpu") / "model", config, random_weights(config))


@pytest.mark.parametrize(
    ("card", "reason"),
    [
        ("driver_version=0", "no NVIDIA driver"),
        ("driver_version=12040", "CUDA 12.4"),
        ("cards=0", "no GPU"),
        ("compute_capability=75", "7.5"),
    ],
)
def test_says_why_it_chose_the_cpu(on_standin, model, card, reason):
    on_standin.environment["CUDA_STANDIN"] = card
    ids = on_standin.token_file([1, 2, 3])
    device = on_standin.json("score", model, token_ids=ids)["device"]
    assert device.startswith("the CPU: ")
    assert reason in device
    assert reason in on_standin.refusal("score", model, token_ids=ids, device="cuda")


def test_a_budget_beyond_the_card_is_refused(on_standin, model):
    ids = on_standin.token_file([1, 2, 3])
    assert "more VRAM than" in on_standin.refusal("score", model, token_ids=ids, vram="999G")


def test_warns_of_kernels_that_disagree(on_standin, model):
    on_standin.environment["CUDA_STANDIN"] = "wrong_kernels=1"
    ids = on_standin.token_file([1, 2, 3])
    result = on_standin.call("score", model, token_ids=ids)
    assert "disagrees with the CPU" in result.stderr
    assert result.stdout == on_standin.output("score", model, token_ids=ids, device="cpu")


def test_too_little_vram_names_a_budget_that_runs(on_standin, model):
    line = on_standin.refusal("plan", model, device="cuda", vram="1M")
    needed = line.partition("it needs --vram ")[2].partition(",")[0]
    plan = on_standin.json("plan", model, device="cuda", vram=needed)
    assert 0 < plan["cpu_layers"] <= SIZES.layers
    assert "layers on the CPU" in plan["device"]
    assert on_standin.score(model, [1, 2, 3], vram=needed).tokens == 3


def test_plan_of_an_imagined_card_is_that_of_a_real_one(spillway, on_standin, model):
    real = on_standin.json("plan", model, device="cuda", vram="1G")["vram"]
    imagined = spillway.json("plan", model, vram="1G")["vram"]
    assert (real["imagined"], imagined["imagined"]) == (False, True)
    assert imagined["weights"] + imagined["workspace"] + imagined["shared"] == GIB
    assert imagined["shared"] == pytest.approx(real["shared"], abs=16 * 2**20)
    assert "rates are assumed" in spillway.output("plan", model, vram="1G")
    assert spillway.json("plan", model)["vram"] is None


def test_plan_follows_the_rates_that_it_is_given(spillway, model):
    rates = {"vram_rate": "100G", "ram_rate": "10G", "pcie_rate": "5G", "disk_rate": "1G"}
    decode = spillway.json("plan", model, vram="1G", **rates)["decode"]
    moving, waiting = decode["vram_bytes_per_token"] / (100 * GIB), decode["gpu_wait_s_per_token"]
    assert waiting > 0
    assert 1 / decode["tps"] - waiting == pytest.approx(moving, rel=1e-3)
    assert (decode["limited_by"], decode["pcie_bytes_per_s"]) == ("VRAM", 5 * GIB)
    decode = spillway.json("plan", model, **rates)["decode"]
    assert decode["tps"] == pytest.approx(10 * GIB / decode["ram_bytes_per_token"], rel=1e-3)


def test_bench_machine(spillway, on_standin, model):
    alone = spillway.json("bench", "machine", model)
    assert {name for name, rate in alone["bytes_per_s"].items() if rate} == {"ram", "disk"}
    assert "CPU, one row" in spillway.output("bench", "machine", model)

    with_card = on_standin.json("bench", "machine", model, device="cuda", vram="128M")
    (experts,) = with_card["experts"]
    assert all(rate > 0 for rate in with_card["bytes_per_s"].values())
    assert all(rate > 0 for rate in experts["bytes_per_s"].values())
    assert (on_standin.scratch / "cache" / "spillway" / "machine.json").exists()


def test_bench_speed_follows_a_trace(on_standin, model, tmp_path):
    trace = tmp_path / "same.trace"
    header = {"model": "made-up", "layers": 1, "experts": SIZES.experts, "top_k": SIZES.top_k}
    trace.write_text(json.dumps(header) + "\n3 7\n")
    flags = {"device": "cuda", "vram": "128M", "experts": "copy", "prompt": 9, "generate": 3}
    result = on_standin.json("bench", "speed", model, routing=trace, runs=1, **flags)
    assert "made-up" in result["routing"]
    assert "tiled" in result["routing"]
    assert result["prefill_experts"]["hits"] == 2 * SIZES.layers
    assert result["decode_experts"]["vram_hits"] == 3 * 2 * SIZES.layers
    assert result["decode_gpu"]["kernels"] > result["decode_gpu"]["host_waits"] >= 1
    for phase in ("prefill", "decode"):
        limit = result[f"{phase}_limit"]
        assert limit["share"] == pytest.approx(result[f"{phase}_tps"]["median"] / limit["tps"])
