"""Paired tests against the baselines, and ranks."""

from typing import Any

import streamlit as st

from segsweep.dashboard import widgets
from segsweep.sweep.analysis import figures
from segsweep.sweep.analysis.significance import baselines_of, tested_metrics
from segsweep.sweep.analysis.snapshot import ENOUGH_UNITS, Snapshot, Table
from segsweep.sweep.analysis.tables import table

VIEWS = {
    "Paired tests": "significance",
    "Ranks": "ranks",
    "McNemar": "mcnemar",
    "Replica of paper B": "rank_sum_replica",
}
EMPTY = {
    "ranks": "Ranks need three methods or more.",
    "mcnemar": "McNemar's test is on Dice. Choose a Dice metric.",
    "rank_sum_replica": "The replica covers SSIM, MSE, correlation and SNR.",
}


def draw(snapshot: Snapshot) -> None:
    if snapshot.study == "tuning" or len(snapshot.names) < 2:
        st.info("Tests need a sweep of two methods or more. A tuning study's scores are under **Search**.")
        return
    declared, sweep = snapshot.statistics(), snapshot.folder.path
    usual = [snapshot.names[number] for number in baselines_of(snapshot, declared)]
    with st.container(horizontal=True):
        metric = widgets.choose_metric(
            sorted(tested_metrics(snapshot, declared), key="reference_dice".__ne__), "tested"
        )
        baselines = st.multiselect("Baselines", snapshot.names, usual, key=f"baselines {sweep}")
        units = ["subject", "slice"]
        unit = st.radio("Unit", units, units.index(declared.unit), horizontal=True, key=f"unit {sweep}")
    if unit == "subject" and snapshot.subjects < ENOUGH_UNITS:
        offer = " Choose **slice** as the unit to describe these scans alone." * (
            len(snapshot.images) > snapshot.subjects
        )
        st.warning(f"Too few subjects: {snapshot.subjects} cannot reach significance.{offer}")
    elif unit == "slice":
        st.warning("Slices of one subject are not independent, so these tests say nothing about other patients.")
    options: dict[str, Any] = {"unit": unit, "baselines": tuple(baselines)}
    name = VIEWS[widgets.choose_view(VIEWS, key="view")]
    if draw_chart := {"significance": figures.verdict_map, "ranks": figures.rank_diagram}.get(name):
        widgets.show_chart(draw_chart(snapshot, metric, **options))
    frame, caption = table(snapshot, name, **options)
    widgets.show_table(
        f"{metric}-{name}", Table(frame[frame.metric == metric], caption), EMPTY.get(name, "No pairs yet.")
    )


widgets.live(draw)
