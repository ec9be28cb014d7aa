"""Entering finished seeds in the tables again, after those have been lost."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from typing import Any

from actstore.errors import ActstoreError, DamagedDataError
from actstore.set_lookup import open_sets
from actstore.store.root import Store
from actstore.store.training import TrainingFiles
from actstore.training.design import Design
from actstore.training.fine_tuning import FineTuning
from actstore.training.job import Job
from actstore.training.settings import Settings


def restore_all(store: Store) -> Iterator[str]:
    """A line on each fine-tuning that lacked rows or maps. This needs its images, but trains nothing."""
    for files in TrainingFiles.all_in(store):
        model, _, stimuli = files.name.partition("@")
        study = FineTuning(store, model.removesuffix(":untrained"), stimuli, not model.endswith(":untrained"))
        try:
            if seeds := study.unlisted_seeds():
                Job(_design(study), None, None, "auto").run()
                curves = all(files.history(seed) for seed in seeds) or study.rows("finetune_epochs", "seed")
                yield f"Restored {study} from its weights{'' if curves else ', without learning curves'}."
            if layers := _unlisted_layers(study):
                from actstore.training.gradcam_job import add_maps

                add_maps(study, layers, "auto")
        except ActstoreError as error:
            yield f"{study} could not be restored: {error} The `actstore finetune` that made it will, without training."


def _design(study: FineTuning) -> Design:
    """From the tables, or a seed's history; or else from the name, which has each setting that is not the default."""
    histories = (study.files.history(seed).get("design") for seed in study.seeds())
    if row := next(iter(study.rows("finetune_studies")), None) or next(filter(None, histories), None):
        return Design.recorded(study, row)
    architecture, *parts = study.model.split(":")
    options: Any = {}
    while parts and (name := parts[-1].partition("=")[0]) in [it.name for it in fields(Settings)]:
        options[name] = json.loads(parts.pop().partition("=")[2] or "true")
    (stimuli,) = open_sets(study.store, study.store.set(study.stimuli).source, study.stimuli)
    return Design.of(study.store, architecture, stimuli, study.pretrained, options | {"weights": ":".join(parts)})


def _unlisted_layers(study: FineTuning) -> list[str]:
    listed = {(row["seed"], row["layer"]) for row in study.rows("gradcam_regions", "distinct seed, layer")}

    def is_sound(seed: int, layer: str) -> bool:
        with suppress(DamagedDataError):
            study.files.array(None, "pictures")
            return (seed, study.files.array(seed, layer).array.name) in listed
        return False

    return sorted({it for seed in study.seeds() for it in study.files.map_layers(seed) if not is_sound(seed, it)})
