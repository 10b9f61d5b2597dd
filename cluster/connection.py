"""Joining a Ray cluster, or starting a private one that listens on loopback and calls nothing outside."""

import logging
import os
import shutil
import site
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

# Read when Ray is imported. Under `uv run`, Ray would otherwise upload the working folder, scans included.
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")

import ray
import ray.cloudpickle
import ray.util.client
from ray._private import ray_constants
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.utils import read_ray_address

from segsweep.cluster.shipping import KEEP_HEAP, runtime_environment
from segsweep.core.errors import InputError
from segsweep.core.locations import CACHE_ROOT
from segsweep.core.registry import PLUGIN_PREFIX

QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
TOKEN_REMEDY = "Copy ~/.ray/auth_token from the head, or set RAY_AUTH_TOKEN."
_OPTIONS: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
# A head forks a server for each ray:// client while gRPC's threads run, and now and then that fork dies.
_CLIENT_SERVER_DIED, _CLIENT_ATTEMPTS = "Starting Ray client server failed", 5


def _answers(address: str) -> bool:
    host, _, port = address.removeprefix("ray://").rpartition(":")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), timeout=5):
            return True
    except (OSError, ValueError):
        return False


def find_cluster(address: str | None) -> str | None:
    """The cluster to join: `address`, else RAY_ADDRESS, else a head started on this machine, else none."""
    address = address or os.environ.get("RAY_ADDRESS")
    if address == "local":
        return None
    if address in (None, "", "auto"):
        started: str | None = read_ray_address()
        if started and _answers(started):
            return started
        if address:
            raise InputError("no Ray head runs on this machine. Run `ray start --head`, or drop the address.")
        return None
    assert address
    if address.startswith("http"):
        raise InputError(f"{address} is a Jobs address. Use `segsweep submit`, or give the head as HOST:6379.")
    if not _answers(address):
        raise InputError(f"no Ray head answers at {address}. Give HOST:PORT of a running head, or drop the address.")
    return address


@contextmanager
def private_environment() -> Iterator[None]:
    """The settings under which Ray processes stay on this machine.

    Ray asks cloud metadata addresses where it runs, even with statistics off, unless its home folder holds
    ray_bootstrap_config.yaml. So it gets a home of its own, with a copy of the user's token.
    """
    with tempfile.TemporaryDirectory(prefix="segsweep-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        ensure_token_if_auth_enabled()
        if (token := Path.home() / ".ray/auth_token").exists():
            Path(home, ".ray").mkdir(mode=0o700)
            shutil.copy(token, Path(home, ".ray"))
        kept = {
            "SEGSWEEP_HOME": str(Path.home()),
            "SEGSWEEP_CACHE": str(CACHE_ROOT),
            "PYTHONUSERBASE": site.getuserbase(),
        }
        with _on_loopback(), mock.patch.dict(os.environ, {**QUIET, **KEEP_HEAP, **kept, "HOME": home}):
            yield


@contextmanager
def _on_loopback() -> Iterator[None]:
    # The constant too: Ray read the variable when it was imported.
    with mock.patch.dict(os.environ, LOOPBACK), mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        yield


def restore_home() -> None:
    """Give a private Ray's process the user's home folder back, for their paths and plug-ins."""
    if home := os.environ.get("SEGSWEEP_HOME"):
        os.environ["HOME"] = home


@contextmanager
def connect(address: str | None, cpus: int | None) -> Iterator[str]:
    """Be connected to Ray. Yields a phrase that says to which."""
    for name, module in list(sys.modules.items()):
        if name.startswith(PLUGIN_PREFIX):
            ray.cloudpickle.register_pickle_by_value(module)  # workers cannot import a user's file
    if ray.is_initialized():
        yield "Using the Ray that this program is connected to"
        return
    with ExitStack() as stack:
        if found := find_cluster(address):
            if found.removeprefix("ray://").startswith(("127.", "localhost:")):
                stack.enter_context(_on_loopback())
            stack.callback(ray.shutdown)
            in_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ  # which has brought the code already
            _join(found, None if in_job else stack.enter_context(runtime_environment()))
            yield f"Joined the Ray cluster at {found}"
        else:
            stack.enter_context(private_environment())
            stack.callback(ray.shutdown)
            ray.init(address="local", num_cpus=cpus, include_dashboard=False, **_OPTIONS)
            restore_home()
            yield "Started a private Ray on this machine"


def _join(address: str, environment: dict[str, Any] | None) -> None:
    for attempts_left in reversed(range(_CLIENT_ATTEMPTS)):
        try:
            ray.init(address=address, runtime_env=environment, **_OPTIONS)
            return
        except (ray.exceptions.AuthenticationError, ConnectionError, RuntimeError) as error:
            if attempts_left and _CLIENT_SERVER_DIED in str(error):
                ray.shutdown()
                continue
            if "token" in str(error).lower():
                raise InputError(f"the Ray cluster at {address} did not accept our token. {TOKEN_REMEDY}") from None
            remedy = "Use the cluster's versions of Ray and Python here, or `segsweep submit`"
            raise InputError(
                f"cannot join the Ray cluster at {address}: {' '.join(str(error).split())} {remedy}."
            ) from error


def own_node() -> str | None:
    """None for a Ray client, which is on no node."""
    return None if ray.util.client.ray.is_connected() else str(ray.get_runtime_context().get_node_id())


def live_nodes() -> dict[str, int]:
    """The CPU count of each node that has any."""
    nodes = (node for node in ray.nodes() if node["Alive"])
    return {node["NodeID"]: int(cpus) for node in nodes if (cpus := node["Resources"].get("CPU", 0)) >= 1}
