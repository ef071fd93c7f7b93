"""Runs a program within a time limit, and turns what it gave into a row of the table."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Report = dict[str, Any]
Verdict = tuple[str, str]  # pass, FAIL, skip or info; and what was seen


class Failed(Exception):
    """A step gave no result."""


class Skipped(Exception):
    """This machine lacks what a step needs."""


@dataclass(frozen=True)
class Row:
    check: str
    target: str
    verdict: str
    seen: str

    def __str__(self) -> str:
        return f"{self.verdict:<6}{self.check:<33}{self.target:<23}{self.seen}"


def judge(check: str, target: str, step: Callable[[], Verdict]) -> Row:
    try:
        return Row(check, target, *step())
    except Skipped as reason:
        return Row(check, target, "skip", str(reason))
    except (Failed, OSError) as error:
        return Row(check, target, "FAIL", str(error))
    except (KeyError, TypeError, ValueError) as error:
        return Row(check, target, "FAIL", f"unexpected output ({error!r})")


def verdict(holds: bool) -> str:
    return "pass" if holds else "FAIL"


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


class Bundle:
    """Runs steps. Each is allowed its own time, and what the steps before it left unused."""

    def __init__(
        self, folder: Path, scratch: Path, logs: Path, pace: float, keeps_models: bool
    ) -> None:
        self.folder, self.scratch, self.logs, self.pace = folder, scratch, logs, pace
        self.keeps_models = keeps_models
        self.trace = next(folder.glob("*.trace*"), None)
        self.deadline = time.monotonic()

    def allow(self, seconds: float) -> None:
        self.deadline = max(self.deadline, time.monotonic()) + seconds * self.pace

    def run(self, name: str, *command: object, cache: str = "", **variables: str) -> str:
        """Gives the output. Only steps that name the same `cache` share measured rates."""
        words = [str(word) for word in command]
        variables["XDG_CACHE_HOME"] = str(self.scratch / f"cache-{cache or name}")
        started = time.monotonic()
        out, err = self.logs / f"{name}.out", self.logs / f"{name}.err"
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(
                words,
                cwd=self.folder,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        try:
            status = process.wait(self.deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            raise Failed(f"{name} ran out of time") from None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)
            print(f"      ({name} took {time.monotonic() - started:.0f} s)", file=sys.stderr)
        output = out.read_text(errors="replace")
        if status != 0:
            cause = last_line(err.read_text(errors="replace")) or last_line(output)
            raise Failed(f"{name} ended with status {status}: {cause}")
        return output

    def spillway(self, name: str, *arguments: object) -> Report:
        output = self.run(name, self.folder / "spillway", *arguments, "--json", cache="rates")
        report: Report = json.loads(output)
        return report
