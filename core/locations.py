"""Paths on this machine, and `s3://` URIs that behave like them."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import cast
from urllib.parse import urlsplit
from urllib.request import url2pathname

from platformdirs import user_cache_path

from segsweep.core.errors import InputError

CACHE_ROOT = Path(os.environ.get("SEGSWEEP_CACHE") or user_cache_path("segsweep"))


def in_bucket(location: object) -> bool:
    return str(location).startswith("s3://")


def locate(location: str | os.PathLike[str], base: Path = Path()) -> Path:
    """An absolute path, with links left as they are. S3 takes its credentials and endpoint from AWS's variables."""
    if not (in_bucket(location) or in_bucket(base)):
        if "://" in str(location):
            raise InputError(f"{location} is neither a path nor an s3:// URI. Copy the data to one of those.")
        return Path(os.path.abspath(base / Path(location).expanduser()))  # noqa: PTH100
    if not (find_spec("s3fs") and find_spec("upath")):
        raise InputError("s3:// needs two more packages. Run `pip install s3fs universal-pathlib`.")
    from upath import UPath

    return cast(Path, UPath(str(location).rstrip("/")) if in_bucket(location) else base / location)


def as_uri(path: Path) -> str:
    return str(path) if in_bucket(path) else path.as_uri()


def from_uri(uri: str) -> Path:
    return locate(uri if in_bucket(uri) else url2pathname(urlsplit(uri).path))


def stamp(path: Path | None) -> list[float] | None:
    """What changes when a file does; None for one that is not there."""
    try:
        return None if path is None else [(stat := path.stat()).st_size, stat.st_mtime, stat.st_ctime]
    except OSError:
        return None
