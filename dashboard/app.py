"""The frame around every page."""

import streamlit as st

from segsweep.dashboard.widgets import choose_sweep, reporting_errors

PAGES = (
    "sweeps",
    "robustness",
    "significance",
    "search",
    "images",
    "tumours",
    "classifiers",
    "playground",
    "new_sweep",
)

st.set_page_config("segsweep", layout="wide")
page = st.navigation([st.Page(f"views/{name}.py", title=name.replace("_", " ").capitalize()) for name in PAGES])
choose_sweep()
st.sidebar.caption("segsweep is research software, not a medical device.")
st.title(page.title)
with reporting_errors():
    page.run()
