"""Runs `spillway launch` and a scripted server in a network namespace that has only loopback."""

import fcntl
import json
import socket
import struct
import subprocess
import sys
from pathlib import Path

from support.servers import TIMEOUT_S, ScriptedServer

UNSHARE = ["unshare", "--map-root-user", "--net"]
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def why_not_isolated():
    """Empty where such a namespace can be made."""
    try:
        done = _in_namespace("")
    except OSError as error:
        return str(error)
    refused = done.stderr.startswith("unshare:") or "PermissionError" in done.stderr
    return done.stderr.splitlines()[-1] if refused else ""


def run_isolated(**job):
    """Takes the arguments of _run, and returns its result."""
    done = _in_namespace(json.dumps(job, default=str))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _in_namespace(job):
    command = [*UNSHARE, sys.executable, "-m", __name__]
    folder = Path(__file__).parent.parent
    return subprocess.run(command, input=job, cwd=folder, capture_output=True, text=True)


def raise_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _run(build, model, scratch, agent, arguments, replies):
    """`scratch` has the folders bin, with the agent in it, home, tmp and work."""
    build, scratch = Path(build), Path(scratch)
    probe = build / "tests" / "scripted_probe"
    # Distilled models have such names, which an agent may take for the original's.
    name = "Qwen-distilled-from-claude-opus-4-6"
    with ScriptedServer(probe, model, scratch, name=name, api_key="the-key") as server:
        server.script(*replies)
        flags = ["--url", server.url, "--api-key", server.api_key]
        done = subprocess.run(
            [build / "spillway", "launch", agent, *flags, "--", *arguments],
            env={
                "HOME": scratch / "home",
                "TMPDIR": scratch / "tmp",
                "PATH": f"{scratch}/bin:/usr/bin:/bin",
            },
            cwd=scratch / "work",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )
        return {
            "status": done.returncode,
            "stdout": done.stdout,
            "stderr": done.stderr,
            "prompts": server.prompts(),
        }


if __name__ == "__main__":
    raise_loopback()
    if job := sys.stdin.read():
        print(json.dumps(_run(**json.loads(job))))
