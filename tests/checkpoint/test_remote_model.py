"""Reading a model on the hub by ranges, without downloading it."""

import json
import random
import struct

import pytest

from checkpoint.mock_hub import Fault, MockHub
from checkpoint.test_hub import INDEX, Client

SHARDS = [f"model-{n:05}-of-00012.safetensors" for n in range(1, 13)]
LAST = SHARDS[-1]


def safetensors(name, size=35_000):
    header = json.dumps({name: {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}})
    return struct.pack("<Q", len(header)) + header.encode() + random.Random(name).randbytes(size)


@pytest.fixture
def hub():
    hub = MockHub()
    hub.files = {name: safetensors(name) for name in SHARDS}
    hub.files[INDEX] = json.dumps({"weight_map": {name: name for name in SHARDS}}).encode()
    hub.files |= {"config.json": b"{}", "tokenizer.json": b"{}", "README.md": b""}
    yield hub
    hub.close()


@pytest.fixture
def client(build_dir, tmp_path, hub):
    client = Client(build_dir / "tests" / "hub_probe", tmp_path, hub.url)
    (tmp_path / "tmp").mkdir()
    client.env["TMPDIR"] = str(tmp_path / "tmp")
    yield client
    assert list((tmp_path / "tmp").iterdir()) == []
    assert not client.cache.exists()


def copies_are_true(client, hub):
    return all((client.home / name).read_bytes() == hub.files[name] for name in SHARDS)


def test_reads_the_listed_revision_over_few_connections(client, hub):
    hub.files[LAST] = safetensors(LAST, 1_000_000)
    client.run("fetch")
    assert copies_are_true(client, hub)
    ranges = [request for request in hub.requests if request.server == "cdn"]
    assert all(f"/resolve/{hub.commit}/" in request.path for request in ranges)
    assert len({request.port for request in ranges}) <= len(SHARDS) < len(ranges) / 10


def test_the_skeleton_cannot_be_taken_for_a_model(client):
    client.run("fetch")
    assert sorted(client.progress) == ["config.json", INDEX, "tokenizer.json"]


def test_resumes_in_mid_range(client, hub):
    hub.faults[LAST] = [Fault(), *[Fault(drop_after=1000)] * 6, Fault(status=503)]
    client.run("fetch")
    assert copies_are_true(client, hub)
    resumed = [f"bytes={n * 1000}-9999" for n in (0, 1, 2, 3, 4, 5, 6, 6)]
    assert hub.downloads(LAST)[1:9] == resumed


@pytest.mark.parametrize("good_answers", [0, 1])
def test_gives_up_when_nothing_arrives(client, hub, good_answers):
    hub.faults[LAST] = [*[Fault()] * good_answers, *[Fault(status=503)] * 10]
    assert client.error("fetch").startswith(f"maker/model/{LAST}: the hub is busy")
    assert len(hub.downloads(LAST)) == good_answers + 10


def test_refuses_a_server_that_ignores_ranges(client, hub):
    hub.honours_range = False
    assert "does not serve parts of files" in client.error("fetch")


def test_only_the_hub_sees_the_token(client, hub):
    client.env["HF_TOKEN"] = "hf_madeup"
    client.run("fetch")
    seen = {(request.server, request.authorization) for request in hub.requests}
    assert seen == {("hub", "Bearer hf_madeup"), ("cdn", None)}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "cut short"),
        (safetensors(LAST)[:-1], "cut short"),
        (struct.pack("<Q", 2**64 - 1), "damaged header"),
        (struct.pack("<Q", 5) + b"[1,2]", "damaged header"),
    ],
    ids=["empty", "short", "endless", "no-table"],
)
def test_a_damaged_file_has_its_name_on_the_hub(client, hub, content, cause):
    hub.files[LAST] = content
    assert client.error("fetch").startswith(f"maker/model/{LAST}: {cause}")


def test_small_files_are_hashed_and_bounded(client, hub):
    hub.faults["config.json"] = hub.faults["tokenizer.json"] = [Fault(content=b"[]")]
    assert "hash" in client.error("fetch")
    hub.padded["tokenizer.json"] = 2**40
    assert "larger than the limit" in client.error("fetch")


def test_explains_a_temporary_folder_that_is_missing(client):
    client.env["TMPDIR"] += "/absent"
    assert "set TMPDIR" in client.error("fetch")
