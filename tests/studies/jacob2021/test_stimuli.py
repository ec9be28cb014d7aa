"""The property that each built-in design rests on, checked in pixels."""

from collections import Counter, defaultdict
from functools import cache
from itertools import combinations, pairwise, product

import numpy as np
import pytest
from scipy import ndimage

from actstore.studies.jacob2021 import STUDY
from actstore.studies.jacob2021.drawings.objects import OBJECTS

GENERATORS = {experiment.name: experiment.stimuli for experiment in STUDY.experiments}
CONTRAST = ["item", "condition"]
TETRAD = ["item", "a", "b"]
# Columns, rows and distinct images of each full set. Weber pairs may share a bar.
EXPECTED = {
    "thatcher": (CONTRAST, 80, 80),
    "mirror_confusion": (CONTRAST, 400, 300),
    "scene_incongruence": ([*CONTRAST, "label"], 120, 120),
    "multiple_objects": (["slot_1", "slot_2", "slot_3"], 547, 547),
    "sparseness_morph": (["line", "step"], 44, 44),
    "sparseness_texture": (["kind"], 256, 256),
    "weber": (["item", "length"], 20, 17),
    "relative_size": (TETRAD, 96, 96),
    "surface_invariance": (TETRAD, 96, 78),
    "shape_3d": (CONTRAST, 18, 18),
    "occlusion": (CONTRAST, 32, 24),
    "depth_order": (CONTRAST, 32, 24),
    "part_cut": (CONTRAST, 24, 18),
    "part_sum": (["cut", "part_1", "part_2"], 98, 91),
    "global_advantage": (["global_shape", "local_shape"], 49, 49),
}
SEEDS = pytest.mark.parametrize("seed", range(3))


@cache
def drawn(effect, seed=0, quick=False):
    return GENERATORS[effect](np.random.default_rng(seed), quick)


@pytest.fixture(scope="module", autouse=True)
def release_images():
    yield
    drawn.cache_clear()


def grouped(design, *columns):
    """The grey levels of the rows' images, by the rows' values in some columns."""
    groups = defaultdict(list)
    for row in design.rows:
        key = tuple(row[column] for column in columns)
        groups[key].append(np.asarray(design.images[row["file"]].convert("L"), np.int16))
    return groups


def distances(design):
    """Pixel distance by item and condition."""
    found = defaultdict(dict)
    for (item, condition), (first, second) in grouped(design, *CONTRAST).items():
        found[item][condition] = np.linalg.norm(first - second)
    return found


def pieces(mask):
    return ndimage.label(mask, np.ones((3, 3)))[1]


def content(design):
    return {name: image.tobytes() for name, image in design.images.items()}


@pytest.mark.parametrize("effect", GENERATORS)
def test_a_full_set_has_the_size_and_columns_of_its_design(effect):
    columns, rows, images = EXPECTED[effect]
    design = drawn(effect)
    assert all(list(row) == ["file", *columns] for row in design.rows)
    assert len(design.rows) == rows
    assert {row["file"] for row in design.rows} == set(design.images)
    assert len(set(content(design).values())) == len(design.images) == images
    assert {(image.mode, image.size) for image in design.images.values()} == {("RGB", (224, 224))}


@pytest.mark.parametrize("effect", GENERATORS)
def test_the_seed_alone_decides_the_pixels(effect):
    first, again = drawn(effect, 0, True), GENERATORS[effect](np.random.default_rng(0), True)
    assert (first.rows, content(first)) == (again.rows, content(again))
    assert content(first) != content(drawn(effect, 1, True))


def test_the_quick_sets_are_small():
    assert sum(len(drawn(effect, 0, True).images) for effect in GENERATORS) <= 230


def test_thatcher_faces_differ_in_eyes_and_mouth_alone_and_equally_either_way_up():
    faces = grouped(drawn("thatcher"), *CONTRAST)
    for item, distance in distances(drawn("thatcher")).items():
        assert distance["upright"] == distance["inverted"] > 0
        normal, thatcher = faces[item, "upright"]
        assert np.array_equal(faces[item, "inverted"], [normal[::-1, ::-1], thatcher[::-1, ::-1]])
        assert pieces(ndimage.binary_dilation(normal != thatcher, iterations=2)) == 3
        assert np.mean(normal != thatcher) < 0.07


