"""A set's images as a model saw them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from PIL import Image

from actstore.errors import ActstoreError
from actstore.models.preprocess import Preprocessing
from actstore.models.transforms import own_transform
from actstore.stimuli.builtin import open_set
from actstore.stimuli.sets import Stimulus
from actstore.store.activations import Activations
from actstore.store.pictures import read_picture


def pictures(found: Activations, files: Sequence[str]) -> Iterator[Image.Image]:
    """From the stored `input` layer, or else the kept pictures, or else the image files if they are still the same."""
    preprocessing = Preprocessing(**found.model.preprocessing)
    if preprocessing.fit == "model" and preprocessing.transform:
        preprocessing = replace(preprocessing, function=own_transform(preprocessing.transform))
    if "input" in found.extraction.stored and found.extraction.state(found.stimuli) == "whole":
        yield from (preprocessing.undo(found.read("input", [file])[0]) for file in files)
        return
    at_source = cache(lambda: _at_source(found))
    for file in files:
        if picture := read_picture(found, file):
            yield picture
        elif stimulus := at_source().get(found.stimuli.images[file]):
            yield preprocessing.picture(stimulus)
        else:
            raise ActstoreError(f"{file} is no longer in {found.stimuli.source}, and {found} has no input layer.")


def _at_source(found: Activations) -> dict[str, Stimulus]:
    with suppress(ActstoreError):
        return {stimulus.digest: stimulus for stimulus in open_set(found.stimuli.source).stimuli}
    return {}
