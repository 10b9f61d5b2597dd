"""What a submitted job runs on the head."""

import json
import signal
import sys
from pathlib import Path

from segsweep.core.errors import InputError
from segsweep.sweep.cli.terminal import Terminal
from segsweep.sweep.controller import run
from segsweep.sweep.service.upload import Upload
from segsweep.sweep.spec.document import Document


def main() -> None:
    order = json.loads(Path("order.json").read_bytes())
    document = Document(order["spec"], Path(order["base"]))
    document.submitted = True
    document.upload = Upload.from_json(order["upload"]) if "upload" in order else None
    document.plugin_files = {name: Path(file) for name, file in order["plugins"].items()}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Terminal() as terminal:
            status = run(document, order["out"], cpus=order["cpus"], observer=terminal).status
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Cancelled. Submit again to resume.")
    print(f"{status.count} are stored; this run computed {status.computed:,}.")
    sys.exit(f"{status.failed:,} failed; see the table `failures`." if status.failed else 0)


if __name__ == "__main__":
    main()
