"""No stale or mixed result is shown, and no valid one is thrown away."""

import os
import pickle
import shutil

import duckdb
import pandas as pd
import pytest
from support import cli, contents, write_noise

import actstore
from actstore import ActstoreError
from actstore.analysis import job
from actstore.analysis.table import Table
from actstore.query.metrics import METRICS
from actstore.store.records import ALL_FACTORS


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_an_edited_factor_takes_only_what_used_it_and_needs_no_network(project, stocked, shown, monkeypatch):
    monkeypatch.setattr("actstore.models.network.Network.prepare", None)
    before, table = shown(stocked), project / "flips" / "stimuli.csv"
    edit(table, "tpyo", "typo")
    assert stocked.sql("select distinct note from stimuli").fetchall() == [("typo",)]
    assert set(stocked.activations("a", "flips", "logits").note.to_numpy()) == {"typo"}
    assert (stocked.analyze(), shown(stocked)) == (0, before)

    edit(table, "item0", "first")
    assert shown(stocked) == {name: before[name] for name in ("distances", "rsa", "cka")}
    assert "the factor item of flips" in cli(stocked, "sql", "from effects").stderr
    assert stocked.extract("a", "flips", "logits").computed == 0
    assert (stocked.analyze(), shown(stocked).keys()) == (4, before.keys())


def test_a_sorted_table_keeps_the_matrices(project, stocked, shown):
    before, matrix = shown(stocked), stocked.distances("a", "flips", "logits")
    header, *rows = (project / "flips" / "stimuli.csv").read_text().splitlines()
    (project / "flips" / "stimuli.csv").write_text("\n".join([header, *reversed(rows)]))
    stocked.analyze()
    assert (shown(stocked)["distances"], stocked.verify()) == (before["distances"], [])
    assert stocked.distances("a", "flips", "logits").reindex_like(matrix).equals(matrix)


def test_replaced_images_are_noticed_and_the_advice_keeps_the_layers(project, stocked, shown):
    files = contents(stocked.store.path)
    write_noise(project / "other", 1, start=50).joinpath("050.png").replace(project / "flips" / "000.png")
    assert (shown(stocked), [held.state for held in stocked.info()]) == ({}, ["out of date"] * 2)
    for read in (stocked.analyze, stocked.report, lambda: stocked.activations("a", "flips", "input")):
        with pytest.raises(ActstoreError, match="out of date"):
            read()
    assert contents(stocked.store.path) == files

    advice = cli(stocked, "analyze").stderr.split("`")[1].split()
    assert advice[-2:] == ["--layers", "input,logits"]
    assert "1 to run" in cli(stocked, *advice[1:]).stderr
    stocked.analyze()
    assert [held.state for held in stocked.info()] == ["whole", "out of date"]
    assert {name: {row[0] for row in rows} for name, rows in shown(stocked).items()} == {
        "effects": {"a"},
        "verdicts": {"a"},
    }
    with duckdb.connect(stocked.store.path / "results.duckdb", read_only=True) as plain:
        assert plain.sql("select distinct model from effects union all select model from rsa").fetchall() == [("a",)]


def test_only_flagged_files_are_read_and_an_absent_source_is_no_error(project, stocked, shown, monkeypatch):
    from actstore.stimuli import folders

    before, read, digest = shown(stocked), [], folders._digest
    monkeypatch.setattr(folders, "_digest", lambda path: (read.append(path.name), digest(path))[1])
    assert (shown(stocked), read) == (before, [])
    os.utime(project / "flips" / "004.png", (1, 1))
    assert (shown(stocked), read) == (before, ["004.png"])
    for gone in ("flips/001.png", "flips/stimuli.csv", "r.csv"):
        (project / gone).unlink()
        assert shown(stocked) == before
    shutil.rmtree(project / "flips")
    assert (stocked.analyze(), shown(stocked)) == (0, before)


def test_an_image_added_to_a_plain_folder_is_noticed(stocked, photos):
    (photos / "later").mkdir()
    stocked.extract("a", photos, "logits")
    write_noise(photos / "later", 1, start=9)
    assert [held.state for held in stocked.info() if held.stimuli == "photos"] == ["out of date"]


def test_edited_data_and_data_named_alike_never_mix(project, stocked, write_ratings):
    with pytest.raises(ActstoreError, match="other data"):
        stocked.compare("b", "flips", write_ratings(project / "it" / "r.csv", 1), resamples=0)
    write_ratings(project / "r.csv", 2)
    assert stocked.sql("from rsa").fetchall() == []
    stocked.compare("a", "flips", project / "r.csv", "logits", resamples=0)
    assert stocked.sql("select model from rsa").fetchall() == [("a",)]


