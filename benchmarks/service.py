"""Load the service with 16 clients on loopback while an analysis writes, for docs/service.md. It takes 90 s.

python benchmarks/service.py STORE

STORE holds an analysed battery, as after `actstore run --model vgg16`. The work is done on a copy of its results.
"""

import json
import os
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
from actstore.store.tables import literal

CLIENTS = 16
QUERIES = 4_000
ROUNDS, SLICES_A_LAYER = 7, 8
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
    command, quietly = [sys.executable, *map(str, arguments)], os.environ | {"ACTSTORE_QUIET": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=quietly) as process:
        try:
            yield process
        finally:
            process.terminate()


def load(request, jobs):
    """Each client takes one job after another. Returns each one's time and size, and the time in all."""

    def timed(job):
        began = time.perf_counter()
        size = request(job)
        return time.perf_counter() - began, size

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        done = np.array(list(clients.map(timed, jobs)))
    return *done.T, time.perf_counter() - start


class Service(threading.local):
    """One connection for each thread. Any answer but 200 ends the benchmark."""

    def __init__(self, address):
        self.connection = HTTPConnection(urlsplit(address).netloc, timeout=30)

    def get(self, path, **parameters):
        self.connection.request("GET", f"/api/{path}?{urlencode(parameters)}")
        response = self.connection.getresponse()
        assert response.status == 200, response.read()
        return response


def queries(lab, service):
    keys = lab.sql("select distinct model, stimuli, measure, metric from effects where metric <> 'cityblock'")
    statements = [CURVE.format(*map(literal, key)) for key in sorted(keys.fetchall())]
    with lab.cursor() as cursor:
        expected = {statement: cursor.execute(statement).fetchall() for statement in statements}

    def ask(statement):
        rows = json.load(service.get("sql", q=statement))
        assert [tuple(row.values()) for row in rows] == expected[statement]
        return len(rows)

    jobs = random.Random(0).choices(statements, k=QUERIES)
    load(ask, jobs[:400])  # the workers start
    times, rows, seconds = load(ask, jobs)
    median, slow = 1000 * np.percentile(times, [50, 99])
    print(f"{len(times) / seconds:.0f} queries/s, median {median:.0f} ms, 99% within {slow:.0f} ms")
    print(f"  {len(times)} answers, all right, to {len(statements)} statements; {rows.mean():.0f} rows on average")


def slices(lab, service, model):
    found = lab.extraction(model, SLICE_SET)

    def served(layer, rows):
        response = service.get(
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
    middle = found.extraction.layers[len(found.extraction.layers) // 2]
    for read in readers.values():
        assert np.array_equal(read(middle, slice(1, 3)), found.read(middle, found.files[1:3]))

    # The readers take turns at the same slices, since layers differ in cost and the analysis in its demands.
    choices, rates = random.Random(0), {name: [] for name in readers}
    for _ in range(ROUNDS):
        layers = found.extraction.layers * SLICES_A_LAYER
        choices.shuffle(layers)
        tops = choices.choices(range(len(found.files) - SLICE_IMAGES), k=len(layers))
        jobs = [(layer, slice(top, top + SLICE_IMAGES)) for layer, top in zip(layers, tops, strict=True)]
        for name, read in readers.items():
            _, sizes, seconds = load(lambda job, read=read: read(*job).nbytes, jobs)
            rates[name].append(sizes.sum() / seconds / 1e6)
    print(f"{ROUNDS} rounds of {len(sizes)} slices, of {sizes.mean() / 1e6:.1f} MB on average")
    for name, measured in rates.items():
        share = np.median(np.divide(rates["over HTTP"], measured))
        print(
            f"  {np.median(measured):.0f} MB/s ({min(measured):.0f} to {max(measured):.0f}) {name}; HTTP: {share:.2f}"
        )


def main(source):
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "store")
        shutil.copytree(source, store, ignore=shutil.ignore_patterns("activations", "locks", "*.partial*"))
        (store / "activations").symlink_to(Path(source, "activations").resolve())
        lab = actstore.open(store)
        model = next(model for model, name in lab.store.extracted() if name == SLICE_SET and model.startswith("vgg"))
        print(f"{lab.sql('select count(*) from effects').fetchall()[0][0]} rows of effects; slices from {model}")
        with (
            running("-m", "actstore", "serve", "--port", 0, "--store", store) as server,
            running("-c", ANALYSIS, store, model) as analysis,
        ):
            service = Service(server.stdout.readline().strip())
            analysis.stdout.readline()
            queries(lab, service)
            slices(lab, service, model)
            assert analysis.poll() is None
            analysis.terminate()
            print(f"Meanwhile the analysis published {len(analysis.stdout.readlines())} times.")


if __name__ == "__main__":
    main(*sys.argv[1:])
