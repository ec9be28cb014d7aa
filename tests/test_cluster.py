"""Against a real `dask scheduler` and `dask worker` processes, on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from distributed import Client
from support import cli, start, write_contrast

import actstore
from actstore import ActstoreError
from actstore.engine import Engine, task

MODEL = "tiny.onnx"


@contextmanager
def dask(*arguments):
    command = [sys.executable, "-m", "dask", *map(str, arguments), "--host", "127.0.0.1", "--no-dashboard"]
    process = subprocess.Popen([*command, "--dashboard-address", "127.0.0.1:0"], stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    file = tmp_path_factory.mktemp("dask") / "scheduler.json"
    with dask("scheduler", "--port", 0, "--scheduler-file", file) as scheduler:
        while not file.exists() or not file.read_text().endswith("}"):
            assert scheduler.poll() is None
            time.sleep(0.05)
        yield json.loads(file.read_text())["address"]


@contextmanager
def workers(address, count, *options):
    with ExitStack() as stack, Client(address, set_as_default=False) as client:
        started = [
            stack.enter_context(dask("worker", address, "--nthreads", 1, "--no-nanny", *options)) for _ in range(count)
        ]
        client.wait_for_workers(count, timeout=60)
        yield started


def assert_same_as_on_threads(lab, model, folder, tmp_path):
    alone = actstore.open(tmp_path / "alone")
    alone.extract(model, folder, ["input", "logits"])
    alone.analyze()
    assert np.array_equal(*(it.activations(MODEL, folder, "logits") for it in (lab, alone)))
    ours, expected = (it.sql("select value, sem from effects order by depth").fetchall() for it in (lab, alone))
    np.testing.assert_allclose(ours, expected, rtol=1e-9)
    assert lab.verify() == []


def test_the_same_numbers_though_a_worker_is_killed_midway(lab, address, tiny_onnx, tmp_path):
    folder = write_contrast(tmp_path / "flips", 200)
    with workers(address, 2) as (doomed, _):
        job = start(
            lab,
            "extract",
            "--model",
            tiny_onnx,
            "--stimuli",
            folder,
            "--layers",
            "input,logits",
            "--scheduler",
            address,
        )
        while len(list(lab.store.path.glob("activations/*/*/logits/c.*.0"))) < 2:
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.002)
        doomed.kill()
        assert job.poll() is None
        assert (job.communicate(), job.returncode)[1] == 0
        assert cli(lab, "analyze", "--scheduler", address).exit_code == 0
    assert_same_as_on_threads(lab, tiny_onnx, folder, tmp_path)


def test_a_local_cluster(lab, tiny_onnx, tmp_path):
    folder = write_contrast(tmp_path / "flips", 20)
    for command in (["extract", "--model", tiny_onnx, "--stimuli", folder, "--layers", "input,logits"], ["analyze"]):
        job = start(lab, *command, "--workers", 2)
        assert (job.communicate(), job.returncode)[1] == 0
    assert_same_as_on_threads(lab, tiny_onnx, folder, tmp_path)


def test_a_worker_that_cannot_see_the_store_is_an_error(lab, address, tiny_onnx, tmp_path):
    """The store is moved after it is opened, so that the path that the worker is given leads nowhere."""
    lab.extract(tiny_onnx, write_contrast(tmp_path / "flips", 2))
    found = lab.extraction(MODEL, "flips")
    lab.store.path.rename(tmp_path / "elsewhere")
    with workers(address, 1):
        with Engine(lab.store.path, address) as engine, pytest.raises(ActstoreError, match="cannot see"):
            engine.compute([task(found.read, "logits")])
        # A worker that joins after that check meets the reader's own.
        with Engine(tmp_path, address) as engine, pytest.raises(ActstoreError, match="every worker must see"):
            engine.compute([task(found.read, "logits")])


def test_no_workers_is_a_message_not_a_hang(lab, address, tiny_onnx, tmp_path, monkeypatch):

    lab.extract(tiny_onnx, write_contrast(tmp_path / "flips", 2))
    monkeypatch.setenv("ACTSTORE_WORKER_TIMEOUT", "1")
    assert "no workers" in cli(lab, "analyze", "--scheduler", address).stderr
    with workers(address, 1), Engine(tmp_path, address) as engine, pytest.raises(ActstoreError, match="no workers"):
        engine.compute([task(os._exit, 1)])
