"""`models` on a cache that huggingface_hub shares, and on what real runs have saved."""

import fcntl
import json
import os
import subprocess
import time
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub.utils import _shared_blobs

from checkpoint.mock_hub import REPO, Fault, MockHub, blob_name
from support import configs
from support.safetensors_folder import write_folder
from support.servers import RealServer, wait_until
from support.weights import random_weights

SPLIT = [f"Q8_0/m-Q8_0-0000{part}-of-00002.gguf" for part in (1, 2)]
GGUFS = ["m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "m.BF16.gguf", *SPLIT]
FOLDER = "models--maker--model"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    config = configs.qwen3_moe()
    return write_folder(tmp_path_factory.mktemp("models") / "tiny", config, random_weights(config))


@pytest.fixture(autouse=True)
def cache(cache_folder, monkeypatch, tmp_path):
    """The user's own downloads and token are out of reach."""
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    return tmp_path / "hf" / "hub"


@pytest.fixture
def hub(cache, monkeypatch):
    hub = MockHub()
    hub.files = {name: name.encode() * 1000 for name in GGUFS}
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    yield hub
    hub.close()


@pytest.fixture
def models(program):
    return lambda *arguments: json.loads(program.output("models", *arguments, "--json"))


@pytest.fixture
def download(hub, cache):
    """With huggingface_hub, which records no listing for single files."""
    options = {"endpoint": hub.url, "cache_dir": cache, "token": False}
    return lambda name: Path(huggingface_hub.hf_hub_download(REPO, name, **options))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def scan(cache):
    info = huggingface_hub.scan_cache_dir(cache)
    assert info.warnings == []
    return info


def variants(models):
    (repo,) = models()["downloads"]
    return {v["id"].partition(":")[2]: (v["bytes"], v["complete"]) for v in repo["variants"]}


def serve_model(hub, model):
    hub.files = {path.name: path.read_bytes() for path in model.iterdir()}


def test_nothing(program, models, cache, cache_folder):
    assert models() == models("list")
    assert (models()["downloads"], models()["saved"]) == ([], [])
    assert program.output("models").count("Nothing is") == 2
    assert models("clear", "--all") == {"freed_bytes": 0}
    assert "not in" in program.error(1, "models", "remove", REPO)
    assert "nothing is saved" in program.error(1, "models", "clear", REPO)
    assert not cache.exists() and not list(cache_folder.iterdir())


def test_removes_a_repository_and_nothing_beside_it(program, models, hub, cache, model):
    serve_model(hub, model)
    program.output("pull", REPO)
    hub.files["config.json"] += b"\n"  # a second revision
    path = program.output("pull", REPO).strip()
    (scanned,) = scan(cache).repos
    (repo,) = models()["downloads"]
    assert len(scanned.revisions) == 2
    assert (repo["id"], repo["bytes"]) == (scanned.repo_id, scanned.size_on_disk)
    assert (repo["complete"], repo["path"], repo["variants"]) == (True, path, [])
    assert f"complete  {REPO}\n" in program.output("models")

    outside = cache.parent / "outside"
    for name in ("datasets--maker--model", "models--maker--model2", "models--ownerless", outside):
        (cache / name / "snapshots").mkdir(parents=True)
        (cache / name / "kept").write_text("kept")
    (Path(path) / "to a file").symlink_to(outside / "kept")
    (Path(path) / "to a folder").symlink_to(outside)
    assert [repo["id"] for repo in models()["downloads"]] == [REPO, REPO + "2"]
    others = {p: b for p, b in files_in(cache.parent).items() if cache / FOLDER not in p.parents}
    assert models("remove", REPO) == {"freed_bytes": scanned.size_on_disk}
    assert files_in(cache.parent) == others
    assert not (cache / FOLDER).exists()


def test_gguf_variants_go_one_by_one(program, models, hub, cache):
    tags = {"Q4_K_M": GGUFS[:1], "UD-Q4_K_M": GGUFS[1:2], "Q8_0": SPLIT}
    for tag in tags:
        program.output("pull", f"{REPO}:{tag}")
    old = len(hub.files[GGUFS[0]])
    hub.files[GGUFS[0]] = b"a later revision"
    program.output("pull", f"{REPO}:Q4_K_M")
    sizes = {tag: sum(len(hub.files[name]) for name in names) for tag, names in tags.items()}
    assert variants(models) == {tag: (size, True) for tag, size in sizes.items()}
    assert "not in" in program.error(1, "models", "remove", f"{REPO}:BF16")
    assert "has no Q2_K" in program.error(1, "models", "remove", f"{REPO}:Q2_K")
    assert "several" in program.error(1, "models", "remove", f"{REPO}:m")

    sizes["Q4_K_M"] += old
    for tag in list(sizes):
        assert set(variants(models)) == set(sizes)
        before = scan(cache).size_on_disk
        assert models("remove", f"{REPO}:{tag}") == {"freed_bytes": sizes[tag]}
        assert scan(cache).size_on_disk == before - sizes.pop(tag)
    assert models()["downloads"] == []


def test_a_companion_goes_with_the_last_model_that_has_it(program, models, hub, cache):
    hub.files |= {name: name.encode() for name in ("mtp-m-Q8_0.gguf", "mtp-m-Q4_0.gguf")}
    for tag in ("Q4_K_M", "UD-Q4_K_M", "Q8_0"):
        program.output("pull", f"{REPO}:{tag}")
    assert set(variants(models)) == {"Q4_K_M", "UD-Q4_K_M", "Q8_0"}
    for tag, left in [("Q4_K_M", ["Q4_0", "Q8_0"]), ("UD-Q4_K_M", ["Q8_0"]), ("Q8_0", [])]:
        models("remove", f"{REPO}:{tag}")
        assert sorted(p.name for p in cache.rglob("mtp-*")) == [f"mtp-m-{q}.gguf" for q in left]
    assert models()["downloads"] == []


def test_every_listed_id_names_its_file(program, models, hub):
    names = ["a/m-Q4_0.gguf", "b/m-Q4_0.gguf", "m (old).gguf", "m-" + "x" * 240 + ".gguf"]
    hub.files = {name: name.encode() for name in names}
    for name in names:
        program.output("pull", f"{REPO}:{name}")
    listed = models()["downloads"][0]["variants"]
    assert [variant["file"] for variant in listed] == names
    for variant in listed:
        assert models("remove", variant["id"]) == {"freed_bytes": len(variant["file"])}


def test_a_tag_that_only_resembles_a_model_removes_nothing(program, models, download):
    download(GGUFS[0])
    kept = download(GGUFS[1])
    models("remove", f"{REPO}:Q4_K_M")
    for tag in ("Q4_K_M", "K_M"):
        assert f"write {REPO}:UD-Q4_K_M" in program.error(1, "models", "remove", f"{REPO}:{tag}")
    assert kept.exists()


def test_a_blob_stays_while_another_file_links_to_it(models, hub, download):
    hub.files["m.BF16.gguf"] = hub.files["m-Q4_K_M.gguf"]
    gone, kept = download("m-Q4_K_M.gguf"), download("m.BF16.gguf")
    assert models("remove", f"{REPO}:Q4_K_M") == {"freed_bytes": 0}
    assert not gone.is_symlink()
    assert kept.read_bytes() == hub.files["m.BF16.gguf"]


def test_half_of_a_split_model_is_partial(models, hub, download):
    download(SPLIT[1])
    assert variants(models) == {"Q8_0": (len(hub.files[SPLIT[1]]), False)}
    assert not models()["downloads"][0]["complete"]


def test_blobs_that_repositories_share(models, hub, download, cache):
    name, xet_hash = "m.BF16.gguf", "ab" * 32
    size = len(hub.files[name])
    blob = download(name).resolve()
    other = cache / "models--maker--other" / "blobs" / blob.name
    other.parent.mkdir(parents=True)
    shared = {"xet_hash": xet_hash, "cache_dir": cache, "expected_size": size}
    assert _shared_blobs.publish_blob_to_shared_store(blob_path=str(blob), **shared)
    assert _shared_blobs.try_link_from_shared_store(blob_path=str(other), **shared)
    assert [repo["bytes"] for repo in models()["downloads"]] == [size, size]

    assert models("remove", f"{REPO}:BF16") == {"freed_bytes": 0}
    assert other.read_bytes() == hub.files[name]
    assert models("remove", "maker/other") == {"freed_bytes": size}
    assert scan(cache).size_on_disk == 0


def test_a_download_is_refused_while_it_runs_and_partial_once_killed(program, models, hub, cache):
    program.output("pull", f"{REPO}:Q4_K_M")
    name = "m.BF16.gguf"
    hub.faults[name] = [Fault(stall_after=500)]
    partial = cache / FOLDER / "blobs" / f"{blob_name(name, hub.files[name])}.incomplete"
    with subprocess.Popen([program.path, "pull", f"{REPO}:BF16"]) as pull:
        try:
            wait_until(lambda: partial.exists() and partial.stat().st_size == 500)
            assert "being downloaded" in program.error(1, "models", "remove", REPO)
        finally:
            pull.kill()
    assert variants(models)["BF16"] == (500, False)
    assert f"partial     {REPO}:BF16\n" in program.output("models")
    assert models("remove", f"{REPO}:BF16") == {"freed_bytes": 500}
    assert set(variants(models)) == {"Q4_K_M"}


def test_respects_huggingface_hubs_lock(program, download, cache):
    path = download("m.BF16.gguf")
    with (cache / ".locks" / FOLDER / f"{path.resolve().name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "being downloaded" in program.error(1, "models", "remove", REPO)
    assert path.exists()


@pytest.mark.parametrize(
    "id", ["", "..", "../hub", "a/..", "/tmp/x", "a/b/c", "a--b/c", "a/b:../c"]
)
def test_refuses_what_is_no_id(program, id):
    assert "not a hub id" in program.error(2, "models", "remove", id)


@pytest.mark.parametrize("part", ["", "blobs"])
def test_leaves_what_was_moved_to_another_disk(program, download, cache, tmp_path, part):
    path = download("m.BF16.gguf")
    (cache / FOLDER / part).symlink_to((cache / FOLDER / part).rename(tmp_path / "moved"))
    for id in (REPO, f"{REPO}:BF16"):
        assert "a link to" in program.error(1, "models", "remove", id)
    assert path.exists()


def test_a_running_server_keeps_its_model_and_state(
    program, models, hub, model, tmp_path, monkeypatch
):
    serve_model(hub, model)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with RealServer(program.path, REPO, tmp_path) as server:
        body = {"messages": [{"role": "user", "content": "Hello " * 50}], "max_tokens": 2}
        server.http.post("/v1/chat/completions", json=body).raise_for_status()
        assert f"process {server.process.pid} " in program.error(1, "models", "remove", REPO)
        for what in (REPO, "--all"):
            assert "a running Spillway" in program.error(1, "models", "clear", what)
    assert models()["downloads"][0]["complete"]
    (saved,) = models()["saved"]
    assert (saved["name"], saved["state_bytes"] > 0) == (REPO, True)
    models("remove", REPO)
    assert models()["saved"] == [saved]


def test_shows_and_clears_what_runs_saved(program, models, hub, model, cache_folder):
    serve_model(hub, model)
    program.output("chat", REPO, "--max-tokens", 2, "--private", stdin=b"Hello\n")
    assert not list(cache_folder.iterdir())
    for flags in ([], ["--reference"]):  # two folders of state
        program.output(
            "chat", model.name, "--max-tokens", 2, *flags, stdin=b"Hi\n", cwd=model.parent
        )
    program.output("run", REPO, "Hello", "--max-tokens", 2)
    folder = cache_folder / "spillway"
    (folder / "machine.json").write_text("{}")
    (folder / "state" / "notes.txt").write_text("not Spillway's")

    def size(pattern):
        return sum(path.stat().st_size for path in folder.glob(pattern))

    local, remote = models()["saved"]
    assert (local["name"], remote["name"]) == (str(model), REPO)
    assert local["state_bytes"] == size("state/*/*") > 0
    assert local["conversation_bytes"] == size("state/chat-*") > 0
    assert local["usage_bytes"] + remote["usage_bytes"] == size("usage/*")
    assert 0 <= time.time() - local["last_used"] < 3600
    assert str(model) in program.output("models")

    freed = sum(value for key, value in local.items() if key.endswith("_bytes"))
    cleared = program.output("models", "clear", f"./{model.name}/", "--json", cwd=model.parent)
    assert json.loads(cleared) == {"freed_bytes": freed}
    assert (models()["saved"], models()["rates_bytes"]) == ([remote], 2)
    assert models("clear", "--rates") == {"freed_bytes": 2}
    assert models("clear", "--all") == {"freed_bytes": remote["usage_bytes"]}
    assert list(files_in(folder)) == [folder / "state" / "notes.txt"]
    assert models()["downloads"][0]["complete"]


def test_state_without_a_name_goes_by_its_key(program, models, model, cache_folder):
    program.output("chat", model, "--max-tokens", 2, stdin=b"Hello\n")
    for name in (cache_folder / "spillway" / "names").iterdir():
        name.unlink()
    (state,) = (path for path in (cache_folder / "spillway" / "state").iterdir() if path.is_dir())
    assert state.name in [saved["name"] for saved in models()["saved"]]
    assert models("clear", state.name)["freed_bytes"] > 0
    assert not state.exists()
    assert (
        len(models()["saved"]) == 2
    )  # the conversation and the usage, which have keys of their own
