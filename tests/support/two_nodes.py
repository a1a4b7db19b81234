"""Runs the command on two Ray nodes of one core each, and kills the second once both are at work."""

import os
import socket
import sys
from pathlib import Path

from ray.cluster_utils import Cluster

from tests.support.runs import count_lines, finish, start, wait_until

if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == [], "not isolated"
    node = {"num_cpus": 1, "object_store_memory": 100 * 2**20}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    second = cluster.add_node(**node)
    os.environ["RAY_ADDRESS"] = cluster.address
    process, log = start(*sys.argv[1:]), Path("log.txt")

    def workers_seen():
        return {line.split()[0] for line in log.read_text().splitlines()} if count_lines(log) else set()

    wait_until(lambda: len(workers_seen()) == 2 or process.poll() is not None)
    cluster.remove_node(second, allow_graceful=False)
    assert process.poll() is None, process.communicate()
    finish(process)
    cluster.shutdown()
