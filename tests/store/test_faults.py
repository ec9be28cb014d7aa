"""Damage, kills, a full disk and other jobs, on real files and in real processes."""

import random
import re
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from support import ROOT, cli, contents, start, write_contrast, write_noise

import actstore
from actstore import ActstoreError, DamagedDataError

MODEL = "tiny.onnx"


@pytest.fixture
def extracted(lab, tiny_onnx, tmp_path):
    """The name and the folder of a layer that spans three shards."""
    layer = lab.extract(tiny_onnx, write_noise(tmp_path / "photos", 70)).layers[1]
    return layer, lab.store.folder("activations", MODEL, "photos", layer)


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 4
    path.write_bytes(content)


def swap(path):
    other = path.with_name("c.1.0.0.0")
    first, second = path.read_bytes(), other.read_bytes()
    path.write_bytes(second)
    other.write_bytes(first)


DAMAGE = {
    "deleted": (lambda path: path.unlink(), 1, 32),
    "emptied": (lambda path: path.write_bytes(b""), 1, 32),
    "truncated": (lambda path: path.write_bytes(path.read_bytes()[:-100]), 1, 32),
    "zeroed": (lambda path: path.write_bytes(bytes(path.stat().st_size)), 1, 32),
    "flipped in a chunk": (lambda path: flip(path, 5000), 1, 1),
    "flipped in a tag": (lambda path: flip(path, -1100), 1, 1),
    "flipped in the index": (lambda path: flip(path, -20), 1, 32),
    "swapped": (swap, 2, 64),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_named_found_and_mended(lab, extracted, kind):
    (layer, folder), (damage, files, images) = extracted, DAMAGE[kind]
    expected = lab.activations(MODEL, "photos", layer).to_numpy()
    damage(folder / "c.0.0.0.0")
    assert len(lab.verify()) == files
    with pytest.raises(DamagedDataError, match=re.escape(str(folder / "c.0.0.0.0"))):
        lab.activations(MODEL, "photos", layer)[:32].compute()
    with pytest.raises(DamagedDataError):
        lab.distances(MODEL, "photos", layer)
    untouched = contents(folder.with_name("logits"))
    assert lab.extract(MODEL, "photos").computed == images
    assert lab.verify() == []
    assert np.array_equal(lab.activations(MODEL, "photos", layer), expected)
    assert contents(folder.with_name("logits")) == untouched


def test_verify_finds_a_flipped_bit_anywhere(lab, extracted):
    path = extracted[1].with_name("logits") / "c.2.0"
    for position in random.Random(0).sample(range(path.stat().st_size), 25):
        flip(path, position)
        assert [damage.path for damage in lab.verify()] == [path]
        flip(path, position)


def test_verify_says_how_to_mend_a_matrix(lab, extracted):
    lab.write_distances(MODEL, "photos", "logits")
    flip(next((lab.store.path / "distances").rglob("c.1.0")), 30)
    result = cli(lab, "verify")
    assert result.exit_code == 1
    assert cli(lab, *result.stderr.splitlines()[-1].split()[1:]).exit_code == 0
    assert cli(lab, "verify").exit_code == 0


def test_kills_at_random_moments_lose_nothing(tmp_path):
    script = [sys.executable, ROOT / "benchmarks" / "kills.py", "--kills", "6"]
    done = subprocess.run(script, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_extraction_is_not_analysed_and_resumes(lab, tiny_onnx, tmp_path, blow):
    folder = write_contrast(tmp_path / "flips", 300)
    job = start(lab, "extract", "--model", tiny_onnx, "--stimuli", folder)
    while not (lab.store.folder("activations", MODEL, folder.name, "input") / "c.1.0.0.0").exists():
        assert job.poll() is None
        time.sleep(0.002)
    job.send_signal(blow)
    assert "Traceback" not in job.communicate()[1]
    with pytest.raises(ActstoreError, match="unfinished"):
        lab.analyze()
    assert 0 < lab.extract(tiny_onnx, folder).computed <= 900 - 64
    assert lab.verify() == list(lab.store.path.rglob("*.partial")) == []


@pytest.mark.parametrize("largest_file", [50_000, 4_500_000])
def test_a_write_that_the_system_refuses_leaves_the_store_whole(lab, tiny_onnx, photos, tmp_path, largest_file):
    """A limit on file size fails writes as a full disk does, without needing the right to mount one."""
    lab.extract(tiny_onnx, photos)
    folder = write_noise(tmp_path / "more", 40, start=10)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

    job = start(lab, "extract", "--model", tiny_onnx, "--stimuli", folder, preexec_fn=limit)
    said = job.communicate()[1]
    assert (job.returncode, "The disk is full" in said, "Traceback" in said) == (1, True, False)
    assert lab.verify() == list(lab.store.path.rglob("*.partial")) == []
    lab.extract(tiny_onnx, folder)
    assert [held.state for held in lab.info()] == ["whole", "whole"]


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=150m", "tmpfs", disk], check=False).returncode:
        pytest.skip("mounting a small file system needs root on Linux")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_disk_that_fills_up_midway(small_disk, tiny_onnx, tmp_path):
    lab, folder = actstore.open(small_disk / "store"), write_contrast(tmp_path / "flips", 130)

    def fill():
        with pytest.raises(OSError, match="No space"):
            (small_disk / "ballast").write_bytes(bytes(160_000_000))

    job = start(lab, "extract", "--model", tiny_onnx, "--stimuli", folder)
    while not list(lab.store.path.glob("activations/*/*/input/c.0.0.0.0")):
        assert job.poll() is None
        time.sleep(0.002)
    job.send_signal(signal.SIGSTOP)
    fill()
    job.send_signal(signal.SIGCONT)
    assert "The disk is full" in job.communicate()[1]
    (small_disk / "ballast").unlink()
    assert 0 < lab.extract(tiny_onnx, folder).computed < 390
    fill()
    assert "The disk is full" in cli(lab, "analyze", "--layers", "logits").stderr
    assert lab.sql("from effects").fetchall() == []
    (small_disk / "ballast").unlink()
    assert (lab.analyze(layers="logits"), lab.verify()) == (1, [])


def test_several_jobs_at_once_repeat_nothing_and_lose_nothing(lab, tiny_onnx, tmp_path):
    folder = write_contrast(tmp_path / "flips", 30)
    variants = [[], [], ["--pool", "mean"], ["--dtype", "float16"]]
    jobs = [start(lab, "extract", "--model", tiny_onnx, "--stimuli", folder, *options) for options in variants]
    assert [(job.communicate(), job.returncode)[1] for job in jobs] == [0] * 4
    ran = lab.sql("select sum((details ->> 'images')::int) from runs group by model").fetchall()
    assert ran == [(90,)] * 3
    jobs = [start(lab, "analyze", "--layers", "logits", "--metric", m) for m in ("cosine", "cosine", "cityblock")]
    assert [(job.communicate(), job.returncode)[1] for job in jobs] == [0] * 3
    assert lab.sql("select count(*), count(distinct (model, metric)) from effects").fetchall() == [(6, 6)]


@pytest.mark.parametrize("read_only", [True, False])
def test_a_notebook_that_holds_the_results_blocks_nothing(lab, tiny_onnx, tmp_path, read_only):
    lab.extract(tiny_onnx, write_contrast(tmp_path / "flips", 2))
    script = f"""if True:
        import duckdb, sys
        connection = duckdb.connect(sys.argv[1], read_only={read_only})
        for table in ("notes", "later"):
            connection.execute("select 1" if {read_only} else f"create table {{table}} as select 42")
            print(flush=True)
            input()
    """
    command = [sys.executable, "-c", script, lab.store.path / "results.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as notebook:
        for count, metric in enumerate(("cosine", "cityblock"), 1):
            notebook.stdout.readline()
            assert lab.sql("select count(*) from models").fetchall() == [(1,)]
            lab.analyze(metrics=metric, layers="logits")
            assert lab.sql("select count(*) from effects").fetchall() == [(count,)]
            print(file=notebook.stdin, flush=True)
    assert actstore.open(lab.store.path).sql("select count(*) from effects").fetchall() == [(2,)]
    assert read_only or lab.sql("from notes").fetchall() == [(42,)]
