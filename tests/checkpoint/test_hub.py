"""The hub client against a mock hub, and against huggingface_hub on the same cache."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import huggingface_hub
import pytest

from checkpoint.mock_hub import REPO, Fault, MockHub, blob_name, self_signed

INDEX = "model.safetensors.index.json"
SHARD = "model-00002-of-00002.safetensors"
SHARD_SIZE = 300_000
NEEDED = {
    "config.json": b'{"model_type": "llama"}',
    "generation_config.json": b"{}",
    "special_tokens_map.json": b"{}",  # shares its blob with the last
    "tokenizer.json": b'{"model": {}}',
    "tokenizer_config.json": b"",
    "chat_template.jinja": b"{{ messages }}",
    "additional_chat_templates/tool_use.jinja": b"{{ tools }}",
    INDEX: json.dumps({"weight_map": {"a": "first #1?.safetensors", "b": SHARD}}).encode(),
    "first #1?.safetensors": random.Random(1).randbytes(1000),
    SHARD: random.Random(2).randbytes(SHARD_SIZE),
}
UNNEEDED = ["README.md", "pytorch_model.bin", "consolidated.safetensors", "onnx/config.json"]
GGUFS = [
    "m-Q4_K_M.gguf",
    "m-UD-Q4_K_M.gguf",
    "m-UD-Q4_K_XL.gguf",
    "m.BF16.gguf",
    "mmproj-F16.gguf",
    "Q8_0/m-Q8_0-00001-of-00002.gguf",
    "Q8_0/m-Q8_0-00002-of-00002.gguf",
]


def placeholders(names):
    return {name: name.encode() for name in names}


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


class Client:
    """Runs the probe in an empty home folder, with none of the user's settings."""

    def __init__(self, probe, home, endpoint):
        self.probe, self.home = probe, home
        self.cache = home / ".cache/huggingface/hub"
        self.repo = self.cache / "models--maker--model"
        self.blob = self.repo / "blobs" / blob_name(SHARD, NEEDED[SHARD])
        self.env = {"HOME": str(home), "HF_ENDPOINT": endpoint}

    def start(self, command, model=REPO):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([self.probe, command, model], env=self.env, cwd=self.home, **pipes)

    def finish(self, process):
        output, self.warnings = process.communicate(timeout=120)
        assert process.returncode == 0, self.warnings
        *self.progress, path = output.splitlines()
        return Path(path)

    def run(self, command, model=REPO):
        return self.finish(self.start(command, model))

    def error(self, command, model=REPO):
        process = self.start(command, model)
        lines = process.communicate(timeout=120)[1].splitlines()
        errors = [line for line in lines if "[warning]" not in line]
        assert (process.returncode, len(errors)) == (1, 1), lines
        return errors[0]

    def start_until_shard_has(self, size):
        process = self.start("pull")
        for line in process.stdout:
            done, total, _ = line.split(" ", 2)
            if int(total) - int(done) == SHARD_SIZE - size:  # the shard comes last
                return process
        raise AssertionError(process.stderr.read())


@pytest.fixture
def hub():
    hub = MockHub()
    hub.files = NEEDED | placeholders(UNNEEDED)
    yield hub
    hub.close()


@pytest.fixture
def client(build_dir, tmp_path, hub):
    return Client(build_dir / "tests" / "hub_probe", tmp_path, hub.url + "/")


def official_download(client, hub, **options):
    return Path(
        huggingface_hub.snapshot_download(
            REPO, cache_dir=client.cache, endpoint=hub.url, token=False, **options
        )
    )


def test_downloads_only_what_is_needed_and_only_once(client, hub):
    snapshot = client.run("resolve")
    assert snapshot == client.repo / "snapshots" / hub.commit
    assert contents(snapshot) == NEEDED
    done, total, _ = client.progress[-1].split(" ", 2)
    assert int(done) == int(total) > SHARD_SIZE

    hub.requests.clear()
    assert client.run("resolve") == snapshot
    assert hub.requests == []


def test_pull_follows_the_hub_and_keeps_unchanged_files(client, hub):
    old = client.run("pull")
    hub.files["config.json"] = b'{"new": true}'
    assert client.run("resolve") == old
    new = client.run("pull")
    assert contents(new) == NEEDED | {"config.json": b'{"new": true}'}
    assert client.run("resolve") == new != old
    assert hub.downloads(SHARD) == [None]


