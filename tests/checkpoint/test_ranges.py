"""Large files download in bounded ranges, several at once, and a busy hub is given its time."""

import time
from email.utils import formatdate

import pytest

from checkpoint.mock_hub import Fault, MockHub
from checkpoint.test_hub import NEEDED, SHARD, SHARD_SIZE, Client, contents
from support.servers import wait_until

RANGE = 7000  # the last one is shorter
CONNECTIONS = 8


def header(index, skipped=0):
    return f"bytes={index * RANGE + skipped}-{min((index + 1) * RANGE, SHARD_SIZE) - 1}"


RANGES = [header(index) for index in range(SHARD_SIZE // RANGE + 1)]


@pytest.fixture
def hub():
    hub = MockHub()
    hub.files = dict(NEEDED)
    hub.largest_answer = RANGE
    yield hub
    hub.close()


@pytest.fixture
def client(build_dir, tmp_path, hub):
    client = Client(build_dir / "tests" / "hub_probe", tmp_path, hub.url)
    client.env["RANGE_BYTES"] = str(RANGE)
    return client


def partial_bytes(client):
    try:
        return sum(path.stat().st_size for path in client.repo.rglob("*.incomplete"))
    except FileNotFoundError:  # a range has just joined the blob
        return None


def assert_completes(client):
    assert contents(client.run("pull")) == NEEDED
    assert not list(client.repo.rglob("*.incomplete"))


def kill_while_a_range_stalls(client, hub, index):
    """The other connections go on until they are two ranges each ahead of it."""
    hub.faults[header(index)] = [Fault(stall_after=1000)]
    arrived = (index + 2 * CONNECTIONS - 1) * RANGE + 1000
    with client.start("pull") as process:
        try:
            wait_until(lambda: partial_bytes(client) == arrived == hub.bytes_sent(SHARD))
        finally:
            process.kill()


def test_each_range_is_asked_for_once(client, hub):
    assert_completes(client)
    assert sorted(hub.downloads(SHARD)) == sorted(RANGES)
    done = [int(line.split()[0]) for line in client.progress[3:]]  # after the index
    assert done == sorted(done)
    assert done[-1] == int(client.progress[-1].split()[1])


def test_ranges_are_under_way_together(client, hub):
    hub.faults[SHARD] = [Fault(stall_after=1)] * CONNECTIONS
    process = client.start("pull")
    wait_until(lambda: hub.bytes_sent(SHARD) == CONNECTIONS)
    assert sorted(hub.downloads(SHARD)) == sorted(RANGES[:CONNECTIONS])
    hub.release.set()
    assert contents(client.finish(process)) == NEEDED


def test_a_dropped_range_goes_on_from_its_last_byte(client, hub):
    hub.faults[header(5)] = [Fault(status=503), Fault(drop_after=1000)]
    assert_completes(client)
    assert header(5, skipped=1000) in hub.downloads(SHARD)
    assert hub.bytes_sent(SHARD) == SHARD_SIZE


def test_a_kill_loses_no_byte_of_any_range(client, hub):
    kill_while_a_range_stalls(client, hub, 3)
    assert not client.blob.exists()
    assert_completes(client)
    assert hub.bytes_sent(SHARD) == SHARD_SIZE


def test_a_damaged_range_from_an_earlier_run_means_a_fresh_start(client, hub):
    kill_while_a_range_stalls(client, hub, 0)
    client.blob.with_suffix(f".from-{2 * RANGE}.incomplete").write_bytes(bytes(RANGE))
    assert_completes(client)


def test_goes_on_from_a_partial_file_that_ends_in_mid_range(client, hub):
    client.blob.parent.mkdir(parents=True)
    client.blob.with_suffix(".incomplete").write_bytes(NEEDED[SHARD][: 10 * RANGE + 5])
    assert_completes(client)
    assert sorted(hub.downloads(SHARD)) == sorted(RANGES[10:])


def test_a_wrong_range_never_gets_a_name(client, hub):
    hub.faults[header(20)] = [Fault(content=bytes(SHARD_SIZE))]
    assert "hash" in client.error("pull")
    assert not client.blob.exists()
    assert_completes(client)


def test_a_refusal_ends_connections_that_stall_or_wait(client, hub):
    client.env["HF_HUB_DOWNLOAD_TIMEOUT"] = "600"
    hub.faults[header(0)] = [Fault(stall_after=1000)]
    hub.faults[header(1)] = [Fault(status=429, headers={"Retry-After": 600}, delay=1)]
    hub.faults[header(2)] = [Fault(status=404, delay=1.5)]
    assert "HTTP 404" in client.error("pull")


def test_a_server_without_ranges_sends_the_whole_file(client, hub):
    hub.honours_range, hub.largest_answer = False, None
    assert_completes(client)


@pytest.mark.parametrize(
    ("form", "name", "status"), [("date", "config.json", 429), ("seconds", header(4), 503)]
)
def test_waits_as_long_as_retry_after_says(client, hub, form, name, status):
    value = 1 if form == "seconds" else formatdate(time.time() + 4, usegmt=True)
    hub.faults[name] = [Fault(status=status, headers={"Retry-After": value})]
    assert_completes(client)
    times = [r.time for r in hub.requests if r.range == name or r.path.endswith(name)]
    assert times[-1] - times[0] >= 1


def test_every_connection_waits_when_one_is_told_to(client, hub):
    hub.faults[header(0)] = [Fault(status=429, headers={"Retry-After": 2})]
    hub.faults[SHARD] = [Fault(delay=1)] * (CONNECTIONS - 1)
    assert_completes(client)
    told = min(r.time for r in hub.requests if r.range == header(0))
    assert min(r.time for r in hub.requests if r.range in RANGES[CONNECTIONS:]) - told >= 2


def test_a_wait_of_hours_is_reported_and_not_cut_short(client, hub):
    hub.faults["config.json"] = [Fault(status=503, headers={"Retry-After": 7200})]
    assert "a wait of 120 minutes" in client.error("pull")
    assert len(hub.downloads("config.json")) == 1
