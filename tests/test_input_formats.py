"""One image in each form that scanners and converters give it."""

import gzip
import io

import imagecodecs
import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageOps
from pydicom import uid
from pydicom.encaps import encapsulate
from support import shipped
from test_images import STORED, WINDOWED, only, save_dicom

from segsweep.core import InputError, apply_window, load_images
from segsweep.core.images.discovery import Source
from segsweep.core.images.loading import Preparation
from segsweep.core.images.volumes import load_volume, write_labels

DEEP = STORED.astype(np.uint16)
BYTES = {"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0, "PixelData": WINDOWED.tobytes()}


def item(**values):
    dataset = pydicom.Dataset()
    dataset.update(values)
    return dataset


def save_encoded(path, syntax, frame, **changes):
    dataset = pydicom.dcmread(save_dicom(path, **changes))
    dataset.file_meta.TransferSyntaxUID, dataset.PixelData = syntax, encapsulate([bytes(frame)])
    dataset.save_as(path)
    return path


def lossless(values, bits=16, predictor=1):
    return imagecodecs.jpeg8_encode(values, lossless=True, predictor=predictor, bitspersample=bits)


@pytest.mark.parametrize(("syntax", "predictor"), [(uid.JPEGLosslessSV1, 1), (uid.JPEGLossless, 6)])
def test_lossless_jpeg_keeps_every_signed_value(tmp_path, syntax, predictor):
    signed = STORED - 1000
    path = save_encoded(tmp_path / "a", syntax, lossless(signed.view(np.uint16), predictor=predictor))
    np.testing.assert_array_equal(load_volume(path).values[0], signed)
    save_encoded(path, syntax, lossless(signed.view(np.uint16) & 0xFFF, 12), BitsStored=12, HighBit=11)
    np.testing.assert_array_equal(load_volume(path).values[0], signed)
    save_encoded(path, syntax, lossless(WINDOWED, 8), **BYTES | {"BitsAllocated": 16})
    np.testing.assert_array_equal(only(path).pixels, WINDOWED)


def test_jpeg_from_other_encoders():
    np.testing.assert_array_equal(only(shipped("SC_rgb_jpeg_gdcm.dcm")).pixels, only(shipped("SC_rgb_rle.dcm")).pixels)
    twelve_bit, twin = (load_volume(shipped(name)).values.ravel() for name in ("JPGExtended.dcm", "JPEG2000.dcm"))
    assert np.corrcoef(twelve_bit, twin)[0, 1] > 0.95


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "changes",
    [
        {"RescaleSlope": None, "RescaleIntercept": None},
        {"RescaleSlope": 0, "RescaleIntercept": 0},
        {"PixelSpacing": [0, 0]},
        {"PixelSpacing": 0.5},
        {"ImageOrientationPatient": [0] * 6},
        {"ImagePositionPatient": ["", "", ""], "InstanceNumber": None},
        {"NumberOfFrames": 0},
        BYTES,
        BYTES | {"PhotometricInterpretation": "MONOCHROME1", "PixelData": (255 - WINDOWED).tobytes()},
    ],
)
def test_sloppy_dicom_headers_cost_no_pixels(tmp_path, changes):
    image = only(path := save_dicom(tmp_path / "a.dcm", **changes))
    np.testing.assert_array_equal(image.pixels, WINDOWED)
    assert image.spacing == (None if "PixelSpacing" in changes else (0.3125, 0.3125))
    assert np.linalg.det(load_volume(path).affine)


def test_decimal_commas_gzip_and_a_missing_preamble(tmp_path):
    data = shipped("MR_small.dcm").read_bytes()
    forms = {"a.dcm.gz": gzip.compress(data), "b": data.replace(b"0.3125", b"0,3125"), "c": data[132:]}
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content)
    images = list(load_images(tmp_path))
    assert [image.spacing for image in images] == [(0.3125, 0.3125)] * 3
    np.testing.assert_array_equal([image.pixels for image in images], [WINDOWED] * 3)


