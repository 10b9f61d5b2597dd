"""One scan, one method and one noise, with the result at once."""

import tempfile
import time
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st

from segsweep.core import add_noise, compare, segment
from segsweep.core.arrays import Pixels
from segsweep.core.cartilage import Picking, Shape
from segsweep.core.filters import COSTS
from segsweep.core.images.scan import Scan
from segsweep.core.images.volumes import load_volume, write_labels
from segsweep.core.locations import from_uri, stamp
from segsweep.core.method_names import method_classes
from segsweep.core.phantoms import knee_phantom
from segsweep.core.registry import NOISES, OPTIMIZERS
from segsweep.core.settings import MAX_REGIONS, settings_of
from segsweep.dashboard import widgets
from segsweep.sweep.analysis.charts import METHOD_COLOURS, SPARE_COLOURS, Chart, Look
from segsweep.sweep.analysis.measures import MEASURES
from segsweep.sweep.analysis.pictures import cartilage_picture, coloured, histogram, picture_panel
from segsweep.sweep.analysis.snapshot import Table
from segsweep.sweep.spec.document import Document


@st.cache_resource(max_entries=2, show_spinner=False)
def opened(identity: object, _read: Any) -> Scan:
    return _read()  # type: ignore[no-any-return]


def uploaded(file: Any) -> Scan:
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, Path(file.name).name)).write_bytes(file.getvalue())
        return load_volume(path)


def choose_scan() -> Scan:
    source = st.segmented_control("Scan", ["Knee phantom", "From the sweep", "Upload"], default="Knee phantom")
    if source == "Upload":
        if file := st.file_uploader("DICOM, NIfTI, PNG, JPEG or TIFF"):
            return opened(file.file_id, partial(uploaded, file))
        st.stop()
    if source == "From the sweep":
        files = dict(widgets.chosen_results().snapshot.images[["file", "path"]].to_numpy().tolist())
        if not files:
            st.info("This sweep has not read its scans yet.")
            st.stop()
        path = from_uri(files[st.selectbox("File", list(files))])
        return opened((str(path), stamp(path)), partial(load_volume, path))
    return opened("phantom", lambda: Scan(knee_phantom(0).pixels[None]))


def choose_settings(method: str) -> dict[str, Any]:
    settings: dict[str, Any] = {"filter": st.selectbox("Filter", list(COSTS))}
    if method in OPTIMIZERS:
        settings["encoding"] = st.selectbox("Encoding", ["thresholds", "fuzzy", "centroids"])
        with st.container(horizontal=True):
            settings["population"] = st.number_input("Population", 4, 5000, 50)
            settings["iterations"] = st.number_input("Iterations", 1, 10_000, 100)
    names = ", ".join(field.name for field in fields(method_classes()[method]))
    more = st.text_input(
        "More settings", placeholder="as in c1: 1.5, islands: 4", help=f"Its own settings: {names or 'none'}."
    )
    return settings | Document.parse(f"{{{more}}}", Path(), "More settings").values


def choose_picking(shape: tuple[int, ...], regions: int) -> Picking:
    rows, columns = (
        st.slider(f"{side} of interest", 0, size, (0, size))
        for side, size in zip(("Rows", "Columns"), shape, strict=True)
    )
    if st.radio("Its class", ["By rank", "At a point"], horizontal=True) == "By rank":
        return Picking(rank=st.number_input("Rank, from the brightest", 1, regions), roi=(*rows, *columns))
    row, column = (
        st.number_input(side, 0, size - 1, size // 2) for side, size in zip(("Row", "Column"), shape, strict=True)
    )
    return Picking("seed", seed=(row, column), roi=(*rows, *columns))


def show_cartilage(shape: Shape, pixels: Pixels) -> None:
    panel = picture_panel("cartilage", cartilage_picture(pixels, shape))
    widgets.show_chart(Chart("cartilage", "Its contour in blue, and gaps between lobes in red.", [panel], 1, 450))
    widgets.show_table("cartilage", Table(pd.DataFrame(shape.report()), "Area is in square units."))


def label_file(labels: Pixels, scan: Scan, number: int, name: str) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        write_labels(path := Path(scratch, name), labels[None], scan.one_slice(number))
        return path.read_bytes()


controls, result = st.columns([1, 3], gap="large")
with controls:
    scan = choose_scan()
    number = st.slider("Slice", 0, len(scan.values) - 1, len(scan.values) // 2) if len(scan.values) > 1 else 0
    methods = list(method_classes())
    with st.container(horizontal=True):
        method = st.selectbox("Method", methods, methods.index("pso"))
        regions = st.number_input("Regions", 2, MAX_REGIONS, 4)
    settings = choose_settings(method)
    noise = st.selectbox("Noise", ["none", *NOISES], 1)
    defaults = {} if noise == "none" else settings_of(NOISES[noise]())
    levels = {
        name: st.number_input(name.capitalize(), value=value, format="%g", key=f"{noise} {name}")
        for name, value in defaults.items()
    }
    seed = st.number_input("Seed", 0, value=0)
    picking = choose_picking(scan.values.shape[1:], regions) if st.toggle("Measure the cartilage") else None
with result, st.spinner("Segmenting. A method's first use on this machine compiles it."):
    pixels = scan.pixels(number, "auto")
    noisy = pixels if noise == "none" else add_noise(pixels, noise, seed=seed, **levels)
    clean = segment(pixels, method, regions=regions, seed=seed, **settings)
    started = time.perf_counter()
    found = segment(noisy, method, regions=regions, seed=seed, **settings)
    milliseconds = 1000 * (time.perf_counter() - started)
    with st.container(horizontal=True):
        for name, value in compare(clean.labels, found.labels, regions, match=bool(found.clusters)).items():
            st.metric(MEASURES[name].label, f"{value:.3f}")
    pictures = {"clean": pixels, "its labels": coloured(clean.labels, regions)}
    pictures |= {"noisy": noisy, "labels with noise": coloured(found.labels, regions)}
    gap = "" if found.gap is None else f", gap to the optimum {found.gap:.2g}"
    caption = (
        f"The metrics compare the two label maps. Thresholds {list(found.thresholds)}, fitness "
        f"{found.fitness:.6g}{gap}, {found.evaluations:,} evaluations in {milliseconds:.1f} ms."
    )
    widgets.show_chart(Chart("playground", caption, [picture_panel(*item) for item in pictures.items()], 4, 220))
    with st.container(horizontal=True):
        for name in ("labels.png", "labels.nii.gz"):
            st.download_button(
                f"Download {name}", partial(label_file, found.labels, scan, number, name), name, on_click="ignore"
            )
    if picking:
        show_cartilage(Shape(picking.cartilage(found.labels, noisy), scan.spacing), noisy)
    widgets.show_chart(
        histogram(noisy, {method: (found.thresholds, Look(METHOD_COLOURS.get(method, SPARE_COLOURS[0])))})
    )
