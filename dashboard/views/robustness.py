"""A metric against the noise level, by method, by regions or by one setting."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from segsweep.dashboard import widgets
from segsweep.sweep.analysis import figures, means
from segsweep.sweep.analysis.charts import Chart
from segsweep.sweep.analysis.measures import MEASURES
from segsweep.sweep.analysis.snapshot import Snapshot, Table


def families(snapshot: Snapshot) -> dict[str, dict[str, list[str]]]:
    """For each setting that is swept: the groups of methods that differ in it alone, by their first member."""
    settings = snapshot.settings
    labels = dict(zip(snapshot.variants.variant, snapshot.variants.method, strict=True))
    found = {}
    for setting in sorted({key for each in settings.values() for key in each}):
        groups: dict[str, list[str]] = {}
        for name, each in settings.items():
            groups.setdefault(str((labels[name], {**each, setting: None})), []).append(name)
        if swept := {group[0]: group for group in groups.values() if len(group) > 1}:
            found[setting] = swept
    return found


def chosen_metric(snapshot: Snapshot) -> str:
    return widgets.choose_metric([*snapshot.measures, *snapshot.shape_measures, "gap", "seconds"])


def chosen_curves(snapshot: Snapshot) -> tuple[str, Callable[[str], Chart]]:
    swept = families(snapshot)
    with st.container(horizontal=True):
        metric = chosen_metric(snapshot)
        by = st.selectbox("Lines by", ["method", "regions", *swept], key="by")
        if by == "regions":
            return metric, partial(
                figures.curves_by_regions, snapshot, method=st.selectbox("Method", snapshot.names, key="method")
            )
        regions = widgets.choose_regions(snapshot)
        if by in swept:
            first = st.selectbox("Other settings as in", list(swept[by]), key="family")
            return metric, partial(
                figures.curves_by_method, snapshot, regions=regions, methods=swept[by][first], name=f"by-{by}"
            )
    methods = st.multiselect("Methods", snapshot.names, placeholder="All methods", key="methods")
    return metric, partial(figures.curves_by_method, snapshot, regions=regions, methods=methods)


def draw(snapshot: Snapshot) -> None:
    if snapshot.study == "tuning":
        st.info("This is a tuning study. Its history and importances are under **Search**.")
        return
    if snapshot.noisy:
        metric, curves = chosen_curves(snapshot)
        widgets.show_chart(curves(metric), "The first curves appear once every method has some cells.")
        if MEASURES[metric].stability:
            st.markdown("A useless map can be stable too. These are the same cells against one common reference:")
            widgets.show_chart(curves("reference_dice"))
    else:
        st.info("This sweep has no noise, so it has no curves. Add a `noise` section to its spec.")
        metric = chosen_metric(snapshot)
    below = st.segmented_control(
        "Also show", ["Summary", "Means by noise", "Medians", "Box plots", "Points", "Shape errors"], key="below"
    )
    if below == "Box plots":
        widgets.show_chart(figures.boxes(snapshot, metric))
    elif below == "Shape errors":
        widgets.show_chart(figures.shape_boxes(snapshot))
        widgets.show_table("shape_errors", means.shape_errors(snapshot), "Shape errors need `masks` in the spec.")
    elif below == "Summary" or (below is None and not snapshot.noisy):
        widgets.show_table("summary", means.summary(snapshot))
    elif below:
        table: Table = {"Means by noise": means.means, "Medians": means.medians, "Points": means.curves}[below](
            snapshot, metric
        )
        widgets.show_table(f"{metric}-{below.split()[0].lower()}", table)


widgets.live(draw)
