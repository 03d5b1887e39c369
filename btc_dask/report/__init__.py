"""Galleries, plots, and where results are written."""
