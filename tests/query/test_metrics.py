import subprocess
import sys

import numpy as np
import pytest
from given import write_store
from PIL import Image
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata
from support import TINY, tiny_net, write_contrast, write_noise

import actstore
from actstore.engine import Engine
from actstore.extract.pipeline import Pipeline
from actstore.query import scan
from actstore.query.distances import pair_distances
from actstore.query.matrices import matrices
from actstore.query.metrics import BUILT_IN, METRICS


def scipy_matrix(values, metric):
    flat = np.asarray(values, np.float64).reshape(len(values), -1)
    if metric == "spearman":
        flat, metric = rankdata(flat, axis=1), "correlation"
    return squareform(pdist(flat, metric))


def ours(tmp_path, values, metric):
    return actstore.open(write_store(tmp_path / "store", values)).distances("net", "given", "x", metric).to_numpy()


@pytest.mark.parametrize("metric", BUILT_IN)
@pytest.mark.parametrize("kind", ["normal", "offset", "rectified", "mostly constant"])
def test_each_metric_is_scipys(tmp_path, metric, kind):
    values = np.random.default_rng(0).normal(size=(9, 70, 30, 30))
    constant = np.where(np.arange(30) < 3, values, values[0])
    values = {"offset": 100 + values / 10, "rectified": values.clip(0), "mostly constant": constant}.get(kind, values)
    values = values.astype(np.float32)
    np.testing.assert_allclose(ours(tmp_path, values, metric), scipy_matrix(values, metric), rtol=1e-6)


@pytest.mark.parametrize("metric", BUILT_IN)
def test_near_twins_at_three_million_units(tmp_path, metric):
    """SciPy's own cosine has lost its digits here, so the reference is half the squared gap of unit vectors."""
    values = np.tile(np.random.default_rng(0).normal(1, 1, (1, 64, 224, 224)).astype(np.float32), (3, 1, 1, 1))
    values[1, 3, 5, :10] += 0.1
    flat = values.reshape(3, -1).astype(np.float64)
    if metric in ("euclidean", "cityblock"):
        expected = scipy_matrix(flat, metric)
    else:
        flat = rankdata(flat, axis=1) if metric == "spearman" else flat
        flat = flat if metric == "cosine" else flat - flat.mean(axis=1, keepdims=True)
        expected = scipy_matrix(flat / np.linalg.norm(flat, axis=1, keepdims=True), "sqeuclidean") / 2
    found = ours(tmp_path, values, metric)
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert found[0, 2] == 0 < found[0, 1]


@pytest.mark.parametrize("metric", BUILT_IN)
def test_the_same_pixels_in_two_files_are_exactly_0_apart(lab, photos, metric):
    Image.open(photos / "000.png").save(photos / "twin.bmp")
    (photos / "copy.png").write_bytes((photos / "000.png").read_bytes())
    for layer in lab.extract(tiny_net(), photos, **TINY).layers:
        twins = lab.distances("tiny", photos, layer, metric).sel(stimulus="000.png", other=["twin.bmp", "copy.png"])
        assert twins.to_numpy().tolist() == [0, 0]


def test_undefined_distances_are_nan(tmp_path):
    lab = actstore.open(write_store(tmp_path / "store", [[0, 0, 0], [0.1, 0.1, 0.1], [1, 2, 4]]))
    assert np.isnan(lab.distances("net", "given", "x", "cosine")[2]).to_numpy().tolist() == [True, False, False]
    assert np.isnan(lab.distances("net", "given", "x", "correlation")[2]).to_numpy().tolist() == [True, True, False]


@pytest.mark.parametrize("seed", range(12))
def test_chunks_tiles_threads_and_order_never_change_a_distance(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    count, channels, half = int(rng.integers(2, 45)), int(rng.integers(3, 20)), int(rng.choice([2, 4, 32]))
    values = rng.normal(size=(count, channels, 2 * half, 2 * half)).astype(np.float32)
    derived = [("pooled", [channels, half, half], "x", [["relu", 0, 0, 0, 0], ["max_pool", 2, 2, 0, half]])]
    lab = actstore.open(write_store(tmp_path / "store", values, derived=derived))
    monkeypatch.setattr(scan, "BLOCK_BYTES", rng.integers(1, 10**6))
    monkeypatch.setattr(scan, "PART_BYTES", rng.integers(10**4, 10**7))
    engine = Engine(tmp_path)
    engine.threads, engine.task_bytes = rng.integers(1, 5), values[0].nbytes * 40 * rng.integers(1, 5) + 40_000
    found, order, name = lab.extraction("net", "given"), rng.permutation(count), BUILT_IN[seed % len(BUILT_IN)]
    files = [found.files[position] for position in order]
    square = matrices(found, ["x", "pooled"], name, METRICS[name], engine, files)
    u, v = rng.integers(count, size=(2, rng.choice([count, 5 * count])))
    pairs = [([files[a]], [files[b]]) for a, b in zip(u, v, strict=True)]
    listed = pair_distances(found, ["x", "pooled"], pairs, {name: METRICS[name]}, engine)
    for layer, matrix in square.items():
        expected = scipy_matrix(found.read(layer)[order], name)
        np.testing.assert_allclose(matrix, expected, rtol=1e-6, atol=1e-12)
        np.testing.assert_allclose(listed[name, layer], expected[u, v], rtol=1e-6, atol=1e-12)
        assert np.array_equal(matrix, matrix.T, equal_nan=True)


def test_batch_size_never_changes_an_activation(lab, tmp_path, monkeypatch):
    folder, run, sizes = write_noise(tmp_path / "photos", 40), Pipeline.activations, []
    monkeypatch.setattr(Pipeline, "activations", lambda *given: (sizes.append(len(given[1])), run(*given))[1])
    monkeypatch.setattr("actstore.extract.job.cores", lambda: 1)
    layers = lab.extract(tiny_net(), folder, batch_size=1, **TINY).layers
    assert set(sizes) == {1}
    for batch_size in (7, 32):
        other = actstore.open(tmp_path / f"by {batch_size}")
        other.extract(tiny_net(), folder, batch_size=batch_size, **TINY)
        assert max(sizes) == batch_size
        for layer in layers:
            assert np.array_equal(lab.activations("tiny", folder, layer), other.activations("tiny", folder, layer))


def test_a_new_metric_imports_no_network(lab, tmp_path):
    lab.extract(tiny_net(), write_contrast(tmp_path / "flips", 2), **TINY)
    script = """if True:
        import sys, actstore
        assert actstore.open(sys.argv[1]).analyze(metrics=["spearman", "cosine"])
        assert not {"torch", "onnx", "onnxruntime"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script, lab.store.path], check=True)
