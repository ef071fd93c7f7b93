"""The example for Ray, on two nodes of this machine. It runs only where Ray is installed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.batches import documents, write_lines
from support.servers import wait_until

EXAMPLE = Path(__file__).parents[2] / "examples" / "ray_batch.py"


def test_a_node_is_lost_on_the_way(spillway, batch, model, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # Keeps every node on the loopback address.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    # Without this file, Ray asks three clouds' metadata services where it is, statistics or not.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", spillway.environment["XDG_CACHE_HOME"])
    clusters = pytest.importorskip("ray.cluster_utils")
    source, out = write_lines(tmp_path / "in.jsonl", documents(2001, 200)), tmp_path / "merged"
    batch(source, labels="yes,no")

    node = {
        "resources": {"spillway": 1},
        "num_cpus": 1,
        "object_store_memory": 80 * 2**20,
        "node_ip_address": "127.0.0.1",
        "include_dashboard": False,
    }
    cluster = clusters.Cluster(initialize_head=True, head_node_args=node)
    try:
        doomed = cluster.add_node(**node)
        command = spillway.command("batch", model, source, labels="yes,no", threads=1)
        environment = os.environ | {"RAY_ADDRESS": cluster.address}
        with subprocess.Popen(
            [sys.executable, EXAMPLE, "4", out, *command], env=environment
        ) as job:

            def lines_so_far():
                return [len(part.read_bytes().splitlines()) for part in tmp_path.glob("*-of-4")]

            wait_until(lambda: sum(0 < lines < 500 for lines in lines_so_far()) == 2)
            cluster.remove_node(doomed, allow_graceful=False)
        assert job.returncode == 0
    finally:
        cluster.shutdown()
    assert out.read_bytes() == batch.out.read_bytes()