def test_the_mirror_index_of_pixels_is_zero_and_no_object_is_its_own_mirror_image():
    found = distances(drawn("mirror_confusion")).values()
    indices = [(d["horizontal"] - d["vertical"]) / (d["horizontal"] + d["vertical"]) for d in found]
    assert np.mean(indices) == pytest.approx(0, abs=1e-12)
    assert np.abs(indices).max() < 0.5


def test_every_scene_is_congruent_once_and_incongruent_once():
    views = grouped(drawn("scene_incongruence"), "condition")
    congruent, incongruent = ([view[:40].tobytes() for view in views[c,]] for c in ("congruent", "incongruent"))
    assert len(set(congruent)) == 40
    assert sorted(congruent) == sorted(incongruent)
    assert all(first != second for first, second in zip(congruent, incongruent, strict=True))


def test_an_object_has_the_same_pixels_in_both_scenes():
    for congruent, incongruent, alone in grouped(drawn("scene_incongruence"), "item").values():
        solid = ndimage.binary_erosion(alone != 128, iterations=3)
        assert np.median(np.abs(congruent - incongruent)[solid]) == 0
        assert np.median(np.abs(congruent - alone)[solid]) == 0


def test_labels_are_the_imagenet_classes_of_the_drawings():
    from torchvision.models import VGG16_Weights

    classes = VGG16_Weights.IMAGENET1K_V1.meta["categories"]
    synonyms = {"lighthouse": "beacon", "bicycle": "mountain bike"}
    labelled = {name: classes[entry["label"]] for name, entry in OBJECTS.items() if "label" in entry}
    assert len(set(labelled.values())) == 40
    for name, category in labelled.items():
        assert synonyms.get(name, name.replace("_", " ")) in category
    for row in drawn("scene_incongruence").rows:
        assert labelled[row["item"][3:]] == classes[int(row["label"])]


def test_a_display_is_the_sum_of_its_objects_alone():
    displays = grouped(drawn("multiple_objects"), "slot_1", "slot_2", "slot_3")
    assert Counter(sum(map(bool, slots)) for slots in displays) == {1: 147, 2: 200, 3: 200}
    for slots, (image,) in displays.items():
        alone = [tuple(name * (at == slot) for at in range(3)) for slot, name in enumerate(slots) if name]
        assert np.array_equal(image, sum(displays[single][0] for single in alone))


@SEEDS
def test_a_morph_moves_steadily_from_one_end_to_the_other(seed):
    for steps in grouped(drawn("sparseness_morph", seed), "line").values():
        for ordered in (steps, steps[::-1]):
            assert np.all(np.diff([np.linalg.norm(step - ordered[0]) for step in ordered]) > 0)
        strides = [np.linalg.norm(first - second) for first, second in pairwise(steps)]
        assert max(strides) < 1.5 * min(strides)


def test_textures_share_their_luminance_and_shapes_are_silhouettes():
    kinds = grouped(drawn("sparseness_texture"), "kind")
    assert len(kinds["shape",]) == len(kinds["texture",]) == 128
    patches = np.array(kinds["texture",])[:, 32:-32, 32:-32]
    np.testing.assert_allclose(patches.mean(axis=(1, 2)), 128, atol=5)
    assert patches.std(axis=(1, 2)).min() > 35
    assert all(np.mean((shape < 16) | (shape > 239)) > 0.9 for shape in kinds["shape",])


@SEEDS
def test_weber_pairs_part_relative_from_absolute_change(seed):
    design = drawn("weber", seed)
    for (length,), bars in grouped(design, "length").items():
        assert bars[0][112].sum() == 255 * int(length)
    short, long = np.reshape([int(row["length"]) for row in design.rows], (10, 2)).T
    assert np.corrcoef(long - short, (long - short) / (long + short))[0, 1] < 0.85


@SEEDS
def test_size_tetrads_are_additive_and_their_congruent_pair_is_one_shape(seed):
    design = drawn("relative_size", seed)
    images = grouped(design, *TETRAD)
    for (item,) in grouped(design, "item"):
        r11, r12, r21, r22 = (images[item, a, b][0] for a, b in product("12", repeat=2))
        # Parts share no more than the row of pixels where they join.
        assert np.abs(r11 + r22 - r12 - r21).sum() < 0.01 * r22.sum()
        growth_of_a = (r21.sum() - r11.sum()) / (r22.sum() - r11.sum())
        assert 0.05 < growth_of_a < 0.95
        zoom = np.sqrt(r22.sum() / r11.sum())
        enlarged = ndimage.affine_transform(r11, [1 / zoom] * 2, 111.5 * (1 - 1 / zoom), order=1)
        assert np.corrcoef(enlarged.ravel(), r22.ravel())[0, 1] > 0.95


