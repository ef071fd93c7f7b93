"""The logic of scripts/gpu-check, on mock programs. Every rate here is made up."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parent.parent / "scripts"

PRELUDE = """
import json, os, sys
words = sys.argv[1:]
case = json.loads(os.environ["CASE"])
flag = lambda name: words[words.index(name) + 1] if name in words else None
with open("calls", "a") as calls:
    print(os.path.basename(sys.argv[0]), *words, file=calls)
"""
SPILLWAY = """
if words[1] == "synth":
    if flag("--encoding") == case.get("full_disk", "never"):
        sys.exit("no space left")
    assert not os.listdir(os.path.dirname(words[3]))
    open(words[3], "x") if words[3].endswith(".gguf") else os.mkdir(words[3])
    report = {}
elif words[0] == "plan":
    budget = 8 << 30 if flag("--vram") == "8G" else int(flag("--vram"))
    cache = budget - (3 << 30)
    vram = {"budget": budget, "expert_cache_bytes": cache, "cached_share": cache / 32e9}
    report = {"vram": vram, "experts": {"bytes": 32e9}}
else:
    if flag("--ram") and case.get("garbled"):
        sys.exit(print("{"))
    rates = {"decode": 480, "prefill": 25_000}
    if flag("--vram"):
        rates = {"decode": 260, "prefill": 1000 if flag("--experts") else 1400}
    gpu = {"kernels": case.get("kernels", 400), "host_waits": case.get("waits", 1)}
    experts = {"vram_hits": 1000, "copied": case.get("copied", 0), "computed_on_cpu": 0}
    report = {"decode_gpu": gpu, "decode_experts": experts}
    for phase, rate in rates.items():
        rate = case.get(flag("--experts") or phase, 1) * rate
        report[phase + "_tps"] = {"median": rate, "min": rate - 2, "max": rate + 2}
        report[phase + "_limit"] = {"tps": 1, "share": case.get("share", 0.7), "limited_by": "mock"}
print(json.dumps(report))
"""
ANSWER_SPEED = """
report = {"tokens": case.get("tokens", 256), "tps": case.get("http", 457), "accepted_drafts": 0}
print(json.dumps(report))
"""
# Its best settings are -ub 2048 and a CPU share of 0.5.
LLAMA_BENCH = """
if "--help" in words:
    sys.exit(print("--n-cpu-moe", case.get("cache_flag", "--moe-cache-mib")))
if "--list-devices" in words:
    sys.exit(print(case.get("devices", "CUDA0: Mock")))
results = []
for batch in (flag("-ub") or "512").split(","):
    for share in map(float, (flag("--moe-cache-cpu-share") or "0").split(",")):
        prefill, decode = 19_200 if batch == "2048" else 9000, 369
        if flag("--n-cpu-moe"):
            prefill, decode = 700, 130 if share == 0.5 else 60
        phases = (int(flag("-p")), 0, prefill), (0, int(flag("-n")), decode)
        for prompt, generated, rate in phases:
            result = {"n_prompt": prompt, "n_gen": generated, "avg_ts": rate * case.get("peer", 1)}
            results.append(result | {"n_ubatch": int(batch), "moe_cache_cpu_share": share})
