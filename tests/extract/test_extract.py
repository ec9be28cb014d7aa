import json
import shutil
from collections import namedtuple

import numpy as np
import pytest
from PIL import Image
from support import TINY, assert_close, cli, contents, hooked, tiny_net, write_contrast, write_noise

from actstore import ActstoreError
from actstore.models.devices import choose_device


def assert_matches_hooks(lab, folder, model="tiny", net=None):
    found = lab.extraction(model, folder)
    expected = hooked(net or tiny_net(), [folder / file for file in found.files])
    for layer in found.extraction.layers:
        assert_close(lab.activations(model, folder, layer).to_numpy(), expected[layer])


def test_every_layer_matches_pytorch_and_only_the_underivable_are_stored(lab, photos):
    lab.extract(tiny_net(), photos, "all", **TINY)
    assert_matches_hooks(lab, photos)
    stored = lab.sql("select layer from activations where derived_from is null").fetchall()
    assert [name for (name,) in stored] == ["input", "features.0", "features.3", "classifier.1", "classifier.4"]
    assert lab.activations("tiny", "photos", "features.0").min() < 0  # before the in-place ReLU


def test_derived_layers_equal_stored_ones_bit_for_bit(lab, photos, tmp_path):
    lab.extract(tiny_net(), photos, "all", **TINY)
    convolution = lab.activations("tiny", "photos", "features.3").to_numpy()
    import torch

    pooled = torch.nn.functional.max_pool2d(torch.from_numpy(convolution).relu(), 3, 2, ceil_mode=True)
    assert np.array_equal(lab.activations("tiny", "photos", "features.5"), pooled)
    assert np.array_equal(lab.activations("tiny", "photos", "classifier.0"), pooled.flatten(1))


def test_running_again_changes_nothing(lab, photos):
    lab.extract(tiny_net(), photos, **TINY)
    before = contents(lab.store.path)
    assert lab.extract(tiny_net(), photos, **TINY).computed == 0
    assert lab.extract("tiny", "photos").computed == 0
    assert contents(lab.store.path) == before


def test_more_images_cost_only_the_new_ones(lab, tmp_path):
    folder = write_noise(tmp_path / "photos", 40, start=10)
    lab.extract(tiny_net(), folder, **TINY)
    full_shard = next(lab.store.path.rglob("features.0/c.0.*"))
    written = full_shard.stat().st_mtime_ns
    write_noise(folder, 3)  # these sort first
    assert lab.extract("tiny", folder, "classifier.4").computed == 3
    assert full_shard.stat().st_mtime_ns == written
    assert_matches_hooks(lab, folder)


def test_more_layers_cost_only_the_new_ones(lab, photos):
    lab.extract(tiny_net(), photos, "features.0", **TINY)
    before = contents(lab.store.folder("activations", "tiny", "photos", "features.0"))
    assert lab.extract("tiny", photos, "features.2").computed == 0
    assert lab.extract("tiny", photos, "classifier.*").computed == 5
    assert contents(lab.store.folder("activations", "tiny", "photos", "features.0")) == before
    assert_matches_hooks(lab, photos)


def test_edited_deleted_and_renamed_images_are_noticed(lab, photos):
    lab.extract(tiny_net(), photos, **TINY)
    Image.open(photos / "001.png").rotate(90).save(photos / "001.png")
    (photos / "002.png").unlink()
    (photos / "003.png").rename(photos / "zebra.png")
    assert lab.extract("tiny", photos).computed == 1
    assert lab.extraction("tiny", photos).files == ["000.png", "001.png", "004.png", "zebra.png"]
    assert_matches_hooks(lab, photos)


def test_images_known_from_another_set_are_not_run_again(lab, photos, tmp_path):
    lab.extract(tiny_net(), photos, **TINY)
    more = write_noise(tmp_path / "more", 4, start=3)
    assert lab.extract(tiny_net(), more, size=32, alias="same weights").computed == 2
    assert_matches_hooks(lab, more, "same weights")


def test_changed_preprocessing_is_another_model(lab, photos):
    lab.extract(tiny_net(), photos, **TINY)
    done = lab.extract("tiny", photos, mean=(0, 0, 0))
    assert (done.model, done.computed) == ("tiny:mean=0.0,0.0,0.0", 5)
    expected = hooked(tiny_net(), sorted(photos.iterdir()), mean=(0, 0, 0))
    assert_close(lab.activations(done.model, photos, "classifier.4"), expected["classifier.4"])
    assert_matches_hooks(lab, photos)


def test_a_name_is_never_taken_over_by_other_weights_or_images(lab, photos, tmp_path):
    lab.extract(tiny_net(), photos, **TINY)
    before = contents(lab.store.path)
    with pytest.raises(ActstoreError, match="other weights"):
        lab.extract(tiny_net(seed=1), photos, **TINY)
    with pytest.raises(ActstoreError, match="other images"):
        lab.extract("tiny", write_noise(tmp_path / "elsewhere" / "photos", 2, start=50))
    assert contents(lab.store.path) == before


