"""The user's own designs against SciPy, on distances that are chosen."""

import numpy as np
import pytest
from scipy import stats

from actstore import ActstoreError
from actstore.analysis.designs import own_effect, question_of
from actstore.analysis.table import Table


def measured(effect, cells):
    """`cells` are (factors, distance) for each pair. The rows are shuffled, since their order must not matter."""
    rows = [{"file": f"{number}{side}"} | factors for number, (factors, _) in enumerate(cells) for side in "ab"]
    rows = [rows[place] for place in np.random.default_rng(0).permutation(len(rows))]
    (design,) = effect.statistic(Table("mine", effect.name, rows))
    return design.measure(np.array([cells[int(first[:-1])][1] for (first,), _ in design.pairs]))


def contrast_cells(indices):
    """From each item's and level's index to pairs whose distances give it."""
    return [
        ({"item": item, "size": level, "view": view}, 1 + sign * index)
        for (item, level), index in indices.items()
        for view, sign in (("Front", 1), ("side", -1), ("passed over", 0))
    ]


def assert_is(estimate, value, test):
    assert (estimate.value, estimate.p) == pytest.approx((value, test.pvalue))
    assert (estimate.ci_low, estimate.ci_high) == pytest.approx(test.confidence_interval())


INDICES = np.random.default_rng(1).normal([0.1, 0.2, 0.25], 0.1, (12, 3))


def test_a_contrast_on_any_column():
    cells = contrast_cells({(f"i{item}", "any"): index for item, index in enumerate(INDICES[:, 0])})
    effect = own_effect("View=front,Side")
    assert effect.name == "view=front_vs_side"
    assert_is(measured(effect, cells)["index"], INDICES[:, 0].mean(), stats.ttest_1samp(INDICES[:, 0], 0))


def test_a_numeric_factor_within_items():
    sizes = [2, 10, 30]
    cells = contrast_cells({(f"i{item}", str(sizes[at])): index for (item, at), index in np.ndenumerate(INDICES)})
    found = measured(own_effect("view=front,side", "Size"), cells)
    assert list(found)[:5] == ["index", "size=2", "size=10", "size=30", "interaction: 10 - 2"]
    assert_is(found["index"], INDICES.mean(), stats.ttest_1samp(INDICES.mean(1), 0))
    assert_is(found["size=10"], INDICES[:, 1].mean(), stats.ttest_1samp(INDICES[:, 1], 0))
    assert_is(found["interaction: 30 - 2"], np.mean(INDICES @ [-1, 0, 1]), stats.ttest_rel(*INDICES.T[[2, 0]]))
    slopes = [stats.linregress(sizes, own).slope for own in INDICES]
    assert_is(found["slope"], np.mean(slopes), stats.ttest_1samp(slopes, 0))


def test_a_factor_between_items():
    levels = ["large", "small"]
    indices = {(f"{at}{item}", levels[at]): index for (item, at), index in np.ndenumerate(INDICES[:, :2])}
    found = measured(own_effect("view=front,side", "size"), contrast_cells(indices))
    interaction, students = found["interaction: small - large"], stats.ttest_ind(*INDICES.T[[1, 0]])
    assert "slope" not in found
    assert (found["size=small"].n, interaction.value) == (12, pytest.approx(np.mean(INDICES @ [-1, 1, 0])))
    # For two samples of 12 the jackknife's variance is Student's times 23/22.
    assert interaction.sem == pytest.approx(interaction.value / students.statistic * np.sqrt(23 / 22))


def test_the_slope_of_a_distance_over_many_levels():
    rng = np.random.default_rng(2)
    angles = rng.uniform(2000, 2090, 40)
    distances = 0.1 * angles + rng.normal(size=40)
    cells = [({"item": str(item), "angle": repr(float(it))}, distances[item]) for item, it in enumerate(angles)]
    found, fit = measured(own_effect(None, "angle"), cells), stats.linregress(angles, distances)
    assert list(found) == ["distance", "slope"]
    assert found["slope"].value == pytest.approx(fit.slope)
    without = [stats.linregress(np.delete(angles, item), np.delete(distances, item)).slope for item in range(40)]
    assert found["slope"].sem == pytest.approx(np.sqrt(39 * np.var(without)))


@pytest.mark.parametrize(
    ("contrast", "by", "message"),
    [
        ("view=front", None, "two conditions"),
        ("view=front,side", "view", "another column"),
        ("view=front,back", "size", "no row has the view back"),
        ("view=front,side", "colour", "no column colour"),
        ("view=front,side", None, "item i0, front, needs a pair"),
        ("view=front,side", "file", "needs a pair"),
        (None, "size", "item i0, size a, needs a pair"),
    ],
)
def test_a_design_that_does_not_fit(contrast, by, message):
    with pytest.raises(ActstoreError, match=message):
        measured(own_effect(contrast, by), contrast_cells({("i0", "a"): 0.1, ("i0", "b"): 0.2}))


@pytest.mark.parametrize("asked", [("a,b", None), ("view=a,b", None), ("view=a,b", "size"), (None, "size")])
def test_the_question_follows_from_the_name(asked):
    assert question_of(own_effect(*asked).name) == own_effect(*asked).question
