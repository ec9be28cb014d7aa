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
# Columns, rows and distinct images of each full set.
EXPECTED = {
    "thatcher": (CONTRAST, 96, 96),
    "mirror_confusion": (["group", *CONTRAST], 160, 120),
    "scene_incongruence": ([*CONTRAST, "label", "group"], 360, 360),
    "multiple_objects": (["slot_1", "slot_2", "slot_3"], 140, 140),
    "sparseness_morph": (["replicate", "line", "step"], 264, 264),
    "sparseness_texture": (["kind"], 256, 256),
    "weber": (["replicate", "item", "length"], 960, 256),
    "relative_size": (TETRAD, 384, 384),
    "surface_invariance": (["group", *TETRAD], 384, 312),
    "shape_3d": (CONTRAST, 126, 126),
    "occlusion": (CONTRAST, 264, 176),
    "depth_order": (CONTRAST, 96, 72),
    "part_cut": (CONTRAST, 192, 144),
    "part_sum": (["cut", "part_1", "part_2"], 98, 91),
    "global_advantage": (["replicate", "global_shape", "local_shape"], 180, 180),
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


@pytest.mark.parametrize("effect", GENERATORS)
def test_no_image_belongs_to_two_groups(effect):
    rows = drawn(effect).rows
    column = next((name for name in ("group", "replicate", "item") if name in rows[0]), "file")
    assert len({(row["file"], row[column]) for row in rows}) == len(drawn(effect).images)


@pytest.mark.parametrize(
    "effect",
    ["weber", "relative_size", "surface_invariance", "shape_3d", "occlusion", "part_cut", "global_advantage"],
)
def test_figures_vary_in_contrast_and_stay_within_the_frame(effect):
    images = np.array([image.getchannel(0) for image in drawn(effect).images.values()])
    assert np.ptp(np.concatenate([images[:, [0, -1]], images[:, :, [0, -1]].mT])) == 0
    assert np.ptp(np.ptp(images, axis=(1, 2))) > 50


def test_the_battery_stays_under_three_thousand_images():
    assert sum(EXPECTED[effect][2] for effect in GENERATORS) <= 3000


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


def test_an_object_and_its_turned_copy_are_one_group():
    groups = {row["item"]: row["group"] for row in drawn("mirror_confusion").rows}
    assert all(group == item.removesuffix("_turned") for item, group in groups.items())


def test_every_scene_is_congruent_once_and_incongruent_once():
    views = grouped(drawn("scene_incongruence"), "group", "condition")
    scenes = {key: [view[:40].tobytes() for view in two] for key, two in views.items() if key[1] != "reference"}
    assert len({scene for two in scenes.values() for scene in two}) == 120
    assert all(scenes[group, "congruent"] == scenes[group, "incongruent"][::-1] for group, _ in scenes)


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
        assert labelled[row["item"].strip("_0123456789")] == classes[int(row["label"])]


def test_a_display_is_the_sum_of_its_objects_alone():
    displays = grouped(drawn("multiple_objects"), "slot_1", "slot_2", "slot_3")
    assert Counter(sum(map(bool, slots)) for slots in displays) == {1: 60, 2: 40, 3: 40}
    for slots, (image,) in displays.items():
        alone = [tuple(name * (at == slot) for at in range(3)) for slot, name in enumerate(slots) if name]
        assert np.array_equal(image, sum(displays[single][0] for single in alone))


@SEEDS
def test_a_morph_moves_steadily_from_one_end_to_the_other(seed):
    for steps in grouped(drawn("sparseness_morph", seed), "replicate", "line").values():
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
    for (replicate,) in grouped(design, "replicate"):
        rows = [row for row in design.rows if row["replicate"] == replicate]
        lengths = np.array([float(row["length"]) for row in rows])
        ink = np.array([np.sum(design.images[row["file"]]) for row in rows])
        np.testing.assert_allclose(ink / lengths, ink.sum() / lengths.sum(), rtol=0.01)
        short, long = lengths.reshape(-1, 2).T
        assert np.corrcoef(long - short, (long - short) / (long + short))[0, 1] < 0.85


@SEEDS
def test_size_tetrads_are_additive_and_their_congruent_pair_is_one_shape(seed):
    design = drawn("relative_size", seed)
    images = grouped(design, *TETRAD)
    for (item,) in grouped(design, "item"):
        r11, r12, r21, r22 = (images[item, a, b][0] for a, b in product("12", repeat=2))
        assert np.array_equal(r11 + r22, r12 + r21)
        growth_of_a = (r21.sum() - r11.sum()) / (r22.sum() - r11.sum())
        assert 0.05 < growth_of_a < 0.95
        zoom = np.sqrt(r22.sum() / r11.sum())
        small, large = (np.array(ndimage.center_of_mass(image)) for image in (r11, r22))
        enlarged = ndimage.affine_transform(r11, [1 / zoom] * 2, small - large / zoom, order=1)
        assert np.corrcoef(enlarged.ravel(), r22.ravel())[0, 1] > 0.95


@SEEDS
def test_surface_tetrads_cross_two_patterns_with_two_surfaces(seed):
    design = drawn("surface_invariance", seed)
    images = grouped(design, *TETRAD)
    for (item,) in grouped(design, "item"):
        dark = {key: images[item, *key][0] < 15 for key in product("12", repeat=2)}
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
        assert np.array_equal(first - second, np.subtract(*pairs[item, "solid"]))
        assert np.abs(first - second).max() == 255 - first.min() > 150


@SEEDS
def test_the_notched_square_is_what_shows_of_the_occluded_one(seed):
    pairs = grouped(drawn("occlusion", seed), *CONTRAST)
    for item in distances(drawn("occlusion", seed)):
        apart, overlapping = pairs[item, "occluded"]
        notched, moved = pairs[item, "control"][1], pairs[item, "moved"][1]
        assert [pieces(image > 0) for image in (apart, overlapping, notched, moved)] == [2, 1, 2, 2]
        squares = [ndimage.binary_opening(image == apart.max() // 2) for image in (overlapping, notched, moved)]
        hidden, *cut = (mask[ndimage.find_objects(mask.astype(int))[0]] for mask in squares)
        assert all(np.array_equal(hidden, other) for other in cut)
        for masks in (squares, [image == apart.max() for image in (overlapping, notched, moved)]):
            inner, still, outer = (np.array(ndimage.center_of_mass(mask)) for mask in masks)
            np.testing.assert_allclose(outer - still, still - inner, atol=1e-9)


@SEEDS
def test_the_control_that_moves_changes_the_pixels_about_as_much_as_occlusion(seed):
    for d in distances(drawn("occlusion", seed)).values():
        assert abs(d["moved"] - d["occluded"]) < 0.05 * (d["moved"] + d["occluded"])


@SEEDS
@pytest.mark.parametrize(("effect", "tolerance"), [("depth_order", 0), ("part_cut", 0.002)])
def test_both_conditions_change_the_pixels_equally(effect, tolerance, seed):
    for distance in distances(drawn(effect, seed)).values():
        first, second = distance.values()
        assert first == pytest.approx(second, rel=tolerance) != 0


@SEEDS
def test_only_the_natural_cut_is_at_a_narrowing(seed):
    for (_, condition), (whole, cut) in grouped(drawn("part_cut", seed), *CONTRAST).items():
        middle = (255 + whole.min()) / 2
        assert (pieces(whole < middle), pieces(cut < middle)) == (1, 2)
        gap = np.argwhere(whole != cut)
        axis = np.linalg.eigh(np.cov(gap.T))[1][:, 0]
        along = (np.argwhere(whole < middle) - gap.mean(axis=0)) @ axis
        before, at, after = (np.exp(-(((along - place) / 3) ** 2)).sum() for place in (-8, 0, 8))
        assert (at < min(before, after)) == (condition == "natural")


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
    for figures in grouped(drawn("global_advantage"), "replicate", "global_shape").values():
        places = []
        for figure in figures:
            boxes = ndimage.find_objects(ndimage.label(figure > 64, np.ones((3, 3)))[0])
            assert len(boxes) == 8
            places.append(np.array([complex(x.start + x.stop, y.start + y.stop) / 2 for y, x in boxes]))
        for first, second in combinations(places, 2):
            assert np.abs(first[:, None] - second).min(axis=1).max() < 1.5
