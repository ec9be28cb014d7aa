"""From a picture to the numbers that a network takes, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageOps

from actstore.errors import ActstoreError
from actstore.models.description import Input
from actstore.models.request import Request
from actstore.models.transforms import Transform, apply_transform, own_transform
from actstore.stimuli.sets import MID_GREY, Colour, Stimulus
from actstore.store.records import Json

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
# Pillow widens this filter when it shrinks, so it does not alias; unlike bicubic it does not ring at edges.
FILTER = Image.Resampling.BILINEAR

# `map`, or its like on several threads.
Spread = Callable[..., Iterator[Any]]


def border_colour(picture: Image.Image) -> Colour:
    """The median of the outermost pixels."""
    width, height = picture.size
    edges = [
        (0, 0, width, 1),
        (0, height - 1, width, height),
        (0, 0, 1, height),
        (width - 1, 0, width, height),
    ]
    pixels = np.concatenate([np.asarray(picture.crop(edge)).reshape(-1, 3) for edge in edges])
    red, green, blue = np.median(pixels, axis=0).round().astype(int).tolist()
    return red, green, blue


def _pad(picture: Image.Image, frame: tuple[int, int]) -> Image.Image:
    room, longest = min(zip(frame, picture.size, strict=True), key=lambda sides: sides[0] / sides[1])
    width, height = (max(1, round(side * room / longest)) for side in picture.size)
    padded = Image.new("RGB", frame, border_colour(picture))
    padded.paste(picture.resize((width, height), FILTER), ((frame[0] - width) // 2, (frame[1] - height) // 2))
    return padded


FITS = {
    "pad": _pad,
    "stretch": lambda picture, frame: picture.resize(frame, FILTER),
    "crop": lambda picture, frame: ImageOps.fit(picture, frame, FILTER),
}


def colour(name: str | None) -> list[int]:
    try:
        return list(ImageColor.getrgb(name)[:3] if name else MID_GREY)
    except ValueError:
        raise ActstoreError(f"{name!r} is not a colour. Write --background like white or '#808080'.") from None


@dataclass(frozen=True)
class Preprocessing:
    """`size` is a side, or a height and a width. `mean` and `std` are in red, green, blue order, for 0 to 1.

    With the fit `model` or `transform`, the work is done by `function`, of which `transform` is the record.
    """

    size: int | Sequence[int]
    fit: str
    background: Sequence[int]
    mean: Sequence[float]
    std: Sequence[float]
    channels: str
    transform: Json | None = None
    function: Transform | None = field(default=None, compare=False)

    @classmethod
    def of(cls, asked: Request, own: Input) -> Preprocessing:
        """The model's own settings, except where the user has chosen others."""
        transform, function = asked.transform, asked.function
        if asked.fit == "model":
            if not own.transform:
                raise ActstoreError("This model has no transform for --fit model. In Python, pass yours as transform=.")
            transform, function = own.transform, own_transform(own.transform)
        size = own.height if own.height == own.width else [own.height, own.width]
        fit = "transform" if asked.transform else asked.fit or "pad"
        values = _handling_of_values(asked, own, transform or {})
        return cls(size, fit, colour(asked.background), **values, transform=transform, function=function)

    def to_json(self) -> Json:
        settings = {it.name: getattr(self, it.name) for it in fields(self) if it.name != "function"}
        return {name: value for name, value in settings.items() if value is not None}

    @property
    def shape(self) -> tuple[int, int, int]:
        height, width = (self.size, self.size) if isinstance(self.size, int) else self.size
        return 1 if self.channels == "grey" else 3, height, width

    def picture(self, stimulus: Stimulus) -> Image.Image:
        """What the network is shown, in RGB."""
        shown = self._shown(stimulus)
        return shown.convert("RGB") if isinstance(shown, Image.Image) else self.undo(shown)

    def batch(self, stimuli: Sequence[Stimulus], spread: Spread = map) -> np.ndarray:
        """float32, (images, channels, height, width)."""
        values = np.empty((len(stimuli), *self.shape), np.float32)
        list(spread(self.fill, stimuli, values))
        return values

    def fill(self, stimulus: Stimulus, out: np.ndarray) -> None:
        shown = self._shown(stimulus)
        if isinstance(shown, Image.Image):
            image = self._as_rgb(out)
            np.divide(np.atleast_3d(np.asarray(shown)).transpose(2, 0, 1), np.float32(255), out=image)
            image -= _by_channel(self.mean)
            image /= _by_channel(self.std)
        else:
            out[:] = shown

    def undo(self, values: np.ndarray) -> Image.Image:
        """The picture that one image's `input` layer was made from."""
        levels = (self._as_rgb(values) * _by_channel(self.std) + _by_channel(self.mean)) * 255
        pixels = np.broadcast_to(levels.round().clip(0, 255).astype(np.uint8), (3, *levels.shape[1:]))
        return Image.fromarray(pixels.transpose(1, 2, 0))

    def _shown(self, stimulus: Stimulus) -> Image.Image | np.ndarray:
        """A picture of the right size and mode, or the numbers from a transform that handles values too."""
        red, green, blue = self.background
        picture, (_, height, width) = stimulus.load((red, green, blue)), self.shape
        if self.fit in FITS:
            shown = picture if picture.size == (width, height) else FITS[self.fit](picture, (width, height))
        elif self.function is None:
            raise ActstoreError("This model was extracted with a transform. Pass the same transform= again.")
        else:
            shown = apply_transform(self.function, picture, stimulus.name)
        if isinstance(shown, Image.Image) and shown.mode != (mode := "L" if self.channels == "grey" else "RGB"):
            shown = shown.convert(mode)
        found = shown.shape if isinstance(shown, np.ndarray) else (self.shape[0], *shown.size[::-1])
        if found != self.shape:
            raise ActstoreError(
                f"The transform makes {stimulus.name} {' x '.join(map(str, found))}, and the model takes "
                f"{' x '.join(map(str, self.shape))}. Every image must come out at one size."
            )
        return shown

    def _as_rgb(self, values: np.ndarray) -> np.ndarray:
        return values[::-1] if self.channels == "bgr" else values


def _handling_of_values(asked: Request, own: Input, transform: Json) -> Json:
    """`channels`, `mean` and `std`."""
    chosen = {name: value for name in ("channels", "mean", "std") if (value := getattr(asked, name))}
    if "values" in transform:
        if chosen:
            raise ActstoreError(f"This transform handles the values itself. Leave out --{next(iter(chosen))}.")
        # These only turn the input back into a picture, and the last only roughly.
        rough = {"channels": own.channels, "mean": [0.5] * own.shape[0], "std": [0.25] * own.shape[0]}
        measured = transform["values"]
        return measured if measured and len(measured["mean"]) == own.shape[0] else rough
    if own.channels == "grey":
        if "channels" in chosen or any(len(set(numbers)) > 1 for numbers in chosen.values()):
            raise ActstoreError("This model takes one channel. Give --mean and --std one number, and no --channels.")
        chosen = {name: numbers[:1] for name, numbers in chosen.items()}
    values = {"channels": own.channels, "mean": own.mean, "std": own.std} | chosen
    if not (values["mean"] and values["std"]):
        advice = ", or --fit model to use its processor as it is" if own.transform else ""
        raise ActstoreError(f"It is not known how {asked.source} scales each channel. Give --mean and --std{advice}.")
    return values


def _by_channel(values: Sequence[float]) -> np.ndarray:
    return np.array(values, np.float32)[:, None, None]
