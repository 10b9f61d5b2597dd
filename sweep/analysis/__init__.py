"""Queries, statistics and charts, each written once for the dashboard, the report and export."""
