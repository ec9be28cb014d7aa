"""A set's images as a model saw them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from PIL import Image

from actstore.errors import ActstoreError
from actstore.models.preprocess import Preprocessing
from actstore.models.transforms import own_transform
from actstore.stimuli.builtin import open_set
from actstore.store.activations import Activations


def pictures(found: Activations, files: Sequence[str]) -> Iterator[Image.Image]:
    """From the stored `input` layer, or failing that from the image files if they are still the same."""
    preprocessing = Preprocessing(**found.model.preprocessing)
    if preprocessing.fit == "model" and preprocessing.transform:
        preprocessing = replace(preprocessing, function=own_transform(preprocessing.transform))
    if "input" in found.extraction.stored and found.extraction.state(found.stimuli) == "whole":
        yield from (preprocessing.undo(found.read("input", [file])[0]) for file in files)
        return
    at_source = {}
    with suppress(ActstoreError):
        at_source = {stimulus.digest: stimulus for stimulus in open_set(found.stimuli.source).stimuli}
    for file in files:
        if found.stimuli.images[file] not in at_source:
            raise ActstoreError(f"{file} is no longer in {found.stimuli.source}, and {found} has no input layer.")
        yield preprocessing.picture(at_source[found.stimuli.images[file]])
