"""Sets built from photographs, and the contact sheet."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data

from actstore.errors import ActstoreError
from actstore.stimuli.contact_sheet import contact_sheet
from actstore.stimuli.photographs import (
    mirrored,
    multiple_objects,
    objects_in_scenes,
    shapes_against_textures,
    thatcherized,
)

PHOTOGRAPHS = Path(__file__).parents[3] / "shared/data/jacob2021/objects"
FACE = Image.fromarray(data.astronaut()).crop((112, 0, 336, 224))
SCENES = {"cat.png": Image.fromarray(data.chelsea()), "cup.png": Image.fromarray(data.coffee())}
RED = (200, 0, 0)


def box(part, *sides, **more):
    return more | {"part": part} | dict(zip(["left", "top", "right", "bottom"], map(str, sides), strict=True))


BOXES = [
    box("left eye", 77, 94, 105, 109),
    box("right eye", 121, 96, 149, 111),
    box("mouth", 86, 135, 138, 160),
]


def ring(background="white", mode="RGB"):
    """A red object with a white middle."""
    picture = Image.new(mode, (300, 200), background)
    ImageDraw.Draw(picture).ellipse((40, 30, 240, 150), fill="white", outline=RED, width=30)
    return picture


def pairing(**changes):
    return {"file": "ring.png", "label": "1", "congruent": "cat.png", "incongruent": "cup.png"} | changes


def pixels(design):
    return [np.asarray(design.images[row["file"]], int) for row in design.rows]


def test_features_are_flipped_in_place_and_nothing_else_changes():
    normal, normal_inverted, thatcher, inverted = pixels(thatcherized({"a.png": FACE}, BOXES))
    assert np.array_equal(normal, FACE)
    assert np.array_equal([normal_inverted, inverted], [normal[::-1, ::-1], thatcher[::-1, ::-1]])
    may_change = np.zeros((224, 224), bool)
    for row in BOXES:
        region = np.s_[int(row["top"]) : int(row["bottom"]), int(row["left"]) : int(row["right"])]
        may_change[region][1:-1, 1:-1] = True
        # The detail is that of the flipped box, to within rounding, wherever no level was clipped.
        got, flipped = thatcher[region][..., 1], normal[region][::-1, :, 1]
        unclipped = ndimage.binary_erosion((got > 0) & (got < 255))
        assert np.abs(ndimage.laplace(got - flipped))[unclipped].max() <= 4
    assert np.array_equal(normal[~may_change], thatcher[~may_change])


def test_a_box_leaves_no_edge_on_smooth_shading():
    shaded = Image.linear_gradient("L").crop((0, 0, 224, 224)).convert("RGB")
    normal, _, thatcher, _ = pixels(thatcherized({"a": shaded}, BOXES))
    assert np.array_equal(normal, thatcher)


def test_a_template_is_the_same_boxes_for_every_face():
    faces = {"a.png": FACE, "b.png": FACE.rotate(2)}
    table = [row | {"file": name} for name in faces for row in BOXES]
    assert np.array_equal(pixels(thatcherized(faces, BOXES)), pixels(thatcherized(faces, table)))


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([], "no rows"),
        ([{"part": "eye", "left": "1"}], "Row 1 .* no top, right, bottom"),
        ([box("eye", "one", 1, 9, 9)], "four numbers"),
        ([box("eye", "nan", 1, 9, 9)], "four numbers"),
        ([box("eye", 1, 1, "inf", 9)], "four numbers"),
        ([box("eye", 0.2, 0.3, 0.4, 0.5)], "at least 4 pixels"),
        ([box("eye", 30, 10, 10, 30)], "at least 4 pixels"),
        ([box("eye", 200, 10, 230, 30)], "outside a.png"),
        ([box("eye", -5, 10, 30, 30)], "outside a.png"),
        ([box("eye", 10, 10, 30, 30), box("mouth", 29, 29, 50, 50)], "overlap"),
        ([box("eye", 10, 10, 30, 30)], "b.png differs in size"),
        ([box("eye", 10, 10, 30, 30, file="a.png")], "no boxes for b.png"),
        ([box("eye", 10, 10, 30, 30, file="c.png")], "No face named 'c.png'"),
    ],
)
def test_bad_boxes_are_refused(boxes, message):
    with pytest.raises(ActstoreError, match=message):
        thatcherized({"a.png": FACE, "b.png": FACE.resize((100, 120))}, boxes)


def test_mirror_conditions_are_named_after_the_axis():
    design = mirrored({"cat.png": SCENES["cat.png"]})
    images = pixels(design)
    assert [row["condition"] for row in design.rows] == [
        "vertical",
        "vertical",
        "horizontal",
        "horizontal",
    ] * 2
    for first in (0, 4):
        assert np.array_equal(images[first + 1], images[first][:, ::-1])
        assert np.array_equal(images[first + 3], images[first][::-1])
    assert np.array_equal(images[4], np.rot90(images[0]))


def test_awkward_names_give_distinct_plain_files_and_items(tmp_path):
    names = ["a.png", "a.jpg", "a_turned.png", "sub/a.png", "=1.png", "猫.png", "x" * 300]
    design = mirrored(dict.fromkeys(names, ring()))
    design.save(tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == 6 * len(names)
    assert set(Counter(row["item"] for row in design.rows).values()) == {4}
    assert all(row["item"][0].isdigit() for row in design.rows)


def test_few_objects_give_every_display_once_on_their_own_background():
    design = multiple_objects(dict.fromkeys("abc", ring()), np.random.default_rng(0))
    displays = {(row["slot_1"], row["slot_2"], row["slot_3"]) for row in design.rows}
    assert len(displays) == len(design.rows)
    assert Counter(len(set(display) - {""}) for display in displays) == {1: 9, 2: 18, 3: 6}
    assert {image.getpixel((0, 0)) for image in design.images.values()} == {(255, 255, 255)}


def test_shapes_on_different_backgrounds_meet_on_grey():
    design = shapes_against_textures({"a": ring("white"), "b": ring("black")}, SCENES)
    assert [row["kind"] for row in design.rows] == ["shape", "shape", "texture", "texture"]
    for image in pixels(design):
        assert np.ptp(np.flatnonzero((image != 128).any(axis=(0, 2)))) + 1 == 160


@pytest.mark.parametrize("picture", [ring(), ring("white", "RGBA"), ring((0, 255, 0, 0), "RGBA")])
def test_an_object_is_cut_out_by_alpha_or_by_its_border(picture):
    design = objects_in_scenes({"ring.png": picture}, SCENES, [pairing()])
    assert [row["condition"] for row in design.rows] == ["congruent", "incongruent", "reference"]
    congruent, incongruent, reference = pixels(design)
    for image in (congruent, incongruent, reference):
        assert image[112, 112].tolist() == [255, 255, 255]
        assert tuple(image[112, 54]) == RED
    # The corner of the object's bounding box shows what lies behind.
    assert reference[74, 47].tolist() == [128, 128, 128]
    assert not np.array_equal(congruent[74, 47], incongruent[74, 47])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mirrored({}), "no objects"),
        (lambda: thatcherized({}, BOXES), "no faces"),
        (lambda: multiple_objects({"a": ring()}, np.random.default_rng(0)), "at least 3 objects"),
        (
            lambda: multiple_objects(dict.fromkeys("abc", ring()), np.random.default_rng(0), pairs=0),
            "one pair",
        ),
        (lambda: shapes_against_textures({"a": ring()}, SCENES), "at least 2 shapes"),
        (lambda: shapes_against_textures(SCENES, SCENES), "cat.png has neither transparency"),
        (lambda: objects_in_scenes({"ring.png": Image.new("RGBA", (9, 9))}, SCENES, [pairing()]), "blank"),
        (lambda: objects_in_scenes({"ring.png": Image.new("RGB", (9, 9))}, SCENES, [pairing()]), "blank"),
    ],
)
def test_unusable_pictures_are_refused(build, message):
    with pytest.raises(ActstoreError, match=message):
        build()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (pairing(file="rung.png"), "No object named 'rung.png'"),
        (pairing(congruent="sea.png"), "No scene named 'sea.png'"),
        (pairing(incongruent="cat.png"), "both of its scenes"),
        (pairing(label=""), "no label"),
        (pairing(label="-1"), "not an ImageNet class"),
    ],
)
def test_bad_pairings_are_refused(row, message):
    with pytest.raises(ActstoreError, match=message):
        objects_in_scenes({"ring.png": ring()}, SCENES, [row])


@pytest.mark.skipif(not PHOTOGRAPHS.is_dir(), reason="the paper's photographs are not beside this checkout")
def test_the_papers_tightly_cropped_photographs_make_its_displays():
    objects = {file.name: Image.open(file).convert("RGB") for file in sorted(PHOTOGRAPHS.glob("*.png"))}
    design = multiple_objects(objects, np.random.default_rng(0))
    assert len(design.images) == 3 * 49 + 200 + 200
    assert max(design.images["display_001.png"].getpixel((0, 0))) == 0


def test_a_contact_sheet_shows_every_picture_in_order_above_its_caption():
    colours = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    pictures = ((f"a long caption {colour}", Image.new("RGB", (90, 60), colour)) for colour in colours)
    sheet = contact_sheet(pictures, cell=40, columns=2)
    assert [sheet.getpixel(at) for at in [(24, 24), (68, 24), (24, 82)]] == colours
    assert sheet.crop((4, 44, 44, 58)).convert("L").getextrema()[0] < 100
    with pytest.raises(ActstoreError, match="at least one image"):
        contact_sheet([])
