"""Generated four-modality cases: an egg of two tissues with a lesion on one side."""

import nibabel
import numpy as np
from scipy import ndimage

AFFINE = np.array([[-1.0, 0, 0, 30], [0, -1, 0, 20], [0, 0, 1, -5], [0, 0, 0, 1]])
LEVELS = {"flair": (300, 340, 620), "t1ce": (500, 420, 560), "t1": (520, 430, 380), "t2": (300, 420, 700)}


def brain_phantom(seed, shape=(56, 64, 1)):
    rng = np.random.default_rng(seed)
    places = np.stack(np.meshgrid(*(np.linspace(-1, 1, size) * (size > 1) for size in shape), indexing="ij"), -1)
    centre = np.array([rng.choice([-0.35, 0.35]), rng.uniform(-0.3, 0.3), 0])
    lesion = np.linalg.norm(places - centre, axis=-1) < rng.uniform(0.25, 0.35)
    tissue = np.where(lesion, 2, ndimage.gaussian_filter(rng.normal(size=shape), 2) > 0)
    brain = np.linalg.norm(places, axis=-1) < 0.9
    scans = {
        name: (np.take(levels, tissue) + rng.normal(0, 25, shape)) * brain * rng.uniform(0.5, 2)
        for name, levels in LEVELS.items()
    }
    return {name: values.astype(np.int16) for name, values in {**scans, "seg": 2 * lesion}.items()}


def save_case(folder, arrays, names=None, affine=AFFINE):
    folder.mkdir(parents=True, exist_ok=True)
    for role, values in arrays.items():
        image = nibabel.Nifti1Image(values, affine)
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"SECRET"))
        image.to_filename(folder / f"{folder.name}{names[role] if names else f'_{role}'}.nii.gz")
    return folder
