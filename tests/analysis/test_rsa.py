import itertools
import tracemalloc
from dataclasses import astuple

import numpy as np
import pytest
from rsatoolbox.inference import boot_noise_ceiling
from rsatoolbox.rdm import RDMs
from rsatoolbox.rdm import compare as toolbox_compare
from scipy import stats
from scipy.spatial.distance import pdist, squareform

from actstore.analysis import resampling, rsa
from actstore.analysis.cka import cka
from actstore.analysis.correlations import METHODS
from actstore.errors import ActstoreError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:Noise ceiling for tau")
TOOLBOX = {"pearson": "corr", "spearman": "spearman", "kendall_tau_a": "tau-a"}
every_method = pytest.mark.parametrize("method", METHODS)


def compare(*arguments, **options):
    return list(rsa.compare(*arguments, **options))


def study(stimuli=10, layers=3, subjects=4, noise=1.0, missing=0.0, seed=0):
    """Noisy views of one configuration, rounded so that both sides have ties."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(stimuli, 4))
    views = [pdist(points + noise * rng.normal(size=points.shape)) for _ in range(layers + subjects)]
    views = np.round(views, 1)
    views[rng.random(views.shape) < missing] = np.nan
    return views[:layers], views[layers:]


def tau_a(x, y):
    return (np.sign(x[:, None] - x) * np.sign(y[:, None] - y)).sum() / (len(x) * (len(x) - 1))


DIRECT = {
    "pearson": lambda x, y: np.corrcoef(x, y)[0, 1],
    "spearman": lambda x, y: np.corrcoef(stats.rankdata(x), stats.rankdata(y))[0, 1],
    "kendall_tau_a": tau_a,
}


def direct(layer, data, method):
    shared = ~np.isnan(layer + data)
    return np.mean([DIRECT[method](layer[k], subject[k]) for subject, k in zip(data, shared, strict=True)])


def redrawn(condensed, stimuli):
    square = squareform(condensed, checks=False)
    np.fill_diagonal(square, np.nan)
    return squareform(square[np.ix_(stimuli, stimuli)], checks=False)


@every_method
def test_values_and_noise_ceiling_match_rsatoolbox(method):
    model, data = study()
    results = compare(model, data, method, resamples=0)
    expected = toolbox_compare(RDMs(model), RDMs(data), TOOLBOX[method]).mean(axis=1)
    assert [result.value for result in results] == pytest.approx(expected, abs=1e-12)
    ceiling = boot_noise_ceiling(RDMs(data), TOOLBOX[method])
    assert (results[0].noise_ceiling_low, results[0].noise_ceiling_high) == pytest.approx(ceiling, abs=1e-12)
    assert np.isnan([results[0].ci_low, results[0].ci_high, results[0].p]).all()
    assert results[0].n_pairs == 45


@every_method
def test_pairs_that_no_subject_has_match_rsatoolbox(method):
    model, data = study()
    data[:, ::4] = np.nan
    (result,) = compare(model[:1], data, method, resamples=0)
    model[:, ::4] = np.nan
    assert result.value == pytest.approx(toolbox_compare(RDMs(model[:1]), RDMs(data), TOOLBOX[method]).mean())
    ceiling = boot_noise_ceiling(RDMs(data), TOOLBOX[method])
    assert (result.noise_ceiling_low, result.noise_ceiling_high) == pytest.approx(ceiling)
    assert result.n_pairs == 33


@pytest.mark.parametrize("levels", [2, 5, 1000])
def test_tau_a_counts_ties_as_neither_concordant_nor_discordant(levels):
    x, y = np.random.default_rng(levels).integers(levels, size=(2, 300))
    assert METHODS["kendall_tau_a"](x, y) == tau_a(x, y)


@every_method
@pytest.mark.parametrize("missing", [0, 0.1])
def test_interval_is_that_of_resampling_the_matrices_themselves(method, missing):
    model, data = study(stimuli=12, layers=2, subjects=2, missing=missing)
    draws = [np.repeat(range(12), c) for c in np.random.default_rng([3, 0]).multinomial(12, [1 / 12] * 12, 40)]
    for layer, result in zip(model, compare(model, data, method, resamples=40, seed=3), strict=True):
        values = [direct(redrawn(layer, d), np.array([redrawn(s, d) for s in data]), method) for d in draws]
        assert result.value == pytest.approx(direct(layer, data, method))
        assert (result.ci_low, result.ci_high) == pytest.approx(np.percentile(values, [2.5, 97.5]))


@every_method
@pytest.mark.parametrize("missing", [0, 0.1])
def test_p_estimates_the_share_of_all_relabellings(method, missing):
    model, data = study(stimuli=5, layers=1, subjects=2, noise=0.8, missing=missing, seed=2)
    orders = itertools.permutations(range(5))
    null = np.array([direct(model[0], np.array([redrawn(s, o) for s in data]), method) for o in orders])
    exact = (null >= null[0] - 1e-12).mean()
    assert 0.02 < exact < 0.5
    (result,) = compare(model, data, method, resamples=600)
    assert result.p == pytest.approx(exact, abs=3 * np.sqrt(exact * (1 - exact) / 600))


@pytest.mark.parametrize("missing", [0, 0.3])
def test_p_is_uniform_when_layers_are_unrelated_to_the_data(missing):
    model, data = study(stimuli=12, layers=200, subjects=1, noise=1000)
    data[np.random.default_rng(1).random(data.shape) < missing] = np.nan
    p = [result.p for result in compare(model, data, "spearman", resamples=300)]
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_a_perfect_layer_gets_the_smallest_p():
    model, _ = study()
    (result,) = compare(model[:1], 3 * model[:1] + 1e6, "pearson", resamples=99)
    assert astuple(result)[:4] == pytest.approx((1, 1, 1, 0.01))
    assert np.isnan([result.noise_ceiling_low, result.noise_ceiling_high]).all()


@every_method
def test_what_is_undefined_is_nan_and_spoils_nothing_else(method):
    model, data = study(layers=1)
    (expected,) = compare(model, data, method, resamples=20)
    odd = np.array([[0.1] * 45, [np.nan] * 45])
    good, constant, absent = compare(np.vstack([model, odd]), np.vstack([data, odd]), method, resamples=20)
    assert astuple(good) == pytest.approx(astuple(expected))
    assert np.isnan(astuple(constant)[:4] + astuple(absent)[:4]).all()
    assert absent.n_pairs == 0
    assert np.isnan(compare(model, odd, method)[0].value)
    assert np.isnan(compare(np.ones((1, 1)), np.ones((2, 1)), method)[0].value)


def test_three_stimuli_have_no_interval():
    (result,) = compare(np.array([[1, 2, 4]]), np.array([[1, 3, 4]]), "pearson")
    assert result.value == pytest.approx(13 / 14)
    assert np.isnan(result.ci_low)


def test_subjects_with_no_pair_in_common_have_no_noise_ceiling():
    model, data = study(subjects=2)
    data[0, :20] = data[1, 20:] = np.nan
    result = compare(model, data, "spearman", resamples=0)[0]
    assert result.value == pytest.approx(direct(model[0], data, "spearman"))
    assert np.isnan([result.noise_ceiling_low, result.noise_ceiling_high]).all()


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_block_sizes_never_change_an_answer(method, monkeypatch):
    model, data = study()
    model[1, 3] = np.nan
    whole = [astuple(result) for result in compare(model, data, method, resamples=50)]
    monkeypatch.setattr(resampling, "_BLOCK", 200)
    monkeypatch.setattr(rsa, "_LAYER_BLOCK", 1)
    np.testing.assert_allclose([astuple(r) for r in compare(model, data, method, resamples=50)], whole)


def test_memory_does_not_grow_with_pairs_times_resamples():
    model, data = study(stimuli=200, layers=1, subjects=1)
    tracemalloc.start()
    compare(model, data, "spearman", resamples=400)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.nbytes * 400 / 4


def test_bad_arguments():
    with pytest.raises(ActstoreError, match="pearson, spearman, kendall_tau_a"):
        compare(*study(), "cosine")
    with pytest.raises(ValueError, match="condensed"):
        compare(np.ones((1, 4)), np.ones((1, 4)), "pearson")


def squared(layers):
    return np.array([pdist(units, "sqeuclidean") for units in layers])


def biased_hsic(x, y):
    return np.linalg.norm((x - x.mean(axis=0)).T @ (y - y.mean(axis=0))) ** 2


def unbiased_hsic(x, y):
    """Song et al. (2012), but for a constant factor."""
    n = len(x)
    k, m = ((units @ units.T) * (1 - np.eye(n)) for units in (x, y))
    return np.trace(k @ m) + k.sum() * m.sum() / ((n - 1) * (n - 2)) - 2 * (k @ m).sum() / (n - 2)


def test_cka_matches_the_formulas_on_activations_and_rsatoolbox():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(15, 6))
    layers = [np.maximum(points @ rng.normal(size=(6, units)), 0) + 3 for units in (4, 30, 2000, 9, 50)]
    a, b = layers[:2], layers[2:]
    results = cka(squared(a), squared(b))
    for result, hsic in zip(results, (biased_hsic, unbiased_hsic), strict=True):
        expected = [[hsic(x, y) / np.sqrt(hsic(x, x) * hsic(y, y)) for y in b] for x in a]
        np.testing.assert_allclose(result, expected, atol=1e-9)
    np.testing.assert_allclose(results[0], toolbox_compare(RDMs(squared(a)), RDMs(squared(b)), "cosine_cov"))


def test_debiased_cka_of_unrelated_wide_layers_is_near_zero():
    layers = squared(np.random.default_rng(0).normal(size=(2, 40, 5000))).astype(np.float32)
    biased, debiased = cka(layers[0], layers[1])
    assert biased.item() > 0.95
    assert abs(debiased.item()) < 0.1


def test_cka_is_nan_for_a_dead_layer_and_debiased_needs_four_stimuli():
    live = squared([np.random.default_rng(0).normal(size=(5, 3))])
    for result in cka(np.vstack([live, 0 * live]), live):
        np.testing.assert_allclose(result, [[1], [np.nan]])
    np.testing.assert_allclose(np.ravel(cka(np.array([1, 2, 2]), np.array([1, 2, 2]))), [1, np.nan])
