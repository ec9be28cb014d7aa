"""The table of docs/performance.md: each job by actstore's command line, beside its best alternative.

    python benchmarks/speed.py [--device cuda] [--battery STORE] [JOB]...

actstore is timed as a whole command. Its peer is timed both so, and without its imports and model loading.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import Timing, command, drawings, megabytes, peer, photographs, timed

import actstore

VIT = "google/vit-base-patch16-224"


def report(job, ours, theirs, note=""):
    working = f"{theirs.working / ours.seconds:.2f}" if theirs.working else ""
    times = f"{ours.seconds:.2f} | {theirs.seconds:.2f} | {theirs.seconds / ours.seconds:.2f} | {working}"
    print(f"| {job} | {times} | {ours.peak_gb:.2f} | {theirs.peak_gb:.2f} | {note} |", flush=True)


def extraction(job, work, device, model, images, patterns, pool=None):
    """Leaves our store and the peer's files in `work`, and returns the layers and our timing."""
    lab = actstore.open(work / "store")
    done = lab.extract(model, images, patterns, pool=pool, device="cpu", dry_run=True)  # exports the model
    # A container's output is its last module's, and nobody would save it twice.
    layers = [it.name for it in lab.layers(model) if it.name in done.layers and it.kind != "Sequential"]
    options = ["--layers", ",".join(patterns), "--device", device, *(["--pool", pool] if pool else [])]
    os.sync()
    ours = command(work / "store", "extract", "--model", model, "--stimuli", images, *options)
    theirs = peer("hooks", model, ",".join(layers), images, work / "saved", device, pool or "")
    sizes = [megabytes(work / name) / len(list(images.iterdir())) for name in ("store/activations", "saved")]
    report(job, ours, theirs, "{:.1f} MB an image against {:.1f}".format(*sizes))
    return layers, ours


def drawn(work, options):
    images = drawings(work / "drawn", 100)
    layers, ours = extraction("VGG-16, all layers, 100 drawings", work, options.device, "vgg16", images, ["all"])
    stored = actstore.open(work / "store").extraction("vgg16", "drawn").extraction.stored
    report(
        "The same, beside the bare session",
        ours,
        peer("bare_session", "vgg16", ",".join(stored), images, options.device),
    )
    for metric in ("euclidean", "correlation"):
        matrices(f"{metric.capitalize()} matrices of those layers", work, "vgg16", "drawn", layers, metric)


def matrices(job, work, model, stimuli, layers, metric):
    ours = command(work / "store", "distances", "--model", model, "--stimuli", stimuli, "--metric", metric)
    theirs = peer("rsatoolbox_matrices", work / "saved", ",".join(layers), metric)
    ours_last = actstore.open(work / "store").distances(model, stimuli, layers[-1], metric).to_numpy()
    agreement = np.corrcoef(
        ours_last.ravel() ** (1 + (metric == "euclidean")), np.load(work / f"saved/{metric}.{layers[-1]}.npy").ravel()
    )
    assert agreement[0, 1] > 0.9999, "the two contenders disagree"
    report(job, ours, theirs)


def photos(work, options):
    images = photographs(work / "photos", 100, (224, 224))
    extraction("VGG-16, all layers, 100 photographs", work, options.device, "vgg16", images, ["all"])


def resnet(work, options):
    images = photographs(work / "photos", 200, (1600, 1200))
    for label, patterns, pool in (("default layers", ["default"], None), ("one pooled layer", ["layer4.2"], "mean")):
        job = f"ResNet-50, {label}, 200 JPEGs of 2 MP"
        extraction(job, work / label, options.device, "resnet50", images, patterns, pool)
        shutil.rmtree(work / label)


def vit(work, options):
    images = photographs(work / "photos", 64, (224, 224))
    blocks = [it.name for it in actstore.open(work / "store").layers(VIT) if it.kind == "ViTLayer"]
    extraction("ViT-B/16, class tokens, 64 photographs", work, options.device, VIT, images, blocks, "cls")


