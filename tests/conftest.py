"""Fixtures for every layer's tests: the build, and real files from outside the repository."""

import os
import platform
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

REPOSITORY = Path(__file__).resolve().parent.parent
SHARED = REPOSITORY.parent / "shared"
MODEL_FILES = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "model*.safetensors",
    "model.safetensors.index.json",
]

# The tests hold the CPU to exact bits, so they see a real card only when asked to.
DEVICE = os.environ.get("SPILLWAY_DEVICE")
if DEVICE != "cuda":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
# PyTorch's threads would spin on the cores that the program and other checks need.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


@pytest.fixture(scope="session")
def build_dir():
    """The folder that holds `spillway` and `tests/*_probe`."""
    return Path(os.environ.get("SPILLWAY_BUILD", REPOSITORY / "build" / "release")).resolve()


@pytest.fixture
def spillway(build_dir, tmp_path_factory):
    from support.program import Program

    return Program(build_dir / "spillway", tmp_path_factory.mktemp("scratch"), DEVICE)


@pytest.fixture
def on_sse2(build_dir, tmp_path_factory):
    """The program with the CPU's baseline kernels, which round activations least."""
    from support.program import Program

    if platform.machine() != "x86_64":
        pytest.skip("this is not an x86 processor")
    program = Program(build_dir / "spillway", tmp_path_factory.mktemp("scratch"), "cpu")
    program.environment["SPILLWAY_ISA"] = "sse2"
    return program


@pytest.fixture
def on_standin(build_dir, tmp_path_factory):
    """The program with its CUDA kernels running on the tests' stand-in for a GPU."""
    from support.program import Program

    path = build_dir / "tests" / "spillway_standin"
    if DEVICE == "cuda":
        pytest.skip("a real card is being tested")
    return Program(path, tmp_path_factory.mktemp("scratch"), "cuda")


@pytest.fixture(scope="session")
def hybrid_model(tmp_path_factory):
    """A tiny synthetic model that can be chatted with. A test that changes it takes a copy."""
    from support.hybrid_model import write_model

    return write_model(tmp_path_factory.mktemp("hybrid") / "model")


@pytest.fixture(scope="session")
def shared_dir():
    """Optional data that no hub repository has, kept beside the clone: see CONTRIBUTING.md."""
    if not SHARED.is_dir():
        pytest.skip(f"{SHARED} is absent")
    return SHARED


@pytest.fixture(scope="session")
def published():
    """Maps a name such as "glm-5.2/config.json" to the file that the model's maker published."""
    from support.published import PublishedFiles

    return PublishedFiles(SHARED / "models")


@pytest.fixture(scope="session")
def hub_model():
    """Maps a hub id to its snapshot folder, which is downloaded on first use."""
    import httpx
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    def snapshot(repo_id):
        needed = ("model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json")
        cached = [try_to_load_from_cache(repo_id, name) for name in needed]
        if all(isinstance(path, str) for path in cached):
            return Path(cached[0]).parent
        try:
            return Path(snapshot_download(repo_id, allow_patterns=MODEL_FILES))
        except (OSError, httpx.HTTPError) as error:
            pytest.skip(f"the hub did not serve {repo_id}: {error}")

    return snapshot
