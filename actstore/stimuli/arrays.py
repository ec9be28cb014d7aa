"""Images kept as arrays: MATLAB files and NumPy stacks."""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from actstore.errors import ActstoreError, listing
from actstore.stimuli.images import composite, require_unchanged, require_within_limit, to_8_bits, white_level
from actstore.stimuli.sets import MID_GREY, Colour, Stimulus

# Axis orders: N counts images, H and W are height and width, C is channels.
_COLOUR_STACKS = ("NHWC", "NCHW", "HWCN")
_NUMPY_LAYOUTS = ("NHW", "HWC", *_COLOUR_STACKS)
_MATLAB_LAYOUTS = ("HWN", "HWC", *_COLOUR_STACKS)
_CHANNELS = (1, 3, 4)
_REAL_KINDS = "buif"


@dataclass(frozen=True)
class MatlabImage:
    """One image of a MATLAB file, held as H x W x C bytes because such a file can only be read whole."""

    name: str
    digest: str
    pixels: np.ndarray = field(repr=False, compare=False)

    def check(self) -> None:
        """Nothing can fail: the file has been read."""

    def load(self, background: Colour = MID_GREY) -> Image.Image:
        return _picture(self.pixels, background)


@dataclass(frozen=True)
class StackImage:
    """One image of a .npy file, which is mapped into memory only while the image is read."""

    name: str
    digest: str
    path: Path
    index: int
    white: int

    def check(self) -> None:
        """Nothing can fail: every value was examined when the set was read."""

    def load(self, background: Colour = MID_GREY) -> Image.Image:
        stack = _mapped(self.path)
        values = stack[min(self.index, len(stack) - 1)]  # The digest tells if the file has shrunk.
        require_unchanged(self.path, _digest(values, self.white), self.digest)
        return _picture(to_8_bits(values, self.white), background)


def read_arrays(path: Path) -> Sequence[Stimulus]:
    """The images of a .npy or .mat file, named by their index in its own language: from 0, or from 1."""
    if path.suffix.lower() == ".npy":
        stack = _mapped(path)
        white = _white_levels(stack, path)[stack.dtype]
        return [StackImage(str(i), _digest(values, white), path, i, white) for i, values in enumerate(stack)]
    images = _matlab_images(path)
    whites = _white_levels(images.values(), path)
    pixels = {name: to_8_bits(values, whites[values.dtype]) for name, values in images.items()}
    return [MatlabImage(name, _digest(values, 255), values) for name, values in pixels.items()]


def _picture(pixels: np.ndarray, background: Colour) -> Image.Image:
    if pixels.shape[2] == 1:
        return Image.fromarray(pixels[:, :, 0]).convert("RGB")
    return composite(Image.fromarray(pixels), background)


def _digest(values: np.ndarray, white: int) -> str:
    digest = hashlib.sha256(f"{values.shape} {values.dtype.str} {white}".encode())
    digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()


def _white_levels(images: Iterable[np.ndarray], path: Path) -> dict[np.dtype, int]:
    """White for each number type in a file, judged from all its images, so that a dark one stays dark."""
    extremes: dict[np.dtype, list[float]] = defaultdict(list)
    for values in images:
        extremes[values.dtype] += [float(values.min()), float(values.max())]
    return {dtype: white_level(dtype, np.min(ends), np.max(ends), path) for dtype, ends in extremes.items()}


@contextmanager
def _reading(path: Path, advice: str) -> Iterator[None]:
    try:
        yield
    except (ActstoreError, MemoryError):
        raise
    except Exception as error:  # Damage surfaces as errors of many kinds.
        raise ActstoreError(f"Cannot read {path} ({error}). {advice}") from error


def _mapped(path: Path) -> np.ndarray:
    with _reading(path, "Save one array of numbers with numpy.save."):
        array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    return _as_stack(array, _NUMPY_LAYOUTS, str(path))


