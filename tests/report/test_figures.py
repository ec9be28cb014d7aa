"""The queries, and whether the figures draw what the tables hold."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest

from actstore.errors import ActstoreError
from actstore.report import queries
from actstore.report.curves import effect_figure, landmarks, overview_figure, rsa_figure
from actstore.report.gallery import Gallery
from actstore.report.heatmaps import cka_figure, matrix_figure
from actstore.report.style import render


@pytest.fixture
def cursor(filled):
    with filled.cursor() as cursor:
        yield cursor


@pytest.fixture
def mirror(cursor):
    return queries.effect_curves(cursor, "flips", metric="cosine")


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def span_of(patch):
    return patch.get_y(), patch.get_y() + patch.get_height()


def test_curves_leave_out_only_the_layers_that_repeat_the_one_before(cursor, mirror):
    query = "select layer, value from effects where (model, effect, metric) = ('control', 'flips', 'cosine')"
    stored = dict(cursor.execute(query).fetchall())
    drawn = mirror[mirror["model"] == "control"]
    assert stored.pop("classifier.3") == stored["classifier.2"]
    assert dict(zip(drawn["layer"], drawn["value"], strict=True)) == stored
    assert drawn["depth"].is_monotonic_increasing


def test_an_effect_is_drawn_with_its_band_its_control_the_brain_and_the_region(mirror, awkward):
    figure = effect_figure(mirror)
    (panel,) = figure.axes
    trained, control, brain, _ = panel.lines
    rows = mirror[mirror["model"] == awkward]
    np.testing.assert_array_equal(trained.get_ydata(), rows["value"])
    np.testing.assert_array_equal(control.get_ydata(), mirror["value"][mirror["model"] == "control"])
    assert set(panel.collections[0].get_paths()[0].vertices[:, 1]) == {*rows["ci_low"], *rows["ci_high"]}
    assert (control.get_linestyle(), brain.get_ydata()[0]) == ("--", 0.25)
    assert span_of(panel.patches[0]) == pytest.approx((0.025, panel.get_ylim()[1]), abs=1e-3)
    assert [label.get_text() for label in panel.get_xticklabels()] == list(rows["layer"])
    assert legend_of(figure) == [awkward, "control (untrained)", "brain", "human-like"]


def test_a_model_with_fewer_layers_stands_at_its_own_layers(mirror):
    some = mirror[~mirror["untrained"] | mirror["layer"].isin(["input", "features.3"])]
    assert list(effect_figure(some).axes[0].lines[1].get_xdata()) == [0, 4]


def test_architectures_have_their_own_panels_on_one_scale(mirror):
    other = mirror[~mirror["untrained"]].head(3).assign(model="deep", architecture="other", value=5.0)
    first, second = effect_figure(pd.concat([mirror, other])).axes
    assert (second.get_title("left"), len(second.get_xticks())) == ("deep", 3)
    assert first.get_ylim() == second.get_ylim()
    assert first.get_ylim()[1] > 5


def test_a_curve_that_is_undefined_throughout_is_still_drawn(mirror):
    assert render(effect_figure(mirror.assign(value=np.nan, ci_low=np.nan, ci_high=np.nan, brain=np.nan)))


def test_the_overview_has_a_panel_for_each_title(cursor):
    titles = {("dots", "index"): "Dots", ("flips", "index"): "Flips"}
    figure = overview_figure(queries.effect_curves(cursor, metric="euclidean"), titles)
    assert [(panel.get_title("left"), panel.lines[2].get_ydata()[0]) for panel in figure.axes] == [
        ("Dots", 0.5),
        ("Flips", 0.25),
    ]


def test_landmarks_are_the_ends_and_the_stages_and_never_crowd():
    vgg = [
        side for side, layers in ((224, 5), (112, 5), (56, 7), (28, 7), (14, 7), (7, 2), (1, 5)) for _ in range(layers)
    ]
    assert landmarks(vgg) == [0, 5, 10, 17, 24, 31, 37]
    for count in range(1, 200):
        places = landmarks(["same"] * count)
        assert (places[0], places[-1]) == (0, count - 1)
        assert all(count / 12 <= b - a <= count / 3 + 1 for a, b in pairwise(places))


def test_a_matrix_from_sql_is_the_stores(filled, cursor, awkward):
    expected = filled.distances(awkward, "flips", "input")
    matrix = queries.matrix(cursor, awkward, "flips", "input", "euclidean")
    assert list(matrix.index) == filled.extraction(awkward, "flips").files
    np.testing.assert_array_equal(matrix_figure({"input": matrix}, "euclidean").axes[0].images[0].get_array(), expected)


def test_rsa_is_drawn_with_its_noise_ceiling(cursor):
    curves = queries.rsa_curves(cursor)
    (panel,) = rsa_figure(curves).axes
    np.testing.assert_array_equal(panel.lines[0].get_ydata(), curves["value"])
    ceiling = cursor.execute("select noise_ceiling_low, noise_ceiling_high from rsa").fetchone()
    assert span_of(panel.patches[0]) == pytest.approx(ceiling)


def test_each_cka_cell_stands_between_the_names_of_its_layers(cursor):
    panel = cka_figure(queries.cka_cells(cursor)).axes[0]
    stored = {(a, b): value for a, b, value in cursor.execute("select layer, other_layer, value from cka").fetchall()}
    grid = panel.images[0].get_array()
    assert grid.shape == (11, 6)
    for row in panel.get_yticklabels():
        for column in panel.get_xticklabels():
            assert grid[row.get_position()[1], column.get_position()[0]] == stored[row.get_text(), column.get_text()]


def test_items_average_to_their_effect(cursor, mirror):
    items = queries.effect_items(cursor, "control", "flips", "flips", "classifier.4", "cosine")
    assert len(items) == 6
    assert items["value"].mean() == pytest.approx(mirror["value"].iloc[-1])


def test_names_stay_text_in_svg_whatever_the_users_settings(mirror, awkward):
    with matplotlib.rc_context({"text.usetex": True}):
        svg = render(effect_figure(mirror.replace({"model": {"control": "bell\a"}})), "svg")
    texts = {text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")}
    assert {awkward, "bell  (untrained)"} <= texts


def test_threads_get_the_same_bytes_and_leave_the_settings_alone(mirror):
    before = matplotlib.rcParams["font.size"]
    with ThreadPoolExecutor(3) as threads:
        assert len(set(threads.map(lambda _: render(effect_figure(mirror), "svg"), range(3)))) == 1
    assert matplotlib.rcParams["font.size"] == before


def test_an_unknown_format_is_refused(mirror):
    with pytest.raises(ActstoreError, match="png, svg, pdf"):
        render(effect_figure(mirror), "gif")


def test_file_names_are_safe_short_and_distinct():
    gallery = Gallery("svg")
    subjects = ("../a/b", "A:b", "é" * 300, "é" * 301)
    names = [gallery.add(matplotlib.figure.Figure(), "rsa", subject).file for subject in subjects]
    assert names[:2] == ["rsa-a-b.svg", "rsa-a-b.2.svg"]
    assert len(set(names)) == 4
    assert max(len(name.encode()) for name in names) < 200
