"""Plots and the HTML report. They draw results and never solve anything."""
