"""Applying the model that a study trained. It starts no Ray."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from segsweep.core.brain.cases import CasePreparation, find_cases
from segsweep.core.brain.pipelines import Model
from segsweep.core.classify.classifiers import OnFeatures
from segsweep.core.classify.models import Trained
from segsweep.core.classify.samples import SamplePreparation
from segsweep.core.errors import InputError, unknown
from segsweep.core.images.discovery import find_scans
from segsweep.core.images.formats import read_scan
from segsweep.core.images.loading import Image
from segsweep.core.images.volumes import write_labels
from segsweep.core.images.window import checked_window
from segsweep.core.locations import locate
from segsweep.sweep.analysis.export import check_format, table_bytes
from segsweep.sweep.analysis.snapshot import Table
from segsweep.sweep.results import Results
from segsweep.sweep.store.reader import read_table
from segsweep.sweep.studies.steps import load_arrays

_AT_ONCE = 256


def predict(
    results: Results,
    source: str,
    out: Path,
    model: str | None = None,
    masks: str | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> Iterator[Path | InputError]:
    """Each file as it is written, or why one input failed. The default model is the best in validation."""
    saved = read_table(results.folder, "tables/models")
    if saved is None:
        raise InputError(
            f"{results.folder.location} holds no trained model. Finish a tumour or classification study there first."
        )
    names = saved["model"].to_pylist()
    if model is not None and model not in names:
        raise unknown("model", model, names)
    model = model or names[0]
    file = saved["file"][names.index(model)].as_py()
    say(f"Using the model {model}.")
    try:
        arrays = load_arrays(results.folder, file)
        if results.info["study"] == "tumour":
            yield from _tumours(Model.of(arrays), source, out)
        else:
            yield from _classes(Trained.of(arrays), source, masks, out)
    except InputError:
        raise
    except (ValueError, KeyError, BadZipFile) as error:
        raise InputError(f"cannot use {results.path / file}: {error}. Delete it and run the study again.") from error


def _classes(model: Trained, source: str, masks: str | None, out: Path) -> Iterator[Path | InputError]:
    check_format(suffix := out.suffix.lower(), 0)
    window = checked_window(model.preparation["window"])
    preparation = SamplePreparation(window, region=model.preparation["region"])
    sources = find_scans([source], Path.cwd(), None, [masks] if masks else []).sources
    if out.exists() and locate(source).exists() and out.samefile(source):
        raise InputError(f"{out} is the input itself. Give --out another name.")
    if model.preparation["masked"] and isinstance(model.classifier, OnFeatures):
        for bare in (file.name for file in sources if not file.mask):
            raise InputError(f"this model learned from masked regions, and {bare} has no mask. Give --masks.")
    else:  # it must see what it was trained on
        sources = [file._replace(mask=None) for file in sources]
    names, parts = list[str](), [np.empty((0, len(model.classes)))]
    for start in range(0, len(sources), _AT_ONCE):
        images: list[Image] = []
        for file in sources[start : start + _AT_ONCE]:
            try:
                loaded = list(preparation.load(file).images.values())
                if all(image.blank for image in loaded):
                    raise InputError(f"{file.name} is blank, or has no region of interest.")
                images += [image for image in loaded if not image.blank]
            except InputError as error:
                yield error
        if images:
            names, parts = names + [image.name for image in images], [*parts, model.probabilities(images)]
    chances = np.concatenate(parts)
    columns = {f"p_{name}": column for name, column in zip(model.classes, chances.T, strict=True)}
    frame = pd.DataFrame({"image": names, "predicted": np.array(model.classes)[chances.argmax(axis=1)], **columns})
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(table_bytes(Table(frame, ""), suffix))
    yield out


def _tumours(model: Model, source: str, out: Path) -> Iterator[Path | InputError]:
    preparation = CasePreparation(dimensions=model.recipe.dimensions)
    cases = find_cases([source], Path.cwd(), labelled=False).sources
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
