"""How the searches went: convergence, gaps, islands, tuning and time."""

import streamlit as st

from segsweep.dashboard import widgets
from segsweep.sweep.analysis import search_figures
from segsweep.sweep.analysis.snapshot import Snapshot
from segsweep.sweep.analysis.tables import table, table_names


def tuning(snapshot: Snapshot) -> None:
    names = [name for name in ("scores", "importances", "trials") if name in table_names(snapshot)]
    if "trials" not in names:
        st.info("The first round of trials is still running.")
        return
    widgets.show_chart(search_figures.tuning(snapshot))
    if (best := snapshot.folder.path / "best.yaml").exists():
        st.code(best.read_text(encoding="utf-8"), "yaml")
    for name in names:
        widgets.show_table(name, table(snapshot, name))


def draw(snapshot: Snapshot) -> None:
    if snapshot.study == "tuning":
        tuning(snapshot)
        return
    first = "Time" if snapshot.study == "timing" else "Convergence"
    view = widgets.choose_view(["Convergence", "Gap and hit rate", "Islands", "Time"], first, key=first)
    if view == "Gap and hit rate":
        widgets.show_chart(search_figures.gaps(snapshot), "No objective of this sweep has an exact solver.")
        widgets.show_table("gaps", table(snapshot, "gaps"))
        return
    with st.container(horizontal=True):
        regions = widgets.choose_regions(snapshot)
        metric = widgets.choose_metric([*snapshot.measures, "gap"], "quality") if view == "Time" else ""
    if view == "Convergence":
        empty = "No search has been traced. Add an optimiser such as `pso` to a robustness study."
        widgets.show_chart(search_figures.convergence(snapshot, regions), empty)
    elif view == "Islands":
        widgets.show_chart(search_figures.islands(snapshot, regions), "No method has islands. Give one `islands: 4`.")
    else:
        widgets.show_chart(search_figures.time_and_quality(snapshot, metric, regions))
        widgets.show_table("timing", table(snapshot, "timing"))
        if "scaling" in table_names(snapshot):
            widgets.show_chart(search_figures.scaling(snapshot))


widgets.live(draw)