print(json.dumps([it for it in results if it["n_prompt"] + it["n_gen"]]))
"""
PASSES = "print('[       OK ] A.Test')"

USUAL = {"logits against transformers": "skip"} | {
    f"{case}, {phase}": "info"
    for case in ("Q4_K_M offloading", "DeepSeek, 11% cached", "GLM, 11% cached")
    for phase in ("decode", "prefill")
}
PEER_ROWS = [
    f"llama.cpp {case}, {phase}"
    for case in ("in VRAM", "offloading")
    for phase in ("decode", "prefill")
]


@pytest.fixture
def bundle(tmp_path):
    shutil.copy(SCRIPTS / "gpu_check.py", tmp_path)
    shutil.copytree(SCRIPTS / "gpu_checks", tmp_path / "gpu_checks")
    (tmp_path / "mock.trace").touch()
    write_program(tmp_path / "spillway", PRELUDE + SPILLWAY)
    write_program(tmp_path / "answer_speed.py", PRELUDE + ANSWER_SPEED)
    write_program(tmp_path / "llama-bench", PRELUDE + LLAMA_BENCH)
    write_program(tmp_path / "nvidia-smi", "print('Mock, 9.0, 1 MiB, 1')")
    for name in ("device_gpu_test", "engine_gpu_test", "compute-sanitizer"):
        write_program(tmp_path / name, PASSES)
    return tmp_path


def write_program(path, source):
    path.write_text(f"#!{sys.executable} -S\n{source}")
    path.chmod(0o755)


def check(bundle, parts="", *flags, against="llama-bench", **case):
    """Maps each row that has not its usual verdict to the one it has, and gives the output."""
    command = [sys.executable, "-S", "gpu_check.py", "--scratch", ".", "--logs", "."]
    command += ["--minutes", "1000", *flags]
    command += ["--only", *parts.split()] if parts else []
    command += ["--against", against] if against else []
    variables = os.environ | {"CASE": json.dumps(case), "PATH": str(bundle), "PYTHONPATH": ""}
    result = subprocess.run(command, cwd=bundle, env=variables, capture_output=True, text=True)
    table = result.stdout.partition("Seen\n")[2]
    assert table, result.stderr
    assert "Traceback" not in result.stderr
    rows = {line[6:39].strip(): line[:4] for line in table.splitlines()}
    assert result.returncode == ("FAIL" in rows.values())
    assert bool(list(bundle.glob("gpu-check-*"))) == ("--keep" in flags)
    return {name: it for name, it in rows.items() if it != USUAL.get(name, "pass")}, result.stdout


def calls(bundle, words=""):
    return [line for line in (bundle / "calls").read_text().splitlines() if words in line]


def test_passes_when_every_target_is_just_met(bundle):
    unusual, output = check(bundle)
    assert unusual == {}
    assert output.count("\npass ") == 17
    assert "random weights" in output
    assert "25000.0 against 19200.0 tok/s with -ub 2048" in output
    assert "260.0 against 130.0 tok/s with -ub 512 --moe-cache-cpu-share 0.5" in output
    assert len(set(calls(bundle))) == len(calls(bundle)), "something was measured twice"
    assert not any("--routing" in call for call in calls(bundle, ".gguf"))
    # Spillway's experts have 5 GiB, which is 6.7 of the 40 layers.
    in_vram, layers, cache = calls(bundle, "llama-bench -m")
    assert "--n-cpu-moe" not in in_vram
    assert "--n-cpu-moe 33" in layers
    assert "--n-cpu-moe 40" in cache
    assert "--moe-cache-mib 5120" in cache


@pytest.mark.parametrize(
    ("parts", "case", "failures"),
    [
        ("vram", {"prefill": 0.999}, ["Q4_K_M in VRAM, prefill"]),
        ("vram", {"kernels": 401}, ["Q4_K_M in VRAM, kernels"]),
        ("vram", {"waits": 1.1}, ["Q4_K_M in VRAM, kernels"]),
        ("vram nvfp4", {"decode": 0.9999}, ["Q4_K_M in VRAM, decode", "NVFP4 offloading, decode"]),
        ("vram offload", {"peer": 1.01}, PEER_ROWS),
        ("vram offload", {"devices": "(none)"}, PEER_ROWS),
        ("http", {"http": 455}, ["Q4_K_M through HTTP"]),
        ("http", {"tokens": 9}, ["Q4_K_M through HTTP"]),
        ("nvfp4", {"copy": 1.01}, ["NVFP4 offloading, prompt of 512"]),
        ("tiers bf16", {"share": 0.69}, ["NVFP4 decode, three tiers", "BF16 decode, 37% cached"]),
        ("nvfp4 tiers", {"garbled": True}, ["NVFP4 decode, three tiers"]),
        ("tiers bf16", {"full_disk": "nvfp4"}, ["NVFP4 decode, three tiers"]),
    ],
    ids=str,
)
def test_fails_only_the_rows_concerned(bundle, parts, case, failures):
    assert check(bundle, parts, **case)[0] == dict.fromkeys(failures, "FAIL")


def test_skips_the_peer_if_there_is_none(bundle):
    assert check(bundle, "vram offload", against=None)[0] == dict.fromkeys(PEER_ROWS, "skip")


def test_claims_no_win_over_a_peer_without_its_expert_cache(bundle):
    unusual, output = check(bundle, "offload", cache_flag="")
    assert unusual == {"llama.cpp offloading, decode": "info"}
    assert "has no --moe-cache-mib" in output
    assert not calls(bundle, "--moe-cache")


def test_serves_no_model_that_misses_vram(bundle):
    assert check(bundle, "http", copied=500)[0] == {"Q4_K_M through HTTP": "skip"}
    assert not calls(bundle, "answer_speed")


def test_holds_only_hopper_to_its_rate(bundle):
    write_program(bundle / "nvidia-smi", "print('Mock, 8.6, 1 MiB, 1')")
    assert check(bundle, "nvfp4", decode=0.5)[0] == {"NVFP4 offloading, decode": "info"}


def test_passes_no_decoding_without_a_trace(bundle):
    (bundle / "mock.trace").unlink()
    assert check(bundle, "bf16")[0] == {"BF16 decode, 37% cached": "info"}


def test_writes_a_kept_model_once(bundle):
    for part in ("nvfp4", "tiers"):
        assert check(bundle, part, "--keep")[0] == {}
    assert len(calls(bundle, "bench synth")) == 1


def test_goes_on_after_a_hang(bundle):
    script = runpy.run_path(SCRIPTS / "gpu_checks" / "steps.py")
    steps = script["Bundle"](bundle, bundle, bundle, pace=1, keeps_models=False)
    with pytest.raises(script["Failed"], match="hang ran out of time"):
        steps.run("hang", "sleep", "infinity")
    steps.allow(900)
    assert steps.run("next", "echo", "done") == "done\n"


@pytest.mark.parametrize(
    ("program", "reason"), [("pass", "no test ran"), ("raise SystemExit('no card')", "no card")]
)
def test_stops_if_no_test_runs(bundle, program, reason):
    write_program(bundle / "device_gpu_test", program)
    unusual, output = check(bundle)
    assert unusual == {"the card opens": "FAIL"}
    assert reason in output


def test_times_an_answer_of_the_real_server(on_standin, hybrid_model):
    command = [sys.executable, "-B", SCRIPTS / "answer_speed.py", on_standin.path, hybrid_model]
    command += ["--tokens", "16", "--device", "cuda", "--vram", "128M"]
    report = json.loads(subprocess.check_output(command, env=on_standin.environment))
    assert 0 < report["tokens"] <= 16
    assert report.keys() == {"tokens", "tps", "accepted_drafts"}
