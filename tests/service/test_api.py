import csv
import hashlib
import io
import shutil

import duckdb
import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from PIL import Image
from scipy.spatial.distance import cdist
from support import TINY, contents, tiny_net, write_contrast, write_noise

import actstore
from actstore.service import slices
from actstore.service.limits import Limits
from actstore.store.results import publish

MANY = {"model": "tiny", "stimuli": "a/b:c"}
EFFECTS = "select model, layer, metric, value from effects order by all"


def loaded(response):
    assert response.status_code == 200, response.text
    return np.load(io.BytesIO(response.content))


def test_sql_gives_the_librarys_answer_in_every_format(server, filled):
    expected = filled.sql(EFFECTS).to_arrow_table().to_pylist()
    assert len(expected) > 40
    assert server.get("sql", q=EFFECTS).json() == expected
    assert pa.ipc.open_stream(server.sql(EFFECTS, "arrow").content).read_all().to_pylist() == expected
    assert pyarrow.parquet.read_table(io.BytesIO(server.sql(EFFECTS, "parquet").content)).to_pylist() == expected
    rows = csv.DictReader(io.StringIO(server.sql(EFFECTS, "csv").text))
    assert [row | {"value": float(row["value"])} for row in rows] == expected


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("from effects where false", []),
        ("select 'nan'::double as x, 'é' as y; -- done", [{"x": None, "y": "é"}]),
        ("with t as (select 1 as a) select a, a + 1 as a from t", [{"a": 1, "a_1": 2}]),
        ("select column_name from (describe models) limit 1", [{"column_name": "model"}]),
    ],
)
def test_ordinary_statements(server, statement, expected):
    assert server.sql(statement).json() == expected


def test_a_large_answer_arrives_whole_and_in_order(server):
    response = server.sql("select range as i, md5(i::varchar) from range(120000) order by i desc", "csv")
    assert int(response.headers["content-length"]) == len(response.content) > 4_000_000
    assert [int(line.partition(",")[0]) for line in response.text.splitlines()[1:]] == [*range(120_000)][::-1]


def test_a_failure_after_many_rows_is_an_error_and_not_a_short_answer(server):
    response = server.sql("select if(range < 50000, range, error('late')) from range(60000)", "csv")
    assert (response.status_code, response.json()) == (400, {"error": "Invalid Input Error: late"})


def test_names_stay_text_in_a_spreadsheet(server, awkward):
    rows = csv.reader(io.StringIO(server.sql("select distinct item from effect_items", "csv").text))
    assert {item for (item,) in rows} == {"item", awkward[0], "'=1+1", awkward[2]}
    matrix = server.get("distances", **MANY, layer="classifier.4", format="csv").text
    assert matrix.count("'=A1.png") == matrix.count("=A1.png") == 2


def test_the_catalogue(server, filled):
    catalogue = server.get("catalogue").json()
    assert (catalogue["models"], catalogue["sets"]) == (["org/tiny:2", "tiny"], ["a/b:c", "flips"])
    assert [(row["images"], row["state"]) for row in catalogue["extractions"]] == [(n, "whole") for n in (9, 40, 9)]
    last = server.get("layers", model="org/tiny:2").json()[-1]
    assert (last["layer"], last["shape"], last["sets"]) == ("classifier", [10], ["flips"])
    files = filled.activations("tiny", "a/b:c", "input")["stimulus"].to_numpy().tolist()
    assert server.get("stimuli", stimuli="a/b:c").json()["files"] == files


def test_scripts_are_served_as_scripts_whatever_the_system_says(server):
    assert server.http.get("/main.js").headers["content-type"].startswith("text/javascript")


def test_a_worker_does_not_wait_on_standard_input(server):
    """On Windows that hangs the loading of NumPy. Here it would hang a plugin that reads."""
    answer = server.get("distances", **MANY, layer="classifier.4", metric="reads_input", rows=":2")
    assert answer.json()["distances"] == [[0, 0], [0, 0]]


def test_a_picture_is_the_image(server, filled):
    found = Image.open(io.BytesIO(server.get("picture", **MANY, file="=A1.png").content))
    np.testing.assert_array_equal(found, Image.open(filled.store.path.parent / "many" / "=A1.png"))


@pytest.mark.parametrize("layer", ["input", "features.0", "features.2", "classifier.0", "classifier.4"])
def test_slices_are_the_librarys_whatever_the_size_of_a_piece(server, filled, layer, monkeypatch):
    whole = filled.activations("tiny", "a/b:c", layer).to_numpy()
    np.testing.assert_array_equal(loaded(server.get("activations", **MANY, layer=layer)), whole)
    found, random = filled.extraction(**MANY), np.random.default_rng(0)
    for piece_bytes in (1, 100_000, 500_000) * 3:
        (top, bottom), (left, right) = (sorted(random.choice(n + 1, 2, replace=False)) for n in whole.shape[:2])
        expected, channels = whole[top:bottom, left:right], f"{left}:{right}"
        response = server.get("activations", **MANY, layer=layer, rows=f"{top}:{bottom}", channels=channels)
        np.testing.assert_array_equal(loaded(response), expected, strict=True)
        monkeypatch.setattr(slices, "PIECE_BYTES", piece_bytes)
        part = slices.LayerSlice(found, layer, found.files[top:bottom], channels, Limits())
        assert b"".join(part.read(*piece) for piece in part.pieces) == expected.tobytes()


def test_images_by_name_come_in_the_order_asked(server, filled):
    files = ["039.png", "=A1.png", "039.png"]
    expected = filled.activations("tiny", "a/b:c", "features.3").sel(stimulus=files)
    np.testing.assert_array_equal(loaded(server.get("activations", **MANY, layer="features.3", file=files)), expected)