def test_huggingface_hub_reads_our_cache(client, hub):
    snapshot = client.run("pull")
    found = huggingface_hub.try_to_load_from_cache(REPO, SHARD, cache_dir=client.cache)
    assert found == str(snapshot / SHARD)
    assert huggingface_hub.scan_cache_dir(client.cache).warnings == []
    assert official_download(client, hub) == snapshot
    assert contents(snapshot) == hub.files
    assert hub.downloads(SHARD) == [None]


@pytest.mark.parametrize("has_listing", [True, False])
def test_we_read_huggingface_hubs_cache(client, hub, has_listing):
    snapshot = official_download(client, hub)
    if not has_listing:
        shutil.rmtree(client.repo / "trees")
    hub.requests.clear()
    assert client.run("resolve") == snapshot
    assert hub.requests == []
    assert client.run("verify") == snapshot
    assert hub.downloads(SHARD) == []


@pytest.mark.parametrize(
    ("absent", "has_listing"),
    [("chat_template.jinja", True), (SHARD, True), (SHARD, False), ("tokenizer.json", False)],
)
def test_completes_a_partial_snapshot(client, hub, absent, has_listing):
    snapshot = official_download(client, hub, ignore_patterns=absent)
    if not has_listing:
        shutil.rmtree(client.repo / "trees")
    assert contents(client.run("resolve")) == hub.files
    assert (snapshot / absent).is_symlink()


@pytest.mark.parametrize(
    ("tag", "names"),
    [
        ("q4_k_m", ["m-Q4_K_M.gguf"]),
        ("UD-Q4_K_M", ["m-UD-Q4_K_M.gguf"]),
        ("Q4_K_XL", ["m-UD-Q4_K_XL.gguf"]),
        ("m.BF16.gguf", ["m.BF16.gguf"]),
        ("Q8_0", GGUFS[-2:]),
    ],
)
def test_chooses_a_quantisation(client, hub, tag, names):
    hub.files |= placeholders(GGUFS)
    snapshot = client.repo / "snapshots" / hub.commit
    assert client.run("resolve", f"{REPO}:{tag}") == snapshot / names[0]
    assert contents(snapshot) == placeholders(names)


def test_a_new_revision_keeps_other_quantisations_usable(client, hub):
    hub.files = placeholders(GGUFS)
    client.run("pull", f"{REPO}:Q8_0")
    hub.files["README.md"] = b"new"
    client.run("pull", f"{REPO}:BF16")
    hub.close()
    assert client.run("resolve", f"{REPO}:Q8_0").is_file()


def test_says_why_there_is_no_model_to_choose(client, hub):
    del hub.files[SHARD]
    assert f"lacks {SHARD}" in client.error("pull")
    hub.files = placeholders(["config.json", "pytorch_model.bin"])
    assert "no safetensors or GGUF model" in client.error("pull")
    hub.files = placeholders(GGUFS[:-1])
    assert "several GGUF models" in client.error("pull", f"{REPO}:m")
    assert "lacks Q8_0/m-Q8_0-00002-of-00002.gguf" in client.error("pull", f"{REPO}:Q8_0")
    for tag in ("F16", "Q4_K"):
        assert f"has no {tag};" in client.error("pull", f"{REPO}:{tag}")


def test_local_paths_never_reach_the_hub(client, hub):
    (client.home / "models/here").mkdir(parents=True)
    assert client.run("resolve", "models/here") == Path("models/here")
    for typo in ("models/hree", "./a/b", "/made/up", "a/b/c", "model", "other/m.gguf", "../x"):
        assert f"{typo}: No such file or directory; check the path" in client.error("resolve", typo)
    assert "not a hub id" in client.error("pull", "../x")
    assert hub.requests == []
    assert "neither a local path nor cached" in client.error("resolve", "modles/here")


