"""A study with all that goes into it, checked against what the store holds under its name."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property

import numpy as np

from actstore.errors import ActstoreError, unknown
from actstore.finetune.published import reference
from actstore.finetune.settings import ARCHITECTURES, LIMITS, Settings, StudyOptions
from actstore.finetune.splits import Split, find_splits
from actstore.finetune.study import Study
from actstore.finetune.task import Example, Task, read_task
from actstore.identity import fingerprint
from actstore.models.naming import with_weights
from actstore.models.request import Request
from actstore.names import open_sets
from actstore.stimuli.sets import StimulusSet
from actstore.store.arrays import RowArray
from actstore.store.files import file_name
from actstore.store.kept import Kept
from actstore.store.root import Store


@dataclass(frozen=True)
class Design:
    """`request` names the architecture and its starting weights."""

    study: Study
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
        study = Study(store, model + settings.suffix, stimuli.name, pretrained)
        file_name(study.network_name(LIMITS["seeds"][1]))
        task = read_task(stimuli, settings)
        return cls(study, request, settings, task, find_splits(task, settings.splits))

    @classmethod
    def recorded(cls, study: Study) -> Design:
        """That of a study in the store, from its set as it is now."""
        record = study.record()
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
        if any(row["fingerprint"] != self.fingerprint for row in self.study.rows("finetune_studies")):
            raise ActstoreError(
                f"This store's {self.study} was run with other images, labels, masks or weights, and its seeds "
                "cannot be mixed with new ones. Give the set another name with --name."
            )

    @property
    def stage(self) -> str:
        return ARCHITECTURES[self.request.source].stage

    @property
    def reference(self) -> str | None:
        """The paper's set, if the network is shown that set as the paper showed it."""
        as_published = replace(self.settings, size=224, invert=False, normalise=False) == self.settings
        return reference(self.task.stimuli) if as_published else None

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
        array = RowArray(self.study.pictures_folder, self.fingerprint, "pictures", shape, "float16")
        kept = Kept(array, [example.file for example in examples], self.study.gradcam_command(self.stage))
        if not kept.is_intact():
            kept.write(example.picture.pixels for example in examples)

    def keep_maps(self, seed: int, layer: str, maps: np.ndarray) -> None:
        array = RowArray(
            self.study.maps_folder(seed, layer), f"{self.fingerprint} {seed}", layer, maps.shape[1:], "float32"
        )
        Kept(array, [example.file for example in self.validation_of(seed)], self.study.gradcam_command(layer)).write(
            maps
        )
