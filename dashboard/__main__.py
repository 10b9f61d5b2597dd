"""Serving the pages on loopback, with every call to the outside switched off."""

import os
import socket
import sys
from pathlib import Path
from unittest import mock

ROOT_VARIABLE = "SEGSWEEP_DASHBOARD_ROOT"
OPTIONS = (
    "--server.address=127.0.0.1",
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


def _refusal(root: Path, port: int) -> str | None:
    if not root.is_dir():
        return f"{root} is not a folder. Name a result folder, or a folder for new ones."
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return f"port {port} is taken. Choose another with --port."
    return None


def serve(root: Path, port: int) -> None:
    if refusal := _refusal(root, port):
        print(f"Error: {refusal}", file=sys.stderr)
        sys.exit(2)
    from streamlit import net_util
    from streamlit.web.cli import main

    os.environ[ROOT_VARIABLE] = str(root.resolve())
    # Streamlit looks up this machine's public address whenever a foreign page knocks.
    with mock.patch.multiple(net_util, get_external_ip=lambda: None, get_internal_ip=lambda: None):
        main(["run", str(Path(__file__).with_name("app.py")), f"--server.port={port}", *OPTIONS])


if __name__ == "__main__":
    serve(Path(sys.argv[1]), int(sys.argv[2]))
