"""A classification study: the comparison, ROC curves, confusion matrices, training curves and mistakes."""

import streamlit as st

from segsweep.dashboard import widgets
from segsweep.sweep.analysis import classification_figures as figures
from segsweep.sweep.analysis.snapshot import Snapshot
from segsweep.sweep.analysis.tables import table

VIEWS = {"Comparison": "summary", "Confusion": "confusion", "Training": "training", "Mistakes": "scores"}
CHARTS = {"summary": figures.roc, "confusion": figures.confusions, "training": figures.training}


def draw(snapshot: Snapshot) -> None:
    name = VIEWS[widgets.choose_view(VIEWS)]
    if name in CHARTS:
        widgets.show_chart(CHARTS[name](snapshot))
    else:
        chosen = st.selectbox("Classifier", figures.row_names(snapshot))
        widgets.show_chart(figures.misclassified(snapshot, chosen), "It made no mistake.")
    widgets.show_table(name, table(snapshot, name), "None of these classifiers trains step by step.")


widgets.live(draw, "Classifiers")
