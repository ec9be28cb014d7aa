"""Extract a network's activations once, compute any distance or index later, and ask in SQL."""
