"""What `bench speed` reports, alone and against a peer. No test depends on how fast anything is."""

import json
import platform
import re
import sys

import pytest

from support import configs, llama_cpp
from support.gguf_file import write_gguf
from support.safetensors_folder import write_folder
from support.weights import random_weights

SHORT = {"prompt": 8, "generate": 3}
LLAMA_BENCH = llama_cpp.PREFIX / "bin" / "llama-bench"

# As ik_llama.cpp's: no --n-depth, and remarks between its results. Its rates are made up.
FORK = """
import json, sys
if "--help" in sys.argv:
    sys.exit(print("--n-prompt --n-gen --warmup"))
with open(sys.argv[0] + ".calls", "a") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)
if "--fail" in sys.argv:
    sys.exit("loading\\nerror: unknown argument --fail")
print("[")
for generated, rate in ((0, 50.0), (0, 100.0), (3, 4.0)):
    print("============ Repacked 7 tensors")
    print('  {\\n    "build_commit": "abc", "n_gen": %d, "avg_ts": %f\\n  },' % (generated, rate))
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    config = configs.qwen3_5_moe()
    path = tmp_path_factory.mktemp("speed") / "a model.gguf"
    return write_gguf(path, config, random_weights(config))


@pytest.fixture
def fork(tmp_path):
    path = tmp_path / "llama bench"
    path.write_text(f"#!{sys.executable}\n{FORK}")
    path.chmod(0o755)
    return path


def calls_of(fork):
    return [json.loads(line) for line in fork.with_suffix(".calls").read_text().splitlines()]


def test_the_parts_of_a_tokens_time_add_up(spillway, model):
    report = spillway.json("bench", "speed", model, runs=1, **SHORT)
    for phase in ("prefill", "decode"):
        times, tps = report[f"{phase}_time_s"], report[f"{phase}_tps"]["median"]
        assert sum(times.values()) == pytest.approx(1 / tps)
        assert min(times["experts"], times["attention"], times["head"]) > 0
        assert times["copy"] == 0
        limit = report[f"{phase}_limit"]
        assert limit["share"] == pytest.approx(tps / limit["tps"])
    assert report["ttft_s"]["median"] == pytest.approx(8 / report["prefill_tps"]["median"])
    assert report["launch_s"] is None
    assert report["peer"] is None
    assert report["decode_gpu"] is None


def test_a_gpus_work_for_a_token_leaves_out_the_benchmarks_own_waits(on_standin, model):
    flags = {"device": "cuda", "vram": "128M", "prompt": 0, "generate": 3, "runs": 1}
    table = on_standin.output("bench", "speed", model, **flags)
    kernels, waits = re.search(r"takes (\S+) GPU kernels and (\S+) host waits", table).groups()
    assert 5 < float(kernels) / configs.ODD.layers < 15
    assert float(waits) == 1


def test_it_samples_with_the_models_defaults(spillway, tmp_path):
    config = configs.llama()
    weights = random_weights(config)
    folder = write_folder(tmp_path / "folder", config, weights)
    (folder / "generation_config.json").write_text('{"do_sample": true, "top_p": 7}')
    assert "top-p is 7" in spillway.refusal("bench", "speed", folder, **SHORT)

    weights["lm_head.weight"][0] = float("nan")
    damaged = write_folder(tmp_path / "damaged", config, weights)
    assert "not finite" in spillway.refusal("bench", "speed", damaged, **SHORT)


@pytest.mark.parametrize("acceptance", [0, 0.75, 1])
def test_drafts_are_accepted_at_the_forced_rate(spillway, tmp_path, acceptance):
    config = configs.qwen3_5_moe()
    model = write_gguf(tmp_path / "model.gguf", config, random_weights(config), mtp=True)
    flags = {
        "prompt": 0,
        "generate": 200,
        "depth": 9,
        "runs": 1,
        "draft": 3,
        "acceptance": acceptance,
    }
    report = spillway.json("bench", "speed", model, **flags)
    assert report["draft"] == {
        "tokens": 3,
        "forced_acceptance": acceptance,
        "tokens_per_pass": pytest.approx(sum(acceptance**i for i in range(4)), rel=0.03),
    }
    assert report["decode_time_s"] is None
    assert "acceptance forced" in spillway.output("bench", "speed", model, **flags)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--draft 3", "need each other"),
        ("--acceptance 0.5", "need each other"),
        ("--draft 3 --acceptance 1.5", "from 0 to 1"),
        ("--draft 3 --acceptance 1 --generate 0", "raise --generate"),
        ("--draft 3 --acceptance 1 --routing trace", "--routing"),
        ("--draft 3 --acceptance 1 --prompt 0", "needs an MTP head"),
    ],
)
def test_drafts_that_cannot_be_timed(spillway, model, flags, expected):
    result = spillway.call("bench", "speed", model, *flags.split())
    assert result.returncode != 0
    assert expected in result.stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names x86's instruction sets")
def test_the_instruction_set_can_be_chosen(spillway, model, monkeypatch):
    monkeypatch.setitem(spillway.environment, "SPILLWAY_ISA", "sse2")
    report = spillway.json("bench", "speed", model, runs=1, **SHORT)
    assert report["conditions"]["instruction_set"] == "sse2"
    monkeypatch.setitem(spillway.environment, "SPILLWAY_ISA", "mmx")
    assert "sse2" in spillway.refusal("bench", "speed", model, **SHORT)


def test_the_conditions_are_recorded(spillway, model):
    report = spillway.json("bench", "speed", model, ram="1G", threads=1, depth=70, **SHORT)
    conditions = report["conditions"]
    assert (conditions["ram_budget"], conditions["threads"], report["depth"]) == (2**30, 1, 70)
    assert conditions["cold"] is False
    assert conditions["processor"]
    assert conditions["bytes_per_s"]["ram"]["min"] > 0
    assert conditions["bytes_per_s"]["vram"] is None
    assert conditions["other_cores_busy"] >= 0


def test_every_cold_run_reads_its_experts(spillway, model):
    warm = spillway.json("bench", "speed", model, runs=2, **SHORT)
    cold = spillway.json("bench", "speed", model, runs=2, cold=True, **SHORT)
    assert warm["prefill_experts"]["bytes_read"] == 0 < cold["prefill_experts"]["bytes_read"]
    assert cold["launch_s"]["min"] > cold["ttft_s"]["min"]


def test_against_llama_cpp(spillway, model):
    flags = {"against": LLAMA_BENCH, "peer_flags": "-ub 4,8", "runs": 1, "depth": 5}
    report = spillway.json("bench", "speed", model, **flags, **SHORT)
    peer = report["peer"]
    assert peer["command"][-4:] == ["-d", "5", "-ub", "4,8"]
    assert peer["version"]
    for phase in ("prefill", "decode"):
        ours, theirs = report[f"{phase}_tps"]["median"], peer[f"{phase}_tps"]["median"]
        assert peer[f"{phase}_ratio"]["median"] == pytest.approx(ours / theirs)


def test_a_cold_peer_gets_the_same_work_and_its_first_result_counts(spillway, model, fork):
    flags = {"against": fork, "runs": 2, "threads": 1, "cold": True}
    peer = spillway.json("bench", "speed", model, **flags, **SHORT)["peer"]
    assert (peer["prefill_tps"]["median"], peer["decode_tps"]["median"]) == (50, 4)
    assert peer["launch_ratio"]["min"] > 0
    words = ["-m", str(model), "-o", "json", "-r", "1", "-t", "1", "-p", "8", "-n", "3", "-w", "0"]
    assert calls_of(fork) == [words, words]


def test_a_warm_peers_best_result_counts(spillway, model, fork):
    flags = {"against": fork, "runs": 1, "peer_flags": "-t 1,2"}
    peer = spillway.json("bench", "speed", model, **flags, **SHORT)["peer"]
    assert peer["prefill_tps"]["median"] == 100
    assert calls_of(fork)[0].count("-t") == 1


def test_the_table_names_the_peer(spillway, model, fork):
    table = spillway.output("bench", "speed", model, against=fork, runs=1, depth=9, **SHORT)
    assert "-p 0 -n 0 -gp 9,3, version abc" in table


def test_peers_that_cannot_run_are_named(spillway, model, fork, tmp_path):
    def refusal(path=model, **flags):
        return spillway.refusal("bench", "speed", path, runs=1, **flags, **SHORT)

    assert "absent: cannot be started" in refusal(against=tmp_path / "absent")
    assert "not a llama-bench" in refusal(against="true")
    assert "unknown argument --fail" in refusal(against=fork, peer_flags="-x --fail")
    config = configs.llama()
    folder = write_folder(tmp_path / "folder", config, random_weights(config))
    assert "only GGUF" in refusal(folder, against=fork)


def test_plan_estimates_prefill_and_a_slow_disk_limits_it(spillway, tmp_path):
    path = tmp_path / "sparse.gguf"
    flags = {"encoding": "q4_k_m", "layers": 8, "sparse_all": True}
    spillway.output("bench", "synth", "qwen3.6-35b-a3b", path, **flags)
    fits = spillway.json("plan", path, ram="16G", disk_rate="1M")["prefill"]
    assert (fits["tokens"], fits["limited_by"]) == (2048, "arithmetic")

    plan = spillway.json("plan", path, ram="3G", disk_rate="1M")
    spills, experts = plan["prefill"], plan["experts"]
    assert spills["limited_by"] == "disk"
    one_pass = experts["bytes"] * (1 - experts["cached_share"]) / 2**20
    assert spills["tokens"] / spills["tps"] == pytest.approx(one_pass, rel=0.05)


def test_bench_machine_times_every_encoding(spillway, model):
    assert spillway.json("bench", "machine", model)["encodings"] is None
    encodings = spillway.json("bench", "machine", model, encodings=True, ram="128M")["encodings"]
    assert {"NVFP4", "FP8", "MXFP4", "INT4", "BF16"} < encodings.keys()
    assert all(rate > 0 for rates in encodings.values() for rate in rates.values())
