import numpy as np
import pytest
from support import TINY, tiny_net, write_contrast, write_noise

import actstore
from actstore.query import lazy


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lazy")
    lab = actstore.open(folder / "store")
    lab.extract(tiny_net(), write_noise(folder / "photos", 37), "all", **TINY)
    return lab


def any_index(random, length):
    start, stop = random.integers(-length, length + 2, 2).tolist()
    steps = [slice(start, stop), slice(start, None, 3), slice(None, stop, -2), slice(None)]
    return [*steps, start % length, random.integers(length, size=3).tolist()][random.integers(6)]


def test_activations_are_lazy_and_labelled(lab, tmp_path):
    lab.extract(tiny_net(), write_contrast(tmp_path / "set", 2), **TINY)
    layer = lab.activations("tiny", "set", "features.2")
    assert layer.chunks is not None
    assert layer.dims == ("stimulus", "channel", "y", "x")
    assert layer["item"].to_numpy().tolist() == ["item0"] * 3 + ["item1"] * 3
    assert "condition" not in layer.coords  # one file stands in both conditions


@pytest.mark.parametrize("layer", ["input", "features.0", "features.2", "classifier.0", "classifier.4"])
@pytest.mark.parametrize("task_bytes", [1, 2_000_000])
def test_any_index_picks_what_it_would_in_memory(filled, layer, task_bytes, monkeypatch):
    whole = filled.activations("tiny", "photos", layer).compute()
    monkeypatch.setattr(lazy, "TASK_BYTES", task_bytes)
    blocked, random = filled.activations("tiny", "photos", layer), np.random.default_rng(0)
    for _ in range(20):
        found, expected = blocked, whole
        while expected.size > 1:  # Dask merges one index with the next
            index = tuple(any_index(random, length) for length in expected.shape[: random.integers(1, 5)])
            found, expected = found[index], expected[index]
            np.testing.assert_array_equal(found.to_numpy(), expected.to_numpy(), str(index), strict=True)


def test_a_slice_reads_only_its_own_chunks(lab, photos):
    lab.extract(tiny_net(), photos, "features.0", **TINY)
    layer = lab.activations("tiny", photos, "features.0")
    whole = layer.to_numpy()
    shard = lab.extraction("tiny", photos).array("features.0").path(0)
    with shard.open("r+b") as file:
        file.write(b"!!")  # the first of the two chunks of whichever row was written first
    np.testing.assert_array_equal(layer[:, 20:], whole[:, 20:])
    damaged = []
    for row in range(5):
        try:
            np.testing.assert_array_equal(layer[row].to_numpy(), whole[row])
        except actstore.DamagedDataError:
            damaged.append(row)
    assert len(damaged) == 1
