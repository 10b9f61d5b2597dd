import tempfile
from pathlib import Path
from threading import Thread

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segsweep.core import InputError
from segsweep.sweep import Results
from segsweep.sweep.store.folder import FORMAT, INFO, STATUS, Folder, Part
from segsweep.sweep.store.reader import read
from segsweep.sweep.store.schema import CELLS
from segsweep.sweep.store.writer import Writer


def cells(keys):
    return pa.Table.from_pylist([{"image_key": key} for key in keys], CELLS)


def stored(folder):
    return [key for (key,) in read(folder, lambda c: c.execute("SELECT image_key FROM stored ORDER BY 1").fetchall())]


def new_folder(path):
    folder = Folder(path)
    folder.write_json(INFO, {"format": FORMAT, "runs": []})
    return folder


@given(st.lists(st.lists(st.integers(0, 3), max_size=25), max_size=3))
def test_every_cell_is_stored_once_across_runs_and_merges(runs):
    with tempfile.TemporaryDirectory() as scratch:
        folder, count = new_folder(Path(scratch, "it's [a]*=b")), 0
        for batches in runs:
            with Writer(folder) as writer:
                for size in batches:
                    writer.add(cells(range(count, count := count + size)))
                    writer.flush()
        assert stored(folder) == list(range(count))


def test_a_crash_in_a_merge_or_a_write_doubles_and_breaks_nothing(tmp_path):
    folder = new_folder(tmp_path)
    writer = Writer(folder)
    for part, keys in ((Part(1, 1), [1]), (Part(2, 2), [2]), (Part(1, 2), [1, 2])):
        writer._write_part(part, cells(keys))
    (tmp_path / "cells/00000003-00000003.parquet.tmp").write_bytes(b"PAR1")
    assert stored(folder) == [1, 2]
    with writer:
        writer.add(cells([3]))
    assert stored(folder) == [1, 2, 3] and len(list(tmp_path.glob("cells/*"))) == 2


def test_readers_see_whole_flushes_while_parts_are_merged(tmp_path):
    folder = new_folder(tmp_path)

    def write():
        with Writer(folder) as writer:
            for start in range(0, 900, 3):
                writer.add(cells(range(start, start + 3)))
                writer.flush()

    (thread := Thread(target=write)).start()
    seen = 0
    while thread.is_alive():
        keys = stored(folder)
        assert keys == list(range(len(keys))) and len(keys) % 3 == 0 and len(keys) >= seen
        seen = len(keys)
    assert len(stored(folder)) == 900 and len(folder.parts()) < 20


def test_a_second_writer_is_refused_and_a_dead_one_shows_as_interrupted(tmp_path):
    folder = new_folder(tmp_path)
    with Writer(folder):
        folder.write_json(STATUS, {"state": "running"})
        assert Results(tmp_path).status.state == "running"
        with pytest.raises(InputError, match="another run is writing"), Writer(folder):
            pass
    assert Results(tmp_path).status.state == "interrupted"


def test_foreign_and_newer_folders_are_refused(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match=r"thesis\.tex"), Writer(Folder(tmp_path)):
        pass
    Folder(tmp_path).write_json(INFO, {"format": FORMAT + 1})
    with pytest.raises(InputError, match="Upgrade"):
        Results(tmp_path)
