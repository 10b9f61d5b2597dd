import contextlib
import json

import pytest
from brains import brain_phantom, save_case
from hypothesis import given
from hypothesis import strategies as st
from support import save_phantoms

from segsweep.core import InputError
from segsweep.sweep.spec.document import Document, axis
from segsweep.sweep.spec.grid import KEYS
from segsweep.sweep.spec.presets import preset_text, presets
from segsweep.sweep.studies import load_study

START = "images: scans\nmethods: [otsu]\n"


def study(text, scans):
    return load_study(Document.parse(text, scans.parent, "spec.yaml"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (START + "regoins: 4", "line 3: unknown spec setting 'regoins'. Did you mean 'regions'"),
        ("images: scans\nmethods:\n  - otsu\n  - psoo", "line 4: unknown method 'psoo'. Did you mean 'pso'"),
        ("images: scans\nmethods:\n  - name: pso\n    populaton: 9", "line 4: .*Did you mean 'population'"),
        ("images: scans\nmethods: [{name: ga, encoding: fuzy}]", "line 2: .*Did you mean 'fuzzy'"),
        ("images: scans\nmethods: [{name: pso, islands: 30}]", "line 2: 30 islands"),
        (START + "noise:\n  salt_pepper: {density: 1.5}", "line 4: density cannot be 1.5"),
        (START + "noise:\n  gausian: {}", "line 4: .*Did you mean 'gaussian'"),
        (START + "regions: [4, 1]", "line 3: regions cannot be 1"),
        (START + "regions: 65", "less than or equal to 64"),
        (START + "seed: 1\nseed: 2", "line 4: 'seed' is also set on line 3"),
        (START + "regions: [4", "not valid YAML"),
        (START + "noise:\n\tspeckle: {}", "line 4: .*Indent with spaces"),
        ("methods: otsu\nimages: café".encode("cp1252"), "line 2: this is not UTF-8"),
        (START + "statistics: {baselines: otso}", "Did you mean 'otsu'"),
        (START + "statistics: {metrics: dicee}", "Did you mean 'dice'"),
        (START + "subject: '('", "line 3: subject is not a regular expression"),
        ("images: nowhere\nmethods: [otsu]", "line 1: nothing matches 'nowhere'"),
        ("images: scans", "no methods are listed"),
        (START + "noise: {speckle: {variance: {from: 0, to: 1, steps: 1e9}}}", "1 to 100,000 values"),
        (
            "a: &a [1,1,1,1,1,1,1,1,1]\n"
            + "".join(f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)),
            "expands",
        ),
        ("#" * 2**21, "limit of 1 MiB"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_spec_gets_its_line_and_a_remedy(text, message, scans):
    with pytest.raises(InputError, match=message):
        study(text, scans)


def test_a_spec_as_editors_save_it_equals_the_clean_one(scans):
    clean = study(START + "noise: {speckle: {variance: [0.01, 0.02, 0.03]}}", scans)
    text = (
        "\ufeffImages: scans\r\n\r\nMETHODS: OTSU\r\nnoise: {Speckle: {Variance: {from: 1e-2, to: 3e-2, steps: 3}}}\r\n"
    )
    saved = study(text.encode(), scans)
    assert saved.resolved() == clean.resolved()
    assert [c.key for c in saved.spec.conditions] == [c.key for c in clean.spec.conditions]


@pytest.mark.parametrize(
    "saved",
    [
        (START + "statistics: {baselines: otsu}").encode("utf-16"),
        (START + "statistics: {baselines: otsu}  # café").encode("cp1252"),
        (START + "statistics:\t{baselines: OTSU}\t# tabs\n\t\n\t# more\n").replace("\n", "\r"),
        START + "statistics:\n\xa0\xa0baselines:\xa0otsu",
    ],
    ids=["UTF-16", "Latin-1 comment", "tabs", "pasted from a web page"],
)
def test_encodings_and_white_space_change_nothing(scans, saved):
    assert study(saved, scans).resolved() == study(START + "statistics: {baselines: otsu}", scans).resolved()


def test_lists_are_axes_and_variants_are_named_by_what_differs(scans):
    arms = study(
        "images: scans\nmethods: [{name: pso, population: [20, 50], iterations: [5, 9], c1: 1}]", scans
    ).spec.arms
    assert [arm.name for arm in arms] == [f"pso (population {p}, iterations {i})" for p in (20, 50) for i in (5, 9)]


def test_a_default_written_out_is_the_same_cell(scans):
    keys = {
        study(f"images: scans\nmethods: [{entry}]", scans).spec.arms[0].key
        for entry in ("pso", "{name: pso, c1: 2, iterations: 100}")
    }
    assert len(keys) == 1


@given(st.integers(0, 99), st.integers(1, 100), st.integers(2, 50))
def test_a_range_holds_its_ends_and_its_count(start, width, steps):
    values = axis("level", {"from": start / 100, "to": (start + width) / 100, "steps": steps})
    assert (values[0], values[-1], len(set(values))) == (start / 100, (start + width) / 100, steps)


WORDS = st.sampled_from(
    ["name", "pso", "gaussian", "variance", "from", "to", "steps", "population", "mix", "space", "tuning"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 70) | st.floats(-2, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize("key", [*KEYS, "tuning"])
@given(value=VALUES)
def test_any_value_gives_a_study_or_one_message(scans, key, value):
    spec = {"study": "tuning" if key == "tuning" else None, "images": "scans", "methods": "pso", key: value}
    with contextlib.suppress(InputError):
        assert json.dumps(study(json.dumps(spec), scans).resolved())


@pytest.mark.parametrize("name", presets())
def test_every_preset_is_a_valid_spec(name, tmp_path):
    if name == "a-cnn":
        pytest.importorskip("torchvision")
    if name.startswith("d-"):
        save_case(tmp_path / "scans/p1", brain_phantom(0))
    else:
        for folder in ("healthy", "ill"):
            save_phantoms(tmp_path / "scans" / folder, 1)
    assert study(preset_text(name), tmp_path / "scans").resolved()


def test_no_curve_loses_a_level_to_another(scans):
    noise = "noise: [{gaussian: {mean: [0, 0.1], variance: 0.01}}, {gaussian: {variance: [0.01, 0.02, 0.05]}}]"
    curves = study(START + noise, scans).resolved()["noise"].values()
    assert [(curve["mean"], curve["variance"]) for curve in curves] == [([0, 0.1], 0.01), (0, [0.01, 0.02, 0.05])]
