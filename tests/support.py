"""Small networks, image sets and references that many tests use."""

import csv
import hashlib
import subprocess
import sys
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from actstore.cli import main

ROOT = Path(__file__).parents[1]
REFERENCE_DATA = ROOT.parent / "shared" / "data"
needs_reference_data = pytest.mark.skipif(
    not REFERENCE_DATA.is_dir(), reason="the papers' stimuli are not distributed with actstore"
)
SIZE = 32
TINY = {"alias": "tiny", "size": SIZE}


def tiny_net(seed=0, classes=10):
    """A VGG in miniature, for `lab.extract(tiny_net(), stimuli, **TINY)`."""
    import torch
    from torch import nn

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        features = [nn.Conv2d(3, 40, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2)]
        features += [nn.Conv2d(40, 7, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(3, 2, ceil_mode=True)]
        classifier = [nn.Flatten(), nn.Linear(7 * 8 * 8, 64), nn.ReLU(True), nn.Dropout(), nn.Linear(64, classes)]
    return nn.Sequential(OrderedDict(features=nn.Sequential(*features), classifier=nn.Sequential(*classifier)))


def write_noise(folder, count, *, start=0, size=SIZE):
    """Distinct images, named by their number."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(start, start + count):
        pixels = np.random.default_rng(number).integers(0, 256, (size, size, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"{number:03}.png")
    return folder


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def write_contrast(folder, items, conditions=("horizontal", "vertical")):
    """Noise images with a table: for each item, one image against a second for each condition."""
    write_noise(folder, 3 * items)
    rows = [
        {"file": f"{3 * item + offset:03}.png", "item": f"item{item}", "condition": condition}
        for item in range(items)
        for second, condition in enumerate(conditions, 1)
        for offset in (0, second)
    ]
    write_table(folder / "stimuli.csv", rows)
    return folder


def hooked(module, paths, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)):
    """Each module's output by plain PyTorch hooks, for images that are already at the model's size."""
    import torch
    from torchvision.transforms.functional import normalize, to_tensor

    batch = torch.stack([normalize(to_tensor(Image.open(path).convert("RGB")), mean, std) for path in paths])
    found = {"input": batch.numpy().copy()}

    def keep(name):
        return lambda _, __, out: found.update({name: out.numpy().copy()} if torch.is_tensor(out) else {})

    hooks = [part.register_forward_hook(keep(name)) for name, part in module.named_modules() if name]
    with torch.no_grad():
        module.eval()(batch)
    for hook in hooks:
        hook.remove()
    return found


def assert_close(found, expected, share=1e-4):
    """Within a share of the layer's largest value, which is how float32 networks differ."""
    np.testing.assert_allclose(found, expected, rtol=0, atol=share * np.abs(expected).max())


def contents(folder):
    """Every file's digest, to show that nothing has changed."""
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.rglob("*") if path.is_file()}


def cli(lab, *arguments):
    return CliRunner().invoke(main, [*map(str, arguments), "--store", str(lab.store.path)], catch_exceptions=False)


def start(lab, *arguments, **settings):
    """The command in a process of its own."""
    command = [sys.executable, "-m", "actstore", *map(str, arguments), "--store", str(lab.store.path)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **settings)
