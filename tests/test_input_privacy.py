"""Names, ids and dates that are planted in headers, and looked for in all that comes out."""

import logging
import re
import traceback

import nibabel
import nrrd
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image, PngImagePlugin
from support import segsweep, write_spec
from test_images import STORED, WINDOWED, only, save_dicom

from segsweep.core import InputError

PLANTED = re.compile(rb"PLANTED|1931-?07-?19")
HEADER = {
    "PatientName": "PLANTED^Ann",
    "PatientID": "PLANTED7",
    "PatientBirthDate": "19310719",
    "StudyDate": "19310719",
}


def save_damaged(folder):
    """Files whose readers would quote the header in their complaint."""
    data = save_dicom(folder / "whole", **HEADER, NumberOfFrames=12345678).read_bytes()
    (folder / "whole").unlink()
    files = {
        "frames.dcm": data.replace(b"12345678", b"PLANTED7"),
        "colour.dcm": data.replace(b"12345678", b"1       ").replace(b"MONOCHROME2", b"PLANTED^Ann"),
        "syntax.dcm": data.replace(b"12345678", b"1       ").replace(b"1.2.840.10008.1.2.1", b"1.2.840.19310719.11"),
        "a.nrrd": b"NRRD0004\nPatient PLANTED\n\n",
        "a.mha": b"NDims = 2\nDimSize = 4 4 PLANTED\nElementDataFile = LOCAL\n",
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return list(files)


def test_no_error_traceback_or_log_quotes_a_header(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    for name in save_damaged(tmp_path):
        with pytest.raises(InputError, match=f"{name} cannot be read") as caught:
            only(tmp_path / name)
        assert not PLANTED.search("".join([*traceback.format_exception(caught.value), caplog.text]).encode()), name


def test_nothing_planted_comes_out_of_run_report_or_segment(tmp_path):
    scans, out = tmp_path / "scans", tmp_path / "out"
    for height in range(2):
        save_dicom(scans / f"series/{height}", STORED + height, **HEADER, ImagePositionPatient=[0, 0, height])
    volume = nibabel.Nifti1Image(STORED, np.eye(4))
    volume.header["descrip"] = volume.header["db_name"] = b"PLANTED 19310719"
    volume.to_filename(scans / "v.nii")
    nrrd.write(str(scans / "v.nrrd"), STORED[::-1], {"content": "PLANTED"})
    (text := PngImagePlugin.PngInfo()).add_text("Patient", "PLANTED")
    Image.fromarray(WINDOWED[::-1]).save(scans / "a.png", pnginfo=text)
    damaged = save_damaged(scans)
    spec = write_spec(tmp_path / "spec.yaml", images=scans, methods=["otsu", "kmeans"])
    said = segsweep("run", spec, "--out", out / "results", "--cpus", 1, status=1)
    assert all(name in said for name in damaged)
    said += segsweep("report", out / "results", "--out", out / "report")
    said += segsweep("segment", scans / "series", "--out", out / "series.nii")
    said += segsweep("segment", scans / "a.png", "--out", out / "a.png")
    assert not PLANTED.search(said.encode())
    files = [file for file in out.rglob("*") if file.is_file()]
    assert {".parquet", ".json", ".html", ".nii", ".png"} <= {file.suffix for file in files}
    for file in files:
        content = str(pq.read_table(file).to_pydict()).encode() if file.suffix == ".parquet" else file.read_bytes()
        assert not PLANTED.search(content), file
