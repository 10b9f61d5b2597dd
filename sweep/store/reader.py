"""SQL over a result folder, safe while its writer adds and merges parts."""

import glob
import tempfile
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from segsweep.core.errors import InputError
from segsweep.sweep.store.folder import Folder
from segsweep.sweep.store.schema import CELLS, PLAN

_T = TypeVar("_T")
_ATTEMPTS = 5
CELL_ID = "printf('%016x', xor(xor(image_key, condition_key), variant_key)) AS cell_id"

# Joining on the plan leaves out the cells of earlier specs, which stay on disk in case they are asked for again.
_VIEWS = f"""
CREATE TEMP VIEW planned AS
    SELECT * FROM stored JOIN variants USING (variant_key) JOIN conditions USING (condition_key)
    JOIN images USING (image_key);
CREATE TEMP VIEW cells AS
    SELECT {CELL_ID}, * FROM planned WHERE skipped IS NULL;
"""


@cache
def _database() -> duckdb.DuckDBPyConnection:
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,  # it would call out
        "memory_limit": "512MB",
        "temp_directory": f"{tempfile.gettempdir()}/segsweep-{uuid.uuid4()}",
        "preserve_insertion_order": False,
        "allocator_flush_threshold": "32MB",
    }
    return duckdb.connect(config=settings)


def _pattern(path: Path) -> str:
    """DuckDB splits a pattern at a backslash, finds nothing, and only then takes it as a plain name."""
    return str(path) if "\\" in str(path) else glob.escape(str(path))


def read(folder: Folder, use: Callable[[duckdb.DuckDBPyConnection], _T]) -> _T:
    """Call `use` with a connection that has the tables `stored`, `planned`, `cells` and those of the plan."""
    for attempt in range(_ATTEMPTS):
        parts = folder.parts()
        try:
            with _database().cursor() as connection:
                connection.execute("SET enable_progress_bar = false")
                if files := [_pattern(folder.path / part.name) for part in parts]:
                    listed = ", ".join("'" + file.replace("'", "''") + "'" for file in files)
                    source = f"read_parquet([{listed}], hive_partitioning = false)"
                    connection.execute(f"CREATE TEMP VIEW stored AS FROM {source}")
                else:
                    connection.register("stored", CELLS.empty_table())
                for name, schema in PLAN.items():
                    connection.register(name, read_table(folder, f"plan/{name}") or schema.empty_table())
                connection.execute(_VIEWS)
                return use(connection)
        except (duckdb.IOException, duckdb.InvalidInputException) as error:
            if not any(Path(part.name).name in str(error) for part in parts):
                raise
            if parts == folder.parts() or attempt == _ATTEMPTS - 1:  # otherwise a merge removed a part
                cause = str(error).partition("\n")[0]  # the rest quotes our SQL
                raise InputError(
                    f"a part of {folder.path} cannot be read: {cause}. Delete that file and run the sweep again."
                ) from error
    raise AssertionError


def read_table(folder: Folder, name: str) -> Any:
    """A small table as Arrow, or None if the folder lacks it."""
    path = folder.path / f"{name}.parquet"
    try:
        with path.open("rb") as file:
            return pq.ParquetFile(file).read(use_threads=False)
    except FileNotFoundError:
        return None
    except pa.ArrowInvalid:
        raise InputError(f"{path} is damaged. Delete it and run the sweep again.") from None
