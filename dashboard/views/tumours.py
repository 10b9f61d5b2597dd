"""A tumour study: the comparison, each case's scores and overlays, and what the models lean on."""

import streamlit as st

from segsweep.core.masks import MASK_METRICS
from segsweep.dashboard import widgets
from segsweep.sweep.analysis import tumour_figures
from segsweep.sweep.analysis.snapshot import Snapshot
from segsweep.sweep.analysis.tables import table, table_names

TABLES = {
    "Comparison": ("summary", "significance", "mcnemar", "tuning"),
    "Overlays": ("clusters",),
    "Scores by case": ("scores",),
    "Features": ("importances", "models"),
}


def draw(snapshot: Snapshot) -> None:
    view = widgets.choose_view(TABLES)
    if view == "Overlays":
        case = st.selectbox("Case", table(snapshot, "scores").frame.case.unique())
        count, richest = tumour_figures.slice_range(snapshot, case)
        number = st.slider("Slice", 0, count - 1, richest) if count > 1 else 0
        widgets.show_chart(tumour_figures.overlays(snapshot, case, number))
    elif view == "Scores by case":
        widgets.show_chart(tumour_figures.case_scores(snapshot, st.selectbox("Metric", MASK_METRICS)))
    elif view == "Features":
        widgets.show_chart(tumour_figures.importances(snapshot))
    for name in TABLES[view]:
        if name in table_names(snapshot):
            widgets.show_table(name, table(snapshot, name), "Tests need two pipelines or more.")


widgets.live(draw, "Tumours")
