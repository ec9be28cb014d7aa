from collections import Counter
from itertools import islice

import numpy as np
import pytest
from scipy import ndimage, optimize, stats
from skimage.segmentation import find_boundaries, flood

from actstore.errors import ActstoreError
from actstore.studies.heinke2021.ink import draw_segments
from actstore.studies.heinke2021.sets import MOST_PAIRS, circles_and_squares, distinct_solids, impossible_figures
from actstore.studies.heinke2021.solid import picture_axes

PAIRS = 60
CLOSE = 1e-6
Y, X = np.mgrid[:224, :224] - 111.5


@pytest.fixture(scope="module")
def design():
    return impossible_figures(np.random.default_rng(0), PAIRS)


@pytest.fixture(scope="module")
def solids():
    return list(islice(distinct_solids(np.random.default_rng(0)), PAIRS))


@pytest.fixture(scope="module")
def drawings(solids):
    return [(solid.lines(), solid.lines(swapped)) for solid, swapped in solids]


@pytest.fixture(scope="module")
def control():
    return circles_and_squares(np.random.default_rng(0))


def images(design, label, column="file"):
    return np.array([design.images[row[column]] for row in design.rows if row["label"] == label], float)


def silhouette(image):
    return ~flood(image > 127, (0, 0), connectivity=1)


def junctions(lines):
    """For each place where lines end: the (line, end) pairs there, and the lines that pass through it."""
    for point in lines.ravel()[~np.tril(abs(lines.reshape(-1, 1) - lines.ravel()) < CLOSE, -1).any(axis=1)]:
        along = (point - lines[:, 0]) / (lines[:, 1] - lines[:, 0])
        passing = (abs(along.imag) < CLOSE) & (along.real > CLOSE) & (along.real < 1 - CLOSE)
        yield point, np.argwhere(abs(lines - point) < CLOSE), np.flatnonzero(passing)


def junction_counts(lines):
    counts = Counter()
    for point, ends, passing in junctions(lines):
        arms = [*(lines[line, 1 - end] for line, end in ends), *lines[passing].ravel()]
        angles = np.sort(np.angle(np.array(arms) - point, deg=True))
        widest = np.diff(angles, append=angles[0] + 360).max()
        shape = (len(ends), len(passing), np.sign(round(widest) - 180))
        counts[{(2, 0, 1): "L", (3, 0, -1): "fork", (3, 0, 1): "arrow", (1, 1, 0): "T"}.get(shape, shape)] += 1
    return counts


def has_consistent_depths(lines):
    """Whether the drawing's lines can be given depths, knowing nothing but where they lie in the picture.

    The unknowns are the depth of each line's start and the slope of each direction, since lines parallel in
    the picture are taken to be parallel in space. Lines that end together meet; the stem of a T lies
    behind its bar. The system is homogeneous, so "strictly behind" can be written "behind by at least 1".
    """
    slant = np.angle((lines[:, 1] - lines[:, 0]) ** 2, deg=True)
    _, first, direction = np.unique(slant.round(3) % 360, return_index=True, return_inverse=True)
    heading = np.exp(0.5j * np.radians(slant[first]))
    assert len(heading) == 3

    def depth(line, point):
        row = np.zeros(len(lines) + 3)
        row[line] = 1
        row[len(lines) + direction[line]] = ((point - lines[line, 0]) / heading[direction[line]]).real
        return row

    equal, behind = [], []
    for point, ends, passing in junctions(lines):
        one, *others = (depth(line, point) for line, _ in ends)
        equal += [other - one for other in others]
        behind += [depth(bar, point) - one for bar in passing]
    result = optimize.linprog(
        np.zeros(len(lines) + 3), behind, -np.ones(len(behind)), equal, np.zeros(len(equal)), (None, None)
    )
    assert result.status in (0, 2), result.message
    return result.status == 0


def ray_cast_faces(solid):
    """For each pixel, a number for the plane that a ray from the viewer meets first, or 0."""
    axes = picture_axes(solid.view)
    origins = X[..., None] * axes.real + Y[..., None] * axes.imag
    nearest, face = np.full(X.shape, -np.inf), np.zeros(X.shape)
    for low, high in solid.boxes:
        front, back = (high - origins) / solid.view, (low - origins) / solid.view
        hit = front.min(axis=2) > np.maximum(back.max(axis=2), nearest)
        nearest[hit] = front.min(axis=2)[hit]
        face[hit] = (high + np.array([1e3, 2e3, 3e3]))[front.argmin(axis=2)][hit]
    return np.rint(face * 1000).astype(int)


def test_the_depth_check_rejects_the_penrose_triangle():
    third = np.array([[(0, 0), (4, 0)], [(4, 0), (-2, 6)], [(-2, 6), (-1, 6)], [(-2, 6), (-2, -1)]])
    centred = (third - 1) @ [1, np.exp(1j * np.pi / 3)]
    lines = np.concatenate([centred * np.exp(2j * np.pi * turn / 3) for turn in range(3)])
    assert junction_counts(lines) == {"L": 6, "arrow": 3, "T": 3}
    assert not has_consistent_depths(lines)


def test_the_images_show_the_lines_that_are_tested(design, drawings):
    for label, lines in zip(["possible", "impossible"], zip(*drawings, strict=True), strict=True):
        np.testing.assert_array_equal(images(design, label), [draw_segments(each) for each in lines])


