"""Gram matrices, against SciPy and extended precision."""

import shutil
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from given import write_store
from scipy.spatial.distance import pdist, squareform
from support import write_table

import actstore
from actstore import ActstoreError
from actstore.query import distances
from actstore.query.gram import distances_of_pairs, keep_gram_matrices
from actstore.query.metrics import METRICS
from actstore.store.removal import remove_arrays

SERVED = ["euclidean", "cosine", "correlation"]


def exact(values, metric):
    """Condensed distances from differences, with more digits than float64 where the machine has them."""
    flat = np.asarray(values, np.longdouble).reshape(len(values), -1)
    flat = flat - flat.mean(axis=1, keepdims=True) if metric == "correlation" else flat
    flat = flat if metric == "euclidean" else flat / np.sqrt((flat**2).sum(axis=1, keepdims=True))
    squared = np.array([((u - v) ** 2).sum() for u, v in combinations(flat, 2)], float)
    return np.sqrt(squared) if metric == "euclidean" else squared / 2


def without_activations(lab):
    with lab.engine() as engine:
        keep_gram_matrices(lab.extraction("net", lab.info()[0].stimuli), engine)
    assert remove_arrays(lab.extraction("net", lab.info()[0].stimuli)) > 0
    assert [held.state for held in lab.info()] == ["matrices only"]
    assert not list(lab.store.path.glob("activations/*/*"))


@pytest.mark.parametrize("offsets", [[1e5] * 7, [1e5, -1e5, 2e5, 3e4, 1e5, 0, 1e5]], ids=["shared", "own"])
def test_a_large_offset_and_near_twins_cost_no_accuracy(tmp_path, monkeypatch, offsets):
    monkeypatch.setattr(distances, "LONGEST_SIDE", 3)
    values = np.random.default_rng(0).normal(size=(7, 40, 50, 50)) + np.reshape(offsets, (7, 1, 1, 1))
    values[6] = values[0]
    values[6, 3, 5, :10] += 0.1
    lab = actstore.open(write_store(tmp_path / "store", values := values.astype(np.float32)))
    for prepare in (lambda _: None, without_activations):
        prepare(lab)
        for metric in SERVED:
            found = squareform(lab.distances("net", "given", "x", metric).to_numpy())
            np.testing.assert_allclose(found, exact(values, metric), rtol=1e-6)


def test_effects_matrices_rsa_and_cka_need_no_activations(tmp_path):
    values = np.random.default_rng(0).normal(1, 1, (12, 5, 6, 6)).astype(np.float32)
    values[11] = values[10]
    rows = [
        {"file": f"{4 * item + place}.png", "item": f"{item}", "condition": ["horizontal", "vertical"][place // 2]}
        for item in range(3)
        for place in range(4)
    ]
    derived = [("relu", [5, 6, 6], "x", [["relu", 0, 0, 0, 0]])]
    lab = actstore.open(write_store(tmp_path / "store", values, rows, name="flips", derived=derived))
    without_activations(lab)
    flat, found = values.reshape(12, -1).astype(float), lab.extraction("net", "flips")

    lab.analyze(metrics=[*SERVED, "cityblock"])
    lab.write_distances("net", "flips", metrics=SERVED)
    groups = [([0, 1, 2], [3]), ([4, 5], [5, 6]), ([7, 8], [8, 7])]
    pairs = [tuple([f"{number}.png" for number in side] for side in pair) for pair in groups]
    of_means = distances_of_pairs(found, ["x"], pairs, {it: METRICS[it] for it in SERVED}, lab.engine(), force=True)
    for metric in SERVED:
        square = squareform(pdist(flat.clip(0), metric))
        first, second = square[[0, 4, 8], [1, 5, 9]], square[[2, 6, 10], [3, 7, 11]]
        where = f"where layer = 'relu' and metric = '{metric}'"
        index = ((first - second) / (first + second)).mean()
        assert lab.sql(f"select value from effects {where}").fetchall() == [(pytest.approx(index),)]
        assert lab.sql(f"select sum(distance) from distances {where}").fetchall()[0][0] == pytest.approx(
            square.sum() / 2
        )
        expected = [pdist([flat[u].mean(axis=0), flat[v].mean(axis=0)], metric)[0] for u, v in groups]
        np.testing.assert_allclose(of_means[metric, "x"], expected, rtol=1e-6, atol=1e-15)
    assert lab.sql("from effects where metric = 'cityblock'").fetchall() == []

    measured = zip(combinations(found.files, 2), pdist(flat), strict=True)
    write_table(tmp_path / "r.csv", [{"a": a, "b": b, "dissimilarity": value} for (a, b), value in measured])
    shutil.rmtree(lab.store.path / "distances")
    rsa = lab.compare("net", "flips", tmp_path / "r.csv", "x", methods="pearson", resamples=0)
    assert rsa["value"].tolist() == [pytest.approx(1)]
    x, y = ((it - it.mean(0)) @ (it - it.mean(0)).T for it in (flat, flat.clip(0)))
    cka = (x * y).sum() / np.linalg.norm(x) / np.linalg.norm(y)
    assert lab.cka("net", "net", "flips", "x", "relu")["value"].tolist() == [pytest.approx(cka)]
    with pytest.raises(ActstoreError, match="only their Gram matrices are kept"):
        lab.activations("net", "flips", "x")


def test_activations_are_not_deleted_before_their_gram_matrices_are_kept(tmp_path):
    lab = actstore.open(write_store(tmp_path / "store", np.eye(4)))
    with pytest.raises(ActstoreError, match="has no Gram matrix"):
        remove_arrays(lab.extraction("net", "given"))
    assert np.array_equal(lab.activations("net", "given", "x"), np.eye(4))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory as Linux gives it")
def test_many_matrices_stay_within_the_memory_bound_and_out_of_the_database(tmp_path):
    values = np.random.default_rng(0).normal(size=(1000, 16))
    path = write_store(tmp_path / "store", values, derived=[(f"copy{n}", [16], "x", []) for n in range(3)])
    script = """if True:
        import re, sys, actstore
        lab = actstore.open(sys.argv[1], memory="500MB")
        lab.write_distances("net", "given", metrics=["euclidean", "cosine"])
        lab.cka("net", "net", "given")
        lab.export("net", "given", sys.argv[2], metric="cosine")
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """
    done = subprocess.run([sys.executable, "-c", script, path, tmp_path / "out.zarr"], capture_output=True, check=True)
    assert 1024 * int(done.stdout) < 500e6
    assert actstore.open(path).sql("select count(*) from distances").fetchall()[0] == (8 * 499_500,)
    assert (path / "results.duckdb").stat().st_size < 5e6


def test_what_cannot_fit_the_memory_bound_is_refused(tmp_path):
    lab = actstore.open(write_store(tmp_path / "store", np.ones((2000, 2))), memory="400MB")
    for work in (
        lambda: lab.cka("net", "net", "given"),
        lambda: lab.export("net", "given", tmp_path / "o.pkl", metric="cosine"),
    ):
        with pytest.raises(ActstoreError, match="Raise --memory to"):
            work()