def test_a_grey_palette_with_wide_entries_stays_eight_bit(tmp_path):
    dim = WINDOWED // 2
    dataset = pydicom.dcmread(save_dicom(tmp_path / "a", **BYTES, PhotometricInterpretation="PALETTE COLOR"))
    for colour in ("Red", "Green", "Blue"):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(
            f"{colour}PaletteColorLookupTableData", "OW", (np.arange(256, dtype="<u2") // 2 * 257).tobytes()
        )
    dataset.save_as(tmp_path / "a")
    np.testing.assert_array_equal(only(tmp_path / "a").pixels, dim)


def test_an_enhanced_file_equals_its_series(tmp_path):
    heights, slopes, frames = [4, 0, 2], [1, 2, 0.5], np.stack([STORED, STORED.T, STORED[::-1]])
    groups = []
    for number, (height, slope) in enumerate(zip(heights, slopes, strict=True)):
        place, rescale = {"ImagePositionPatient": [1, 2, height]}, {"RescaleSlope": slope, "RescaleIntercept": -5}
        save_dicom(tmp_path / f"series/{number}", frames[number], **place, **rescale, PixelSpacing=[0.5, 0.25])
        groups.append(item(PlanePositionSequence=[item(**place)], PixelValueTransformationSequence=[item(**rescale)]))
    shared = item(PixelMeasuresSequence=[item(PixelSpacing=[0.5, 0.25])])
    path = save_dicom(
        tmp_path / "enhanced",
        frames,
        NumberOfFrames=3,
        PerFrameFunctionalGroupsSequence=groups,
        SharedFunctionalGroupsSequence=[shared],
    )
    found, series = load_volume(path), load_volume(tmp_path / "series")
    np.testing.assert_array_equal(found.values[0], STORED.T * 2 - 5)
    np.testing.assert_equal((found.values, found.spacing, found.affine), (series.values, series.spacing, series.affine))
    tifffile.imwrite(mask := tmp_path / "mask.tif", np.uint8(frames > 500), photometric="minisblack")
    with pytest.raises(InputError, match="does not say where its slices lie"):
        Preparation().load(Source(path, "enhanced", None, mask))


def test_rounded_directions_split_no_series_and_a_scout_is_its_own_first_slice(tmp_path):
    for number in range(4):
        tilt = 0.125 + (-1) ** number * 1e-6
        cosines = [1, 0, 0, 0, round((1 - tilt**2) ** 0.5, 6), round(tilt, 6)]
        save_dicom(tmp_path / str(number), ImagePositionPatient=[0, 0, number], ImageOrientationPatient=cosines)
    assert len(load_volume(tmp_path).values) == 4
    save_dicom(tmp_path / "scout", ImageOrientationPatient=[0, 1, 0, 0, 0, 1])
    assert [image.name[-1] for image in load_images(tmp_path, slices=[1])] == ["1"]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_as_pillow_turns_it(tmp_path, orientation):
    tifffile.imwrite(path := tmp_path / "a.tif", WINDOWED, extratags=[(274, "H", 1, orientation)])
    np.testing.assert_array_equal(only(path).pixels, ImageOps.exif_transpose(Image.open(path)))


def test_a_tiffs_channels_are_slices_unless_one_is_alpha(tmp_path):
    channels = np.dstack([WINDOWED, np.uint8(WINDOWED > 99)])
    tifffile.imwrite(path := tmp_path / "a.tif", channels, photometric="minisblack", planarconfig="contig")
    np.testing.assert_array_equal(load_volume(path).values, np.moveaxis(channels, -1, 0))


def test_a_missing_file_of_voxels_is_not_quoted(tmp_path):
    header = "NDims = 2\nDimSize = 2 2\nElementType = MET_UCHAR\nElementDataFile = Planted.raw\n"
    (path := tmp_path / "a.mhd").write_text(header)
    with pytest.raises(InputError, match="file of voxels") as raised:
        load_volume(path)
    assert "Planted" not in str(raised.value)


@pytest.mark.parametrize(
    "other",
    [
        {"SeriesInstanceUID": "1.2.3"},
        {"EchoNumbers": 2},
        {"InstanceNumber": 9},  # a second echo or time that the header does not number
        {"ImageOrientationPatient": [1, 0, 0, 0, 0.6, 0.8]},
    ],
)
def test_series_that_share_a_folder_are_counted_apart(tmp_path, other):
    for name, height in (("a", 9), ("b", -3), ("c", 3)):
        save_dicom(tmp_path / f"{name}1", ImagePositionPatient=[0, 0, height])
        save_dicom(tmp_path / f"{name}2", ImagePositionPatient=[0, 0, height], **other)
    assert [image.name[-2:] for image in load_images(tmp_path, slices=[1])] == ["c1", "c2"]
    with pytest.raises(InputError, match="not one image or one DICOM series"):
        load_volume(tmp_path)


def test_a_series_with_a_gap_gets_no_false_nifti_grid(tmp_path):
    for height in (0, 2, 6):
        save_dicom(tmp_path / f"s/{height}", ImagePositionPatient=[0, 0, height])
    scan = load_volume(tmp_path / "s")
    with pytest.raises(InputError, match="not evenly spaced"):
        write_labels(tmp_path / "a.nii", scan.pixels(slice(None), "auto"), scan)
    write_labels(tmp_path / "a.tif", scan.pixels(slice(None), "auto"), scan)
    assert len(list(load_images(tmp_path / "a.tif"))) == 3


def test_a_dicomdir_stands_for_its_folder(tmp_path):
    save_dicom(tmp_path / "PAT1/IM1")
    (tmp_path / "DICOMDIR").write_bytes(shipped("dicomdirtests/DICOMDIR").read_bytes())
    for name in ("test-SR.dcm", "rtdose.dcm", "liver_1frame.dcm"):  # a report, a dose map and a segmentation
        (tmp_path / name).write_bytes(shipped(name).read_bytes())
    assert only(tmp_path).name == only(tmp_path / "DICOMDIR").name == f"{tmp_path.name}/PAT1/IM1"


def colour(values, channels=3):
    return np.dstack([values] * (channels // 3 * 2 + 1) + [np.full_like(values, 255)] * (1 - channels % 2))


def save_with_thumbnail(path):
    tifffile.imwrite(path, DEEP)
    tifffile.imwrite(path, WINDOWED[::4, ::4], append=True, subfiletype=1)


def save_rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(WINDOWED)).save(path, "PNG", exif=exif)


def save_metaimage(path, values, kind, more=""):
    header = f"NDims = 2\nDimSize = 64 64\n{more}ElementType = MET_{kind}\nElementDataFile = LOCAL\n"
    path.write_bytes(header.encode() + values.tobytes())


def save_nifti(path, values, **fields):
    data = nibabel.Nifti1Image(values.T, np.eye(4)).to_bytes()
    header = nibabel.Nifti1Header.from_fileobj(io.BytesIO(data))
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(header.binaryblock + data[348:])


FORMS = {
    "16-bit RGB PNG": lambda path: path.write_bytes(imagecodecs.png_encode(colour(DEEP))),
    "16-bit grey and alpha PNG": lambda path: path.write_bytes(imagecodecs.png_encode(colour(DEEP, 2))),
    "grey and alpha PNG": lambda path: Image.fromarray(colour(WINDOWED, 2)).save(path, "PNG"),
    "turned by EXIF": save_rotated,
    "16-bit RGB TIFF": lambda path: tifffile.imwrite(path, colour(DEEP), photometric="rgb", compression="lzw"),
    "planar TIFF": lambda path: tifffile.imwrite(path, [WINDOWED] * 3, photometric="rgb", planarconfig="separate"),
    "big-endian TIFF": lambda path: tifffile.imwrite(path, STORED, byteorder=">"),
    "double TIFF": lambda path: tifffile.imwrite(path, STORED / 4),
    "palette TIFF": lambda path: Image.fromarray(WINDOWED).convert("P").save(path, "TIFF"),
    "CMYK TIFF": lambda path: Image.fromarray(WINDOWED).convert("CMYK").save(path, "TIFF"),
    "white-is-zero TIFF": lambda path: tifffile.imwrite(path, 65535 - DEEP, photometric="miniswhite"),
    "TIFF with a thumbnail": save_with_thumbnail,
    "RGB NRRD": lambda path: nrrd.write(
        str(path), colour(WINDOWED).T, {"kinds": ["vector", "domain", "domain"], "spacings": [np.nan, 1, 1]}
    ),
    "RGB MetaImage": lambda path: save_metaimage(path, colour(WINDOWED), "UCHAR", "ElementNumberOfChannels = 3\n"),
    "64-bit MetaImage": lambda path: save_metaimage(path, STORED.astype("<i8"), "LONG_LONG"),
    "scaled NIfTI": lambda path: save_nifti(path, -STORED, scl_slope=-2, scl_inter=7),
    "NIfTI with odd units": lambda path: save_nifti(path, STORED, xyzt_units=255),
    "NIfTI with no spacing": lambda path: save_nifti(path, STORED, pixdim=[1] + [np.nan] * 7),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pixels(tmp_path, form):
    FORMS[form](tmp_path / "scan")
    image = only(tmp_path)
    np.testing.assert_array_equal(image.pixels, WINDOWED)
    assert image.spacing in (None, (1, 1))


@pytest.mark.parametrize("kind", [nibabel.AnalyzeImage, nibabel.Nifti1Pair, nibabel.Nifti2Pair])
@pytest.mark.parametrize("name", ["v.img", "V.IMG", "v.img.gz"])
def test_a_pair_may_be_named_by_either_file(tmp_path, kind, name):
    kind(STORED.T, np.eye(4)).to_filename(tmp_path / name)
    for entry in (tmp_path, tmp_path / name, tmp_path / f"*{name[1:]}"):
        np.testing.assert_array_equal(only(entry).pixels, WINDOWED)


def test_four_dimensions_come_volume_by_volume_and_nan_is_left_out(tmp_path):
    voxels = np.full((64, 64, 2, 2), np.nan, np.float32)
    voxels[:, 8:, 1, 0], voxels[:, :, 0, 1] = STORED[8:].T, STORED.T
    nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(tmp_path / "v.nii")
    holed, whole = load_images(tmp_path / "v.nii")
    assert (holed.name[-2:], whole.name[-2:]) == ("#1", "#2") and not holed.pixels[:8].any()
    np.testing.assert_equal((holed.pixels[8:], whole.pixels), (apply_window(STORED[8:]), WINDOWED))


WHOLE = {
    "a.png": lambda path: Image.fromarray(WINDOWED).save(path),
    "deep.png": FORMS["16-bit RGB PNG"],
    "a.jpg": lambda path: Image.fromarray(WINDOWED).save(path),
    "stack.tif": lambda path: tifffile.imwrite(path, np.stack([DEEP] * 5)),
    "a.nii.gz": lambda path: nibabel.Nifti1Image(STORED, np.eye(4)).to_filename(path),
    "a.nrrd": lambda path: nrrd.write(str(path), STORED),
    "a.mha": lambda path: save_metaimage(path, STORED, "SHORT"),
    "plain.dcm": save_dicom,
    "lossless.dcm": lambda path: save_encoded(path, uid.JPEGLosslessSV1, lossless(DEEP)),
}


@pytest.mark.parametrize("name", WHOLE)
@pytest.mark.parametrize("share", [0, 0.02, 0.1, 0.5, 0.9])
def test_a_file_that_is_cut_short_is_named(tmp_path, name, share, capfd):
    WHOLE[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name} cannot be read: it (is (empty|cut short)|ends before)"):
        list(load_images(path))
    assert not capfd.readouterr().err


def test_a_jpeg_frame_that_is_cut_short_is_not_filled_in(tmp_path):
    with pytest.raises(InputError, match="cut short"):
        only(save_encoded(tmp_path / "a", uid.JPEGLosslessSV1, lossless(DEEP)[:2000]))


def test_an_unsupported_compression_and_a_lost_half_are_named(tmp_path):
    with pytest.raises(InputError, match=r"MPEG2.*uncompressed"):
        only(save_encoded(tmp_path / "film", uid.MPEG2MPML, b"00"))
    nibabel.AnalyzeImage(STORED, np.eye(4)).to_filename(tmp_path / "v.hdr")
    (tmp_path / "v.img").unlink()
    with pytest.raises(InputError, match=r"v\.hdr cannot be read: .*v\.img"):
        only(tmp_path / "v.hdr")
