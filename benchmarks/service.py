"""Load the service with 16 clients on loopback while an analysis writes, for docs/service.md. It takes under a minute.

python benchmarks/service.py STORE

STORE holds an analysed battery, as after `actstore run --model vgg16`. The work is done on a copy of its results.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np

import actstore
from actstore.store.results import literal

CLIENTS = 16
MOST_REQUESTS = 20_000
QUERY_SECONDS, SLICE_SECONDS = 10, 6
SLICE_SET, SLICE_IMAGES = "builtin:thatcher", 4
CURVE = """
    select layer, depth, value, ci_low, ci_high from effects
    where model = {} and stimuli = {} and measure = {} and metric = {} order by depth
"""
ANALYSIS = """
import sys, actstore
lab = actstore.open(sys.argv[1])
while True:
    for stimuli in ("builtin:weber", "builtin:occlusion", "builtin:depth_order"):
        lab.analyze(sys.argv[2], stimuli, metrics="cityblock", force=True)
        print(flush=True)
"""


@contextmanager
def running(*arguments):
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def load(request, seconds):
    """Each client makes one request after another. Returns each request's time and size, and the time in all."""

    def client(seed):
        choices, done = random.Random(seed), []
        while time.perf_counter() < start + seconds and len(done) < MOST_REQUESTS // CLIENTS:
            began = time.perf_counter()
            size = request(choices)
            done.append((time.perf_counter() - began, size))
        return done

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        done = np.concatenate(list(clients.map(client, range(CLIENTS))))
    return *done.T, time.perf_counter() - start


class Clients(threading.local):
    """One connection for each thread. Any answer but 200 ends the benchmark."""

    def __init__(self, address):
        self.connection = HTTPConnection(urlsplit(address).netloc, timeout=30)

    def get(self, path, **parameters):
        self.connection.request("GET", f"/api/{path}?{urlencode(parameters)}")
        response = self.connection.getresponse()
        assert response.status == 200, response.read()
        return response


def queries(lab, clients):
    keys = lab.sql("select distinct model, stimuli, measure, metric from effects where metric <> 'cityblock'")
    statements = [CURVE.format(*map(literal, key)) for key in sorted(keys.fetchall())]
    with lab.cursor() as cursor:
        expected = {statement: cursor.execute(statement).fetchall() for statement in statements}

    def ask(choices):
        statement = choices.choice(statements)
        rows = json.load(clients.get("sql", q=statement))
        assert [tuple(row.values()) for row in rows] == expected[statement]
        return len(rows)

    load(ask, 2)  # the workers start
    times, rows, seconds = load(ask, QUERY_SECONDS)
    median, slow = 1000 * np.percentile(times, [50, 99])
    print(f"{len(times) / seconds:.0f} queries/s, median {median:.0f} ms, 99% within {slow:.0f} ms")
    print(f"  {len(times)} answers, all right, to {len(statements)} statements; {rows.mean():.0f} rows on average")


def slices(lab, clients, model):
    found = lab.extraction(model, SLICE_SET)

    def served(layer, rows):
        response = clients.get(
            "activations", model=model, stimuli=SLICE_SET, layer=layer, rows=f"{rows.start}:{rows.stop}"
        )
        np.lib.format.read_magic(response)
        shape, _, dtype = np.lib.format.read_array_header_1_0(response)
        values = np.empty(shape, dtype)
        assert response.readinto(values.data.cast("B")) == values.nbytes
        return values

    readers = {
        "over HTTP": served,
        "in-process, lab.activations": lambda layer, rows: lab.activations(model, SLICE_SET, layer)[rows].to_numpy(),
        "in-process, the store's own reader": lambda layer, rows: found.read(layer, found.files[rows]),
    }
    for name, read in readers.items():
        middle = found.extraction.layers[len(found.extraction.layers) // 2]
        assert np.array_equal(read(middle, slice(1, 3)), found.read(middle, found.files[1:3]))

        def ask(choices, read=read):
            top = choices.randrange(len(found.files) - SLICE_IMAGES)
            return read(choices.choice(found.extraction.layers), slice(top, top + SLICE_IMAGES)).nbytes

        _, sizes, seconds = load(ask, SLICE_SECONDS)
        print(f"{sizes.sum() / seconds / 1e6:.0f} MB/s {name}: {len(sizes)} slices of {sizes.mean() / 1e6:.1f} MB")


def main(source):
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "store")
        shutil.copytree(source, store, ignore=shutil.ignore_patterns("activations", "locks", "*.partial*"))
        (store / "activations").symlink_to(Path(source, "activations").resolve())
        lab = actstore.open(store)
        model = next(model for model, name in lab.store.extracted() if name == SLICE_SET and model.startswith("vgg"))
        print(f"{lab.sql('select count(*) from effects').fetchall()[0][0]} rows of effects; slices from {model}")
        with (
            running("-m", "actstore", "serve", "--port", 0, "--store", store) as service,
            running("-c", ANALYSIS, store, model) as analysis,
        ):
            clients = Clients(service.stdout.readline().strip())
            analysis.stdout.readline()
            queries(lab, clients)
            slices(lab, clients, model)
            assert analysis.poll() is None
            analysis.terminate()
            print(f"Meanwhile the analysis published {len(analysis.stdout.readlines())} times.")


if __name__ == "__main__":
    main(*sys.argv[1:])
