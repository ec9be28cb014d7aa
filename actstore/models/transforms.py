"""Transforms that stand in for our own preprocessing: a model's evaluation transform, or the user's."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from actstore.errors import ActstoreError
from actstore.store.records import Json

# From an RGB picture to another picture, or to (channels, height, width) numbers.
Transform = Callable[[Image.Image], Any]

# Widths and heights that a transform may treat differently: small and large, tall and wide, odd and even.
PROBE_SIZES = [(32, 32), (224, 224), (97, 160), (333, 200), (640, 481)]
REPEATS = 4


def apply_transform(transform: Transform, picture: Image.Image, name: str) -> Image.Image | np.ndarray:
    try:
        result = transform(picture)
        if isinstance(result, Image.Image):
            return result
        values = np.asarray(result["pixel_values"][0] if isinstance(result, Mapping) else result, np.float32)
    except Exception as error:  # the user's own code may raise anything
        raise ActstoreError(f"The transform fails on {name}: {error}") from error
    if values.ndim != 3 or len(values) not in (1, 3):
        raise ActstoreError(
            f"The transform gives the shape {values.shape} for {name}. It must give a Pillow image, "
            "or a tensor of (channels, height, width) with one channel or three."
        )
    return values


def describe_transform(transform: Transform) -> tuple[list[int], Json]:
    """The height and width that a user's transform gives, and its record.

    Code has no digest to trust, so the record's `digest` is that of what it makes of some test pictures. A transform
    that gives numbers, and not a picture, has `values` too.
    """
    rng = np.random.default_rng(0)
    pictures = [Image.fromarray(rng.integers(0, 256, (height, width, 3), np.uint8)) for width, height in PROBE_SIZES]
    pictures += [pictures[0].point(lambda level: level // 16), pictures[2].convert("L").convert("RGB")]

    def digest() -> str:
        results = (apply_transform(transform, picture.copy(), "a test picture") for picture in pictures)
        return hashlib.sha256(b"".join(np.asarray(result).tobytes() for result in results)).hexdigest()[:32]

    digests = {digest() for _ in range(REPEATS)}
    if len(digests) > 1:
        raise ActstoreError("The transform is random: it gives one picture different values. Leave out augmentation.")
    result = apply_transform(transform, pictures[1], "a test picture")
    if isinstance(result, Image.Image):
        return [result.height, result.width], {"digest": digests.pop()}
    return list(result.shape[1:]), {"digest": digests.pop(), "values": measure_values(transform, PROBE_SIZES[1])}


def measure_values(transform: Transform, size: tuple[int, int]) -> Json | None:
    """The `channels`, `mean` and `std` that do to colours what the transform does; None if there are none."""

    def centre(colour: tuple[int, ...]) -> np.ndarray:
        values = np.asarray(apply_transform(transform, Image.new("RGB", size, colour), "a plain picture"), np.float64)
        return values[:, values.shape[1] // 2, values.shape[2] // 2]

    black, white = centre((0, 0, 0)), centre((255, 255, 255))
    if not (white > black).all():
        return None
    std, mean = 1 / (white - black), -black / (white - black)
    colour = (102, 102, 102) if len(black) == 1 else (51, 102, 204)
    for channels, order in {"grey": [0]}.items() if len(black) == 1 else {"rgb": [0, 1, 2], "bgr": [2, 1, 0]}.items():
        if np.allclose((centre(colour) * std + mean)[order] * 255, colour, atol=0.01):
            # Adding 0 turns -0.0 into 0.0.
            tidy = {"mean": mean[order], "std": std[order]}
            return {"channels": channels} | {key: [float(f"{v:.6g}") + 0 for v in it] for key, it in tidy.items()}
    return None


def own_transform(record: Json) -> Transform:
    """A model's evaluation transform, as its library applies it. The library is loaded on first use."""
    text = json.dumps(record)
    return lambda picture: _built(text)(picture)


@cache
def _built(text: str) -> Transform:
    """Those of torchvision and timm end with a picture, so that --mean, --std and --channels still apply."""
    settings = json.loads(text)
    library = settings.pop("library")
    if library == "transformers":
        import transformers

        processor = getattr(transformers, settings["processor"]["image_processor_type"]).from_dict(
            settings["processor"]
        )
        return lambda picture: processor(picture.convert(settings["mode"]))
    from torchvision import transforms

    if library == "torchvision":
        resize = transforms.Resize(settings["resize"], transforms.InterpolationMode(settings["interpolation"]))
        return transforms.Compose([resize, transforms.CenterCrop(settings["crop"])])
    from timm.data import create_transform

    steps = create_transform(**settings | {"input_size": tuple(settings["input_size"])}).transforms
    return transforms.Compose([it for it in steps if not isinstance(it, transforms.ToTensor | transforms.Normalize)])
