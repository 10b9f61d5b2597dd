"""Every result folder, with its progress, its failures and the buttons that stop and resume it."""

import tempfile
from functools import partial
from pathlib import Path

import streamlit as st

from segsweep.dashboard import widgets
from segsweep.sweep import background
from segsweep.sweep.analysis.export import export
from segsweep.sweep.analysis.tables import table
from segsweep.sweep.results import Results
from segsweep.sweep.service.tracking import ticket_of

BADGES = {"finished": "green", "running": "blue", "starting": "blue", "failed": "red"}


def card(name: str, results: Results) -> None:
    status = results.status
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(
            f"**{widgets.plain(name)}** :{BADGES.get(status.state, 'orange')}-badge[{status.state}]", width="stretch"
        )
        if status.active and st.button("Cancel", key=f"cancel {name}"):
            background.cancel(results)
        # Only on request: following sends this machine's Ray token to the address that the folder names.
        ticket = ticket_of(results.folder)
        behind = (
            ticket
            and ticket.out != results.folder.location
            and status.active
            and not background.is_followed(results.path)
        )
        if ticket and behind and st.button(f"Follow at {widgets.plain(ticket.address)}", key=f"follow {name}"):
            background.follow(results.path)
        unfinished = status.state != "finished" or status.failed
        if not status.active and unfinished and st.button("Resume", key=f"resume {name}"):
            background.resume(results)
            st.rerun()
    progress = status.progress if status.active else status.count
    st.progress(status.share, progress)
    where = f"{status.cpus} CPUs on {status.nodes} node(s), " if status.nodes else ""
    where += f"job {ticket.job} at {ticket.address}, " if ticket else ""
    pace = f"{status.pace}, " if status.rate and not status.active else ""
    st.caption(
        widgets.plain(
            f"{results.info.get('study', 'new')} study: {where}{pace}{status.failed:,} failed. {status.message}"
        )
    )


def all_cells(results: Results, suffix: str) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        export(results.snapshot, "cells", path := Path(scratch, f"cells{suffix}"))
        return path.read_bytes()


@st.fragment(run_every=1)
def cards(known: list[str]) -> None:
    if list(found := widgets.sweeps()) != known:
        st.rerun()
    for name, path in found.items():
        with st.container(border=True), widgets.reporting_errors():
            card(name, Results(path))


@st.fragment(run_every=5 * widgets.REFRESH_SECONDS)
def details(results: Results) -> None:
    st.subheader(f"Failures and notes of {widgets.plain(st.session_state.sweep)}")
    with widgets.reporting_errors():
        widgets.show_table("failures", table(results.snapshot, "failures"), "Nothing has failed or been skipped.")
    with st.container(horizontal=True):
        for suffix in (".csv", ".parquet") if results.snapshot.has_cells else ():
            st.download_button(
                f"All cells as {suffix}", partial(all_cells, results, suffix), f"cells{suffix}", on_click="ignore"
            )
    with st.expander("Resolved spec, versions and hardware"):
        st.json({key: results.info.get(key) for key in ("resolved", "runs")}, expanded=2)


cards(list(widgets.sweeps()))
details(widgets.chosen_results())
