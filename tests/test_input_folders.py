"""Folders, masks and manifests as people keep them."""

import unicodedata

import nibabel
import numpy as np
import pytest
from brains import brain_phantom, save_case
from nibabel.affines import from_matvec
from PIL import Image
from support import save_phantoms

from segsweep.core import InputError
from segsweep.core.images.discovery import Source, find_scans
from segsweep.core.images.loading import Preparation
from segsweep.core.phantoms import knee_phantom
from segsweep.sweep.catalogue import Survey
from segsweep.sweep.spec.document import Document
from segsweep.sweep.studies import load_study

PIXELS, MASK = knee_phantom(0, 64)


def save(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS).save(folder / name, "PNG")


def survey(folder, masks=()):
    found = Survey(find_scans([str(folder)], folder, None, masks), Preparation())
    return found.take(found.here)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}.png", "{}_mask.png"),
        ("{}.PNG", "{} Mask.tif"),
        ("{}_image.nrrd", "{}_label.nrrd"),
        ("{}/imaging.nii.gz", "{}/segmentation.nii.gz"),
        ("{}.png", "masks/{}.png"),
        ("images/{}/1.png", "masks/{}/1.png"),
        ("imagesTr/{}_0000.nii.gz", "labelsTr/{}.nii.gz"),
    ],
)
def test_masks_among_the_images_are_never_swept_and_are_matched_when_asked(tmp_path, image, mask):
    pairs = [(tmp_path / image.format(name), tmp_path / mask.format(name)) for name in ("p1", "p2")]
    save(tmp_path, *(path for pair in pairs for path in pair))
    bare, masked = find_scans(["."], tmp_path), find_scans(["."], tmp_path, None, ["."])
    assert [(source.path, source.mask) for source in bare.sources] == [(path, None) for path, _ in pairs]
    assert [(source.path, source.mask) for source in masked.sources] == pairs
    assert (bare.passed_over, masked.passed_over) == (2, 0)


def test_a_scan_that_is_merely_named_like_a_mask_is_kept(tmp_path):
    save(tmp_path, "a.png", "b_seg.png", "labels/c.png")
    assert len(find_scans(["."], tmp_path).sources) == 3
    save(tmp_path, "a_mask.png")
    assert len(find_scans(["a.png", "a_mask.png"], tmp_path).sources) == 2
    assert any(note.image.endswith("a_mask.png") and "like masks" in note.reason for note in survey(tmp_path).failures)


def palette(mask):
    picture = Image.fromarray(mask).convert("P")
    picture.putpalette([0, 0, 0, 0, 0, 1])
    return picture


def on_clear_white(mask):
    picture = Image.fromarray(mask).convert("P")
    picture.putpalette([255, 255, 255, 0, 0, 0])
    picture.info["transparency"] = 0
    return picture


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("a.png", Image.fromarray(MASK > 0)),
        ("a.tif", Image.fromarray(MASK > 0)),
        ("a.png", palette(MASK)),
        ("a.png", Image.fromarray(np.dstack([MASK, MASK * 0, MASK * 0]))),
        ("a.png", Image.fromarray(np.dstack([MASK * 0 + 255] * 3 + [MASK * 255]))),
        ("a.jpg", Image.fromarray(MASK * 255)),
        ("a.png", Image.fromarray(np.dstack([MASK * 0] * 3 + [MASK * 255]))),
        ("a.png", on_clear_white(MASK)),
    ],
    ids=[
        "1-bit",
        "1-bit TIFF",
        "dark palette",
        "faint red",
        "transparent outside",
        "JPEG",
        "black on clear",
        "clear white",
    ],
)
def test_masks_as_drawing_tools_save_them(tmp_path, name, picture):
    save(tmp_path, "scans/a.png")
    picture.save(tmp_path / name)
    [source] = find_scans(["scans"], tmp_path, None, [name]).sources
    np.testing.assert_array_equal(Preparation().load(source).images[0].mask, MASK)


@pytest.mark.parametrize("turn", [[[0, -1], [1, -1], [2, 1]], [[2, 1], [0, -1], [1, 1]], None])
def test_a_mask_that_is_stored_the_other_way_round_is_turned_onto_its_image(tmp_path, turn):
    voxels = np.dstack([PIXELS.T, PIXELS, PIXELS[::-1]])[:60]
    affine = np.array([[-0.5, 0, 0, 9], [0, 0.5, 0, -4], [0, 0, 3, 2], [0, 0, 0, 1]])
    nibabel.Nifti1Image(voxels, affine).to_filename(tmp_path / "a.nii")
    mask = nibabel.Nifti1Image((voxels > 99).astype(np.uint8), affine if turn else np.eye(4))
    (mask.as_reoriented(np.array(turn)) if turn else mask).to_filename(tmp_path / "a_mask.nii")
    [source] = find_scans(["a.nii"], tmp_path, None, ["a_mask.nii"]).sources
    images = Preparation().load(source).images.values()
    np.testing.assert_array_equal([image.mask for image in images], voxels.T > 99)


def test_a_flipped_mask_is_turned_if_it_nearly_fits_and_refused_if_it_lies_elsewhere(tmp_path):
    nibabel.Nifti1Image(PIXELS.T[..., None], from_matvec(np.diag([1, 1, 3]), [5, 5, 5])).to_filename(tmp_path / "a.nii")

    def loaded(shift):
        affine = from_matvec(np.diag([1.0, -1, 1]), [5, 68 + shift, 5])
        nibabel.Nifti1Image(MASK.T[:, ::-1, None].copy(), affine).to_filename(tmp_path / "m.nii")
        return Preparation().load(Source(tmp_path / "a.nii", "a", None, tmp_path / "m.nii")).images[0].mask

    np.testing.assert_array_equal(loaded(0.2), MASK)
    with pytest.raises(InputError, match=r"m\.nii runs another way"):
        loaded(9)