def _as_stack(array: np.ndarray, layouts: Sequence[str], source: str) -> np.ndarray:
    """A view of `array` as N x H x W x C."""
    if array.dtype.kind not in _REAL_KINDS or array.size == 0:
        raise ActstoreError(f"{source} is empty or does not hold real numbers, so it is not an image.")
    layout = _layout(array.shape, layouts, source)
    absent = [axis for axis in "NC" if axis not in layout]
    stack = np.expand_dims(array, tuple(range(array.ndim, 4)))
    stack = stack.transpose([[*layout, *absent].index(axis) for axis in "NHWC"])
    height, width = stack.shape[1:3]
    require_within_limit(width, height, source)
    return stack


def _layout(shape: tuple[int, ...], layouts: Sequence[str], source: str) -> str:
    """The one axis order that fits `shape`. A short axis is taken for channels rather than for a side."""
    sizes = {layout: dict(zip(layout, shape, strict=True)) for layout in layouts if len(layout) == len(shape)}
    fitting = [layout for layout, size in sizes.items() if size.get("C", 1) in _CHANNELS]
    fitting = [f for f in fitting if min(sizes[f]["H"], sizes[f]["W"]) > max(_CHANNELS)] or fitting
    if fitting == ["HWN", "HWC"]:  # MATLAB shows three planes as one colour image, and has no fourth channel.
        return "HWC" if shape[2] == 3 else "HWN"
    if len(fitting) == 1:
        size = sizes[fitting[0]]
        # 224 x 224 x 50 read as N x H x W is more likely a stack in the other language's order.
        if fitting[0] not in ("NHW", "HWN") or size["H"] == size["W"] or size["N"] != shape[1]:
            return fitting[0]
    raise ActstoreError(
        f"{source} has the shape {' x '.join(map(str, shape))}, which does not tell its images apart. "
        "Save a stack as N x H x W x C, with 1, 3 or 4 channels, or a cell array with one image a cell."
    )


def _matlab_images(path: Path) -> dict[str, np.ndarray]:
    """H x W x C arrays by name: '7' for stim{7} or stim(:, :, 7), and '2_3' for stim{2, 3}."""
    name, array = _image_variable(path)
    if array.dtype != object:
        stack = _as_stack(array, _MATLAB_LAYOUTS, f"{name} in {path}")
        return {str(number): values for number, values in enumerate(stack, start=1)}
    cells = np.atleast_1d(array.squeeze())
    images = {}
    for backwards in np.ndindex(cells.shape[::-1]):  # MATLAB's first index runs fastest.
        index = [str(i + 1) for i in backwards[::-1]]
        cell = np.asarray(cells[backwards[::-1]])
        source = f"{name}{{{','.join(index)}}} in {path}"
        images["_".join(index)] = _as_stack(cell, ("HW", "HWC"), source)[0]
    return images


def _image_variable(path: Path) -> tuple[str, np.ndarray]:
    from scipy.io import matlab

    with _reading(path, "Save it again from MATLAB with save(..., '-v7')."), path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            raise ActstoreError(f"{path} is a MATLAB v7.3 file. Save it again with save(..., '-v7').")
        # Without mat_dtype, logical and whole-numbered double arrays would arrive as uint8.
        variables = matlab.loadmat(file, mat_dtype=True)
    arrays = {name: value for name, value in variables.items() if isinstance(value, np.ndarray)}
    names = [name for name, array in arrays.items() if _holds_images(array)]
    if not names:
        raise ActstoreError(
            f"{path} holds no cell array or stack of images (its variables: {listing(arrays) or 'none'}). "
            "Save the images as a cell array with one image a cell."
        )
    if len(names) > 1:
        raise ActstoreError(
            f"{path} holds images in several variables: {listing(names)}. "
            f"Save one alone: save('set.mat', '{names[0]}', '-v7')."
        )
    return names[0], arrays[names[0]]


def _holds_images(array: np.ndarray, fewest_axes: int = 3) -> bool:
    if array.dtype == object:
        return any(_holds_images(cell, 2) for cell in array.flat if isinstance(cell, np.ndarray))
    is_vector = math.prod(array.shape) <= max(array.shape, default=1)
    return array.dtype.kind in _REAL_KINDS and array.ndim >= fewest_axes and not is_vector
