"""Damage to records, the database and the cache, a full disk, and SIGTERM."""

import re
import resource
import shutil
import time

import numpy as np
import psutil
import pytest
from support import ROOT, cli, start, write_noise

from actstore import DamagedDataError
from actstore.identity import build_once


def flip(path):
    content = bytearray(path.read_bytes())
    for position in range(len(content) // 3, len(content), 4099):
        content[position] ^= 1
    path.write_bytes(content)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def delete(path):
    path.unlink()


@pytest.mark.parametrize("damage", [flip, truncate, delete])
def test_repair_restores_every_record_and_table(stocked, shown, damage):
    before = shown(stocked)
    patterns = ["models/a.json", "sets/*.json", "extractions/b/*.json", "results.duckdb", "tables/*/*"]
    paths = [next(stocked.store.path.glob(pattern)) for pattern in patterns]
    for path in paths:
        damage(path)
    result = cli(stocked, "verify")
    assert (result.exit_code, result.stderr.split("To mend them:")[1].split()) == (1, ["actstore", "repair"])
    assert all(str(path) in result.stdout for path in paths)
    assert cli(stocked, "repair").exit_code == 0
    assert (shown(stocked), stocked.verify()) == (before, [])


@pytest.mark.parametrize("record", ["models/a.json", "sets/flips.json", "extractions/a/flips.json"])
def test_a_record_without_a_backup_is_rebuilt_from_the_tables_and_the_tags(stocked, shown, record):
    before, values = shown(stocked), stocked.activations("a", "flips", "input").to_numpy()
    truncate(stocked.store.path / record)
    delete(stocked.store.path / "backup" / record)
    with pytest.raises(DamagedDataError, match="actstore repair"):
        stocked.activations("a", "flips", "input")
    stocked.repair()
    assert (shown(stocked), stocked.verify()) == (before, [])
    assert np.array_equal(stocked.activations("a", "flips", "input"), values)


def test_one_damaged_record_blocks_nothing_else(stocked, photos):
    shutil.rmtree(stocked.store.path / "backup")
    truncate(stocked.store.path / "models/a.json")
    assert [held.state for held in stocked.info()] == ["damaged", "whole"]
    assert [damage.remedy for damage in stocked.verify()] == ["actstore repair"]
    assert (stocked.extract("b", photos, "logits").stimuli, stocked.analyze(metrics="cosine")) == (["photos"], 2)
    assert stocked.remove("a") > 0


def test_other_images_do_not_inherit_the_results_of_a_set_whose_record_is_gone(stocked, tmp_path):
    shutil.rmtree(stocked.store.path / "backup")
    delete(stocked.store.path / "sets/flips.json")
    with pytest.raises(DamagedDataError, match="actstore repair"):
        stocked.extract("a", write_noise(tmp_path / "flips", 9, start=20))


def test_without_the_database_or_its_backup_all_that_the_files_allow_comes_back(stocked, shown):
    tables = ["models", "layers", "stimuli", "activations", "effects", "verdicts", "distances"]
    before = shown(stocked, tables)
    flip(stocked.store.path / "results.duckdb")
    delete(stocked.store.path / "backup" / "results.duckdb")
    assert "Run `actstore repair`" in cli(stocked, "sql", "from models").stderr
    assert "Run again any `compare`" in stocked.repair()[-1]
    for name, rows in shown(stocked, tables).items():
        found = [it for it in rows if not {"cosine", "correlation"} & set(map(str, it))]
        # Effects are summed again, in another order.
        near = [
            tuple(pytest.approx(it, rel=1e-9) if isinstance(it, float) else it for it in row)
            for row in before.pop(name)
        ]
        assert found == near
    assert not before


def test_every_model_is_listed_again_after_the_results_are_deleted(stocked):
    for path in list(stocked.store.path.rglob("results.duckdb")):
        delete(path)
    for model in "ab":
        stocked.extract(model, "flips", "logits")
    stocked.analyze()
    assert stocked.sql("select count(*) from effects join layers using (model, layer)").fetchall()[0] == (4,)


def test_remove_needs_no_room(stocked, shown):
    before = shown(stocked)
    job = start(stocked, "remove", "--model", "a", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))
    assert ("Freed" in job.communicate()[1], job.returncode) == (True, 0)
    assert not (stocked.store.path / "activations/a/flips").exists()
    assert (stocked.sql("select distinct model from activations").fetchall(), shown(stocked)) == ([("b",)], before)


def test_a_killed_workers_drafts_are_cleared(stocked, photos, monkeypatch):
    from actstore.extract.job import Job

    write = Job._write

    def leaving_a_draft(job, plan, advance):
        (plan.arrays[0].folder / "c.0.0.abc.partial").touch()
        return write(job, plan, advance)

    monkeypatch.setattr(Job, "_write", leaving_a_draft)
    stocked.extract("a", photos, "logits")
    assert not list(stocked.store.path.rglob("*.partial"))


def test_sigterm_takes_the_exporting_child_and_its_draft(lab, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("ACTSTORE_CACHE", str(tmp_path / "cache"))
    job = start(lab, "extract", "--model", "resnet18", "--weights", "random:0", "--stimuli", photos)
    while not (children := [it for it in psutil.Process(job.pid).children() if "export" in " ".join(it.cmdline())]):
        assert job.poll() is None
        time.sleep(0.01)
    time.sleep(0.1)
    job.terminate()
    assert ("Traceback" in job.communicate()[1], job.returncode) == (False, 143)
    assert not (children[0].is_running() or list(tmp_path.rglob("*.partial")))


@pytest.mark.parametrize("damage", [flip, truncate, delete, lambda path: path.write_bytes(b"")])
@pytest.mark.parametrize("file", ["entry/graph.onnx", "entry/inner/weights", "entry.checksums"])
def test_a_damaged_cache_is_built_again(tmp_path, damage, file):
    def build(folder):
        (folder / "inner").mkdir()
        for name in ("graph.onnx", "inner/weights"):
            (folder / name).write_bytes(b"sound")
        built.append(folder)

    built = []
    for step in (None, None, damage):
        if step:
            step(tmp_path / file)
        folder = build_once(tmp_path / "entry", build)
    assert (len(built), {path.read_bytes() for path in folder.rglob("*") if path.is_file()}) == (2, {b"sound"})


def test_only_the_store_knows_its_paths():
    outside = [path for path in (ROOT / "actstore").rglob("*.py") if path.parent.name != "store"]
    builds_a_path = re.compile(r"store\.(folder|record_path)\(|store\.path / [\"A-Z]")
    assert [path.name for path in outside if builds_a_path.search(path.read_text(encoding="utf-8"))] == []
