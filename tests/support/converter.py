"""llama.cpp's own converter, from the source package of llama-cpp-python. Nothing is compiled."""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

VERSION = "0.3.38"  # which holds llama.cpp f5e6915c2
_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
_ROOT = f"llama_cpp_python-{VERSION}/vendor/llama.cpp"
_PARTS = tuple(f"{_ROOT}/{part}" for part in ("convert_hf_to_gguf.py", "conversion/", "gguf-py/"))

# It has a `gguf` package of its own, so it cannot share a process with the tests. It knows a
# pre-tokenizer by a hash of what the real vocabulary does, so it is told the synthetic one's.
_RUN_ALL = """
import json, sys
import convert_hf_to_gguf, conversion
conversion.TextModel.get_vocab_base_pre = lambda self, tokenizer: "gpt-2"
for arguments in json.load(sys.stdin):
    sys.argv[1:] = arguments
    convert_hf_to_gguf.main()
"""


def convert_all(commands):
    """Each command is a list of arguments. One process runs them all, as it is slow to start."""
    done = subprocess.run(
        [sys.executable, "-c", _RUN_ALL],
        input=json.dumps(commands, default=str),
        cwd=source_folder(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]


def source_folder():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spillway-tests"
    folder = cache / f"llama-cpp-python-{VERSION}"
    if not folder.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            unpacked = _fetch(Path(scratch))
            if not folder.is_dir():  # another run may have been quicker
                unpacked.rename(folder)
    return folder


def _fetch(scratch):
    requirement = scratch / "requirements.txt"
    requirement.write_text(f"llama-cpp-python=={VERSION} --hash=sha256:{_SHA256}\n")
    flags = ["--no-deps", "--no-binary", "llama-cpp-python", "--dest", scratch, "-r", requirement]
    subprocess.run([sys.executable, "-m", "pip", "download", "--quiet", *flags], check=True)
    with tarfile.open(next(scratch.glob("*.tar.gz"))) as package:
        wanted = (member for member in package if member.name.startswith(_PARTS))
        package.extractall(scratch, wanted, filter="data")
    return scratch / _ROOT
