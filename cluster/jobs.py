"""A cluster's head, through Ray's Jobs API."""

import json
import logging
import os
import shutil
import socket
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock
from urllib.parse import urlsplit

from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from segsweep.cluster import errand
from segsweep.cluster.connection import TOKEN_REMEDY
from segsweep.cluster.shipping import runtime_environment
from segsweep.core.errors import InputError

LOCAL_HEAD = "http://127.0.0.1:8265"
_ANSWER_SECONDS, _ERRAND_SECONDS = 60, 300
_STATES = {
    "PENDING": "starting",
    "RUNNING": "running",
    "STOPPED": "cancelled",
    "SUCCEEDED": "finished",
    "FAILED": "failed",
}


class Job(NamedTuple):
    id: str
    state: str
    out: str  # where the cluster keeps its results
    started: float

    @property
    def active(self) -> bool:
        return self.state in ("starting", "running")


def _checked(address: str | None) -> str:
    """The address, else the one in Ray's variables, else this machine's."""
    known = (os.environ.get(name, "") for name in ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS"))
    address = address or next((value for value in known if value.startswith("http")), LOCAL_HEAD)
    try:
        url = urlsplit(address)
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError
        socket.create_connection((url.hostname, url.port or socket.getservbyname(url.scheme)), timeout=5).close()
    except ValueError:
        raise InputError(f"{address} is no Jobs address. Give the head's as in http://HOST:8265.") from None
    except OSError:
        raise InputError(
            f"no Ray head answers at {address}. Start one with `ray start --head`, or reach a remote one through "
            "`ssh -L 8265:127.0.0.1:8265 HEAD`."
        ) from None
    return address.rstrip("/")


class _Client(JobSubmissionClient):
    """Ray's own would wait for ever on a head that accepts a connection and then stays silent."""

    def _do_request(self, *arguments: Any, **options: Any) -> Any:
        # A head answers an upload only once it has stored it.
        patience = _ERRAND_SECONDS if options.get("data") else _ANSWER_SECONDS
        return super()._do_request(*arguments, **{"timeout": patience, **options})


class Head:
    def __init__(self, address: str | None) -> None:
        self.address = _checked(address)
        for name in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
            logging.getLogger(name).setLevel(logging.ERROR)
        # Ray lets its variables win over the address that it is given.
        with self._calling(InputError), mock.patch.dict(os.environ, RAY_API_SERVER_ADDRESS=self.address):
            self._client: Any = _Client(self.address)
            self._client.list_jobs()

    @contextmanager
    def _calling(self, kind: type[Exception] = ConnectionError) -> Iterator[None]:
        try:
            yield
        except AuthenticationError:
            raise InputError(f"the head at {self.address} did not accept our token. {TOKEN_REMEDY}") from None
        except (OSError, RuntimeError, ValueError, KeyError) as error:  # the last from a server that is not Ray
            raise kind(
                f"the Jobs API at {self.address} failed ({str(error)[:300]}). Check that the head runs."
            ) from error

    def jobs(self) -> list[Job]:
        """Our sweeps, oldest first."""
        with self._calling():
            ours = [job for job in self._client.list_jobs() if "segsweep_out" in (job.metadata or {})]
        found = (
            Job(job.submission_id, _STATES[job.status], job.metadata["segsweep_out"], job.start_time / 1000)
            for job in ours
        )
        return sorted(found, key=lambda job: job.started)

    def submit(self, name: str, module: str, folder: Path, out: str) -> str:
        """Run `python -m module` on the head with our code, in a copy of `folder`."""
        with self._calling(), runtime_environment() as environment:
            environment["env_vars"]["RAY_JOB_STOP_WAIT_TIME_S"] = "20"
            return str(
                self._client.submit_job(
                    entrypoint=f"python -u -m {module}",
                    submission_id=f"{name}-{uuid.uuid4().hex[:6]}",
                    runtime_env={**environment, "working_dir": str(folder)},
                    metadata={"segsweep_out": out},
                )
            )

    def logs(self, job: str) -> str:
        with self._calling():
            return str(self._client.get_job_logs(job))

    def cancel(self, job: str) -> None:
        with self._calling():
            self._client.stop_job(job)
            self._wait(job)

    def _wait(self, job: str) -> None:
        deadline = time.monotonic() + _ERRAND_SECONDS
        while not self._client.get_job_status(job).is_terminal():
            if time.monotonic() > deadline:
                raise RuntimeError(f"the job {job} has not ended in {_ERRAND_SECONDS} s")
            time.sleep(0.1)

    def ask(self, name: str, payload: Mapping[str, bytes] = {}, **arguments: Any) -> Any:
        """The answer of one of `errand`'s functions. A payload stays under Ray's limit of 100 MiB."""
        # A clean folder, because Ray leaves out whatever a .gitignore names.
        with tempfile.TemporaryDirectory(prefix="segsweep-") as scratch, self._calling():
            shutil.copy(errand.__file__, scratch)
            Path(scratch, "request.json").write_text(json.dumps({"errand": name, "arguments": arguments}))
            for file, data in payload.items():
                (path := Path(scratch, "payload", file)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
            job = errand.PREFIX + uuid.uuid4().hex
            self._client.submit_job(
                entrypoint="python errand.py", submission_id=job, runtime_env={"working_dir": scratch}
            )
            self._wait(job)
            said = self._client.get_job_logs(job) or self._client.get_job_info(job).message or ""
            self._client.delete_job(job)
        if errand.ANSWER not in said:
            cause = said.strip().rpartition("\n")[2] or "it gave no reason"
            raise ConnectionError(
                f"the head could not run a job: {cause}. It needs free disk, and Ray started "
                "from an activated Python 3.11+ environment."
            )
        return json.loads(said.partition(errand.ANSWER)[2].partition("\n")[0])
