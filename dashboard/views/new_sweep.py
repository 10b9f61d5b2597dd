"""A form that writes a spec, shows its size and starts it."""

import os
import re
from typing import Any

import streamlit as st
import yaml

from segsweep.core.errors import InputError
from segsweep.core.method_names import method_classes
from segsweep.core.registry import OPTIMIZERS
from segsweep.dashboard import widgets
from segsweep.sweep import background
from segsweep.sweep.controller import dry_run
from segsweep.sweep.spec.document import Document, plain_value
from segsweep.sweep.spec.presets import preset_text, presets

RANGES = {
    "gaussian": ("variance", 0.001, 0.02),
    "salt_pepper": ("density", 0.02, 0.3),
    "speckle": ("variance", 0.01, 0.2),
    "rician": ("variance", 0.001, 0.01),
}


def numbers(label: str, default: str) -> list[Any]:
    return [
        plain_value(word)
        for word in re.findall(r"[^\s,;]+", st.text_input(label, default, help="One number, or several."))
    ]


def form(images: str) -> str:
    methods = st.multiselect("Methods", list(method_classes()), ["otsu", "kmeans", "pso", "ga", "abc"])
    with st.container(horizontal=True):
        regions = numbers("Regions", "4, 7")
        budget = {"population": numbers("Population", "50"), "iterations": numbers("Iterations", "100")}
        repeats = st.number_input("Repeats", 1, 10_000)
    noises = {}
    for noise in st.multiselect("Noises", list(RANGES), ["gaussian", "salt_pepper"]):
        setting, low, high = RANGES[noise]
        with st.container(horizontal=True):
            levels = {
                "from": st.number_input(widgets.plain(f"{noise} {setting} from"), 0.0, 1.0, low, format="%g"),
                "to": st.number_input("to", 0.0, 1.0, high, format="%g", key=f"to {noise}"),
                "steps": st.number_input("steps", 1, 1000, 10, key=f"steps {noise}"),
            }
        noises[noise] = {setting: levels}
    entries = [
        {"name": name, **{key: list(values) for key, values in budget.items()}} if name in OPTIMIZERS else name
        for name in methods
    ]
    spec = {"images": images, "regions": regions, "repeats": repeats, "noise": noises, "methods": entries}
    return yaml.safe_dump(spec, sort_keys=False, default_flow_style=None, allow_unicode=True)


@st.cache_data(ttl=60, show_spinner="Reading the scans")
def size_of(text: str) -> str:
    return dry_run(Document.parse(text, widgets.home()))[0].describe(os.cpu_count() or 1)


def start(text: str, name: str, address: str) -> None:
    out, spec = widgets.home() / name, widgets.home() / f"{name}.yaml"
    if not re.fullmatch(r"\w[\w .-]{0,99}", name):
        raise InputError("the name should hold letters, digits, spaces, dots and hyphens only.")
    if any(out.glob("[!.]*")) or out.is_file() or spec.exists():
        raise InputError(f"{name} exists already. Choose another name, or resume it under Sweeps.")
    spec.write_text(text, encoding="utf-8")
    with st.spinner("Starting"):
        try:
            background.start(Document.read(spec), out, address)
        except (InputError, OSError):
            spec.unlink()  # so that the name is free for the next try
            raise
    widgets.started_here.append(out)
    st.session_state.wanted = name
    st.switch_page("views/sweeps.py")


left, right = st.columns(2, gap="large")
with left:
    images = st.text_input(
        "Images", help=widgets.plain(f"A file, folder, glob or CSV manifest, relative to {widgets.home()}")
    ).strip()
    preset = st.selectbox("Design", ["custom", *presets()], format_func=lambda name: presets().get(name, "My own"))
    draft = form(images) if preset == "custom" else preset_text(preset, images)
with right:
    text = st.text_area("Spec, which you may edit", draft, height=380)
    name = st.text_input("Name of the result folder", "sweep").strip()
    address = st.text_input("Cluster", placeholder="Empty for this machine, or a head as in http://HOST:8265").strip()
    if not images:
        st.info("Say where the scans are, under **Images**. The sweep's size then appears here.")
        st.stop()
    with widgets.reporting_errors():  # a cluster may see images that this machine does not
        st.success(widgets.plain(size_of(text)))
    with st.container(horizontal=True):
        st.download_button("Download the spec", text, "spec.yaml", on_click="ignore")
        started = st.button("Start", type="primary")
    if started:
        start(text, name, address)
