"""Kill `extract` and `analyze` at random moments, resume them, and compare with a run that was left alone.

    python benchmarks/kills.py [--kills 100] [--seed 0]

After each kill: every file that was in place is checked, nothing finished has gone, and every result is right.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

import actstore
from actstore.stimuli.design import Design

SETS = ("first", "second")
CONDITIONS = ("near", "far")
ITEMS = 50


def write_inputs(work):
    """A network of two convolutions, and two sets of noise."""
    rng = np.random.default_rng(0)
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 18]>
        net (float[n, 3, 32, 32] images) => (float[n, 32, 28, 28] second) {
            first = Conv(images, a)   rectified = Relu(first)   second = Conv(rectified, b)
        }""")
    for name, shape in {"a": (64, 3, 3, 3), "b": (32, 64, 3, 3)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(rng.normal(size=shape).astype("f4"), name))
    onnx.save(model, work / "net.onnx")
    for name in SETS:
        design = Design()
        for number in range(4 * ITEMS):
            image = Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8))
            design.add(str(number), image, item=number // 4, condition=CONDITIONS[number % 2])
        design.save(work / name)
    sets = [part for name in SETS for part in ("--stimuli", work / name)]
    return [
        ["extract", "--model", work / "net.onnx", *sets],
        ["analyze", "--contrast", ",".join(CONDITIONS), "--metric", "euclidean,cityblock"],
    ]


def launch(store, arguments):
    command = [sys.executable, "-m", "actstore", *arguments, "--store", store]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def finish(store, arguments):
    start, job = time.perf_counter(), launch(store, arguments)
    said = job.communicate()[1]
    assert job.returncode == 0, said
    return time.perf_counter() - start


def effects(lab):
    return set(lab.sql("from effects").fetchall()) if lab.store.exists else set()


def shards(lab):
    files = (path for path in lab.store.path.glob("activations/*/*/*/c.*") if path.suffix != ".partial")
    return {path: path.stat().st_ino for path in files}


def check(lab, reference, before):
    """Nothing that was finished is lost or redone, and all that can be read is right."""
    assert before[0].items() <= shards(lab).items(), "a finished shard was lost or written again"
    assert before[1] <= effects(lab) <= effects(reference), "a result was lost or is wrong"
    for held in lab.info() if lab.store.exists else []:
        if held.state == "whole":
            ours, right = (it.extraction(held.model, held.stimuli) for it in (lab, reference))
            assert all(np.array_equal(ours.read(layer), right.read(layer)) for layer in right.extraction.stored)


def main(work, kills, rng):
    commands = write_inputs(work)
    reference, lab = actstore.open(work / "reference"), actstore.open(work / "store")
    finish(reference.store.path, [*commands[0], "--dry-run"])
    durations = [finish(reference.store.path, arguments) for arguments in commands]
    dealt, rounds = Counter(), 0
    while dealt.total() < kills:
        for arguments, duration in zip(commands, durations, strict=True):
            for _ in range(3):
                before, blow = (shards(lab), effects(lab)), rng.choice([signal.SIGKILL] * 4 + [signal.SIGINT])
                job = launch(lab.store.path, arguments)
                time.sleep(rng.uniform(0.15, 1) * duration)
                if job.poll() is not None:
                    assert job.returncode == 0, job.stderr.read()
                    break
                job.send_signal(blow)
                job.communicate()
                dealt[f"{blow.name} during {arguments[0]}"] += job.returncode != 0
                check(lab, reference, before)
            before = shards(lab), effects(lab)
            finish(lab.store.path, arguments)
            check(lab, reference, before)
        assert effects(lab) == effects(reference)
        assert [held.state for held in lab.info()] == ["whole"] * len(SETS) and not lab.verify()
        shutil.rmtree(lab.store.path)
        rounds += 1
    print(f"{dealt.total()} kills in {rounds} rounds, no value lost or wrong: {dict(dealt)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on its deafness to it
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"ACTSTORE_CACHE": f"{folder}/cache", "ACTSTORE_QUIET": "1"}
        main(Path(folder), options.kills, random.Random(options.seed))
