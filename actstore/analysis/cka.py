"""Linear centred kernel alignment between the layers of two models."""

import numpy as np

from actstore.analysis.correlations import count_stimuli, spread


def cka(squared_a: np.ndarray, squared_b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Biased and debiased linear CKA (layers_a x layers_b) from squared Euclidean distances (layers x pairs).

    Centring a matrix of squared distances gives -2 times the centred Gram matrix, so CKA is the cosine
    between two centred distance matrices. With row sums r and grand sum s, their inner product is

        <A, B> - 2 r_A . r_B / n + s_A s_B / n^2                      double centring (biased)
        <A, B> - 2 r_A . r_B / (n - 2) + s_A s_B / ((n - 1)(n - 2))   U-centring (debiased; n > 3)
    """
    a, b = (np.atleast_2d(np.asarray(squared, dtype=np.float64)) for squared in (squared_a, squared_b))
    n = count_stimuli(a, b)
    rows_a, rows_b, across = _row_sums(a, n), _row_sums(b, n), 2 * (a @ b.T)

    def cosines(per_row: int, per_cell: int) -> np.ndarray:
        def norms(layers: np.ndarray, rows: np.ndarray) -> np.ndarray:
            raw = 2 * np.vecdot(layers, layers)
            return spread(raw - 2 * np.vecdot(rows, rows) / per_row + rows.sum(axis=1) ** 2 / per_cell, raw)

        grand = np.outer(rows_a.sum(axis=1), rows_b.sum(axis=1))
        inner = across - 2 * rows_a @ rows_b.T / per_row + grand / per_cell
        return inner / np.outer(norms(a, rows_a), norms(b, rows_b))

    return cosines(n, n * n), cosines(n - 2, (n - 1) * (n - 2)) if n > 3 else np.full_like(across, np.nan)


def _row_sums(condensed: np.ndarray, n: int) -> np.ndarray:
    sums = np.zeros((len(condensed), n))
    for row, right in enumerate(np.split(condensed, np.cumsum(np.arange(n - 1, 1, -1)), axis=1)):
        sums[:, row] += right.sum(axis=1)
        sums[:, row + 1 :] += right
    return sums
