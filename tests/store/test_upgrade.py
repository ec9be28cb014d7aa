"""A store that the released code wrote, in format 1."""

import json
import shutil
import subprocess
import sys

import duckdb
import numpy as np
import pytest
from support import contents, write_contrast, write_noise

from actstore.training.maps import gradcam_overlays

TABLES = ["effects", "effect_items", "verdicts", "distances", "rsa", "cka", "finetune_epochs", "gradcam_regions"]
STUDY = "resnet18:epochs=1:size=64"
SCRIPT = """if True:
    import sys, actstore
    folder, network = sys.argv[1:]
    lab, mirrors = actstore.open(f"{folder}/store"), f"{folder}/mirror_confusion"
    for model, options in {"a": {}, "b": {"mean": [0.1] * 3}}.items():
        lab.extract(network, mirrors, ["input", "logits"], alias=model, **options)
        lab.compare(model, mirrors, f"{folder}/r.csv", "logits", resamples=0)
    lab.analyze()
    lab.write_distances("a", mirrors)
    lab.cka("a", "b", mirrors)
    lab.finetune("resnet18", f"{folder}/classes", pretrained=False, seeds=1, epochs=1, size=64)
"""


@pytest.fixture(scope="module")
def written(released, tiny_onnx, tmp_path_factory, write_ratings):
    folder = tmp_path_factory.mktemp("format 1")
    write_contrast(folder / "mirror_confusion", 3)
    write_ratings(folder / "r.csv", 0)
    for label, first in {"x": 0, "y": 5}.items():
        write_noise(folder / "classes" / label, 5, start=first)
    released.python(SCRIPT, folder, tiny_onnx)
    with duckdb.connect(folder / "store" / "results.duckdb", read_only=True) as plain:
        tables = {name: plain.sql(f"from {name} order by all") for name in TABLES}
        expected = {name: (table.columns, table.fetchall()) for name, table in tables.items()}
    assert all(rows for _, rows in expected.values())
    return folder, expected


@pytest.fixture
def old(written, lab):
    shutil.copytree(written[0] / "store", lab.store.path)
    return lab


def assert_whole(lab, written, tables=TABLES):
    with lab.cursor() as cursor:
        for name in tables:
            columns, rows = written[1][name]
            assert (
                cursor.sql(f"select {', '.join(map(json.dumps, columns))} from {name} order by all").fetchall() == rows
            )
    assert ([held.state for held in lab.info()], lab.verify()) == (["whole"] * 2, [])
    assert len(list(gradcam_overlays(lab.store, STUDY, "classes", False))) == 2


def test_it_is_read_whole_without_a_write(old, written):
    files = contents(old.store.path)
    assert_whole(old, written)
    logits = old.activations("a", "mirror_confusion", "logits").to_numpy()
    assert old.distances("a", "mirror_confusion", "logits")[0, 1] == pytest.approx(
        np.linalg.norm(logits[0] - logits[1])
    )
    assert contents(old.store.path) == files


def test_the_first_write_migrates_it_and_a_kill_at_any_rename_loses_nothing(old, written):
    script = """if True:
        import os, sys, actstore
        from actstore.store.results import publish
        replace = os.replace
        def fatal(draft, path):
            replace(draft, path)
            if str(path).endswith(sys.argv[2]):
                os._exit(9)
        os.replace = fatal
        with publish(actstore.open(sys.argv[1]).store):
            pass
    """
    for moment in ("actstore.json", ".parquet", "rows.json", "results.duckdb", "never"):
        done = subprocess.run([sys.executable, "-c", script, old.store.path, moment], check=False)
        assert done.returncode == (0 if moment == "never" else 9)
        assert_whole(old, written)
    with duckdb.connect(old.store.path / "results.duckdb", read_only=True) as plain:
        assert ("distances",) not in plain.sql("show tables").fetchall()
        assert plain.sql("from duckdb_columns() where not internal and comment is null").fetchall() == []
    assert not list(old.store.path.rglob("*.partial*"))
    assert old.finetune("resnet18", "classes", pretrained=False, seeds=1, epochs=1, size=64)["seeds"] == 1
    assert_whole(old, written)


def test_its_data_are_watched_too(old, written, write_ratings):
    ratings = written[0] / "r.csv"
    try:
        write_ratings(ratings, 1)
        assert old.sql("from rsa").fetchall() == []
    finally:
        write_ratings(ratings, 0)
    assert_whole(old, written)


def test_its_matrices_and_seeds_outlive_its_database(old, written):
    weights = {path: path.stat().st_mtime_ns for path in old.store.path.rglob("*.safetensors")}
    (old.store.path / "results.duckdb").unlink()
    assert "without learning curves" in " ".join(old.repair())
    assert_whole(old, written, ["distances"])
    assert old.sql("select seeds from finetune_summary").fetchall() == [(1,)]
    assert {path: path.stat().st_mtime_ns for path in weights} == weights
