"""Figures and the HTML report, from the results tables."""
