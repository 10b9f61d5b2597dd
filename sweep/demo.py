"""The demo's input: real scans that ship inside our dependencies, and generated knee phantoms."""

import gzip
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from PIL import Image

from segsweep.core.errors import InputError
from segsweep.core.images.window import apply_window
from segsweep.core.phantoms import knee_phantom
from segsweep.sweep.store.folder import FORMAT, INFO, Folder
from segsweep.sweep.store.writer import Writer

PHANTOMS = 12
_DICOM = {
    "abdomen_mr": "examples_overlay.dcm",
    "spine_ct": "CT_small.dcm",
    "head_ct": "J2K_pixelrep_mismatch.dcm",
}
_SPEC = """\
# Four real scans from the test files of pydicom and Matplotlib, and twelve generated knee phantoms with masks.
images: [scans/, phantoms/]
masks: masks/
regions: [4, 7]
noise:
  gaussian: {variance: {from: 0.001, to: 0.02, steps: 10}}
  salt_pepper: {density: {from: 0.02, to: 0.2, steps: 10}}
  speckle: {variance: {from: 0.01, to: 0.1, steps: 10}}
  rician: {variance: {from: 0.001, to: 0.01, steps: 10}}
methods: [otsu, kmeans, pso, ga, abc, random]
statistics: {baselines: otsu, metrics: [dice, reference_dice]}
"""


def _shipped(package: str, file: str) -> bytes:
    # By path: the packages' own helpers would try a download for a file that they lack.
    return Path(str(distribution(package).locate_file(f"{package}/{file}"))).read_bytes()


def write_demo(out: Path) -> Path:
    """Make `out` a result folder that holds the demo's input, and return the spec's path."""
    folder = Folder(out)
    with Writer(folder):
        info = folder.read_info() or {"format": FORMAT, "runs": [], "demo": True}
        if not info.get("demo"):
            raise InputError(f"{out} holds the results of another sweep. Give --out a new folder.")
        folder.write_json(INFO, info)
        head = gzip.decompress(_shipped("matplotlib", "mpl-data/sample_data/s1045.ima.gz"))
        pictures = {"scans/head_mr": apply_window(np.frombuffer(head, ">u2").reshape(256, 256))}
        for number in range(PHANTOMS):
            name = f"knee_phantom_{number + 1:02}"
            pixels, cartilage = knee_phantom(number, thinned=number % 2 == 1)
            pictures |= {f"phantoms/{name}": pixels, f"masks/{name}": cartilage * np.uint8(255)}
        for name, pixels in pictures.items():
            with folder.replacing(f"input/{name}.png") as file:
                Image.fromarray(pixels).save(file, "PNG")
        files = {f"scans/{name}.dcm": _shipped("pydicom", f"data/test_files/{file}") for name, file in _DICOM.items()}
        for name, data in {**files, "spec.yaml": _SPEC.encode()}.items():
            with folder.replacing(f"input/{name}") as file:
                file.write(data)
    return out / "input/spec.yaml"
