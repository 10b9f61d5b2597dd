"""CSV tables of files, as spreadsheets save them."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from segsweep.core.errors import InputError


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and path.is_file()


def read_rows(path: Path, columns: Mapping[str, Sequence[str]], setting: str) -> list[tuple[int, dict[str, str]]]:
    """Each row's line and its cells under the keys of `columns`, which lists their spellings.

    The header is the first row that has the first column. Rows above it and empty rows are skipped.
    """
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as CSV UTF-8.", setting) from None
    first = next(iter(columns))
    for number, line in enumerate(lines, 1):
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            header = [cell.strip().lower() for cell in next(csv.reader([line], delimiter=delimiter), [])]
            places = {
                key: header.index(name) for key, names in columns.items() for name in names[::-1] if name in header
            }
            if first in places:
                rows = enumerate(csv.reader(lines[number:], delimiter=delimiter, skipinitialspace=True), number + 1)
                cells = (
                    (at, {key: "".join(row[place : place + 1]).strip() for key, place in places.items()})
                    for at, row in rows
                )
                if found := [(at, row) for at, row in cells if any(row.values())]:
                    return found
                raise InputError(f"{path.name} lists nothing under its header. Add a row for each.", setting)
    raise InputError(f"{path.name} has no `{first}` column. Add a header row: {','.join(columns)}", setting)
