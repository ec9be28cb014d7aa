"""Correcting p values for the number of tests."""

import numpy as np


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's step-down correction, which holds however the tests depend on each other. NaN is no test."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected
