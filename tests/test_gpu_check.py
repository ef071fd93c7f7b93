"""The logic of scripts/gpu-check, on mock programs. Every rate here is made up."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parent.parent / "scripts" / "gpu_check.py"

SPILLWAY = """
import json, os, sys
words = sys.argv[1:]
case = json.loads(os.environ["CASE"])
flag = lambda name: words[words.index(name) + 1] if name in words else None
if words[1] == "synth":
    if flag("--encoding") == case.get("full_disk", "never"):
        sys.exit("no space left")
    assert not any(os.path.isdir(os.path.dirname(words[3]) + x) for x in ("/bf16", "/nvfp4"))
    os.mkdir(words[3])
    report = {}
elif words[0] == "plan":
    budget = 8 << 30 if flag("--vram") == "8G" else int(flag("--vram"))
    cache = budget - (3 << 30)
    vram = {"budget": budget, "expert_cache_bytes": cache, "cached_share": cache / 32e9}
    report = {"vram": vram, "experts": {"bytes": 32e9}}
else:
    if flag("--ram") and case.get("garbled"):
        sys.exit(print("{"))
    rate = case.get(flag("--experts") or "auto", 150 if flag("--experts") is None else 100)
    report = {}
    for phase in ("prefill", "decode"):
        report[phase + "_tps"] = {"median": rate, "min": rate - 2, "max": rate + 2}
        report[phase + "_limit"] = {"tps": 1, "share": case.get(phase, 0.95), "limited_by": "mock"}
print(json.dumps(report))
"""
PASSES = "print('[       OK ] A.Test')"


@pytest.fixture
def bundle(tmp_path):
    shutil.copy(SCRIPT, tmp_path)
    (tmp_path / "mock.trace").touch()
    write_program(tmp_path / "spillway", SPILLWAY)
    write_program(tmp_path / "nvidia-smi", "print('Mock, 9.0, 1 MiB, 1')")
    for name in ("device_gpu_test", "engine_gpu_test", "compute-sanitizer"):
        write_program(tmp_path / name, PASSES)
    return tmp_path


def write_program(path, source):
    path.write_text(f"#!{sys.executable} -S\n{source}")
    path.chmod(0o755)


def check(bundle, *flags, **case):
    """Maps each row that does not simply pass to its verdict, and gives the output."""
    command = [sys.executable, "-S", bundle / SCRIPT.name, "--scratch", bundle, "--logs", bundle]
    command += ["--minutes", "1000"]
    variables = os.environ | {"CASE": json.dumps(case), "PATH": str(bundle), "PYTHONPATH": ""}
    result = subprocess.run([*command, *flags], env=variables, capture_output=True, text=True)
    table = result.stdout.partition("Seen\n")[2].partition("\n\n")[0]
    assert table, result.stderr
    rows = {line[6:35].strip(): line[:4] for line in table.splitlines()}
    assert result.returncode == ("FAIL" in rows.values())
    assert not list(bundle.glob("gpu-check-*")), "the models are left on the disk"
    usual = {"logits against transformers": "skip", "BF16 rates": "info"}
    for model in ("DeepSeek", "GLM"):
        usual |= {f"{model} prefill of 8,192": "info", f"{model} decode, 11% cached": "info"}
    return {name: it for name, it in rows.items() if it != usual.get(name, "pass")}, result.stdout


def test_passes_when_every_target_is_met(bundle):
    unusual, output = check(bundle, copy=151, prefill=0.91, decode=0.75)
    assert unusual == {}
    assert output.count("\npass ") == 11
    assert output.count("\ninfo ") == 5
    assert "random weights" in output


@pytest.mark.parametrize(
    ("case", "failures"),
    [
        ({"prefill": 0.9}, ["BF16 prefill of 8,192"]),
        ({"decode": 0.74}, ["BF16 decode, 37% cached", "NVFP4 decode, and --ram 8G"]),
        ({"auto": 119}, ["NVFP4 decode, --vram 8G"]),
        ({"cpu": 153}, ["BF16 split", "NVFP4 split"]),
        ({"garbled": True}, ["NVFP4 decode, and --ram 8G"]),
        (
            {"full_disk": "bf16"},
            ["BF16 rates", "BF16 prefill of 8,192", "BF16 decode, 37% cached", "BF16 split"],
        ),
    ],
    ids=str,
)
def test_fails_only_the_rows_concerned(bundle, case, failures):
    assert check(bundle, **case)[0] == dict.fromkeys(failures, "FAIL")


def test_holds_only_hopper_to_its_rate(bundle):
    write_program(bundle / "nvidia-smi", "print('Mock, 8.6, 1 MiB, 1')")
    assert check(bundle, "--only", "nvfp4", auto=110)[0] == {"NVFP4 decode, --vram 8G": "info"}


def test_passes_no_decoding_without_a_trace(bundle):
    (bundle / "mock.trace").unlink()
    unusual, _ = check(bundle, "--only", "bf16")
    assert unusual == {"BF16 decode, 37% cached": "info", "BF16 split": "info"}


def test_goes_on_after_a_hang(bundle):
    script = runpy.run_path(SCRIPT)
    steps = script["Bundle"](bundle, bundle, bundle, pace=1)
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
