import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from support import save_phantoms, segsweep

from segsweep.core import InputError, load_images, segment
from segsweep.core.cartilage import Picking, Shape
from segsweep.core.images.discovery import find_scans
from segsweep.core.images.loading import Preparation
from segsweep.core.masks import hd95
from segsweep.core.phantoms import knee_phantom
from segsweep.sweep import run


def test_a_band_with_a_gap_has_known_measurements():
    mask = np.zeros((30, 120), bool)
    mask[10:15, 5:55] = mask[10:15, 65:115] = mask[0, 0] = True
    [(length, start, end)] = Shape(mask, (0.5, 0.25)).gaps()  # the speck is no lobe
    assert (length, abs(start[1] - end[1])) == (11 * 0.25, 11)
    mask[0, 0] = False
    shape = Shape(mask, (0.5, 0.5))
    assert shape.in_pixels == pytest.approx((500, 212, 96, 5.2), rel=0.03)
    assert shape.in_mm == pytest.approx((125, 106, 48, 2.6), rel=0.04)
    assert Shape(mask[:, :60]).errors(shape) == pytest.approx([50, 50, 50, 0])


def test_the_perimeter_is_the_sobel_edge_inside_the_mask():
    mask = np.pad(np.random.default_rng(0).random((30, 30)) < 0.7, 2)
    edges = np.hypot(*(ndimage.sobel(mask.astype(float), axis) for axis in (0, 1))) > 0
    assert Shape(mask).in_pixels.perimeter == (edges & mask).sum()


def test_each_way_of_picking():
    labels = np.repeat(np.arange(4, dtype=np.uint8), 5)[None].repeat(8, 0)
    pixels, profile = labels * 60, np.eye(256)[120]
    assert Picking().chosen(labels, pixels) == 3 and Picking(rank=3).chosen(labels, pixels) == 1
    assert Picking("seed", seed=(0, 7)).chosen(labels, pixels) == 1
    assert Picking("learned", profile=tuple(profile)).chosen(labels, pixels) == 2
    assert Picking("best_match").chosen(labels, pixels, labels == 0) == 0
    assert Picking(roi=(0, 2, 0, 17)).cartilage(labels, pixels).sum() == 4


def test_cells_get_accuracy_and_shape_errors(scans, private_ray, tmp_path):
    spec = {"images": str(scans), "masks": str(scans.with_name("masks")), "regions": 4, "methods": ["otsu", "kapur"]}
    results = run(spec, tmp_path / "rank")
    cell, (pixels, truth) = results.table().iloc[0], knee_phantom(0, 64)
    found = segment(pixels).labels == 3
    assert cell.truth_hd95 == hd95(found, truth, (1, 1)) and cell.area == found.sum()
    assert cell.area_error == pytest.approx(100 * abs(found.sum() / truth.sum() - 1))
    errors = results.table("shape_errors").set_index(["metric", "method"])["median"]
    assert errors["skeleton", "otsu"] == results.table().query("method == 'otsu'").skeleton_error.median()
    best = run({**spec, "cartilage": {"pick": "best_match"}}, tmp_path / "best")
    assert (best.table().truth_dice >= results.table().truth_dice).all() and "upper bounds" in best.table(
        "summary"
    ).attrs["caption"]
    training = save_phantoms(tmp_path / "training/scans", 2, 80, masks=True)
    learned = run(
        {**spec, "cartilage": {"images": str(training), "masks": str(training.with_name("masks"))}},
        tmp_path / "learned",
    )
    assert learned.table().truth_dice.mean() > 0.95 * best.table().truth_dice.mean()
    with pytest.raises(InputError, match="include test masks"):
        run({**spec, "cartilage": {key: spec[key] for key in ("images", "masks")}}, tmp_path / "leak")


def test_a_mask_is_cut_along_its_images_axis(tmp_path):
    values = np.random.default_rng(0).integers(256, size=(12, 12, 12), dtype=np.uint8)
    image = nibabel.Nifti1Image(values, np.eye(4))
    image.header.set_dim_info(slice=0)
    image.to_filename(tmp_path / "a.nii")
    nibabel.Nifti1Image((values > 99).astype(np.uint8), np.eye(4)).to_filename(tmp_path / "a_mask.nii")
    [source] = find_scans(["a.nii"], tmp_path, masks=["a_mask.nii"]).sources
    for cut in Preparation().load(source).images.values():
        np.testing.assert_array_equal(cut.mask, cut.pixels > 99)


def test_segment_writes_and_measures_the_cartilage(scans, tmp_path):
    said = segsweep("segment", scans / "knee1.png", "--cartilage", "roi: [0, 40, 0, 64]", "--out", tmp_path / "c.png")
    expected = segment(next(load_images(scans / "knee1.png")).pixels).labels == 3
    expected[40:] = False
    np.testing.assert_array_equal(Image.open(tmp_path / "c.png"), expected)
    assert said.split()[:3] == ["slice", "unit", "area"] and f" {expected.sum()} " in said
