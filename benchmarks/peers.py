"""The alternatives, written as a careful user would write them. Run by the other benchmarks.

Each prints how long its work took after its imports were done and its model was loaded.
"""

import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

BATCH = 8


@contextmanager
def working():
    start = time.perf_counter()
    yield
    print("working", time.perf_counter() - start)


def _hooked(model, layers, device="cpu"):
    """A function from image files to each layer's activations, by PyTorch hooks that clone."""
    import torch
    from PIL import Image
    from torchvision import transforms

    from actstore.models.pytorch.zoo import build
    from actstore.models.request import Request

    torch.backends.cudnn.allow_tf32 = False
    loaded = build(Request(model))
    module, found = loaded.module.to(device), {}
    resize = transforms.Resize(loaded.input.shape[1:])
    prepare = transforms.Compose(
        [resize, transforms.ToTensor(), transforms.Normalize(loaded.input.mean, loaded.input.std)]
    )
    for name, part in module.named_modules():
        if name in layers:
            part.register_forward_hook(lambda _, __, out, name=name: found.update({name: out.clone()}))

    @torch.inference_mode()
    def run(files):
        batch = torch.stack([prepare(Image.open(file).convert("RGB")) for file in files])
        module(batch.to(device))
        return {name: value.cpu().numpy() for name, value in ({"input": batch} | found).items() if name in layers}

    return run


def _batches(files):
    return (files[start : start + BATCH] for start in range(0, len(files), BATCH))


def hooks(model, layers, images, out, device, pool=""):
    """Cloned hooks and np.save, synced at the end."""
    run = _hooked(model, layers.split(","), device)
    reduce = {"": lambda x: x, "mean": lambda x: x.mean(axis=(2, 3)), "cls": lambda x: x[:, 0]}[pool]
    Path(out).mkdir()
    with working():
        for number, files in enumerate(_batches(sorted(Path(images).iterdir()))):
            for layer, values in run(files).items():
                np.save(f"{out}/{layer}-{number:04}.npy", reduce(values))
        os.sync()


def bare_session(model, layers, images, device):
    """ONNX Runtime alone, on one batch again and again, with nothing read or kept."""
    from actstore.engine import cores
    from actstore.models.network import Network
    from actstore.models.request import Request
    from actstore.models.runners import open_runner

    network = Network.prepare(Request(model))
    runner = open_runner(network, layers.split(","), device, cores(), BATCH)
    batch = np.resize(network.description.probes, (BATCH, *network.description.input.shape))
    runner(batch)
    with working():
        for files in _batches(list(Path(images).iterdir())):
            runner(batch[: len(files)])


def _load(saved, layer):
    parts = [np.load(path) for path in sorted(Path(saved).glob(f"{layer}-*.npy"))]
    values = np.concatenate(parts) if len(parts) > 1 else parts[0]
    return values.reshape(len(values), -1)


def rsatoolbox_matrices(saved, layers, method):
    from rsatoolbox.data import Dataset
    from rsatoolbox.rdm import calc_rdm

    with working():
        for layer in layers.split(","):
            rdm = calc_rdm(Dataset(_load(saved, layer)), method=method)
            np.save(f"{saved}/{method}.{layer}.npy", rdm.get_matrices()[0])


def network_again(store, model, out):
    """Every distance effect of the battery under the correlation metric, from hooks and NumPy in float64.

    Only the images and pairs that an effect needs are used, and the effects' arithmetic is actstore's own.
    """
    import json

    import actstore
    from actstore.analysis.effect import OnDistances
    from actstore.analysis.registry import effect_of_set
    from actstore.analysis.table import Table
    from actstore.stimuli.builtin import battery, builtin_folder

    lab = actstore.open(store)
    extractions = [lab.extraction(model, name) for name in battery()]
    layers = extractions[0].extraction.layers
    run, values = _hooked(model, layers), {}
    with working():
        for found in extractions:
            effect, folder = effect_of_set(found.stimuli.name), builtin_folder(found.stimuli.name)
            for design in effect.statistic(Table(found.stimuli.name, effect.name, found.stimuli.rows)):
                if isinstance(design, OnDistances):
                    distances = _correlation_distances(run, folder, [(u, v) for (u,), (v,) in design.pairs], layers)
                    for layer in layers:
                        measures = design.measure(np.array(distances[layer]))
                        values |= {f"{effect.name} {name} {layer}": it.value for name, it in measures.items()}
    Path(out).write_text(json.dumps(values))


def _correlation_distances(run, folder, pairs, layers):
    """Pairs are taken in groups that share their images, so that no image is run twice and memory suffices."""
    last_use = {file: position for position, pair in enumerate(pairs) for file in pair}
    distances, start, reach, files = {layer: [] for layer in layers}, 0, 0, {}
    for position, pair in enumerate(pairs):
        files |= dict.fromkeys(pair)
        reach = max(reach, *(last_use[file] for file in pair))
        if reach == position and (len(files) >= 6 or position == len(pairs) - 1):
            batches = [run([folder / file for file in batch]) for batch in _batches(list(files))]
            place = {file: row for row, file in enumerate(files)}
            u, v = np.array([[place[file] for file in pair] for pair in pairs[start : position + 1]]).T
            for layer in layers:
                values = np.concatenate([batch.pop(layer) for batch in batches], dtype=float).reshape(len(files), -1)
                values -= values.mean(axis=1, keepdims=True)
                dots = values @ values.T
                distances[layer] += list(1 - dots[u, v] / np.sqrt(dots[u, u] * dots[v, v]))
            start, files = position + 1, {}
    return distances


def numpy_units(store, model, stimuli, out):
    """The relative-size index at every layer, in plain NumPy. Loading each layer into memory is not counted."""
    import json

    import actstore

    found = actstore.open(store).extraction(model, stimuli)
    rows = sorted(found.stimuli.rows, key=lambda row: (row["a"], row["b"], row["item"]))
    seconds, values = 0, {}
    for layer in found.extraction.layers:
        responses = found.read(layer, [row["file"] for row in rows]).reshape(len(rows), -1)
        start = time.perf_counter()
        responses = responses[:, np.ptp(responses, axis=0) > 1e-4 * np.abs(responses).max()].astype(float)
        responses = (responses - responses.min(axis=0)) / np.ptp(responses, axis=0)
        r11, r12, r21, r22 = np.split(responses, 4)
        strength = np.abs(r11 + r22 - r12 - r21)
        kept = (strength >= np.percentile(strength, 93)) & (strength > 1e-4)
        across, along = np.abs(r12[kept] - r21[kept]), np.abs(r11[kept] - r22[kept])
        with np.errstate(invalid="ignore"):
            values[f"relative_size index {layer}"] = np.nanmean((across - along) / (across + along))
        seconds += time.perf_counter() - start
    print("working", seconds)
    Path(out).write_text(json.dumps(values))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
