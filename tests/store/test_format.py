import json
import shutil

import duckdb
import numpy as np
import pytest
import xarray
import zarr
from given import write_store
from support import TINY, cli, contents, tiny_net, write_contrast, write_noise

import actstore
from actstore import ActstoreError


def test_format_1_written_from_its_specification_opens(tmp_path):
    """This test must never change: it stands for the stores that people already have."""
    values = np.random.default_rng(0).normal(size=(35, 37, 32, 32)).astype(np.float32)
    derived = [
        ("relu", [37, 32, 32], "x", [["relu", 0, 0, 0, 0]]),
        ("flat", [37 * 16 * 16], "relu", [["max_pool", 2, 2, 0, 16]]),
    ]
    lab = actstore.open(write_store(tmp_path / "store", values, derived=derived))
    assert np.array_equal(lab.activations("net", "given", "x"), values)
    pooled = values.clip(0).reshape(35, 37, 16, 2, 16, 2).max(axis=(3, 5))
    assert np.array_equal(lab.activations("net", "given", "flat"), pooled.reshape(35, -1))


def test_plain_zarr_and_xarray_read_the_stored_layers(lab, tmp_path):
    folder = write_noise(tmp_path / "photos", 35)
    lab.extract(tiny_net(), folder, **TINY)
    group = lab.store.path / "activations" / "tiny" / "photos"
    dataset = xarray.open_zarr(group, consolidated=False)
    assert set(dataset) == {"input", "features.0", "features.3", "classifier.1", "classifier.4"}
    for layer in dataset:
        ours = lab.activations("tiny", "photos", layer)
        assert np.array_equal(zarr.open_array(group / layer, mode="r")[:], ours)
        assert np.array_equal(dataset[layer].sel(stimulus="033.png"), ours.sel(stimulus="033.png"))


def test_a_padded_last_chunk_opens_in_plain_zarr(lab, photos):
    from torch import nn

    lab.extract(nn.Sequential(nn.Conv2d(3, 37, 1)), photos, **TINY)
    plain = zarr.open_array(lab.store.path / "activations/tiny/photos/0", mode="r")
    assert plain.shape[1] % plain.chunks[1]
    assert np.array_equal(plain[:], lab.activations("tiny", "photos", "0"))


def test_a_moved_store_is_analysed_without_images_weights_or_cache(lab, tmp_path, monkeypatch):
    folder = write_contrast(tmp_path / "flips", 3)
    lab.extract(tiny_net(), folder, **TINY)
    shutil.copytree(lab.store.path, tmp_path / "moved")
    lab.analyze()
    expected = lab.sql("from effects order by all").fetchall()
    shutil.rmtree(lab.store.path)
    shutil.rmtree(folder)
    monkeypatch.setenv("ACTSTORE_CACHE", str(tmp_path / "empty"))
    moved = actstore.open(tmp_path / "moved")
    moved.analyze()
    assert moved.sql("from effects order by all").fetchall() == expected != []
    assert len(list(moved.pictures("tiny", "flips"))) == 9


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "actstore.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(ActstoreError, match=r"format 3.*Upgrade"):
        actstore.open(tmp_path)


def test_any_duckdb_client_opens_the_results_and_every_column_has_a_comment(lab, tmp_path):
    lab.extract(tiny_net(), write_contrast(tmp_path / "flips", 2), **TINY)
    with duckdb.connect(lab.store.path / "results.duckdb", read_only=True) as connection:
        columns = connection.sql("select table_name, column_name, comment from duckdb_columns() where not internal")
        assert ("stimuli", "condition") in [row[:2] for row in columns.fetchall()]
        assert [row for row in columns.fetchall() if not row[2]] == []


def test_remove_frees_activations_and_keeps_results(lab, tmp_path, photos):
    lab.extract(tiny_net(), [write_contrast(tmp_path / "flips", 2), photos], **TINY)
    lab.analyze()
    results, others = lab.sql("from effects").fetchall(), contents(lab.store.path / "activations/tiny/photos")
    assert cli(lab, "remove", "--stimuli", "flips").exit_code == 0
    assert [held.stimuli for held in lab.info()] == ["photos"]
    assert contents(lab.store.path / "activations") == others
    assert lab.sql("from effects").fetchall() == results
    assert cli(lab, "remove").exit_code == 1
    assert lab.extract("tiny", "flips").computed == 1


def test_results_from_before_a_table_existed_still_open(lab, photos):
    lab.extract(tiny_net(), photos, **TINY)
    with duckdb.connect(lab.store.path / "results.duckdb") as connection:
        connection.execute("drop table cka")
    assert lab.sql("select debiased from cka").fetchall() == []