@pytest.mark.parametrize(
    ("status", "remedy"),
    [
        (401, "set HF_TOKEN"),
        (403, "accept the terms"),
        (404, "spelling"),
        (429, "set HF_TOKEN"),
        (503, "again later"),
    ],
)
def test_explains_refusals(client, hub, status, remedy):
    hub.faults["config.json"] = [Fault(status=status)] * 10
    of_a_file = client.error("pull")
    hub.status = status
    for error in (of_a_file, client.error("pull")):
        assert f"HTTP {status}" in error
        assert remedy in error


def test_explains_a_gated_listing(client, hub):
    hub.edits[SHARD] = {"lfs": {"oid": "*" * 64}}
    assert "gated" in client.error("pull")


def test_explains_an_endpoint_that_is_no_hub(client, hub):
    hub.edits[SHARD] = {"size": "large"}
    assert "check HF_ENDPOINT" in client.error("pull")


def test_resumes_after_dropped_connections(client, hub):
    hub.faults[SHARD] = [*[Fault(drop_after=1000)] * 6, Fault(status=503)]
    assert contents(client.run("pull")) == NEEDED
    assert hub.downloads(SHARD) == [None, *(f"bytes={n}000-" for n in (1, 2, 3, 4, 5, 6, 6))]


@pytest.mark.parametrize("status", [403, 503])
def test_outlasts_a_file_server_that_fails_for_a_while(client, hub, status):
    hub.faults[SHARD] = [Fault(status=status)] * 9
    assert contents(client.run("pull")) == NEEDED


def test_waits_until_the_rate_limit_is_renewed(client, hub):
    hub.faults["config.json"] = [Fault(status=429, headers={"RateLimit": '"resolvers";r=0;t=1'})]
    assert contents(client.run("pull")) == NEEDED
    refused, served = (r.time for r in hub.requests if r.path.endswith("/config.json"))
    assert served - refused >= 1


def test_resumes_after_a_stall(client, hub):
    client.env["HF_HUB_DOWNLOAD_TIMEOUT"] = "1"
    hub.faults[SHARD] = [Fault(stall_after=1)]
    assert contents(client.run("pull")) == NEEDED
    assert hub.downloads(SHARD)[-1] == "bytes=1-"


@pytest.mark.parametrize("honours_range", [True, False])
def test_resumes_after_a_kill(client, hub, honours_range):
    hub.honours_range = honours_range
    hub.faults[SHARD] = [Fault(stall_after=100_000)]
    with client.start_until_shard_has(100_000) as process:
        process.kill()
    assert not (client.repo / "snapshots").exists()
    assert not client.blob.exists()

    assert contents(client.run("resolve")) == NEEDED
    assert hub.downloads(SHARD) == [None, "bytes=100000-"]


@pytest.mark.parametrize("size", [1000, SHARD_SIZE, SHARD_SIZE + 1])
def test_starts_again_from_a_damaged_partial_file(client, size):
    client.blob.parent.mkdir(parents=True)
    client.blob.with_suffix(".incomplete").write_bytes(bytes(size))
    assert contents(client.run("pull")) == NEEDED


def test_concurrent_pulls_share_one_download(client, hub):
    hub.faults[SHARD] = [Fault(stall_after=1000)]
    first = client.start_until_shard_has(1000)
    second = client.start_until_shard_has(1000)
    hub.release.set()
    assert client.finish(first) == client.finish(second)
    assert contents(client.run("resolve")) == NEEDED
    assert hub.downloads(SHARD) == [None]


@pytest.mark.parametrize("name", [SHARD, "config.json"])
@pytest.mark.parametrize(("extra", "cause"), [(0, "hash"), (1, "not asked for")])
def test_wrong_content_never_gets_a_name(client, hub, name, extra, cause):
    hub.faults[name] = [Fault(content=bytes(len(NEEDED[name]) + extra))]
    assert cause in client.error("pull")
    assert not (client.repo / "blobs" / blob_name(name, NEEDED[name])).exists()
    assert not (client.repo / "refs").exists()
    assert contents(client.run("pull")) == NEEDED


def test_a_failed_update_leaves_the_old_model(client, hub):
    old = client.run("pull")
    hub.files[SHARD] = b"new weights"
    hub.faults[SHARD] = [Fault(status=404)]
    client.error("pull")
    assert client.run("resolve") == old
    assert contents(old) == NEEDED


