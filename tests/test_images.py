import shutil
import zlib

import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
from PIL import Image
from support import segsweep, shipped

from segsweep.core import InputError, apply_window, load_images
from segsweep.core.images.discovery import find_scans
from segsweep.core.images.volumes import load_volume

STORED = pydicom.dcmread(shipped("MR_small.dcm")).pixel_array
WINDOWED = apply_window(STORED)


def only(path, **options):
    [image] = load_images(path, **options)
    return image


def save_dicom(path, pixels=STORED, **changes):
    dataset = pydicom.dcmread(shipped("MR_small.dcm"))
    dataset.PixelData = pixels.astype("<i2").tobytes()
    for name, value in changes.items():
        setattr(dataset, name, value)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path)
    return path


def test_the_window_is_the_stated_percentiles():
    low, high = np.percentile(STORED, [0.1, 99.9])
    np.testing.assert_array_equal(WINDOWED, np.rint((STORED - low) * 255 / (high - low)).clip(0, 255))
    assert apply_window(np.array([[np.nan, 0, 5, 10]]), "minmax").tolist() == [[0, 0, 128, 255]]


@pytest.mark.parametrize("form", ["", "_jp2klossless", "_jpeg_ls_lossless", "_RLE", "_bigendian", "_implicit"])
def test_dicom_encodings_give_the_same_pixels(form):
    np.testing.assert_array_equal(only(shipped(f"MR_small{form}.dcm")).pixels, WINDOWED)


def test_rescale_monochrome1_and_padding(tmp_path):
    turned = save_dicom(tmp_path / "turned", -STORED, PhotometricInterpretation="MONOCHROME1")
    np.testing.assert_array_equal(only(turned).pixels, WINDOWED)
    scaled = save_dicom(tmp_path / "scaled.dcm", RescaleSlope=2, RescaleIntercept=-100)
    np.testing.assert_array_equal(only(scaled, window=(-100, 900)).pixels, apply_window(STORED, (0, 500)))
    pixels = STORED.copy()
    pixels[:8] = -2000
    dataset = pydicom.dcmread(save_dicom(tmp_path / "padded.dcm", pixels))
    dataset.add_new("PixelPaddingValue", "SS", -2000)
    dataset.save_as(tmp_path / "padded.dcm")
    np.testing.assert_array_equal(only(tmp_path / "padded.dcm").pixels[8:], apply_window(STORED[8:]))


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.PNG", "L"), ("a.png", "RGBA"), ("a.png", "P"), ("a.tif", "RGB"), ("a.png", "16"), ("a.tiff", "16")],
)
def test_pictures_give_the_same_pixels(tmp_path, name, mode):
    picture = Image.fromarray(STORED.astype(np.uint16)) if mode == "16" else Image.fromarray(WINDOWED).convert(mode)
    picture.save(tmp_path / name)
    np.testing.assert_array_equal(only((tmp_path / name).rename(tmp_path / "wrong.jpg")).pixels, WINDOWED)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_a_volume_is_cut_along_its_thick_axis_and_blank_slices_are_skipped(tmp_path, kind):
    voxels = np.stack([STORED.T, STORED.T * 0, STORED.T])
    kind(voxels, np.diag([3, 0.5, 0.4, 1])).to_filename(tmp_path / "v.nii.gz")
    images = list(load_images(tmp_path / "v.nii.gz"))
    assert [image.name.rpartition("/")[2] for image in images] == ["v.nii.gz#0", "v.nii.gz#2"]
    assert images[0].spacing == pytest.approx((0.4, 0.5)) and images[0].subject == images[1].subject
    np.testing.assert_array_equal(images[0].pixels, WINDOWED)


@pytest.mark.parametrize("name", ["v.hdr", "pair.hdr", "v.nrrd", "v.nhdr", "v.mha", "v.mhd"])
def test_other_volume_formats_equal_nifti(tmp_path, name):
    voxels, steps, path = np.stack([STORED.T, STORED], axis=2)[:50], np.diag([0.5, 0.25, 3]), tmp_path / "scans" / name
    affine = np.diag([-0.5, -0.25, 3, 1]) + np.outer([-7, 0, 0, 0], [0, 0, 0, 1])
    nibabel.Nifti1Image(voxels, affine).to_filename(tmp_path / "v.nii")
    path.parent.mkdir()
    if name.endswith(".hdr"):
        (nibabel.Nifti1Pair if name == "pair.hdr" else nibabel.AnalyzeImage)(voxels, affine).to_filename(path)
    elif ".n" in name:
        nrrd.write(
            str(path),
            voxels,
            {"space": "left-posterior-superior", "space directions": steps, "space origin": [7, 0, 0]},
        )
    else:
        header = (
            "ObjectType = Image\nNDims = 3\nDimSize = 50 64 2\nElementSpacing = 0.5 0.25 3\nOffset = 7 0 "
            "0\nElementType = MET_SHORT\n"
        )
        if name == "v.mha":
            path.write_bytes(
                f"{header}CompressedData = True\nElementDataFile = LOCAL\n".encode()
                + zlib.compress(voxels.tobytes("F"))
            )
        else:
            path.write_text(f"{header}BinaryDataByteOrderMSB = True\nElementDataFile = v.raw\n")
            path.with_suffix(".raw").write_bytes(voxels.astype(">i2").tobytes("F"))
    found, expected = load_volume(path.parent), load_volume(tmp_path / "v.nii")
    np.testing.assert_equal((found.values, found.spacing), (expected.values, expected.spacing))
    assert name == "v.hdr" or np.allclose(found.affine, affine)  # Analyze has no orientation


