"""The speed figures of docs/fine-tuning.md: a whole pretrained study, beside the plain training loop.

    python benchmarks/finetune.py SET... [--model resnet18] [--device cuda] [--store STORE]

actstore is timed as a whole command, from an empty cache. The plain loop would take hours, so a few of its epochs
are timed after a first that is not, and scaled up to 20 seeds of 100 epochs.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from measure import command

import actstore
from actstore.stimuli.builtin import open_set
from actstore.training.design import Design

SEEDS, EPOCHS = 20, 100


def plain_epoch(design, device, epochs):
    """Seconds an epoch of the usual transfer-learning loop: a frozen network in training mode, and a new last layer."""
    import torch
    from torchvision import transforms

    from actstore.models.pytorch.zoo import build

    loaded = build(design.request)
    network = loaded.module
    network.fc = torch.nn.Linear(network.fc.in_features, len(design.task.classes))
    network.to(device)
    optimiser = torch.optim.Adam(network.fc.parameters())
    augment = transforms.Compose(
        [
            transforms.RandomAffine(180, scale=(0.9, 1), interpolation=transforms.InterpolationMode.BICUBIC),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(loaded.input.mean, loaded.input.std),
        ]
    )
    pictures = [example.picture.image.convert("RGB") for example in design.task.examples]
    targets, split = torch.from_numpy(design.task.targets), design.splits[0]

    def go_through(members, learning):
        network.train(learning)
        for batch in torch.from_numpy(members)[torch.randperm(len(members))].split(16):
            images = torch.stack([augment(pictures[position]) for position in batch]).to(device)
            with torch.set_grad_enabled(learning):
                loss = torch.nn.functional.cross_entropy(network(images), targets[batch].to(device))
            if learning:
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
            loss.item()

    ends = []
    for _ in range(epochs + 1):
        go_through(split.training, True)
        go_through(split.validation, False)
        go_through(split.validation, False)
        ends.append(time.perf_counter())
    return (ends[-1] - ends[0]) / epochs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--model", default="resnet18", choices=["resnet18", "resnet50", "googlenet"])
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--epochs", type=int, default=3, help="of the plain loop to time")
    parser.add_argument("--store", help="keep the results here; it must not hold these studies yet")
    options = parser.parse_args()
    print("| Set | Splits | actstore, s | Plain epoch, s | Plain, scaled up, s | Ratio | Peak GB |")
    for source in options.sets:
        with tempfile.TemporaryDirectory() as work:
            os.environ["ACTSTORE_CACHE"] = str(Path(work, "cache"))
            store = actstore.open(options.store or Path(work, "store")).store
            design = Design.of(store, options.model, open_set(source), True, {})
            if design.study.seeds():
                parser.error(f"{store.path} already holds {design.study}")
            study = ["--model", options.model, "--stimuli", source, "--device", options.device]
            ours = command(store.path, "finetune", *study)
            epoch = plain_epoch(design, options.device, options.epochs)
        plain = epoch * SEEDS * EPOCHS
        times = f"{ours.seconds:.0f} | {epoch:.2f} | {plain:.0f} | {plain / ours.seconds:.1f}"
        print(f"| {design.study.stimuli} | {len(design.splits)} | {times} | {ours.peak_gb:.2f} |", flush=True)


if __name__ == "__main__":
    main()
