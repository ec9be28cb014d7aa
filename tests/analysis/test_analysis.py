import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import chebyshev
from support import TINY, cli, tiny_net, write_contrast, write_noise, write_table

import actstore
from actstore import ActstoreError
from actstore.analysis.battery import BATTERY
from actstore.analysis.registry import EFFECTS
from actstore.engine import INTERPRETER_BYTES
from actstore.query.metrics import METRICS
from actstore.stimuli import builtin


@pytest.fixture(autouse=True)
def forget_plugins():
    effects, metrics = dict(EFFECTS), dict(METRICS)
    yield
    for registry, before in ((EFFECTS, effects), (METRICS, metrics)):
        registry.clear()
        registry.update(before)


@pytest.fixture
def mirrors(lab, tmp_path):
    folder = write_contrast(tmp_path / "mirror_confusion", 4)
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
    spare = cosine_items(lab)
    for options in ({"metrics": "cityblock"}, {"metrics": "cosine", "force": True}):
        with pytest.raises(ActstoreError, match="is missing"):
            lab.analyze(**options)
    hidden.rename(layer)
    lab.analyze(metrics="cosine", force=True)
    assert len(spare) == 4
    assert spare == cosine_items(lab)


@pytest.mark.parametrize("fault", ["flipped bit", "edited image"])
def test_spare_distances_that_are_damaged_or_stale_are_not_used(lab, mirrors, fault):
    lab.analyze()
    if fault == "flipped bit":
        (file,) = lab.store.folder("spare").rglob("c.*")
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


def test_effects_and_matrices_stay_within_the_memory_bound(lab, tmp_path):
    folder = write_noise(tmp_path / "sparseness_texture", 600)
    rows = [{"file": f"{number:03}.png", "kind": ("shape", "texture")[number % 2]} for number in range(600)]
    write_table(folder / "stimuli.csv", rows)
    lab.extract(tiny_net(), folder, ["features.0", "features.1"], **TINY)
    lab.analyze(layers="features.0")  # so that imports are not counted
    bounded = actstore.open(lab.store.path, memory=400_000_000)
    tracemalloc.start()
    try:
        assert bounded.analyze(force=True) == 2
        bounded.write_distances("tiny", folder)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < bounded.memory - INTERPRETER_BYTES


def test_an_edited_table_is_never_passed_over(lab, mirrors):
    lab.analyze()
    ((before,),) = lab.sql("select value from effects").fetchall()
    table = mirrors / "stimuli.csv"
    table.write_text(
        table.read_text().replace("vertical", "x").replace("horizontal", "vertical").replace("x", "horizontal")
    )
    with pytest.raises(ActstoreError, match="has changed since"):
        lab.analyze()
    assert lab.extract("tiny", mirrors, "classifier.4").computed == 0
    lab.analyze()
    assert lab.sql("select value from effects").fetchall() == [(pytest.approx(-before),)]


def test_a_contrast_of_ones_own(lab, mirrors, tmp_path):
    lab.extract("tiny", write_contrast(tmp_path / "faces", 4, ["aligned", "offset"]), "classifier.4")
    assert cli(lab, "analyze", "--contrast", "aligned,offset").exit_code == 0
    lab.analyze()
    rows = lab.sql("select stimuli, effect, value from effects order by 1").fetchall()
    assert [row[:2] for row in rows] == [("faces", "aligned_vs_offset"), ("mirror_confusion", "mirror_confusion")]
    assert rows[0][2] == rows[1][2]


def test_an_effect_on_a_set_of_another_name(lab, tmp_path, photos):
    lab.extract(tiny_net(), [write_contrast(tmp_path / "letters", 2), photos], "input", **TINY)
    with pytest.raises(ActstoreError, match="nothing to analyse"):
        lab.analyze()
    assert lab.analyze(effects="mirror_confusion") == 1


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


def test_the_quick_battery_gives_every_effect_and_all_thirteen_verdicts(lab):
    assert list(builtin.BATTERY) == [effect.name for effect in BATTERY]
    lab.extract(tiny_net(classes=1000), builtin.battery(quick=True), ["input", "classifier.4"], **TINY)
    lab.analyze()
    defined = lab.sql("select distinct effect from effects where value is not null").fetchall()
    assert {name for (name,) in defined} == set(builtin.BATTERY)
    verdicts = lab.sql("select place, battery from verdicts order by place").fetchall()
    assert verdicts == [(place, "builtin:quick") for place in range(1, 14)]
    assert count(lab, "published where verdict is not null") == 13 * 6
    at_input = "select abs(value) from effects where layer = 'input' and effect in ('thatcher', 'mirror_confusion')"
    assert max(lab.sql(at_input).fetchall()) < (1e-3,)
