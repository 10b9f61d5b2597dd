"""What is past a stated limit is refused quickly and in little memory, and many files cost no more each than few."""

import json
import os
import struct
import subprocess
import sys
import zlib

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image
from test_images import save_dicom
from test_input_folders import survey

START, RANGE = "images: scan.png\nmethods: otsu\n", "{from: 1, to: 99999}"
SPECS = {
    "size": "#" * 2**21,
    "values": START + "seed: [" + "1," * 500_000 + "]",
    "aliases": "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)),
    "ranges": START + f"slices: [{f'{RANGE},' * 1000}]",
    "settings": "images: scan.png\nmethods: {name: pso, " + "".join(f"k{n}: {RANGE}, " for n in range(1000)) + "}",
    "methods": "images: scan.png\nmethods: [" + "{name: pso, population: {from: 10, to: 4000}}," * 1000 + "]",
    "levels": START + "repeats: 99\nnoise: {speckle: [" + "{variance: {from: 0, to: 1, steps: 999}}," * 2000 + "]}",
    "cells": "images: scan.png\nmethods: {name: pso, population: {from: 10, to: 2000}}\n"
    "repeats: 10000\nregions: {from: 2, to: 64}",
}
CAPPED = """
import json, resource, sys, time
import psutil
from segsweep.core import InputError
from segsweep.sweep.controller import dry_run
import segsweep.sweep.studies.robustness, pydicom, nibabel

cap = psutil.Process().memory_info().vms + 2**29
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for spec in sys.argv[1:]:
    start = time.process_time()
    try:
        dry_run(spec)
    except InputError as error:
        print(json.dumps([spec, str(error), time.process_time() - start]))
"""


def save_huge(folder):
    """Files whose headers promise too many pixels."""
    Image.new("L", (8, 8)).save(folder / "scan.png")
    data = (folder / "scan.png").read_bytes()
    for side in (9000, 90_000):
        header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
        (folder / f"{side}.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    tifffile.imwrite(folder / "stack.tif", shape=(17, 8192, 8192), dtype=np.uint8)  # a sparse file
    header = nibabel.Nifti1Header()
    header.set_data_shape((512, 512, 512, 512))
    (folder / "time.nii").write_bytes(header.binaryblock + bytes(4))
    (folder / "a.nrrd").write_text("NRRD0004\ntype: short\ndimension: 2\nsizes: 90000 90000\nencoding: raw\n\n")
    data = save_dicom(folder / "film.dcm", Rows=512, Columns=512, NumberOfFrames=5000).read_bytes()
    start, size = data.index(b"\xe0\x7f\x10\0OW") + 8, 512 * 512 * 5000 * 2
    (folder / "film.dcm").write_bytes(data[:start] + struct.pack("<I", size))
    os.truncate(folder / "film.dcm", start + 4 + size)
    return ["9000.png", "90000.png", "stack.tif", "time.nii", "a.nrrd", "film.dcm"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
def test_what_is_past_a_limit_is_refused_in_seconds_and_half_a_gigabyte(tmp_path):
    specs = SPECS | {f"of {name}": f"images: {name}\nmethods: otsu" for name in save_huge(tmp_path)}
    Image.linear_gradient("L").save(tmp_path / "scan.png")
    for name, text in specs.items():
        (tmp_path / name).write_text(text)
    done = subprocess.run([sys.executable, "-c", CAPPED, *specs], cwd=tmp_path, capture_output=True, timeout=200)
    refusals = [json.loads(line) for line in done.stdout.splitlines()]
    assert [name for name, _, _ in refusals] == list(specs), done.stderr
    for name, message, seconds in refusals:
        assert ("limit" in message or "100,000 values" in message) and seconds < 10, (name, message, seconds)


def test_ten_times_the_files_take_ten_times_the_calls(tmp_path):
    """One folder a patient, with equal file names, is the hard case for matching masks."""

    def calls(count):
        for number in range(count):
            save_dicom(tmp_path / f"{count}/scans/{number}/a", PatientID=str(number))
            (folder := tmp_path / f"{count}/masks/{number}").mkdir(parents=True)
            Image.new("L", (64, 64)).save(folder / "a.png")
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            entries = survey(tmp_path / f"{count}/scans", ["../masks"]).entries
        finally:
            sys.setprofile(None)
        assert len({entry.source.mask for entry in entries}) == count
        return len(events)

    calls(1)  # imports
    assert calls(200) < 10.2 * calls(20)