@pytest.mark.parametrize("name", [SHARD, INDEX])
def test_verify_replaces_a_damaged_file(client, hub, name):
    snapshot = client.run("pull")
    (snapshot / name).write_bytes(bytes(len(NEEDED[name])))
    assert contents(client.run("verify")) == NEEDED
    assert f"{name}: damaged" in client.warnings
    assert len(hub.downloads("config.json")) == 1
    assert client.progress[0].endswith(" Verifying")
    assert f"{len(NEEDED[name])} {len(NEEDED[name])} Downloading" in client.progress


def test_a_shortened_file_is_replaced_without_verify(client):
    client.run("pull")
    client.blob.write_bytes(b"short")
    assert contents(client.run("resolve")) == NEEDED


@pytest.mark.parametrize("by_choice", [True, False])
def test_offline(client, hub, by_choice):
    snapshot = client.run("pull")
    hub.requests.clear()
    if by_choice:
        client.env["HF_HUB_OFFLINE"] = "true"
    else:
        hub.close()
    assert client.run("verify") == snapshot
    assert "may be out of date" in client.warnings

    client.blob.write_bytes(bytes(SHARD_SIZE))
    for command in ("verify", "pull", "resolve"):
        assert ("HF_HUB_OFFLINE" if by_choice else "check the network") in client.error(command)
    assert hub.requests == []


def test_checks_free_space_before_starting(client, hub):
    hub.edits[SHARD] = {"size": 2**55}
    assert "make room, or set HF_HOME" in client.error("pull")
    assert hub.downloads(SHARD) == hub.downloads("config.json") == []


def test_explains_a_cache_that_cannot_be_written(client):
    (client.home / ".cache").touch()
    assert "cannot update the cache" in client.error("pull")


@pytest.mark.parametrize("source", ["variable", "file"])
def test_only_the_hub_sees_the_token(client, hub, source):
    client.cache.mkdir(parents=True)
    if source == "variable":
        client.env["HF_TOKEN"] = "hf_madeup"
        (client.cache.parent / "token").write_text("hf_overridden")
    else:
        (client.cache.parent / "token").write_bytes(b"\xef\xbb\xbfhf_madeup\r\n")
    hub.pages_on_cdn = True
    client.run("pull")
    seen = {(request.server, request.authorization) for request in hub.requests}
    assert seen == {("hub", "Bearer hf_madeup"), ("cdn", None)}


@pytest.mark.parametrize(
    "edit",
    [
        {"path": "../../../m.gguf"},
        {"path": "a/../../../../m.gguf"},
        {"path": "HOME/m.gguf"},
        {"path": "m\n.gguf"},
        {"lfs": {"oid": "../../" + "a" * 58}},
        {"lfs": None, "oid": "../../" + "a" * 34},
        {"size": -1},
    ],
    ids=str,
)
def test_refuses_entries_that_would_leave_the_cache(client, hub, edit):
    hub.files = placeholders(["m.gguf"])
    hub.edits["m.gguf"] = json.loads(json.dumps(edit).replace("HOME", str(client.home)))
    assert "unsafe" in client.error("pull")
    assert list(client.home.iterdir()) == []


def test_refuses_a_revision_or_shard_that_would_leave_the_cache(client, hub):
    hub.files[INDEX] = b'{"weight_map": {"a": "../../a.safetensors"}}'
    assert "outside the model's folder" in client.error("pull")
    hub.revision = "../../" + "a" * 34
    assert "unsafe" in client.error("pull")


def test_each_variable_moves_the_cache(client):
    for variable, cache in [
        ("XDG_CACHE_HOME", "huggingface/hub"),
        ("HF_HOME", "hub"),
        ("HF_HUB_CACHE", ""),
    ]:
        client.env[variable] = f"~/{variable}"
        assert client.run("pull").parents[2] == client.home / variable / cache


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "CURL_CA_BUNDLE"])
def test_trusts_the_named_certificates(client, tmp_path, variable):
    tls, certificate = self_signed(tmp_path)
    hub = MockHub(tls)
    try:
        hub.files = NEEDED
        client.env["HF_ENDPOINT"] = hub.url
        assert "set SSL_CERT_FILE" in client.error("pull")
        client.env[variable] = str(certificate)
        assert contents(client.run("pull")) == NEEDED
    finally:
        hub.close()
