"""Real clusters on loopback, and an S3 server."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from ray.cluster_utils import Cluster
from support import free_port, is_listening, wait_for

# A dead or silent node is then noticed in seconds, not in a minute.
WATCHFUL = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 1000,
    "health_check_timeout_ms": 2000,
    "health_check_failure_threshold": 4,
}
SMALL = {"object_store_memory": 200 * 2**20}


@contextmanager
def cluster_of(*cpus, watchful=True):
    """The first count is the head's."""
    head = {"num_cpus": cpus[0], "include_dashboard": False, "_system_config": WATCHFUL if watchful else {}, **SMALL}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        for count in cpus[1:]:
            cluster.add_node(num_cpus=count, **SMALL)
        yield cluster
    finally:
        families = [process for node in cluster.list_all_nodes() for process in processes_of(node)]
        with suppress(Exception):
            cluster.shutdown()
        signal_all(families, "kill")


def processes_of(node):
    found = []
    for info in (info for infos in node.all_processes.values() for info in infos):
        with suppress(psutil.NoSuchProcess):
            found += [root := psutil.Process(info.process.pid), *root.children(recursive=True)]
    return found


def titled(processes, title):
    found = []
    for process in processes:
        with suppress(psutil.Error):
            found += [process] * (title in " ".join(process.cmdline()))
    return found


def signal_all(processes, action):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            getattr(process, action)()


@contextmanager
def s3_server():
    """Yields the variables that point S3 clients at it."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: is_listening(port))
        keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_DEFAULT_REGION": "us-east-1"}
        yield {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", **keys}
    finally:
        server.kill()


@contextmanager
def started_head(home, *options, **variables):
    """`ray start --head` in a home of its own. Yields the environment for its clients, and its Jobs address."""
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "HOME": str(home), "PATH": path, **variables}
    environment.pop("XDG_DATA_HOME", None)
    subprocess.run(["ray", "get-auth-token", "--generate"], env=environment, check=True, capture_output=True)
    port, address = free_port(), f"http://127.0.0.1:{free_port()}"
    ports = [
        "--port",
        port,
        "--dashboard-port",
        address.rpartition(":")[2],
        "--dashboard-agent-listen-port",
        free_port(),
    ]
    command = ["ray", "start", "--head", "--block", "--num-cpus", 2, *ports, *options]
    head = psutil.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    noted = Path(environment["RAY_TMPDIR"], "ray/ray_current_cluster")
    try:
        wait_for(noted.exists)
        yield environment, address
    finally:
        with suppress(psutil.NoSuchProcess):
            signal_all([*head.children(recursive=True), head], "kill")
        noted.unlink(missing_ok=True)