def test_a_lone_nrrd_slice_has_the_spacing_that_it_states(tmp_path):
    nrrd.write(str(tmp_path / "a.nrrd"), STORED.T, {"space": "RAS", "space directions": [[0, 0.5, 0], [0, 0, -0.25]]})
    nrrd.write(str(tmp_path / "b.nrrd"), STORED.T)
    assert [only(tmp_path / name).spacing for name in ("a.nrrd", "b.nrrd")] == [(0.25, 0.5), None]


def test_a_real_nrrd_equals_its_library(data):
    path = next((data / "reference/pyradiomics").rglob("brain1_image.nrrd"))
    np.testing.assert_array_equal(load_volume(path).values, nrrd.read(str(path))[0].T)


def test_a_header_that_promises_too_much_is_refused_unread(tmp_path):
    (tmp_path / "huge.mha").write_text(
        "ObjectType = Image\nDimSize = 90000 90000 9\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    with pytest.raises(InputError, match="past the limit"):
        only(tmp_path / "huge.mha")


def test_series_are_ordered_by_position_and_patients_named_by_path(tmp_path):
    for name, height in (("a", 9), ("b", -3), ("c", 3)):
        save_dicom(tmp_path / "s/one" / name, ImagePositionPatient=[0, 0, height], PatientID="SECRET1")
    save_dicom(tmp_path / "s/two/d", PatientID="SECRET2")
    found = [(image.name, image.subject) for image in load_images(tmp_path / "s")]
    assert found == [("s/one/b", "s/one"), ("s/one/c", "s/one"), ("s/one/a", "s/one"), ("s/two/d", "s/two")]
    assert load_volume(tmp_path / "s/one").affine[2, 2] == 6


def test_what_is_no_scan_is_passed_over_and_counted(tmp_path, scans):
    folder = shutil.copytree(scans, tmp_path / "mes données [1]")
    for name in (".DS_Store", "._knee0.png", "report.xml", "notes.txt"):
        (folder / name).write_text("no scan")
    listing = find_scans([str(folder)], tmp_path)
    assert (len(listing.sources), listing.passed_over) == (8, 4)


def test_a_truncated_file_is_named(tmp_path):
    (tmp_path / "cut.dcm").write_bytes(shipped("MR_small.dcm").read_bytes()[:3000])
    with pytest.raises(InputError, match=r"cut\.dcm cannot be read"):
        only(tmp_path / "cut.dcm")


@pytest.mark.parametrize(
    "text", ["image,subject\n{0}/knee0.png,P1\n", "\ufeffMy cohort;\r\n\r\nSubject;IMAGE\r\nP1; {0}/knee0.png\r\n;\r\n"]
)
def test_manifests_as_spreadsheets_save_them(tmp_path, scans, text):
    (tmp_path / "list.csv").write_bytes(text.format(scans).encode())
    image = only(tmp_path / "list.csv")
    assert (image.name, image.subject) == ("scans/knee0.png", "P1")


def test_segment_writes_plain_integers_on_the_grid_of_the_source(tmp_path):
    affine = np.array([[0, 0, 2.0, 5], [0.5, 0, 0, -7], [0, -0.5, 0, 9], [0, 0, 0, 1]])
    source = nibabel.Nifti1Image(np.stack([STORED, STORED[::-1], STORED // 2], axis=2)[:50] * 0.37, affine)
    source.header["descrip"] = b"SECRET"
    source.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"SECRET"))
    source.to_filename(tmp_path / "in.nii.gz")
    said = segsweep(
        "segment", "in.nii.gz", "--method", "pso", "--population=20", "--regions", 3, "--out", "out.nii", cwd=tmp_path
    )
    labels = nibabel.load(tmp_path / "out.nii")
    assert "2,020 evaluations" in said and b"SECRET" not in (tmp_path / "out.nii").read_bytes()
    assert labels.get_data_dtype() == np.uint8 and labels.dataobj.slope == 1
    np.testing.assert_allclose(labels.affine, affine)
    by_class = [source.get_fdata()[labels.get_fdata() == j] for j in range(3)]
    assert by_class[0].max() < by_class[1].min() and by_class[1].max() < by_class[2].min()


def test_the_real_knees_load(data):
    images = list(load_images(data / "knee/pykneer_dess"))
    assert (len(images), len({image.subject for image in images}), images[0].spacing) == (80, 1, (0.3125, 0.3125))
