"""Streamlit pages that lay out the queries and figures of `segsweep.sweep`."""
