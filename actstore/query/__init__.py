"""Out-of-core computation on stored activations, with Dask. No network is loaded here."""
