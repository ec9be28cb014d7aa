"""The protocol's fixed numbers, the six architectures, and what may be chosen."""

from __future__ import annotations

from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple, TypedDict

from actstore.errors import ActstoreError, unknown
from actstore.models.preprocess import IMAGENET_MEAN, IMAGENET_STD, Preprocessing

BATCH = 16
VALIDATION_ROUNDS = 2
SMALLEST_ZOOM = 0.9
AUXILIARY_WEIGHT = 0.3
FOLDS = 5

# The layer that feeds the fully connected part, in all six architectures.
FEATURES = "avgpool"


class Architecture(NamedTuple):
    """The paths of the last convolutional stage and the fully connected part, and the dropout just before that."""

    stage: str
    head: str
    dropout: float = 0.0


ARCHITECTURES = {
    "alexnet": Architecture("features.11", "classifier"),
    "vgg11": Architecture("features.19", "classifier"),
    "vgg16": Architecture("features.29", "classifier"),
    "resnet18": Architecture("layer4", "fc"),
    "resnet50": Architecture("layer4", "fc"),
    "googlenet": Architecture("inception5b", "fc", dropout=0.2),
}

LIMITS = {"seeds": (1, 1000), "epochs": (1, 10_000), "views": (1, 1000), "splits": (1, 1000), "size": (64, 1024)}


class StudyOptions(TypedDict, total=False):
    """What may be said of a study beside its model and set. docs/fine-tuning.md explains each."""

    weights: str | Path | None
    epochs: int | None
    views: int | None
    splits: int | None
    size: int | None
    invert: bool
    normalise: bool


def check_limit(option: str, value: int) -> None:
    least, most = LIMITS[option]
    if not (isinstance(value, int) and least <= value <= most):
        raise ActstoreError(f"--{option} must be a whole number from {least} to {most:,}.")


@dataclass(frozen=True)
class Settings:
    """All that shapes a seed's result, beside the architecture, the weights and the set."""

    epochs: int = 100
    views: int = 32
    splits: int = FOLDS
    size: int = 224
    invert: bool = False
    normalise: bool = False

    def __post_init__(self) -> None:
        for option in ("epochs", "views", "splits", "size"):
            check_limit(option, getattr(self, option))

    @classmethod
    def of(cls, options: StudyOptions) -> Settings:
        if strange := options.keys() - StudyOptions.__optional_keys__:
            raise unknown("option", strange.pop(), sorted(StudyOptions.__optional_keys__))
        chosen: dict = {name: value for name, value in options.items() if name != "weights" and value is not None}
        return cls(**chosen)

    @property
    def suffix(self) -> str:
        """What is added to the model's name, so that variants stand side by side: ':epochs=10:invert'."""
        changed = {it.name: value for it in fields(self) if (value := getattr(self, it.name)) != it.default}
        return "".join(f":{name}" if value is True else f":{name}={value}" for name, value in changed.items())

    @property
    def preprocessing(self) -> Preprocessing:
        """Transparency shows as what will be black."""
        return Preprocessing(self.size, "pad", [255 * self.invert] * 3, IMAGENET_MEAN, IMAGENET_STD, "rgb")
