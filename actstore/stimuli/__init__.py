"""Stimulus sets: reading images and tables, and drawing the built-in sets."""
