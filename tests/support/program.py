"""Runs the program as a user does."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass

import numpy as np

TIMEOUT_S = 900  # only so that a hang ends

# A child's peak RSS starts from its parent's, so the parent must be a process as small as this.
_PRINT_PEAK_KIB = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Score:
    logits: np.ndarray
    tokens: int
    perplexity: float
    experts: dict
    device: str


class Program:
    """Keyword arguments become flags: `prefill_chunk=7` is `--prefill-chunk 7`."""

    def __init__(self, path, scratch, device=None):
        self.path = path
        self.scratch = scratch
        self.device = device  # for `score`
        self.environment = os.environ | {"XDG_CACHE_HOME": str(scratch / "cache")}

    def command(self, *arguments, **flags):
        words = [self.path, *arguments]
        for name, value in flags.items():
            words.append("--" + name.replace("_", "-"))
            if value is not True:
                words.append(value)
        return [str(word) for word in words]

    def call(self, *arguments, **flags):
        return self._run(self.command(*arguments, **flags))

    def output(self, *arguments, **flags):
        return _output(self.call(*arguments, **flags))

    def json(self, *arguments, **flags):
        return json.loads(self.output(*arguments, json=True, **flags))

    def refusal(self, *arguments, **flags):
        """The one line with which the program fails, having printed no result."""
        result = self.call(*arguments, **flags)
        assert result.stdout == ""
        return failure_line(result.returncode, result.stderr)

    def token_file(self, tokens):
        path = self.scratch / "tokens.txt"
        path.write_text(" ".join(map(str, tokens)) + "\n")
        return path

    def score(self, model, tokens=None, **flags):
        if tokens is not None:
            flags["token_ids"] = self.token_file(tokens)
        logits = self.scratch / "logits.npy"
        if self.device:
            flags.setdefault("device", self.device)
        report = self.json("score", model, logits=logits, **flags)
        figures = (report[key] for key in ("tokens", "perplexity", "experts", "device"))
        score = Score(np.load(logits), *figures)
        logits.unlink()
        return score

    def smallest_budget(self, *arguments, **flags):
        """In MiB: what the program says that this call needs."""
        line = self.refusal(*arguments, ram="1M", **flags)
        needed = max(map(int, re.findall(r"--ram (\d+)M", line)), default=0)
        assert needed > 1, f"no budget is named: {line}"
        return needed

    def peak_rss_mib(self, *arguments, **flags):
        result, peak = self.measure(*arguments, **flags)
        assert result.returncode == 0, f"exit status {result.returncode}: {result.stderr}"
        return peak

    def measure(self, *arguments, stdin="", **flags):
        """How the call ended, and its peak RSS in MiB."""
        launcher = [sys.executable, "-I", "-S", "-c", _PRINT_PEAK_KIB]
        result = self._run(launcher + self.command(*arguments, **flags), stdin)
        return result, int(result.stdout.split()[-1]) / 1024

    def _run(self, command, stdin=""):
        options = {"capture_output": True, "text": True, "timeout": TIMEOUT_S}
        return subprocess.run(command, input=stdin, env=self.environment, **options)


def failure_line(status, stderr):
    assert status == 1, f"exit status {status}: {stderr}"
    lines = stderr.splitlines()
    assert len(lines) == 1, stderr
    return lines[0]


def _output(result):
    assert result.returncode == 0, f"exit status {result.returncode}: {result.stderr}"
    return result.stdout
