"""The study's tests and indices. NaN stands for what is undefined."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from actstore.errors import ActstoreError

# Differences that spread less than this, relative to their size, are equal but for rounding.
ROUNDING = 1e-9


class TTest(NamedTuple):
    t: float
    df: float
    p: float


class Humans(NamedTuple):
    """People's accuracy in per cent: its mean, its standard deviation over people, and their number."""

    mean: float
    sd: float
    n: int

    @classmethod
    def of(cls, numbers: Sequence[float]) -> "Humans":
        mean, sd, n = numbers if len(numbers) == 3 else (0, 0, 0)
        if not (1 < mean <= 100 and 0 < sd <= 100 and 2 <= n < 2**31 and n == int(n)):
            raise ActstoreError(
                "--human takes the mean and the standard deviation in per cent, then the number of people "
                "(two or more), as in 86.7,4.88,24."
            )
        return cls(float(mean), float(sd), int(n))


def _t_test(difference: float, error: float, df: float) -> TTest:
    """With no error, no difference gives t = 0 and any other an infinite t."""
    if error <= ROUNDING * abs(difference):
        return TTest(math.copysign(math.inf, difference), df, 0.0) if difference else TTest(0.0, df, 1.0)
    t = float(difference / error)
    return TTest(t, df, float(2 * special.stdtr(df, -abs(t))))


def crawford_t(accuracy: float, humans: Humans) -> TTest:
    """One case against a sample: t = (mean - accuracy) / (SD sqrt((n + 1) / n)), with n - 1 degrees of freedom."""
    return _t_test(humans.mean - accuracy, humans.sd * math.sqrt((humans.n + 1) / humans.n), humans.n - 1)


def paired_t(first: np.ndarray, second: np.ndarray) -> TTest:
    """t = mean(d) / (SD(d) / sqrt(n)) for the n differences d = first - second."""
    differences, n = first - second, len(first)
    if n < 2:
        return TTest(math.nan, math.nan, math.nan)
    return _t_test(differences.mean(), differences.std(ddof=1) / math.sqrt(n), n - 1)


def welch_t(first: np.ndarray, second: np.ndarray) -> TTest:
    """t = (mean(first) - mean(second)) / sqrt(v1 + v2), where v = variance / n; df by Welch and Satterthwaite."""
    sizes = np.array([len(first), len(second)])
    if sizes.min() < 2:
        return TTest(math.nan, math.nan, math.nan)
    v = np.array([first.var(ddof=1), second.var(ddof=1)]) / sizes
    df = v.sum() ** 2 / (v**2 / (sizes - 1)).sum() if v.any() else sizes.sum() - 2
    return _t_test(first.mean() - second.mean(), math.sqrt(v.sum()), float(df))


def detection(hits: int, signals: int, false_alarms: int, others: int) -> tuple[float, float]:
    """d' = z(H) - z(F) and c = -(z(H) + z(F)) / 2. A rate k / n of 0 or 1 becomes (k + 0.5) / (n + 1)."""
    z_hit, z_false = (
        float(special.ndtri(k / n if 0 < k < n else (k + 0.5) / (n + 1)))
        for k, n in ((hits, signals), (false_alarms, others))
    )
    return z_hit - z_false, -(z_hit + z_false) / 2


def region_share(cam: np.ndarray, region: np.ndarray) -> float:
    """Per cent of a (y, x) map's sum that lies in a (y, x) mask. An all-zero map has no share."""
    total = cam.sum(dtype=np.float64)
    return float(100 * cam[region].sum(dtype=np.float64) / total) if total else math.nan
