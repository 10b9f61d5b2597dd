"""The commented specs that `segsweep init` prints."""

import json
from pathlib import Path

from segsweep.core.errors import unknown

_FOLDER = Path(__file__).parents[1] / "presets"


def presets() -> dict[str, str]:
    """Each name with its first line."""
    files = sorted(_FOLDER.glob("*.yaml"), key=lambda file: (file.stem != "starter", file.stem))
    return {file.stem: file.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ") for file in files}


def preset_text(name: str, images: str | None = None) -> str:
    if name.lower() not in presets():
        raise unknown("preset", name, presets())
    text = (_FOLDER / f"{name.lower()}.yaml").read_text(encoding="utf-8")
    return text.replace(": scans/", f": {json.dumps(images, ensure_ascii=False)}") if images else text
