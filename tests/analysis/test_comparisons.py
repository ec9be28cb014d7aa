from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import rsatoolbox
import xarray
from scipy.io import loadmat
from scipy.spatial.distance import pdist, squareform
from support import TINY, cli, tiny_net, write_noise, write_table

from actstore import ActstoreError
from actstore.query import distances
from actstore.store import matrices

LAYERS = ["features.2", "classifier.4"]
CHOSEN = ["--model", "tiny", "--stimuli", "photos", "--layers", ",".join(LAYERS)]
COUNT = 40
FILES = [f"{number:03}.png" for number in range(COUNT)]


@pytest.fixture
def values(lab, tmp_path):
    lab.extract(tiny_net(), write_noise(tmp_path / "photos", COUNT), **TINY)
    return {layer: lab.activations("tiny", "photos", layer).to_numpy() for layer in LAYERS}


def flat(values):
    return values.reshape(len(values), -1).astype(float)


@pytest.mark.parametrize("side", [7, 1024])
def test_matrices_go_to_sql_and_to_plain_zarr(lab, values, monkeypatch, side):
    monkeypatch.setattr(distances, "LONGEST_SIDE", side)
    for _ in range(2):
        assert cli(lab, "distances", *CHOSEN, "--metric", "cosine,euclidean").exit_code == 0
    stored = xarray.open_zarr(lab.store.path / "distances/tiny/photos/cosine", consolidated=False)
    for layer in LAYERS:
        expected = pdist(flat(values[layer]), "cosine")
        rows = lab.sql(f"from distances where layer = '{layer}' and metric = 'cosine' order by file_a, file_b").df()
        assert list(zip(rows.file_a, rows.file_b, strict=True)) == list(combinations(FILES, 2))
        np.testing.assert_allclose(rows.distance, expected, rtol=1e-6)
        np.testing.assert_allclose(stored[layer], squareform(expected), rtol=1e-6)


def test_a_large_matrix_stays_out_of_sql(lab, values, monkeypatch):
    monkeypatch.setattr(matrices, "MOST_IMAGES_IN_SQL", COUNT - 1)
    lab.write_distances("tiny", "photos", LAYERS)
    assert lab.sql("from distances").fetchall() == []
    some = lab.distances("tiny", "photos", LAYERS[0], files=[FILES[35], FILES[2]])
    assert some[0, 1] == pytest.approx(pdist(flat(values[LAYERS[0]])[[35, 2]])[0])


def test_rsa_matches_by_name_and_agrees_with_rsatoolbox(lab, values, tmp_path):
    rng = np.random.default_rng(0)
    chosen = rng.permutation(COUNT)[:12]
    model = pdist(flat(values[LAYERS[1]])[chosen], "correlation")
    data = model + rng.normal(0, model.std(), (3, len(model))) + 1
    rows = [
        {"subject": subject, "a": FILES[a], "b": FILES[b], "dissimilarity": value}
        for subject, measured in enumerate(data)
        for (a, b), value in zip(combinations(chosen, 2), measured, strict=True)
    ]
    write_table(tmp_path / "ratings.csv", rows)
    options = ["--data", tmp_path / "ratings.csv", "--metric", "correlation", "--resamples", 50]
    for method, theirs in {"pearson": "corr", "spearman": "spearman", "kendall_tau_a": "tau-a"}.items():
        assert cli(lab, "compare", *CHOSEN, *options, "--method", method).exit_code == 0
        (found,) = lab.sql(f"from rsa where method = '{method}' and layer = '{LAYERS[1]}'").df().itertuples()
        assert found.value == pytest.approx(rsatoolbox.rdm.compare(model[None], data, theirs).mean())
        assert found.ci_low < found.value < found.ci_high
        assert (found.n_pairs, found.n_subjects, found.p < 0.05) == (66, 3, True)
    write_table(tmp_path / "ratings.csv", rows[:66])
    lab.compare("tiny", "photos", tmp_path / "ratings.csv", LAYERS[0], resamples=0)
    assert lab.sql("select n_subjects from rsa").fetchall() == [(1,)]  # nothing is left of the earlier numbers


def test_cka_between_two_models(lab, values):
    lab.extract(tiny_net(seed=1), "photos", "features.4", size=32, alias="other")
    assert cli(lab, "compare", *CHOSEN, "--other", "other").exit_code == 0
    y = flat(lab.activations("other", "photos", "features.4").to_numpy())
    for layer, value in lab.sql("select layer, value from cka").fetchall():
        gram_x, gram_y = ((it - it.mean(0)) @ (it - it.mean(0)).T for it in (flat(values.pop(layer)), y))
        assert value == pytest.approx((gram_x * gram_y).sum() / np.linalg.norm(gram_x) / np.linalg.norm(gram_y))
    assert values == {}


def test_activations_are_exported_with_their_labels(lab, values, tmp_path):
    lab.export("tiny", "photos", tmp_path / "one.npy", LAYERS[0])
    assert np.array_equal(np.load(tmp_path / "one.npy"), values[LAYERS[0]])
    assert pd.read_csv(tmp_path / "one.rows.csv").file.tolist() == FILES
    for name in ("both.mat", "both.zarr"):
        assert cli(lab, "export", tmp_path / name, *CHOSEN).exit_code == 0
    mat, dataset = (
        loadmat(tmp_path / "both.mat", squeeze_me=True),
        xarray.open_zarr(tmp_path / "both.zarr", consolidated=False),
    )
    assert mat["files"].tolist() == dataset.stimulus.to_numpy().tolist() == FILES
    for layer in LAYERS:
        assert np.array_equal(mat[layer.replace(".", "_")], values[layer])
        assert np.array_equal(dataset[layer], values[layer])
    with pytest.raises(ActstoreError, match="exists already"):
        lab.export("tiny", "photos", tmp_path / "both.zarr")


def test_matrices_are_exported_for_rsatoolbox_and_others(lab, values, tmp_path):
    for name in ("rdms.pkl", "rdms.mat", "rdms.zarr"):
        assert cli(lab, "export", tmp_path / name, *CHOSEN, "--metric", "correlation").exit_code == 0
    rdms = rsatoolbox.rdm.load_rdm(str(tmp_path / "rdms.pkl"))
    assert (list(rdms.rdm_descriptors["layer"]), list(rdms.pattern_descriptors["file"])) == (LAYERS, FILES)
    theirs = rsatoolbox.rdm.calc_rdm(rsatoolbox.data.Dataset(flat(values[LAYERS[0]])), method="correlation")
    np.testing.assert_allclose(rdms.dissimilarities[0], theirs.dissimilarities[0], rtol=1e-6)
    assert np.array_equal(loadmat(tmp_path / "rdms.mat")["features_2"], rdms.get_matrices()[0])
    assert np.array_equal(
        xarray.open_zarr(tmp_path / "rdms.zarr", consolidated=False)[LAYERS[0]], rdms.get_matrices()[0]
    )