def wide(work, _):
    from torch import nn

    images = photographs(work / "photos", 2000, (50, 50))
    lab = actstore.open(work / "store")
    lab.extract(nn.Sequential(nn.Conv2d(3, 40, 3, padding=1), nn.ReLU()), images, "1", alias="wide", size=50)
    lab.export("wide", images, work / "saved/1-0.npy")
    matrices("Euclidean matrix, 2,000 images by 100,000 units", work, "wide", "photos", ["1"], "euclidean")


def _largest_gap(store, theirs, metric):
    query = f"""select concat_ws(' ', effect, measure, layer), value from effects where model = 'vgg16'
        and stimuli = 'builtin:' || effect and coalesce(metric, '') = '{metric}' and value is not null"""
    ours = dict(actstore.open(store).sql(query).fetchall())
    gap = np.nanmax([abs(value - ours.get(key, np.nan)) for key, value in json.loads(theirs.read_text()).items()])
    return f"the values agree within {gap:.0e}"


def new_metric(work, options):
    from actstore.stimuli.builtin import battery

    store = options.battery or work / "store"
    lab = actstore.open(store)
    lab.extract("vgg16")
    lab.analyze("vgg16", battery())
    metrics = lab.sql("select distinct stimuli, metric from effects where model = 'vgg16'").fetchall()
    assert "correlation" not in {metric for _, metric in metrics}, "this store has the results already"
    on_distances = [name for name in battery() if (name, "euclidean") in metrics]
    analyze = ["analyze", "--model", "vgg16", *(part for name in on_distances for part in ("--stimuli", name))]
    command(store, *analyze, "--force")
    after_euclidean = command(store, *analyze, "--metric", "correlation")
    from_activations = command(store, *analyze, "--metric", "correlation", "--force")
    theirs = peer("network_again", store, "vgg16", work / "values.json")
    agreement = _largest_gap(store, work / "values.json", "correlation")
    report("Correlation over the battery, after Euclidean", after_euclidean, theirs)
    report("The same, from the activations", from_activations, theirs, agreement)


def units(work, options):
    store, stimuli = options.battery or work / "store", "builtin:relative_size"
    actstore.open(store).extract("vgg16", stimuli)
    ours = command(store, "analyze", "--model", "vgg16", "--stimuli", stimuli, "--force")
    theirs = peer("numpy_units", store, "vgg16", stimuli, work / "values.json")
    report("Relative size, all layers of VGG-16", ours, theirs, _largest_gap(store, work / "values.json", ""))


def start_up(work, _):
    def median(run):
        return Timing(*map(statistics.median, zip(*(run()[:2] for _ in range(9)), strict=True)))

    extract = ["extract", "--model", "resnet18", "--stimuli", "builtin:weber"]
    command(work / "store", *extract)
    command(work / "store", "analyze")
    baseline = median(lambda: timed(sys.executable, "-c", "import duckdb"))
    quick = {
        "--help": ["info", "--help"],
        "sql": ["sql", "from effects"],
        "info": ["info"],
        "extract, nothing to do": extract,
    }
    for job, arguments in quick.items():
        ours = median(lambda arguments=arguments: command(work / "store", *arguments))
        report(f"`{job}`", ours, baseline, f"{ours.seconds / baseline.seconds:.1f} times `import duckdb`")


JOBS = {job.__name__: job for job in (drawn, photos, resnet, vit, wide, new_metric, units, start_up)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--battery", type=Path, help="a store with VGG-16's battery, not yet analysed by correlation")
    options = parser.parse_args()
    print("| Job | actstore, s | Peer, s | Ratio | Ratio to its work alone | Our GB | Its GB | Note |")
    print("|---" * 8 + "|")
    for name in options.jobs or JOBS:
        with tempfile.TemporaryDirectory() as folder:
            JOBS[name](Path(folder), options)
