"""The files of an extraction's Gram matrices: a whole one for each layer, or the entries for a list of pairs.

Their tags name the model and the images' digests, so one that is stale or damaged reads as absent.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from actstore.errors import DamagedDataError
from actstore.identity import fingerprint
from actstore.store.activations import Activations
from actstore.store.arrays import RowArray
from actstore.store.files import delete
from actstore.store.labelled import LabelledArray

REMEDY = "actstore repair"


def _folder(found: Activations, *names: str) -> Path:
    return found.store.folder("gram", found.model.name, found.stimuli.name, *names)


def _whole(found: Activations, layer: str, images: Sequence[str], length: int) -> LabelledArray:
    identity = fingerprint(found.model.identity, images, length)
    array = RowArray(_folder(found, "whole", layer), identity, layer, (length,), "float64")
    return LabelledArray(array, [layer], REMEDY, {"images": images})


def _stored_whole(found: Activations, layer: str) -> LabelledArray | None:
    with suppress(DamagedDataError, KeyError, IndexError):
        record = LabelledArray.at(_folder(found, "whole", layer))
        stored = _whole(found, layer, record.about["images"], record.array.shape[0])
        if set(found.stimuli.images.values()) <= set(stored.about["images"]) and stored.has_all_rows():
            return stored
    return None


def has_whole(found: Activations, layer: str) -> bool:
    return _stored_whole(found, layer) is not None


def read_whole(found: Activations, layer: str) -> tuple[list[str], np.ndarray] | None:
    """The digests of its images, and its numbers; if it covers the set's images."""
    if stored := _stored_whole(found, layer):
        with suppress(DamagedDataError):
            return stored.about["images"], stored.array.read(stored.rows)[0]
    return None


def write_whole(found: Activations, layer: str, images: Sequence[str], numbers: np.ndarray) -> None:
    with found.store.lock("gram", found.model.name, found.stimuli.name):
        _whole(found, layer, images, len(numbers)).write([numbers])


def _listed(found: Activations, pairs: str, layers: Sequence[str], shape: tuple[int, ...]) -> LabelledArray:
    array = RowArray(_folder(found, "pairs"), fingerprint(found.model.identity, pairs, layers), "", shape, "float64")
    return LabelledArray(array, ["pairs"], REMEDY, {"layers": layers})


def read_pairs(found: Activations, pairs: str) -> dict[str, np.ndarray]:
    """By layer, the numbers that are kept for the list of pairs with this digest."""
    with suppress(DamagedDataError, KeyError):
        record = LabelledArray.at(_folder(found, "pairs"))
        stored = _listed(found, pairs, record.about["layers"], record.array.shape)
        if stored.has_all_rows():
            return dict(zip(stored.about["layers"], stored.array.read(stored.rows)[0], strict=True))
    return {}


def write_pairs(found: Activations, pairs: str, numbers: Mapping[str, np.ndarray]) -> None:
    values = np.stack(list(numbers.values()))
    with found.store.lock("gram", found.model.name, found.stimuli.name):
        _listed(found, pairs, list(numbers), values.shape).write([values])


def forget_pairs(found: Activations) -> None:
    with found.store.lock("gram", found.model.name, found.stimuli.name):
        delete(_folder(found, "pairs"))


def folders(found: Activations, required: Sequence[str] = ()) -> list[Path]:
    """Those that are there, and those of the `required` layers."""
    layers = {*found.store.subfolders("gram", found.model.name, found.stimuli.name, "whole"), *required}
    return [*filter(Path.exists, [_folder(found, "pairs")]), *(_folder(found, "whole", it) for it in sorted(layers))]
