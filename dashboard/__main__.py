"""Serving the pages on loopback, with every call to the outside switched off."""

import os
import socket
import sys
from pathlib import Path
from unittest import mock

from segsweep.core.locations import in_bucket

ROOT_VARIABLE = "SEGSWEEP_DASHBOARD_ROOT"
OPTIONS = (
    "--server.allowedHosts=127.0.0.1",  # a web page elsewhere could otherwise reach us by renaming its host
    "--server.allowedHosts=localhost",
    "--server.headless=true",
    "--server.fileWatcherType=none",
    "--server.maxUploadSize=1024",
    "--browser.gatherUsageStats=false",
    "--client.toolbarMode=minimal",
    "--client.showErrorLinks=false",
    "--runner.magicEnabled=false",
    "--theme.base=light",
    "--theme.primaryColor=#0072B2",
)


def _refusal(root: str, host: str, port: int) -> str | None:
    if not (in_bucket(root) or Path(root).is_dir()):
        return f"{root} is not a folder. Name a result folder, or a folder for new ones."
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return f"port {port} on {host} is taken. Choose another with --port."
    return None


def serve(root: str, host: str, port: int) -> None:
    if refusal := _refusal(root, host, port):
        print(f"Error: {refusal}", file=sys.stderr)
        sys.exit(2)
    from streamlit import net_util
    from streamlit.web.cli import main

    os.environ[ROOT_VARIABLE] = root.rstrip("/") if in_bucket(root) else str(Path(root).resolve())
    # Streamlit looks up this machine's public address whenever a foreign page knocks.
    with mock.patch.multiple(net_util, get_external_ip=lambda: None, get_internal_ip=lambda: None):
        main(
            [
                "run",
                str(Path(__file__).with_name("app.py")),
                f"--server.address={host}",
                f"--server.allowedHosts={host}",
                f"--server.port={port}",
                *OPTIONS,
            ]
        )


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], int(sys.argv[3]))