def test_possible_figures_have_consistent_depths_and_impossible_ones_none(drawings):
    assert [tuple(map(has_consistent_depths, pair)) for pair in drawings] == [(True, False)] * PAIRS


def test_possible_figures_are_pictures_of_real_solids(design, solids):
    for image, (solid, _) in zip(images(design, "possible")[:20], solids[:20], strict=True):
        edges, ink = find_boundaries(ray_cast_faces(solid)), image > 127
        assert not (ink & ~ndimage.binary_dilation(edges, np.ones((3, 3)))).any()
        assert not (edges & (image == 0)).any()


def test_junctions_are_legal_and_equally_many_in_a_pair(drawings):
    for possible, impossible in drawings:
        counts = junction_counts(possible)
        assert set(counts) <= {"L", "fork", "arrow", "T"}
        assert junction_counts(impossible) == counts
        assert len(impossible) == len(possible)


def test_lines_never_cross_and_junctions_stand_apart(drawings):
    for lines in (lines for pair in drawings for lines in pair):
        side = ((lines - lines[:, None, :1]) / np.diff(lines)[:, None]).imag
        straddles = (side.min(axis=2) < -CLOSE) & (side.max(axis=2) > CLOSE)
        assert not (straddles & straddles.T).any()
        points = np.array([point for point, _, _ in junctions(lines)])
        assert np.sort(abs(points[:, None] - points))[:, 1].min() > 5


def test_a_pair_differs_inside_its_mask_alone(design):
    changed = images(design, "possible") != images(design, "impossible")
    masks = images(design, "impossible", "roi")
    assert set(np.unique(masks)) == {0, 255}
    assert not changed[masks == 0].any()
    assert changed.sum(axis=(1, 2)).min() > 100
    assert (masks > 0).mean(axis=(1, 2)).max() < 0.04


def test_a_pair_has_one_line_length(drawings):
    lengths = np.array([[abs(np.diff(lines)).sum() for lines in pair] for pair in drawings])
    np.testing.assert_allclose(*lengths.T, rtol=1e-9)


def test_a_pair_has_one_silhouette(design):
    for possible, impossible in zip(images(design, "possible"), images(design, "impossible"), strict=True):
        np.testing.assert_array_equal(silhouette(possible), silhouette(impossible))


def test_neither_class_has_more_ink(design):
    possible, impossible = (images(design, label).sum(axis=(1, 2)) for label in ["possible", "impossible"])
    np.testing.assert_allclose(possible, impossible, rtol=0.002)
    assert stats.ttest_rel(possible, impossible).pvalue > 0.05


def test_structures_and_viewpoints_vary(solids):
    def structure(solid):
        return tuple(stats.rankdata(solid.boxes.reshape(-1, 3), "dense", axis=0).ravel())

    assert len({structure(solid) for solid, _ in solids}) == PAIRS
    assert {len(solid.boxes) for solid, _ in solids} == {6, 7, 8, 9}
    assert np.ptp([solid.view for solid, _ in solids], axis=0).min() > 0.2


@pytest.mark.parametrize(
    ("fixture", "labels"), [("design", ["possible", "impossible"]), ("control", ["circles", "squares"])]
)
def test_items_are_distinct_closed_drawings_inside_the_inscribed_circle(request, fixture, labels):
    design = request.getfixturevalue(fixture)
    items = list(dict.fromkeys(row["item"] for row in design.rows))
    assert [(row["item"], row["label"]) for row in design.rows] == [(i, x) for i in items for x in labels]
    assert all(bool(row["roi"]) == (row["label"] == "impossible") for row in design.rows)
    drawn = np.concatenate([images(design, label) for label in labels])
    assert len({image.tobytes() for image in drawn}) == len(drawn)
    assert not drawn[:, np.hypot(X, Y) > 111].any()
    for image in drawn:
        assert ndimage.label(silhouette(image))[1] == 1
        assert silhouette(image).sum() > 2 * (image > 127).sum()


def test_circles_and_squares_match_in_place_and_area(control):
    circles, squares = (np.array([*map(silhouette, images(control, x))]) for x in ["circles", "squares"])
    assert ((circles & squares).sum(axis=(1, 2)) / (circles | squares).sum(axis=(1, 2))).min() > 0.8
    areas = circles.sum(axis=(1, 2)), squares.sum(axis=(1, 2))
    np.testing.assert_allclose(*areas, rtol=0.01)
    assert stats.ttest_rel(*areas).pvalue > 0.05


@pytest.mark.parametrize("generate", [impossible_figures, circles_and_squares])
def test_a_seed_fixes_the_set_and_a_larger_set_extends_it(generate):
    small, large, other = (generate(np.random.default_rng(seed), n) for seed, n in [(1, 2), (1, 3), (2, 2)])
    assert all(image == large.images[file] != other.images[file] for file, image in small.images.items())


@pytest.mark.parametrize("generate", [impossible_figures, circles_and_squares])
@pytest.mark.parametrize("pairs", [0, -1, 2.5, MOST_PAIRS + 1])
def test_a_bad_number_of_pairs_is_refused(generate, pairs):
    with pytest.raises(ActstoreError, match=f"from 1 to {MOST_PAIRS}"):
        generate(np.random.default_rng(0), pairs)
