"""What the pages share: the chosen sweep, live refresh, and charts and tables with their downloads."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Lock

import streamlit as st

from segsweep.core.errors import InputError
from segsweep.core.locations import in_bucket
from segsweep.dashboard.__main__ import ROOT_VARIABLE
from segsweep.sweep.analysis import plotly_view
from segsweep.sweep.analysis.charts import Chart
from segsweep.sweep.analysis.export import fitting, table_bytes
from segsweep.sweep.analysis.measures import MEASURES
from segsweep.sweep.analysis.snapshot import Snapshot, Table
from segsweep.sweep.results import Results, find_results
from segsweep.sweep.store.folder import INFO

REFRESH_SECONDS = 2
_STUDY_PAGES = {"tumour": "Tumours", "classification": "Classifiers"}
started_here: list[Path] = []
_drawing = Lock()  # Matplotlib's settings are global


def plain(text: object) -> str:
    """Markdown that shows `text` as it is."""
    # The word joiner stops Streamlit from making links, icons and arrows of what is already escaped.
    return re.sub(
        r"([!-/:-@\[-`{-~])", r"\\\1", re.sub(r"(:(?=\S)|@|www(?=\.)|<(?=[-=])|[->](?=[->=]))", "\\1\u2060", str(text))
    )


def root() -> str:
    return os.environ[ROOT_VARIABLE]


def home() -> Path:
    """Where new sweeps go."""
    return Path.cwd() if in_bucket(root()) else Path(root()).parent if Path(root(), INFO).is_file() else Path(root())


def sweeps() -> dict[str, str]:
    """Each sweep's name, with its location."""
    found = [
        *([] if in_bucket(root()) else find_results(Path(root()))),
        *(path for path in started_here if (path / INFO).is_file()),
    ]
    return ({root(): root()} if in_bucket(root()) else {}) | {
        path.relative_to(home()).as_posix(): str(path) for path in found
    }


def choose_sweep() -> None:
    names = list(sweeps())
    if st.session_state.get("wanted") in names:
        st.session_state.sweep = st.session_state.pop("wanted")
    if names:
        st.sidebar.selectbox("Sweep", names, key="sweep")


def chosen_results() -> Results:
    """The sweep in the sidebar. Without one, the page ends with a pointer."""
    if not (location := sweeps().get(st.session_state.get("sweep", ""), "")):
        st.info(
            f"There are no results in {plain(root())} yet. Start one under **New sweep**, or run `segsweep demo` there."
        )
        st.stop()
    return Results(location)


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        st.error(plain(error))


def live(draw: Callable[[Snapshot], None], page: str = "Robustness") -> None:
    """Draw the chosen sweep, and again every few seconds while it runs. `page` says which studies it can draw."""
    results = chosen_results()
    active = results.status.active

    @st.fragment(run_every=REFRESH_SECONDS if active else None)
    def refresh() -> None:
        status = results.status
        if active and not status.active:
            st.rerun()
        if status.active:
            st.progress(status.share, status.progress)
        with reporting_errors():
            snapshot = results.snapshot
            if (own := _STUDY_PAGES.get(snapshot.study, "Robustness")) != page:
                st.info(f"This is a {snapshot.study} study. See **{own}**, or choose another sweep.")
            elif snapshot.has_results:
                draw(snapshot)
            else:
                st.info(
                    "No results yet. They appear here as they arrive."
                    if active
                    else "This sweep has no results. See **Sweeps**."
                )

    refresh()


def choose_view(views: Iterable[str], first: str | None = None, key: str | None = None) -> str:
    names = list(views)
    return st.segmented_control("View", names, default=first or names[0], key=key) or first or names[0]


def choose_metric(metrics: Sequence[str], key: str = "metric") -> str:
    return str(st.selectbox("Metric", metrics, format_func=lambda name: MEASURES[name].label, key=key))


def choose_regions(snapshot: Snapshot) -> int:
    return int(st.selectbox("Regions", snapshot.regions, key="regions"))


def _rendered(chart: Chart, kind: str) -> bytes:
    from segsweep.sweep.analysis.print_view import render

    with _drawing:
        return render(chart, kind)


def _downloads(name: str, files: dict[str, Callable[[], bytes]]) -> None:
    with st.container(horizontal=True):
        for kind, make in files.items():
            label = f"Download {kind.upper()}"
            st.download_button(label, make, f"{name}.{kind}", key=f"{name}.{kind}", on_click="ignore", type="tertiary")


def show_chart(chart: Chart, empty: str = "") -> None:
    """`empty` says why a chart may have nothing to show."""
    if not chart.panels:
        if empty:
            st.info(empty)
        return
    figure = plotly_view.figure(chart)
    st.plotly_chart(figure, theme=None, config=plotly_view.CONFIG, key=chart.name, height=figure["layout"]["height"])
    st.caption(plain(chart.caption))
    _downloads(chart.name, {kind: partial(_rendered, chart, kind) for kind in ("svg", "pdf")})


def show_table(name: str, table: Table, empty: str = "Nothing to show yet.") -> None:
    frame, caption = table
    if frame.empty:
        st.info(empty)
        return
    numbers = {column: st.column_config.NumberColumn(format="%.4g") for column in frame.select_dtypes("float")}
    st.dataframe(frame, hide_index=True, column_config=numbers)
    st.caption(plain(caption))
    _downloads(name, {end[1:]: partial(table_bytes, table, end) for end in fitting(table, ".csv", ".xlsx", ".tex")})