def test_a_changed_set_leaves_no_stale_result(lab, tmp_path):
    folder = write_contrast(tmp_path / "flips", 3)
    lab.extract(tiny_net(), folder, **TINY)
    lab.extract(tiny_net(seed=1), folder, size=32, alias="other")
    lab.analyze()
    Image.open(folder / "001.png").rotate(90).save(folder / "001.png")
    lab.extract("tiny", folder)
    assert lab.sql("from effects").fetchall() == lab.sql("from verdicts").fetchall() == []
    with pytest.raises(ActstoreError, match="out of date"):
        lab.analyze("other", folder)
    lab.analyze()
    assert lab.sql("select distinct model from effects").fetchall() == [("tiny",)]


def test_the_run_is_recorded(lab, photos):
    lab.extract(tiny_net(), photos, device="cpu", **TINY)
    ((details, versions),) = lab.sql("select details, versions from runs").fetchall()
    assert {"runner": "onnxruntime", "device": "cpu", "images": 5}.items() <= json.loads(details).items()
    assert "actstore" in json.loads(versions)


def test_a_dry_run_says_the_cost_and_writes_nothing(lab, photos, tiny_onnx):
    result = cli(lab, "extract", "--model", tiny_onnx, "--stimuli", photos, "--dry-run")
    assert result.exit_code == 0
    assert all(word in result.stderr for word in ("Images: 5", "Layers:", "Disk:"))
    assert not lab.store.path.exists()


def test_a_job_that_will_not_fit_is_refused(lab, photos, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(100_000))
    with pytest.raises(ActstoreError, match=r"needs about .* 100\.0 kB free"):
        lab.extract(tiny_net(), photos, **TINY)
    assert not lab.store.path.exists()


@pytest.mark.skipif(choose_device("auto") != "cpu", reason="this machine has a GPU")
def test_cuda_without_a_gpu_is_an_error(lab, photos):
    with pytest.raises(ActstoreError, match="no CUDA device"):
        lab.extract(tiny_net(), photos, device="cuda", **TINY)


@pytest.mark.skipif(choose_device("auto") == "cpu", reason="this machine has no GPU")
def test_cuda_gives_the_values_of_the_cpu(lab, photos):
    lab.extract(tiny_net(), photos, "all", device="cuda", **TINY)
    assert_matches_hooks(lab, photos)


@pytest.mark.parametrize(
    ("fit", "corner", "left_middle"), [("pad", (10, 200, 30), (10, 200, 30)), ("crop", (255, 0, 0), (255, 0, 0))]
)
def test_a_tall_image_is_padded_with_its_border_unless_cropped(lab, tmp_path, fit, corner, left_middle):
    picture = Image.new("RGB", (64, 256), (10, 200, 30))
    picture.paste((255, 0, 0), (0, 80, 64, 176))
    picture.save(tmp_path / "tall.png")
    done = lab.extract(tiny_net(), tmp_path / "tall.png", fit=fit, size=32)
    ((_, seen),) = lab.pictures(done.model, "tall")
    assert (seen.getpixel((0, 0)), seen.getpixel((0, 16)), seen.getpixel((16, 16))) == (
        corner,
        left_middle,
        (255, 0, 0),
    )


def test_an_image_at_the_models_size_goes_in_untouched(lab, photos):
    lab.extract(tiny_net(), photos, **TINY)
    expected = hooked(tiny_net(), sorted(photos.iterdir()))["input"]
    assert np.array_equal(lab.activations("tiny", photos, "input"), expected)
    for file, seen in lab.pictures("tiny", photos):
        assert seen.tobytes() == Image.open(photos / file).tobytes()


def test_pooling_and_half_precision(lab, photos):
    expected = hooked(tiny_net(), sorted(photos.iterdir()))
    pooled = lab.extract(tiny_net(), photos, size=32, pool="mean").model
    half = lab.extract(tiny_net(), photos, size=32, dtype="float16").model
    for layer in ("features.0", "features.1", "features.5"):
        assert_close(lab.activations(pooled, photos, layer), expected[layer].mean(axis=(2, 3)))
        assert lab.activations(half, photos, layer).dtype == np.float16
        assert_close(lab.activations(half, photos, layer), expected[layer], share=1e-3)
    assert lab.sql("select count(distinct identity) from models").fetchall() == [(2,)]


def test_half_precision_refuses_to_overflow(lab, photos):
    with pytest.raises(ActstoreError, match="float16 ends at 65504"):
        lab.extract(tiny_net(), photos, dtype="float16", std=(1e-6, 1e-6, 1e-6), **TINY)


def test_odd_names_stay_inside_the_store(lab, photos, tmp_path, tmp_path_factory, monkeypatch):
    (here := tmp_path_factory.mktemp("no images") / "here").mkdir()
    monkeypatch.chdir(here)  # `..` would be ambiguous if the folder above held images
    lab.extract(tiny_net(), photos, size=32, alias="../it's a:model+", name="..")
    assert lab.activations("../it's a:model+", "..", "input").shape[0] == 5
    assert sorted(path.name for path in tmp_path.iterdir()) == ["photos", "store"]