def test_duplicates_blanks_and_masks_of_another_size_are_each_named(tmp_path):
    save(tmp_path, "s/a.png", "s/b.png", "s/c.png", "m/a.png", "m/b.png", "m/d.png")
    Image.fromarray(MASK[:50]).save(tmp_path / "m/c.png")
    Image.fromarray(PIXELS * 0).save(tmp_path / "s/d.png")
    (tmp_path / "s/stub").write_bytes(b"\x08\0")
    failed, skipped, note = survey(tmp_path / "s", ["../m"]).failures
    assert failed[:2] == ("failed", "s/c.png") and "c.png is 50 x 64" in failed.reason
    assert skipped[:2] == ("skipped", "s/d.png") and note[:3] == (
        "note",
        "s/b.png",
        "it has the same pixels as s/a.png",
    )


def test_an_accent_may_be_spelt_either_way(tmp_path):
    composed, decomposed = (unicodedata.normalize(form, "genou é/a.png") for form in ("NFC", "NFD"))
    save(tmp_path, decomposed)
    assert [source.name for source in find_scans([composed], tmp_path).sources] == [composed]
    save(tmp_path, composed)
    names = [source.name for source in find_scans(["."], tmp_path).sources]
    assert len(set(names)) == len(list(tmp_path.iterdir()))  # one folder on macOS, and two on Linux


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """A folder, and a table of its files for each kind of study."""
    folder = tmp_path_factory.mktemp("cohort")
    save_phantoms(folder / "día 1", 4, masks=True)
    save_case(folder / "día 2", brain_phantom(0))
    rows = [[f"día 1/knee{n}.png", f"P{n}", f"masks/knee{n}.png", ("benign", "ill")[n // 2]] for n in range(4)]
    roles = ["flair", "t1ce", "t1", "t2", "seg"]
    files = [f"día 2/{next((folder / 'día 2').glob(f'*_{role}.nii.gz')).name}" for role in roles]
    images = [["image", "subject", "mask", "label"], *rows]
    return folder, {
        "methods: otsu\nimages": images,
        "study: classification\nimages": images,
        "study: tumour\ncases": [[*roles, "subject"], [*files, "P1"]],
    }


def text(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


HEADINGS = {"subject": "Patient ID", "image": "File name", "mask": "mask_path"}
SAVED = {
    "Excel, Europe": lambda rows: ("sep=;\r\n" + text(rows, ";", "\r\n") + ";;;\r\n").encode("utf-8-sig"),
    "Unicode text": lambda rows: text(rows, "\t", "\r\n").encode("utf-16"),
    "old Mac": lambda rows: text(rows, end="\r").encode(),
    "quoted": lambda rows: text([[f'"{cell}"' for cell in [*row, "a,\nb;c"]] for row in rows], ", ").encode(),
    "titled": lambda rows: text([["Images", ""], ["Flair"], [], *rows[:1], [], *rows[1:]]).encode(),
    "headings": lambda rows: text([[HEADINGS.get(cell, cell.upper()) for cell in rows[0]], *rows[1:]]).encode(),
    "Windows paths": lambda rows: text(rows).replace("/", "\\").encode(),
    "Latin-1 notes": lambda rows: text(rows).encode().replace(b"\n", b",caf\xe9\n"),
    "a row twice": lambda rows: text([*rows, rows[1]]).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_manifest_as_it_is_saved_equals_the_clean_one_in_every_study(cohort, way):
    folder, tables = cohort
    for start, rows in tables.items():
        (folder / "clean.csv").write_bytes(text(rows).encode())
        (folder / (name := "saved.txt" if way == "Unicode text" else "saved.CSV")).write_bytes(SAVED[way](rows))
        clean, saved = (load_study(Document.parse(f"{start}: {file}", folder)).listing for file in ("clean.csv", name))
        assert saved == clean and len(clean.sources) == len(rows) - 1


def test_letter_case_makes_no_second_class_or_subject(tmp_path):
    save(tmp_path, "a.png", "b.png")
    (tmp_path / "list.csv").write_text("image,subject,label\na.png,P1,Benign\nb.png,p1,benign\n")
    assert {(source.subject, source.label) for source in find_scans(["list.csv"], tmp_path).sources} == {
        ("P1", "Benign")
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"image,label\na.png,ill\n\na.png,well\n", "line 4: .*a.png is also on line 2"),
        (b"image,subject,Subject\na.png,1,2\n", "two `subject` columns"),
        (b"image\ncaf\xe9.png\n", "line 2: .*CSV UTF-8"),
        (b'image,note\na.png,"open\nb.png,x\n', "line 2: a quote is never closed"),
        (b"image,mask\na.png,none.png\n", "line 2: there is no .*none.png"),
        (b"image\nlist.csv\n", "line 2: .*another table"),
        (b"PK\3\4\0\0", "workbook.*CSV"),
        (b"a.png\n", "no `image` column"),
    ],
)
def test_an_ambiguous_manifest_gets_its_line_and_cause(tmp_path, content, message):
    save(tmp_path, "a.png", "b.png")
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"list.csv.*{message}"):
        find_scans(["list.csv"], tmp_path)
