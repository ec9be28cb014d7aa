"""Grad-CAM for a finished study, at any layer, from its saved networks."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
from torch import nn

from actstore.console import progress
from actstore.errors import ActstoreError, DamagedDataError
from actstore.finetune import tables
from actstore.finetune.design import Design
from actstore.finetune.gradcam import examine, spatial_layers
from actstore.finetune.maps import gradcam_overlays
from actstore.finetune.networks import Feeder, behead, torch_device
from actstore.finetune.settings import ARCHITECTURES
from actstore.finetune.study import OF_STUDY, Study
from actstore.models.naming import resolve
from actstore.models.pytorch.precision import full_precision
from actstore.models.pytorch.zoo import build
from actstore.store.files import file_name
from actstore.store.kept import Kept
from actstore.store.results import connect, publish

SHARES = f"""
    select layer, region, label, avg(share) as share, avg(area) as area,
        count(*) as maps, count(*) - count(share) as empty
    from gradcam_regions where {OF_STUDY} and list_contains($layers, layer)
    group by layer, region, label order by list_position($layers, layer), region desc, label
"""


def gradcam(study: Study, patterns: Sequence[str], out: Path | None, device: str) -> pd.DataFrame:
    """Returns each region's mean share and area, with the number of maps and of those that are all zero."""
    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ActstoreError(f"{out} is already there. Give --out a new or empty folder.")
    layers = _add_maps(study, patterns, device)
    if out:
        for layer in layers:
            (folder := out / file_name(layer)).mkdir(parents=True)
            for file, _, overlay in gradcam_overlays(study.store, **study.key, layer=layer):
                overlay.save(folder / f"{file_name(file).removesuffix('.png')}.png")
    with connect(study.store) as connection:
        return connection.execute(SHARES, study.key | {"layers": layers}).df()


def _add_maps(study: Study, patterns: Sequence[str], device: str) -> list[str]:
    """Compute the maps that are missing or damaged. Returns the layers' names; with no patterns, the last stage's."""
    design, seeds = Design.recorded(study), study.seeds()
    feed = Feeder(design.settings.preprocessing, torch_device(device))
    layers = [design.stage]
    if patterns:
        layers = spatial_layers(design.request.source, _network(study, seeds[0]), design.settings.size, patterns)
    with study.lock(), full_precision(), progress("Grad-CAM, seeds", len(seeds)) as advance:
        design.keep_pictures()
        listed = {(row["seed"], row["layer"]) for row in study.rows("gradcam_regions", "distinct seed, layer")}
        for seed in seeds:
            if due := [it for it in layers if (seed, it) not in listed or not _is_intact(study, seed, it)]:
                _add_seed(design, seed, due, feed)
            advance(1)
    return layers


def _network(study: Study, seed: int) -> nn.Module:
    _, request = resolve(study.store, study.network_name(seed), {})
    return build(request).module


def _is_intact(study: Study, seed: int, layer: str) -> bool:
    with suppress(DamagedDataError):
        return Kept.at(study.maps_folder(seed, layer)).is_intact()
    return False


def _add_seed(design: Design, seed: int, layers: list[str], feed: Feeder) -> None:
    trunk = feed.place(_network(design.study, seed))
    head = behead(trunk, ARCHITECTURES[design.request.source].head)
    examples, targets = design.validation_of(seed), design.task.targets[design.split_of(seed).validation]
    rows: list[tables.Result] = []
    for layer in layers:
        (maps,) = examine(trunk, [head], layer, [example.picture for example in examples], targets, feed).maps
        design.keep_maps(seed, layer, maps)
        rows += tables.region_rows(seed, layer, examples, maps)
    with publish(design.study.store) as update:
        tables.put(update, design.study, "gradcam_regions", rows, seed=seed, layer=layers)
