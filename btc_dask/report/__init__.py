"""Plots of what evaluation and tuning found."""
