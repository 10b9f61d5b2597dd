"""Brain MRI cases: four modalities on one grid, with an optional label map.

A loaded case is an `Image` whose pixels are (4, [slices,] rows, columns), with left-right along the last axis. Each
modality is divided by its median over the brain, and 0 is background.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from segsweep.core.arrays import Array, Floats, frozen
from segsweep.core.errors import InputError
from segsweep.core.images.discovery import Listing, Source, find_scans, subject_of, typed_path
from segsweep.core.images.formats import read_grid, read_scan
from segsweep.core.images.loading import Image, Loaded, Preparation
from segsweep.core.images.manifests import is_manifest, read_rows
from segsweep.core.images.scan import Scan

MODALITIES = ("flair", "t1ce", "t1", "t2")
_SPELLINGS = {
    "flair": ("flair", "t2f", "t2flair", "t2_flair"),
    "t1ce": ("t1ce", "t1c", "t1gd", "t1_gd", "t1_ce"),
    "t1": ("t1", "t1n", "t1w"),
    "t2": ("t2", "t2w"),
    "seg": ("seg", "segm", "mask", "label", "truth"),
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings}
_NAMED = re.compile(rf"(?:(.*?)[_.-])??({'|'.join(_ROLES)})\.nii(?:\.gz)?", re.IGNORECASE)
_DECATHLON_ORDER = [0, 2, 1, 3]  # its fourth axis holds FLAIR, T1, T1Gd and T2
# A slice's number, or the visit of a BraTS 2023 or UPENN case.
_PART_OF_A_PATIENT = re.compile(
    r"[_-](z|slice)[_-]?\d+$|(?<=-\d{5})[_-]\d{2,3}([_-](z|slice)[_-]?\d+)?$", re.IGNORECASE
)
_LABEL_DRIFT = 0.1
_FAINTEST = 1e-3


def find_cases(entries: Sequence[str], base: Path, subject: str | None = None, labelled: bool = True) -> Listing:
    """The cases in folders, Decathlon files or manifests. Each is checked for its modalities and their grids."""
    sources: dict[str, Source] = {}
    passed_over = 0
    for entry in entries:
        if is_manifest(path := typed_path(entry, base)):
            found = list(_listed(path))
        else:
            files = find_scans([entry], base, setting="cases")
            found, passed_over = list(_grouped(files.sources)), passed_over + files.passed_over
        for source in found:
            if sources.setdefault(source.name.rpartition("/")[2], source).path != source.path:
                raise InputError(f"two cases are named {source.name.rpartition('/')[2]}. Rename one.", "cases")
    if not sources:
        raise InputError("there are no cases. Each needs NIfTI files that end in flair, t1, t1ce and t2.", "cases")
    cases = [
        source._replace(
            name=name,
            subject=source.subject
            or (subject_of(source._replace(name=name), subject) if subject else _PART_OF_A_PATIENT.sub("", name)),
        )
        for name, source in sources.items()
    ]
    return Listing([_checked(case if labelled else case._replace(mask=None), labelled) for case in cases], passed_over)


def _grouped(files: list[Source]) -> Iterator[Source]:
    cases: dict[tuple[Path, str], dict[str, Path]] = {}
    names = {file.path.name for file in files}
    for file in files:
        if "_automated_approx" in file.path.name and file.path.name.replace("_automated_approx", "") in names:
            continue  # UPENN's corrected map wins
        if named := _NAMED.fullmatch(file.path.name):
            prefix = (named[1] or "").removesuffix("_automated_approx")
            roles = cases.setdefault((file.path.parent, prefix), {})
            if roles.setdefault(_ROLES[named[2].lower()], file.path) != file.path:
                raise InputError(
                    f"{file.name} is a second {_ROLES[named[2].lower()]} of its case. Remove one.", "cases"
                )
        elif ".nii" in file.path.name.lower() and read_grid(file.path)[0][3:] == (4,):
            label = file.path.parent.parent / file.path.parent.name.replace("images", "labels") / file.path.name
            name = re.sub(r"\.nii(\.gz)?$", "", file.path.name, flags=re.IGNORECASE)
            yield Source(file.path, name, None, label if label != file.path and label.exists() else None)
    in_folder, with_prefix = Counter(folder for folder, _ in cases), Counter(prefix for _, prefix in cases)
    lone_maps: dict[str, list[Path]] = {}  # UPENN keeps its label maps in a folder of their own
    for (_, prefix), roles in cases.items():
        if prefix and set(roles) == {"seg"}:
            lone_maps.setdefault(prefix, []).append(roles["seg"])
    for (folder, prefix), roles in cases.items():
        if set(roles) != {"seg"}:
            apart = lone_maps.get(prefix, [])
            alone = in_folder[folder] == 1 and not prefix.startswith(folder.name)
            name = folder.name if not prefix or (alone and with_prefix[prefix] > 1 + len(apart)) else prefix
            yield _case(name, ({"seg": apart[0]} if len(apart) == 1 else {}) | roles, None)


def _listed(manifest: Path) -> Iterator[Source]:
    columns = {**_SPELLINGS, "case": ("case", "name", "id"), "subject": ("subject", "patient")}
    for _, cells in read_rows(manifest, columns, "cases"):
        roles = {role: typed_path(cells[role], manifest.parent) for role in _SPELLINGS if cells.get(role)}
        name = cells.get("case") or (roles["flair"].parent.name if "flair" in roles else "a row")
        yield _case(name, roles, cells.get("subject") or None)


def _case(name: str, roles: dict[str, Path], subject: str | None) -> Source:
    if lacking := [modality for modality in MODALITIES if modality not in roles]:
        spelt = ", ".join(_SPELLINGS[lacking[0]][:3])
        raise InputError(f"the case {name} has no {lacking[0]}. Add a NIfTI file whose name ends in {spelt}.", "cases")
    return Source(
        roles["flair"], name, subject, roles.get("seg"), tuple(roles[modality] for modality in MODALITIES[1:])
    )


def _checked(case: Source, labelled: bool) -> Source:
    if labelled and not case.mask:
        raise InputError(f"the case {case.name} has no seg. Add its label map, or remove the case.", "cases")
    shape, affine = read_grid(case.path)
    for path in (*case.channels, *filter(None, [case.mask])):
        its_shape, its_affine = read_grid(path)
        if its_shape != shape[:3] or not np.allclose(its_affine, affine, atol=0.01):
            cause = f"is {its_shape}, not {shape[:3]}" if its_shape != shape[:3] else "has another affine"
            raise InputError(
                f"in the case {case.name}, {path.name} {cause}. Resample it onto {case.path.name}.", "cases"
            )
    return case


def left_right_axis(scan: Scan) -> int:
    """Which of (slices, rows, columns) points most nearly to the side."""
    sideways = np.abs(scan.affine[0, :3]) / np.maximum(np.linalg.norm(scan.affine[:3, :3], axis=0), 1e-9)
    return int(np.argmax(sideways[list(scan.axes)]))


def _scaled(values: Array) -> Array:
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    if values.min() < 0:
        values = np.maximum(values, 0)  # interpolation overshoots at the edge of the brain
    brain = (values > 0).any(axis=0)
    for modality in values if brain.any() else ():
        inside = modality[brain]
        modality[brain] = np.clip(inside / (np.median(inside) or 1), _FAINTEST, 100)
    return frozen(values.astype(np.float16))


def _tumour(values: Array, path: Path) -> Array:
    """Saving through a header's scaling moves labels a little off their integers, and the background above 0."""
    if values.dtype.kind == "f":
        values = np.nan_to_num(values)
        if (drift := np.abs(values - np.rint(values))).max() > _LABEL_DRIFT:
            raise InputError(
                f"{path.name} holds {values.flat[drift.argmax()]:.3g}, which is no label. Save it as integers, and "
                "resample it by nearest neighbour."
            )
    return values > _LABEL_DRIFT