@SEEDS
def test_surface_tetrads_cross_two_patterns_with_two_surfaces(seed):
    design = drawn("surface_invariance", seed)
    images = grouped(design, *TETRAD)
    for (item,) in grouped(design, "item"):
        dark = {key: images[item, *key][0] < 30 for key in product("12", repeat=2)}
        surfaces = {key: ndimage.binary_fill_holes(~mask) for key, mask in dark.items()}
        patterns = {key: dark[key] & surfaces[key] for key in dark}
        for level in "12":
            assert np.array_equal(surfaces["1", level], surfaces["2", level])
            # The pattern's anti-aliased edge crosses the threshold at slightly different places.
            assert np.sum(patterns[level, "1"] ^ patterns[level, "2"]) < 0.05 * patterns[level, "1"].sum()
        assert np.sum(patterns["1", "1"] ^ patterns["2", "1"]) > 0.1 * patterns["1", "1"].sum()
        assert np.sum(surfaces["1", "1"] ^ surfaces["1", "2"]) > 0.1 * surfaces["1", "1"].sum()


@SEEDS
def test_solids_and_their_controls_differ_by_the_same_pixels(seed):
    pairs = grouped(drawn("shape_3d", seed), *CONTRAST)
    for (item, _), (first, second) in pairs.items():
        np.testing.assert_allclose(first - second, np.subtract(*pairs[item, "solid"]), atol=1)
        assert np.abs(first - second).max() == 255


@SEEDS
def test_the_notched_square_is_what_shows_of_the_occluded_one(seed):
    pairs = grouped(drawn("occlusion", seed), *CONTRAST)
    for item in distances(drawn("occlusion", seed)):
        (apart, overlapping), (_, notched) = pairs[item, "occluded"], pairs[item, "control"]
        assert [pieces(image > 0) for image in (apart, overlapping, notched)] == [2, 1, 2]
        squares = [ndimage.binary_opening(image == 127) for image in (overlapping, notched)]
        assert np.array_equal(*(mask[ndimage.find_objects(mask.astype(int))[0]] for mask in squares))


@SEEDS
@pytest.mark.parametrize(("effect", "tolerance"), [("depth_order", 1e-4), ("part_cut", 0.02)])
def test_both_conditions_change_the_pixels_equally(effect, tolerance, seed):
    for distance in distances(drawn(effect, seed)).values():
        first, second = distance.values()
        assert first == pytest.approx(second, rel=tolerance) != 0


@SEEDS
def test_only_the_natural_cut_is_at_a_narrowing(seed):
    for (_, condition), (whole, cut) in grouped(drawn("part_cut", seed), *CONTRAST).items():
        assert (pieces(whole < 128), pieces(cut < 128)) == (1, 2)
        widths, row = (255 - whole).sum(axis=1), int(np.nonzero(whole != cut)[0].mean())
        assert (widths[row] < min(widths[row - 8], widths[row + 8])) == (condition == "natural")


@SEEDS
def test_part_objects_are_recombined_from_the_common_ones(seed):
    objects = grouped(drawn("part_sum", seed), "cut", "part_1", "part_2")
    for (cut, first, second), (image,) in objects.items():
        assert np.array_equal(objects["natural", first, first], objects["unnatural", first, first])
        axis = ["natural", "unnatural"].index(cut)
        halves = [np.split(objects[cut, part, part][0], 2, axis)[at] for at, part in enumerate([first, second])]
        assert np.array_equal(image, np.concatenate(halves, axis))
        assert np.array_equal(image, objects[cut, second, first][0][::-1, ::-1])
        assert pieces(image > 127) == 1


def test_hierarchical_figures_have_eight_elements_whose_places_depend_on_the_global_shape_alone():
    for figures in grouped(drawn("global_advantage"), "global_shape").values():
        places = []
        for figure in figures:
            boxes = ndimage.find_objects(ndimage.label(figure > 64, np.ones((3, 3)))[0])
            assert len(boxes) == 8
            places.append(np.array([complex(x.start + x.stop, y.start + y.stop) / 2 for y, x in boxes]))
        for first, second in combinations(places, 2):
            assert np.abs(first[:, None] - second).min(axis=1).max() < 1.5
