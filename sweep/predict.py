"""Applying the model that a study trained. It starts no Ray."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from segsweep.core.brain.cases import CasePreparation, find_cases
from segsweep.core.brain.pipelines import Model
from segsweep.core.errors import InputError, unknown
from segsweep.core.images.formats import read_scan
from segsweep.core.images.volumes import write_labels
from segsweep.sweep.results import Results
from segsweep.sweep.store.reader import read_table
from segsweep.sweep.studies.steps import load_arrays


def predict(results: Results, source: str, out: Path, model: str | None = None) -> Iterator[Path | InputError]:
    """Each file as it is written, or why one input failed. The default model is the best in validation."""
    saved = read_table(results.folder, "tables/models")
    if saved is None:
        raise InputError(f"{results.folder.location} holds no trained model. Finish a tumour study there first.")
    names = saved["model"].to_pylist()
    if model is not None and model not in names:
        raise unknown("model", model, names)
    file = f"models/{model or names[0]}.npz"
    try:
        yield from _tumours(Model.of(load_arrays(results.folder, file)), source, out)
    except InputError:
        raise
    except (ValueError, KeyError, BadZipFile) as error:
        raise InputError(f"cannot use {results.path / file}: {error}. Delete it and run the study again.") from error


def _tumours(model: Model, source: str, out: Path) -> Iterator[Path | InputError]:
    preparation, cases = (
        CasePreparation(dimensions=model.recipe.dimensions),
        find_cases([source], Path.cwd(), labelled=False).sources,
    )
    if out.is_file():
        raise InputError(f"{out} is a file. Give --out a folder.")
    for case in cases:
        path = out / f"{case.name}.nii.gz"
        try:
            if path.exists() and any(path.resolve() == other.resolve() for other in case.files if other):
                raise InputError(f"{path} is the scan itself. Give --out another folder.")
            masks = np.array([model.predict(image) for image in preparation.load(case).images.values()], np.uint8)
            scan = read_scan(case.path)
        except InputError as error:
            yield error
            continue
        assert scan and scan.shape
        volume = masks.reshape(-1, *masks.shape[-2:]).swapaxes(preparation.turn(scan), 2)
        write_labels(path, volume, replace(scan, shape=scan.shape[:3]))
        yield path