def test_two_definitions_of_a_metric_never_mix(project, stocked, monkeypatch):
    monkeypatch.setitem(METRICS, "gap", None)  # so that it is forgotten afterwards
    plugin = project / "mine.py"
    plugin.write_text(
        "import actstore\nPOWER = 1\n@actstore.metric\ndef gap(u, v):\n    return abs(u - v).max() ** POWER\n"
    )

    def analyse(model):
        return cli(stocked, "analyze", "--plugin", plugin, "--metric", "gap", "--model", model).stderr

    def models():
        return [model for (model,) in stocked.sql("select distinct model from effects where metric = 'gap'").fetchall()]

    assert all("Wrote" in analyse(model) for model in "ab")
    edit(plugin, "import actstore", "import actstore  # the definition is the same")
    assert ("up to date" in analyse("a"), sorted(models())) == (True, ["a", "b"])
    edit(plugin, "POWER = 1", "POWER = 2")
    assert models() == []
    assert ("Wrote" in analyse("a"), models()) == (True, ["a"])


def test_results_for_a_set_that_changed_meanwhile_are_not_published(project, stocked, monkeypatch):
    answer = job._answer

    def beside_another_job(*arguments, **options):
        answer(*arguments, **options)
        edit(project / "flips" / "stimuli.csv", "item0", "first")
        stocked.extract("b", "flips", "logits")

    monkeypatch.setattr(job, "_answer", beside_another_job)
    with pytest.raises(ActstoreError, match="Another job changed the factor item"):
        stocked.analyze("a", metrics="cosine")
    assert stocked.sql("from effects").fetchall() == []


@pytest.mark.parametrize(
    ("read", "used"),
    [
        (lambda table: table.groups("item"), {"item"}),
        (lambda table: table.has("group"), {"group"}),
        (lambda table: "group" in table.rows[0], {"group"}),
        *((read, {ALL_FACTORS}) for read in (lambda it: {**it.rows[0]}, lambda it: {} | it.rows[0], pickle.dumps)),
        (lambda table: pd.DataFrame(table.rows), {ALL_FACTORS}),
    ],
)
def test_every_way_of_reading_a_column_is_seen(read, used):
    read(table := Table("set", "effect", [{"file": "a.png", "item": "1", "note": ""}]))
    assert (ALL_FACTORS in table.used) if ALL_FACTORS in used else table.used == {"file", *used}


def test_a_stored_name_is_not_taken_for_another_folder_here(project, stocked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(project / "flips", tmp_path / "flips")
    assert stocked.analyze(stimuli="flips") == 0
    edit(tmp_path / "flips" / "stimuli.csv", "item0", "first")
    with pytest.raises(ActstoreError, match="could be this store's set"):
        stocked.analyze(stimuli="flips")
    assert stocked.analyze(stimuli=project / "flips") == 0


def test_a_removed_models_name_can_be_used_again(project, stocked, shown, tiny_onnx):
    before = shown(stocked)
    for options in ({}, {"mean": 0.3}):
        stocked.remove("a")
        assert shown(stocked) == before
        stocked.extract(tiny_onnx, "flips", "logits", alias="a", **options)
    renamed = {
        name: [tuple("a" if it == "a:removed" else it for it in row) for row in rows]
        for name, rows in shown(stocked).items()
    }
    assert (renamed, stocked.verify()) == (before, [])
    assert not [row for rows in shown(stocked).values() for row in rows if "a" in row]


def test_distances_are_queried_in_a_moved_store_and_by_a_plain_client(project, stocked, shown):
    before = shown(stocked)
    moved = actstore.open(stocked.store.path.rename(project / "model=[x]"))
    assert shown(moved) == before
    path = moved.store.path.rename(project / "plain")
    with duckdb.connect(path / "results.duckdb", read_only=True) as plain:
        plain.execute(f"create temp view distances as from '{path}/tables/distances/*.parquet'")
        assert plain.sql("from distances order by all").fetchall() == before["distances"]


def test_exported_names_are_as_they_are(stocked, photos, tmp_path):
    (photos / "000.png").rename(photos / "-45.png")
    stocked.extract("a", photos, "logits")
    stocked.export("a", photos, tmp_path / "out.npy")
    assert "-45.png" in pd.read_csv(tmp_path / "out.rows.csv").file.tolist()
