"""A small store with awkward names, and real servers on loopback."""

import os
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

import httpx
import psutil
import pytest
from support import SIZE, start, tiny_net, write_contrast, write_noise, write_table

import actstore

PLUGIN = """
import mimetypes
import sys

import actstore

mimetypes.add_type("text/plain", ".js")  # as the registry of many a Windows machine has it

@actstore.metric
def reads_input(u, v):
    return len(sys.stdin.read())

@actstore.metric
def chebyshev(u, v):
    print("a plugin may print")
    return abs(u - v).max()
"""


class Server(NamedTuple):
    http: httpx.Client
    process: subprocess.Popen

    def get(self, path, **parameters):
        return self.http.get(f"/api/{path}", params=parameters)

    def sql(self, statement, form="json"):
        return self.http.post("/api/sql", params={"format": form}, content=statement)

    def workers(self):
        return psutil.Process(self.process.pid).children()


@pytest.fixture(scope="session")
def serving():
    @contextmanager
    def running(lab, *options, **environment):
        environment = {name: value for name, value in os.environ.items() if name != "ACTSTORE_TOKEN"} | environment
        with start(lab, "serve", "--port", 0, *options, env=environment) as process:
            try:
                address = process.stdout.readline().strip()
                assert address.startswith("http://127.0.0.1:"), process.stderr.read()
                with httpx.Client(base_url=address, timeout=60, trust_env=False) as http:
                    yield Server(http, process)
            finally:
                process.terminate()
            assert "Traceback" not in process.communicate(timeout=30)[1]

    return running


@pytest.fixture(scope="session")
def awkward():
    """Item names that would be markup, a formula or SQL if they were not kept as text."""
    return ["<img src=x onerror=document.title='run'>", "=1+1", "'); drop table effects; --"]


@pytest.fixture(scope="session")
def filled(tmp_path_factory, awkward):
    """The models `tiny` and `org/tiny:2`, both on `flips`, and the first on 40 images called `a/b:c`."""
    folder = tmp_path_factory.mktemp("service")
    lab = actstore.open(folder / "store")
    pairs = write_contrast(folder / "flips", 3)
    rows = [line.split(",") for line in (pairs / "stimuli.csv").read_text().split()[1:]]
    table = [{"file": file, "item": awkward[int(item[-1])], "condition": condition} for file, item, condition in rows]
    write_table(pairs / "stimuli.csv", table)
    for alias in ("tiny", "org/tiny:2"):
        lab.extract(tiny_net(), pairs, "all", alias=alias, size=SIZE, mean=[0.4 if alias == "tiny" else 0.9] * 3)
    many = write_noise(folder / "many", 40)
    (many / "000.png").rename(many / "=A1.png")
    lab.extract("tiny", many, "all", name="a/b:c")
    lab.analyze(metrics=["euclidean", "cosine"])
    return lab


@pytest.fixture(scope="session")
def server(filled, serving):
    plugin = filled.store.path.parent / "plugin.py"
    plugin.write_text(PLUGIN)
    with serving(filled, "--plugin", plugin) as running:
        yield running