def normalised(scans: Array) -> Floats:
    """[D]'s "equalisation": each modality's quartiles over the brain go to 0.4 and 0.6, within [0, 1]."""
    brain, result = scans[0] > 0, np.zeros(scans.shape, np.float32)
    for scan, target in zip(scans if brain.any() else (), result, strict=False):
        inside = scan[brain].astype(np.float32)
        low, high = np.percentile(inside, [25, 75])
        target[brain] = np.clip(0.4 + 0.2 * (inside - low) / max(high - low, _FAINTEST), _FAINTEST, 1)
    return result


@dataclass(frozen=True)
class CasePreparation(Preparation):
    """In 2-D each slice is an image, scaled by itself."""

    dimensions: int = 2
    eight_bit: bool = False  # as FLAIR with the other modalities beside it, for robustness and tuning studies

    def turn(self, scan: Scan) -> int:
        """The axis that is swapped with the last."""
        axis = left_right_axis(scan)
        return axis if axis or self.dimensions == 3 else 2

    def load(self, source: Source) -> Loaded:
        scans = [(read_scan(path), path.name) for path in filter(None, (source.path, *source.channels, source.mask))]
        first = scans[0][0]
        assert first and first.spacing
        arrays = [scan.as_in(first, name) for scan, name in scans if scan]
        turn, truth = self.turn(first), _tumour(arrays.pop(), source.mask) if source.mask else None
        values = (
            np.stack(arrays) if source.channels else arrays[0].reshape(4, -1, *arrays[0].shape[1:])[_DECATHLON_ORDER]
        )
        spacing = [float(np.linalg.norm(first.affine[:3, axis])) or 1.0 for axis in first.axes]
        spacing[turn], spacing[2] = spacing[2], spacing[turn]
        values, count = values.swapaxes(turn + 1, 3), values.shape[1]
        if self.dimensions == 3 and count == 1:
            raise InputError(f"{source.name} is one slice. Use `dimensions: 2`.")

        def image(part: int | slice, name: str) -> Image:
            mask = None if truth is None else frozen(truth.swapaxes(turn, 2)[part].astype(np.uint8))
            pixels, others = _scaled(values[:, part]), None
            if self.eight_bit:
                levels = frozen(np.ceil(255 * normalised(pixels)).astype(np.uint8))
                pixels, others = levels[0], levels[1:]
            return Image(pixels, name, source.subject or source.name, tuple(spacing[-self.dimensions :]), mask, others)

        if self.dimensions == 3 or count == 1:
            return Loaded({0: image(slice(None) if self.dimensions == 3 else 0, source.name)})
        picked = [number for number in self.slices or range(count) if number < count]
        return Loaded({number: image(number, f"{source.name}#{number}") for number in picked}, None, True)
