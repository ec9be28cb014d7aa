"""The effects: a short declaration each, and the statistics that they share. docs/effects.md defines them."""