@pytest.mark.parametrize("metric", ["euclidean", "correlation", "chebyshev"])
def test_distances_match_scipy_under_built_in_and_plugin_metrics(server, filled, metric):
    layer = filled.activations("tiny", "a/b:c", "features.5")[30:36]
    vectors = layer.to_numpy().reshape(6, -1).astype(float)
    asked = MANY | {"layer": "features.5", "metric": metric, "rows": "30:36"}
    answer = server.get("distances", **asked).json()
    assert answer["files"] == layer["stimulus"].to_numpy().tolist()
    np.testing.assert_allclose(answer["distances"], cdist(vectors, vectors, metric), rtol=1e-6, atol=1e-12)
    np.testing.assert_array_equal(loaded(server.get("distances", **asked, format="npy")), answer["distances"])


@pytest.mark.parametrize(
    ("path", "changes", "status", "said"),
    [
        ("activations", {"layer": "features.9"}, 404, "Did you mean"),
        ("activations", {"model": "../models/tiny"}, 404, "No model"),
        ("activations", {"model": "org/tiny:2"}, 400, "actstore extract"),
        ("activations", {"rows": "0:41"}, 400, "There are 40 rows"),
        ("activations", {"rows": "-1:"}, 400, "rows"),
        ("activations", {"channels": "3:3"}, 400, "empty"),
        ("activations", {"row": "0:1"}, 400, "row: Extra"),
        ("activations", {"rows": "0:1", "file": "001.png"}, 400, "not both"),
        ("activations", {"file": "../many/001.png"}, 404, "No file"),
        ("distances", {"metric": "cosin"}, 404, "cosine"),
        ("distances", {"format": "xlsx"}, 400, "'npy'"),
    ],
)
def test_mistakes_are_explained(server, path, changes, status, said):
    response = server.get(path, **MANY | {"layer": "input"} | changes)
    assert response.status_code == status
    assert said in response.json()["error"]


def test_a_set_is_never_found_by_its_path(server, filled):
    by_path = {"model": "tiny", "stimuli": str(filled.store.path.parent / "many")}
    assert filled.extraction(**by_path).stimuli.name == "a/b:c"
    for path, rest in [("activations", {"layer": "input"}), ("distances", {"layer": "input"}), ("picture", {})]:
        assert server.get(path, **by_path, **rest, file="001.png").status_code == 404


def test_slices_follow_an_extraction_as_jobs_change_it(lab, photos, serving):
    lab.extract(tiny_net(), photos, "input", **TINY)
    with serving(lab) as server:

        def ask(layer):
            return server.get("activations", model="tiny", stimuli="photos", layer=layer)

        assert (len(loaded(ask("input"))), ask("classifier.4").status_code) == (5, 400)
        write_noise(photos, 1, start=5)
        (photos / "005.png").replace(photos / "000.png")
        lab.extract("tiny", photos, ["input", "classifier.4"])
        for layer in ("input", "classifier.4"):
            np.testing.assert_array_equal(loaded(ask(layer)), lab.activations("tiny", photos, layer))
        lab.remove(model="tiny")
        assert "not in the store" in ask("input").json()["error"]


def test_new_results_appear_and_nothing_is_written_but_the_mark_on_a_damaged_file(filled, serving, tmp_path):
    lab = actstore.open(shutil.copytree(filled.store.path, tmp_path / "store"))
    database, count = lab.store.path / "results.duckdb", "select count(*) as n from published where source = 'new'"
    database.unlink()
    with serving(lab) as server:
        for published in range(3):
            assert server.sql(count).json() == [{"n": published}]
            with publish(lab.store) as update:
                update.insert("published", [{"source": "new"}])
        with duckdb.connect(database):  # a notebook that has it open for writing
            assert server.sql(count).json() == [{"n": 3}]

        shard = lab.extraction(**MANY).array("features.0").path(1)
        shard.write_bytes(shard.read_bytes()[:-1])
        before = contents(lab.store.path)
        for path in ("activations", "distances"):
            response = server.get(path, **MANY, layer="features.0", rows="32:")
            assert response.status_code == 500
            assert "actstore verify" in response.json()["error"]
        with pytest.raises(httpx.RemoteProtocolError):  # damage that is met once the answer has begun
            server.get("activations", **MANY, layer="features.0", file=["001.png"] * 99 + ["039.png"])
        after = contents(lab.store.path)
        assert after.pop(shard.with_name(f"{shard.name}.damaged")) == hashlib.sha256().hexdigest()
        assert after == before


def test_large_tables_are_served_under_the_same_guards_and_never_stale(lab, tmp_path, serving):
    folder = write_contrast(tmp_path / "flips", 2)
    lab.extract(tiny_net(), folder, "input", **TINY)
    lab.write_distances("tiny", folder)
    (file,) = lab.store.path.glob("tables/distances/*")
    count, where = "select count(*) as n from distances", {"model": "tiny", "stimuli": "flips", "layer": "input"}
    with serving(lab) as server:
        assert (server.sql(count).json(), server.get("activations", **where).status_code) == ([{"n": 15}], 200)
        for statement in (f"from read_blob('{file}')", f"with w as (copy (select 1) to '{file}') select 1"):
            assert server.sql(statement).status_code == 400
        assert server.sql("show tables").json().count({"name": "distances"}) == 1
        (folder / "000.png").write_bytes((folder / "001.png").read_bytes())
        assert server.sql(count).json() == [{"n": 0}]
        assert "out of date" in server.get("activations", **where).json()["error"]
