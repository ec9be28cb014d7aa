"""The figures of docs/scale.md.

python benchmarks/scale.py images         2,000 and 20,000 images at a pooled layer, and their matrices
python benchmarks/scale.py memory STORE   VGG-16's largest built-in sets, analysed within a bound
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import command, megabytes, photographs
from scipy.spatial.distance import cdist

import actstore

BOUND_MB = 500


def show(job, timing, note=""):
    print(f"| {job} | {timing.seconds:.1f} s | {timing.peak_gb:.2f} GB | {note} |", flush=True)


def images():
    """Small pictures keep the network's share down, so that the store's own costs show."""
    model = ["--model", "resnet50", "--size", "32", "--as", "net"]
    for count in (2_000, 20_000):
        with tempfile.TemporaryDirectory() as folder:
            store, photos = Path(folder, "store"), photographs(Path(folder, "photos"), count, (32, 32))
            extract = ["extract", *model, "--stimuli", photos, "--layers", "avgpool"]
            command(store, "layers", *model)
            timing = command(store, *extract)
            show(f"Extract {count:,}", timing, f"{sum(path.is_file() for path in store.rglob('*')):,} files")
            show("The same again", command(store, *extract))
            show("`info`", command(store, "info"))
            timing = command(store, "distances", "--model", "net", "--stimuli", photos, "--memory", "1GB")
            lab = actstore.open(store)
            files = lab.extraction("net", photos).files[:: count // 50]
            values = lab.extraction("net", photos).read("avgpool", files).reshape(len(files), -1).astype(float)
            np.testing.assert_allclose(
                lab.distances("net", photos, "avgpool", files=files), cdist(values, values), 1e-6
            )
            show("Their matrix, `--memory 1GB`", timing, f"{megabytes(store / 'distances') / 1000:.2f} GB on disk")


def memory(store):
    lab = actstore.open(store)
    for stimuli in ("builtin:mirror_confusion", "builtin:multiple_objects"):
        lab.extract("vgg16", stimuli)
        options = ["--model", "vgg16", "--stimuli", stimuli, "--force", "--memory", f"{BOUND_MB}MB"]
        size = megabytes(lab.store.folder("activations", "vgg16", stimuli))
        note = f"{size / 1000:.1f} GB on disk, {size / BOUND_MB:.0f} times the bound"
        show(f"`{stimuli}`", command(store, "analyze", *options), note)


if __name__ == "__main__":
    {"images": images, "memory": memory}[sys.argv[1]](*sys.argv[2:])
