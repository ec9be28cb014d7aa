"""All that happens to a set before training."""

import pickle
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage.segmentation import flood
from support import cli

from actstore.errors import ActstoreError
from actstore.stimuli.builtin import open_set
from actstore.training.confound import find_confounds, warning
from actstore.training.settings import Settings
from actstore.training.splits import find_splits
from actstore.training.task import read_task
from actstore.training.views import Picture, View


def task_of(source, size=64, **settings):
    return read_task(open_set(source), Settings(size=size, **settings))


def without(*columns):
    return lambda row: {name: cell for name, cell in row.items() if name not in columns}


def on(file, /, **cells):
    return lambda row: row | cells if row["file"] == file else row


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda row: row | {"label": "ring"}, "only the class 'ring'"),
        (on("ring0.png", split="training"), "Item 0 is on both sides"),
        (on("ring0.png", split="test"), "test as a split"),
        (on("ring0.png", label=""), "no label for ring0.png"),
        (on("ring0.png", label="blob"), "no training image of blob"),
        (on("ring0.png", file="ring1.png"), "ring1.png more than once"),
        (on("ring0.png", roi="absent.png"), "no file 'absent.png'"),
        (without("label"), "no label column"),
        (without("split"), "at least 5 items"),
    ],
)
def test_a_faulty_table_is_refused_before_anything_is_written(lab, tmp_path, write_shapes, change, message):
    result = cli(lab, "finetune", "--model", "resnet18", "--stimuli", write_shapes(tmp_path / "set", change=change))
    assert result.exit_code == 1
    assert message in result.stderr
    assert not lab.store.path.exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda folder: Image.new("L", (32, 64), 255).save(folder / "mask1.png"),
            "is 32 x 64, but ring1.png is 64 x 64",
        ),
        (lambda folder: Image.new("L", (64, 64)).save(folder / "mask1.png"), "marks nothing"),
        (lambda folder: shutil.copy(folder / "ring0.png", folder / "ring1.png"), "One picture is on both sides"),
        (lambda folder: shutil.copy(folder / "ring1.png", folder / "cross1.png"), "different labels"),
    ],
)
def test_faulty_files_are_refused(lab, shapes, spoil, message):
    spoil(shapes)
    with pytest.raises(ActstoreError, match=message):
        lab.finetune("resnet18", shapes)
    assert not lab.store.path.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "vgg19"}, "Choose from: alexnet"),
        ({"seeds": 0}, "--seeds"),
        ({"epochs": 0}, "--epochs"),
        ({"size": 32}, "--size"),
        ({"splits": 3}, "has its own split"),
        ({"pretrained": False, "weights": "random:0"}, "Leave out --weights"),
        ({"epoch": 3}, "No option named 'epoch'"),
    ],
)
def test_faulty_options_are_refused(lab, shapes, options, message):
    with pytest.raises(ActstoreError, match=message):
        lab.finetune(**{"model": "resnet18", "stimuli": shapes} | options)
    assert not lab.store.path.exists()


def test_sub_folders_give_labels_and_like_names_give_items(tmp_path, shapes):
    for label in ("ring", "cross"):
        (folder := tmp_path / "sorted" / label).mkdir(parents=True)
        for item in range(3):
            shutil.copy(shapes / f"{label}{item}.png", folder / f"{item}.png")
    task = task_of(tmp_path / "sorted")
    assert [(it.label, it.item) for it in task.examples] == [(c, i) for c in ("cross", "ring") for i in "012"]


def test_drawn_splits_keep_items_and_copies_together_and_take_turns(tmp_path, write_shapes):
    folder = write_shapes(tmp_path / "set", 11, change=without("split"))
    shutil.copy(folder / "ring0.png", folder / "ring7.png")
    splits = find_splits(task := task_of(folder), 10)
    held_out = [{task.examples[position].item for position in split.validation} for split in splits]
    for split, items in zip(splits, held_out, strict=True):
        assert len(split.validation) == 2 * len(items) == 22 - len(split.training)
        assert len(items - {"7"}) == 2
        assert ("0" in items) == ("7" in items)
    assert sorted(np.concatenate([split.validation for split in splits[:5]])) == list(range(22))
    assert held_out[:5] != held_out[5:]


def test_inverting_black_on_white_or_on_nothing_gives_white_on_black(shapes):
    expected = [example.picture.digest for example in task_of(shapes).examples]
    for path in shapes.glob("ring*.png"):
        ImageOps.invert(Image.open(path)).save(path)
    for path in shapes.glob("cross*.png"):
        Image.merge("LA", [Image.new("L", (64, 64)), Image.open(path)]).save(path)
    assert [example.picture.digest for example in task_of(shapes, invert=True).examples] == expected


def test_normalising_brings_the_ink_to_the_circle_and_the_mask_with_it(tmp_path, write_shapes):
    folder = write_shapes(tmp_path / "set", change=lambda row: row | {"roi": row["file"]})
    for example in task_of(folder, normalise=True).examples:
        ink = example.picture.pixels[0] > 127
        assert np.hypot(*(np.argwhere(ink) - 31.5).T).max() == pytest.approx(32, abs=1)
        np.testing.assert_array_equal(example.roi, ink)


def test_a_view_turns_flips_and_zooms_about_the_centre():
    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    picture = Picture(Image.fromarray(pixels))
    np.testing.assert_array_equal(View(picture).load(), pixels)
    view = pickle.loads(pickle.dumps(View(picture, 90, flip=True)))
    np.testing.assert_allclose(view.load(), np.fliplr(np.rot90(pixels)), atol=1)
    square = Picture(ImageOps.expand(Image.new("L", (40, 40), 255), 12))
    assert View(square, zoom=0.9).load().convert("L").point(lambda level: level > 127).getbbox() == (14, 14, 50, 50)
    assert len({View(picture).digest, view.digest, View(square).digest}) == 3


def test_the_background_is_a_flood_from_the_corners(shapes):
    for example in task_of(shapes).examples:
        expected = flood(np.asarray(example.picture.image), (0, 0), connectivity=1)
        np.testing.assert_array_equal(example.regions["background"], expected)


def test_classes_that_share_no_items_are_compared_unpaired(tmp_path, write_shapes):
    (confound,) = find_confounds(task_of(write_shapes(tmp_path / "set", 6, change=without("item"))))
    assert not confound.paired
    assert "--normalise" in warning([confound], normalised=False)
