"""Any cell's images and label maps, rebuilt from its seed."""

import numpy as np
import streamlit as st

from segsweep.dashboard import widgets
from segsweep.sweep.analysis import gallery
from segsweep.sweep.analysis.snapshot import Snapshot, Table


def draw(snapshot: Snapshot) -> None:
    conditions, names = snapshot.conditions, snapshot.images.image.tolist()
    image = st.selectbox("Image", range(len(names)), format_func=names.__getitem__, key=f"image {snapshot.folder.path}")
    with st.container(horizontal=True):
        series = st.selectbox("Noise", snapshot.series, min(1, len(snapshot.series) - 1))
        level = st.selectbox("Level", conditions.level[conditions.series == series].unique())
        repeat = st.selectbox("Repeat", conditions["repeat"].unique()) if conditions["repeat"].any() else 0
        regions = widgets.choose_regions(snapshot)
    methods = st.multiselect("Methods", snapshot.names, snapshot.names[:4]) or snapshot.names[:1]
    chosen = (conditions.series == "none") | ((conditions.series == series) & (conditions.level == level))
    numbers = conditions.condition_id[chosen & (conditions["repeat"] == repeat)].tolist()
    rows = [gallery.rebuild(snapshot, image, number, regions) for number in numbers]
    rebuilt = rows[-1]
    widgets.show_chart(gallery.label_maps(rows, methods))
    widgets.show_chart(gallery.contours(snapshot, rebuilt, methods))
    widgets.show_chart(gallery.cell_histogram(snapshot, rebuilt, methods))
    scores = rebuilt.cells[["variant", *snapshot.measures]].rename(columns={"variant": "method"})
    thresholds = [" ".join(map(str, cuts)) if np.ndim(cuts) else "" for cuts in rebuilt.cells.thresholds]
    widgets.show_table("cell-scores", Table(scores.assign(thresholds=thresholds), "Every method's cell on this image."))


widgets.live(draw)
