"""Showing a model: the summary, plots and the HTML page."""
