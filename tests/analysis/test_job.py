from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import chebyshev
from support import TINY, cli, tiny_net, write_contrast, write_noise

import actstore
from actstore import ActstoreError
from actstore.analysis.registry import OWN_EFFECTS
from actstore.query.metrics import METRICS
from actstore.store.results import publish


@pytest.fixture(autouse=True)
def forget_plugins():
    effects, metrics = dict(OWN_EFFECTS), dict(METRICS)
    yield
    for registry, before in ((OWN_EFFECTS, effects), (METRICS, metrics)):
        registry.clear()
        registry.update(before)


@pytest.fixture
def mirrors(lab, tmp_path):
    folder = write_contrast(tmp_path / "flips", 4)
    lab.extract(tiny_net(), folder, "classifier.4", **TINY)
    return folder


def count(lab, table):
    return lab.sql(f"select count(*) from {table}").fetchall()[0][0]


def test_analysing_again_adds_only_what_is_new_and_never_doubles(lab, mirrors):
    assert [lab.analyze(), lab.analyze(), lab.analyze(force=True)] == [1, 0, 1]
    lab.extract("tiny", mirrors, "input")
    assert [lab.analyze(), lab.analyze(metrics=["euclidean", "cosine"])] == [1, 2]
    assert [count(lab, table) for table in ("effects", "effect_items", "verdicts")] == [4, 16, 2]
    assert count(lab, "runs where command = 'analyze'") == 2


def cosine_items(lab):
    return lab.sql("select item, value from effect_items where metric = 'cosine' order by item").fetchall()


def test_a_metric_from_the_same_sums_reads_no_activations(lab, mirrors):
    lab.analyze()
    layer = lab.extraction("tiny", mirrors).array("classifier.4").path(0)
    hidden = layer.rename(layer.with_name("hidden"))
    lab.analyze(metrics="cosine")
    from_gram = cosine_items(lab)
    for options in ({"metrics": "cityblock"}, {"metrics": "cosine", "force": True}):
        with pytest.raises(ActstoreError, match="is missing"):
            lab.analyze(**options)
    hidden.rename(layer)
    lab.analyze(metrics="cosine", force=True)
    assert len(from_gram) == 4
    assert from_gram == cosine_items(lab)


@pytest.mark.parametrize("fault", ["flipped bit", "edited image"])
def test_gram_matrices_that_are_damaged_or_stale_are_not_used(lab, mirrors, fault):
    lab.analyze()
    if fault == "flipped bit":
        (file,) = lab.store.folder("gram").rglob("c.*")
        content = bytearray(file.read_bytes())
        content[40] ^= 1
        file.write_bytes(content)
    else:
        (write_noise(mirrors.parent / "more", 1, start=99) / "099.png").replace(mirrors / "000.png")
        lab.extract("tiny", mirrors, "classifier.4")
    lab.analyze(metrics="cosine")
    found = cosine_items(lab)
    lab.analyze(metrics="cosine", force=True)
    assert found == cosine_items(lab)


def test_an_edited_table_is_never_passed_over(lab, mirrors):
    lab.analyze()
    ((before,),) = lab.sql("select value from effects").fetchall()
    table = mirrors / "stimuli.csv"
    table.write_text(
        table.read_text().replace("vertical", "x").replace("horizontal", "vertical").replace("x", "horizontal")
    )
    assert count(lab, "effects") == count(lab, "verdicts") == 0
    assert lab.analyze() == 1
    assert lab.sql("select value from effects").fetchall() == [(pytest.approx(-before),)]


def test_a_contrast_of_ones_own(lab, mirrors, tmp_path):
    lab.extract("tiny", write_contrast(tmp_path / "faces", 4, ["aligned", "offset"]), "classifier.4")
    assert cli(lab, "analyze", "--contrast", "aligned,offset").exit_code == 0
    lab.analyze()
    rows = lab.sql("select stimuli, effect, value from effects order by 1").fetchall()
    assert [row[:2] for row in rows] == [("faces", "aligned_vs_offset"), ("flips", "flips")]
    assert rows[0][2] == rows[1][2]


def test_an_effect_on_a_set_of_another_name(lab, tmp_path, photos):
    lab.extract(tiny_net(), [write_contrast(tmp_path / "letters", 2), photos], "input", **TINY)
    with pytest.raises(ActstoreError, match="nothing to analyse"):
        lab.analyze()
    assert lab.analyze(effects="flips") == 1


def test_a_metric_and_an_effect_of_ones_own(lab, mirrors, tmp_path):
    plugin = tmp_path / "mine.py"
    source = """if True:
        import actstore

        @actstore.metric
        def largest_gap(u, v):
            return abs(u - v).max() * FACTOR

        @actstore.effect
        def spread(table, distances):
            return {"from_first": distances.iloc[0, 1:], "widest": distances.max(axis=None)}
    """
    values = lab.activations("tiny", mirrors, "classifier.4").to_numpy().astype(float)
    for factor in (1, 2):  # an edited function is run again
        plugin.write_text(source.replace("FACTOR", str(factor)))
        assert cli(lab, "analyze", "--plugin", plugin, "--metric", "largest_gap", "--effect", "spread").exit_code == 0
        found = lab.sql("select value, n from effects where measure = 'from_first'").fetchall()
        assert found == [(pytest.approx(factor * np.mean([chebyshev(values[0], v) for v in values[1:]])), 11)]
    with pytest.raises(ActstoreError, match="built-in"):
        actstore.metric(type("Named", (), {"__name__": "cosine"})())


def test_a_model_without_an_output_layer_has_effects_and_a_report_but_no_verdicts(lab, mirrors):
    model = replace(lab.store.model("tiny"), output=None)
    lab.store.save(model)
    with publish(lab.store) as update:
        update.connection.execute("update models set output = null")
    assert (lab.analyze(), count(lab, "verdicts")) == (1, 0)
    page = lab.report().read_text(encoding="utf-8")
    assert ('id="effect-flips"' in page, 'id="verdicts"' in page) == (True, False)
