"""Grad-CAM for a finished study, at any layer, from its saved networks."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from actstore.console import progress
from actstore.errors import ActstoreError, DamagedDataError
from actstore.models.pytorch.precision import full_precision
from actstore.store.outputs import file_name
from actstore.store.results import connect, publish
from actstore.training import tables
from actstore.training.checkpoints import load_network
from actstore.training.design import Design
from actstore.training.fine_tuning import OF_STUDY, FineTuning
from actstore.training.gradcam import examine, spatial_layers
from actstore.training.maps import gradcam_overlays
from actstore.training.networks import Feeder, behead, torch_device
from actstore.training.settings import ARCHITECTURES

SHARES = f"""
    select layer, region, label, avg(share) as share, avg(area) as area,
        count(*) as maps, count(*) - count(share) as empty
    from gradcam_regions where {OF_STUDY} and list_contains($layers, layer)
    group by layer, region, label order by list_position($layers, layer), region desc, label
"""


def gradcam(study: FineTuning, patterns: Sequence[str], out: Path | None, device: str) -> pd.DataFrame:
    """Returns each region's mean share and area, with the number of maps and of those that are all zero."""
    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ActstoreError(f"{out} is already there. Give --out a new or empty folder.")
    layers = add_maps(study, patterns, device)
    if out:
        for layer in layers:
            (folder := out / file_name(layer)).mkdir(parents=True)
            for file, _, overlay in gradcam_overlays(study.store, **study.key, layer=layer):
                overlay.save(folder / f"{file_name(file).removesuffix('.png')}.png")
    with connect(study.store) as connection:
        return connection.execute(SHARES, study.key | {"layers": layers}).df()


def add_maps(study: FineTuning, patterns: Sequence[str], device: str) -> list[str]:
    """Compute the maps that are missing or damaged. Returns the layers' names; with no patterns, the last stage's."""
    design, seeds = Design.recorded(study), sorted(set(study.seeds()) - set(study.unlisted_seeds()))
    feed = Feeder(design.settings.preprocessing, torch_device(device))
    layers = [design.stage]
    if patterns:
        layers = spatial_layers(design.request.source, load_network(study, seeds[0]), design.settings.size, patterns)
    with study.lock(), full_precision(), progress("Grad-CAM, seeds", len(seeds)) as advance:
        design.keep_pictures()
        listed = {(row["seed"], row["layer"]) for row in study.rows("gradcam_regions", "distinct seed, layer")}
        for seed in seeds:
            if due := [it for it in layers if (seed, it) not in listed or not _is_intact(study, seed, it)]:
                _add_seed(design, seed, due, feed)
            advance(1)
    return layers


def _is_intact(study: FineTuning, seed: int, layer: str) -> bool:
    with suppress(DamagedDataError):
        return study.files.array(seed, layer).is_intact()
    return False


def _add_seed(design: Design, seed: int, layers: list[str], feed: Feeder) -> None:
    trunk = feed.place(load_network(design.study, seed))
    head = behead(trunk, ARCHITECTURES[design.request.source].head)
    examples, targets = design.validation_of(seed), design.task.targets[design.split_of(seed).validation]
    rows: list[tables.Result] = []
    for layer in layers:
        (maps,) = examine(trunk, [head], layer, [example.picture for example in examples], targets, feed).maps
        design.keep_maps(seed, layer, maps)
        rows += tables.region_rows(seed, layer, examples, maps)
    with publish(design.study.store) as update:
        tables.put(update, design.study, "gradcam_regions", rows, seed=seed, layer=layers)
