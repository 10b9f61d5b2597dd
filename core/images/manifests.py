"""CSV tables of files, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from segsweep.core.errors import InputError
from segsweep.core.text import NOT_TEXT, decoded

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")
_WORKBOOKS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_HEADING_ENDINGS = ("", "path", "file", "filename", "id")  # as in "Image path" and "Patient ID"
_HEADER_WITHIN = 100  # rows


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in _TABLES and path.is_file()


def read_rows(path: Path, columns: Mapping[str, Sequence[str]], setting: str) -> list[tuple[int, dict[str, str]]]:
    """Each row's line and its cells under the keys of `columns`, which lists their spellings.

    The header is the row that names most columns, the first one included. Rows above it and empty rows are skipped.
    """
    data = path.read_bytes()
    if data.startswith(_WORKBOOKS):
        raise InputError(f"{path.name} is a workbook. Save it as CSV UTF-8.", setting)
    lines = io.StringIO(decoded(data), newline=None).readlines()
    start, delimiter, places = _header(path.name, lines, columns, setting)
    # An open quote would take in every later row. It shows by taking in this end mark too.
    reader = csv.reader([*lines[start:], "\n", "\0"], delimiter=delimiter, skipinitialspace=True)
    found, line = [], start + 1
    try:
        for row in reader:
            if row and row[-1].endswith("\0"):
                if row != ["\0"]:
                    raise csv.Error
                break
            cells = {key: "".join(row[place : place + 1]).strip() for key, place in places.items()}
            if any(NOT_TEXT in cell for cell in cells.values()):
                raise InputError(f"{path.name}, line {line}: this is not UTF-8 text. Save it as CSV UTF-8.", setting)
            if any(cells.values()):
                found.append((line, cells))
            line = start + reader.line_num + 1
    except csv.Error:
        raise InputError(f"{path.name}, line {line}: a quote is never closed. Close or remove it.", setting) from None
    if not found:
        raise InputError(f"{path.name} lists nothing under its header. Add a row for each.", setting)
    return found


def _plain(heading: str) -> str:
    return re.sub(r"[ \xa0_.-]", "", heading.lower())


def _header(
    name: str, lines: list[str], columns: Mapping[str, Sequence[str]], setting: str
) -> tuple[int, str, dict[str, int]]:
    """Its line, its delimiter and the place of each column."""
    spellings = {
        key: [_plain(word + ending) for ending in _HEADING_ENDINGS for word in words] for key, words in columns.items()
    }
    first, candidates = next(iter(columns)), []
    for delimiter in ",;\t|":
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):  # as under the wrong delimiter
            for row in ([_plain(cell) for cell in cells] for cells in islice(reader, _HEADER_WITHIN)):
                named = {key: word for key, words in spellings.items() for word in words[::-1] if word in row}
                if first in named:
                    candidates.append((reader.line_num, delimiter, row, named))
    if not candidates:
        raise InputError(f"{name} has no `{first}` column. Add a header row: {','.join(columns)}", setting)
    number, delimiter, row, named = max(candidates, key=lambda each: (len(each[3]), sum(map(bool, each[2])) > 1))
    for key, word in named.items():
        if row.count(word) > 1:
            raise InputError(f"{name}, line {number}: there are two `{key}` columns. Keep one.", setting)
    return number, delimiter, {key: row.index(word) for key, word in named.items()}
