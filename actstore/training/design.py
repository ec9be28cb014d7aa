"""A study with all that goes into it, checked against what the store holds under its name."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from actstore.analysis.registry import published_trainings
from actstore.analysis.study import PublishedTraining
from actstore.errors import ActstoreError, DamagedDataError, unknown
from actstore.identity import fingerprint
from actstore.models.naming import with_weights
from actstore.models.request import Request
from actstore.set_lookup import open_sets
from actstore.stimuli.sets import StimulusSet
from actstore.store.root import Store, check_name
from actstore.training.fine_tuning import FineTuning
from actstore.training.settings import ARCHITECTURES, LIMITS, Settings, StudyOptions
from actstore.training.splits import Split, find_splits
from actstore.training.task import Example, Task, read_task


@dataclass(frozen=True)
class Design:
    """`request` names the architecture and its starting weights."""

    study: FineTuning
    request: Request
    settings: Settings
    task: Task
    splits: Sequence[Split]

    @classmethod
    def of(cls, store: Store, model: str, stimuli: StimulusSet, pretrained: bool, options: StudyOptions) -> Design:
        if model not in ARCHITECTURES:
            raise unknown("architecture for fine-tuning", model, ARCHITECTURES)
        settings, request = Settings.of(options), Request(model)
        if not pretrained and (options.get("weights") or options.get("views")):
            raise ActstoreError(
                "An untrained network starts afresh and sees new views. Leave out --weights and --views."
            )
        if options.get("splits") and "split" in stimuli.rows[0]:
            raise ActstoreError(f"{stimuli.name} has its own split. Leave out --splits, or remove the split column.")
        if weights := options.get("weights"):
            label, request = with_weights(request, str(weights))
            model += f":{label}"
        study = FineTuning(store, model + settings.suffix, stimuli.name, pretrained)
        check_name(study.network_name(LIMITS["seeds"][1]))
        task = read_task(stimuli, settings)
        return cls(study, request, settings, task, find_splits(task, settings.splits))

    @classmethod
    def recorded(cls, study: FineTuning, record: dict[str, Any] | None = None) -> Design:
        """That of a study in the store, from its set as it is now."""
        record = record or study.record()
        chosen = json.loads(record["settings"])
        settings = Settings(**{option.name: chosen[option.name] for option in fields(Settings)})
        request = Request(record["architecture"], chosen["weights"], chosen["weights_digest"])
        (stimuli,) = open_sets(study.store, study.store.set(study.stimuli).source, study.stimuli)
        task = read_task(stimuli, settings)
        design = cls(study, request, settings, task, find_splits(task, settings.splits))
        design.check_unchanged()
        return design

    @cached_property
    def fingerprint(self) -> str:
        weights = self.request.content or self.request.weights
        return fingerprint(self.request.source, weights, asdict(self.settings), self.task.fingerprint)

    def check_unchanged(self) -> None:
        earlier = [row["fingerprint"] for row in self.study.rows("finetune_studies")]
        if not earlier and self.study.seeds():  # the rows are lost, and the pictures were tagged with the same digest
            with suppress(DamagedDataError):
                earlier.append(self.study.files.array(None, "pictures").array.identity)
            earlier += filter(None, (self.study.files.history(seed).get("fingerprint") for seed in self.study.seeds()))
        if any(digest != self.fingerprint for digest in earlier):
            raise ActstoreError(
                f"This store's {self.study} was run with other images, labels, masks or weights, and its seeds "
                "cannot be mixed with new ones. Give the set another name with --name."
            )

    @property
    def stage(self) -> str:
        return ARCHITECTURES[self.request.source].stage

    @property
    def reference(self) -> str | None:
        """A paper's set, if the network is shown that set as the paper showed it."""
        as_published = replace(self.settings, size=224, invert=False, normalise=False) == self.settings
        images = fingerprint(sorted(stimulus.digest for stimulus in self.task.stimuli.stimuli))
        return next((it.sets[images] for it in published_trainings() if as_published and images in it.sets), None)

    @property
    def published(self) -> PublishedTraining | None:
        """What an installed study's paper found for these classes."""
        classes = sorted(label.lower() for label in self.task.classes)
        return next((it for it in published_trainings() if sorted(it.classes) == classes), None)

    @property
    def row(self) -> dict[str, object]:
        """For `finetune_studies`."""
        weights = {"weights": self.request.weights, "weights_digest": self.request.content}
        return {
            "architecture": self.request.source,
            "reference": self.reference,
            "gradcam_layer": self.stage,
            "settings": json.dumps(asdict(self.settings) | weights | {"classes": self.task.classes}),
            "fingerprint": self.fingerprint,
        }

    def split_of(self, seed: int) -> Split:
        return self.splits[seed % len(self.splits)]

    def validation_of(self, seed: int) -> list[Example]:
        return [self.task.examples[position] for position in self.split_of(seed).validation]

    def keep_pictures(self) -> None:
        """So that maps can be shown without the image files. Half precision holds 0 to 255 exactly."""
        shape, examples = (3, self.settings.size, self.settings.size), self.task.examples
        files, remedy = [example.file for example in examples], self.study.gradcam_command(self.stage)
        form = {"identity": self.fingerprint, "shape": shape, "dtype": "float16"}
        pictures = self.study.files.new_array(None, "pictures", files, remedy, **form)
        if not pictures.is_intact():
            pictures.write((example.picture.pixels for example in examples), ("channel", "y", "x"))

    def keep_maps(self, seed: int, layer: str, maps: np.ndarray) -> None:
        files, remedy = [example.file for example in self.validation_of(seed)], self.study.gradcam_command(layer)
        form = {"identity": f"{self.fingerprint} {seed}", "shape": maps.shape[1:], "dtype": "float32"}
        self.study.files.new_array(seed, layer, files, remedy, **form).write(maps, ("y", "x"))
