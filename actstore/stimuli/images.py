"""Image files, read as upright 8-bit pictures.

Pillow and NumPy are imported where they are used, so that listing a set needs neither.
"""

from __future__ import annotations

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from actstore.errors import ActstoreError
from actstore.stimuli.sets import MID_GREY, Colour

if TYPE_CHECKING:
    import numpy as np
    from PIL import Image

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".bmp", ".tif", ".tiff", ".webp", ".gif"}
    | {".pbm", ".pgm", ".ppm", ".pnm"}
)
KINDS = "PNG, JPEG, BMP, TIFF, WebP, GIF or PGM/PPM"
MAX_PIXELS = 80_000_000

# Pillow tries these in turn, and loads all its other plug-ins on reaching TIFF.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_JPEG_END = b"\xff\xd9"
_TIFF_SUBFILE, _TIFF_BITS, _TIFF_PHOTOMETRIC, _ORIENTATION = 254, 258, 262, 274
_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB = 0, 1, 2
_ROUNDING_ERROR = 1e-3
_DIMMEST_PEAK = 16


@dataclass(frozen=True)
class ImageFile:
    """An image on disk. `digest` is the SHA-256 of the file's bytes."""

    name: str
    path: Path
    digest: str

    def check(self) -> None:
        with _opened(self.path) as image:
            if not _is_evidently_whole(image, self.path):
                _decode(image, self.path)

    def load(self, background: Colour = MID_GREY) -> Image.Image:
        with _blaming(self.path):
            content = self.path.read_bytes()
        require_unchanged(self.path, hashlib.sha256(content).hexdigest(), self.digest)
        with _opened(self.path, content) as image:
            return composite(_decode(image, self.path), background)


def read_picture(path: str | Path) -> Image.Image:
    """The upright 8-bit picture in a file: RGBA if the file has transparency, else RGB."""
    with _opened(Path(path)) as image:
        return _decode(image, Path(path))


def composite(picture: Image.Image, background: Colour) -> Image.Image:
    """An RGB or RGBA picture as RGB: alpha * colour + (1 - alpha) * background."""
    from PIL import Image

    if picture.mode == "RGB":
        return picture
    canvas = Image.new("RGB", picture.size, background)
    canvas.paste(picture, mask=picture)
    return canvas


def white_level(dtype: np.dtype, low: float, high: float, source: object) -> int:
    """The value that stands for white, among values of `dtype` that run from `low` to `high`."""
    if not (low > -float("inf") and high < float("inf")):
        raise ActstoreError(f"{source} holds NaN or infinite values. Replace them with a grey level.")
    if dtype.kind == "b" or (dtype.kind == "f" and -_ROUNDING_ERROR <= low <= high <= 1 + _ROUNDING_ERROR):
        return 1
    white, dimmest = (65535, 256) if (dtype.kind, dtype.itemsize) == ("u", 2) else (255, _DIMMEST_PEAK)
    if low < -_ROUNDING_ERROR or high > white + _ROUNDING_ERROR or 0 < high < dimmest:
        raise ActstoreError(
            f"{source} holds {dtype.name} values from {low:g} to {high:g}, so it is unclear which is black "
            "and which is white. Scale them to floats from 0 to 1."
        )
    return white


def to_8_bits(values: np.ndarray, white: int) -> np.ndarray:
    """Values from 0 to `white` as uint8. Deep integers keep their top 8 bits, as in Pillow's 16-bit RGB."""
    import numpy as np

    if white > 255:
        values = values >> (white.bit_length() - 8)
    elif values.dtype.kind in "fb":
        values = np.rint(np.multiply(values, 255 / white, dtype=np.float64))
    return values.astype(np.uint8, order="C")


def require_within_limit(width: int, height: int, source: object) -> None:
    if width * height > MAX_PIXELS:
        raise _too_large(f"{source} ({width} x {height})")


def require_unchanged(path: Path, found: str, expected: str) -> None:
    if found != expected:
        raise ActstoreError(f"{path} changed while it was in use. Run the command again.")


def _too_large(source: object) -> ActstoreError:
    return ActstoreError(f"{source} is over the limit of {MAX_PIXELS:,} pixels. Save a smaller copy.")


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Turn the many things that Pillow raises for a bad file into an error that names it."""
    from PIL import Image, UnidentifiedImageError

    try:
        yield
    except (ActstoreError, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_large(path) from None
    except UnidentifiedImageError:
        raise ActstoreError(f"{path} is damaged, or is not a {KINDS} image. Replace or remove it.") from None
    except Exception as error:
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
            raise ActstoreError(f"Cannot read {path}: {error.strerror}.") from None
        raise ActstoreError(f"{path} is damaged ({error}). Replace or remove it.") from error


@contextmanager
def _opened(path: Path, content: bytes | None = None) -> Iterator[Image.Image]:
    """An image whose header is read and acceptable, from `content` if the file has been read already."""
    from PIL import Image

    with _blaming(path), path.open("rb") if content is None else io.BytesIO(content) as file:
        is_tiff = file.read(2) in (b"II", b"MM")
        image = (is_tiff and _float_tiff(file, path)) or Image.open(file, formats=_FORMATS)
        require_within_limit(*image.size, path)
        if _has_other_pictures(image):
            raise _several_pictures(path)
        yield image


def _float_tiff(file: BinaryIO, path: Path) -> Image.Image | None:
    """The picture in a TIFF of floats that Pillow does not read: in colour, or of 16 or 64 bits. None for any other."""
    import numpy as np
    import tifffile
    from PIL import Image

    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        if page.dtype is None or page.dtype.kind != "f" or (page.samplesperpixel, page.bitspersample) == (1, 32):
            return None
        require_within_limit(page.imagewidth, page.imagelength, path)
        if page.is_reduced or page.axes.strip("S") != "YX" or not all(it.aspage().is_reduced for it in tiff.pages[1:]):
            raise _several_pictures(path)
        if page.photometric not in (_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB) or page.samplesperpixel > 4:
            raise ActstoreError(f"{path} holds floats that are neither grey nor RGB. Save it as one of those.")
        values = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
        levels = to_8_bits(values, white_level(values.dtype, values.min().item(), values.max().item(), path))
        picture = Image.fromarray(255 - levels if page.photometric == _MIN_IS_WHITE else levels)
        picture.getexif()[_ORIENTATION] = int(page.tags.valueof(_ORIENTATION, 1))
        return picture


def _several_pictures(path: Path) -> ActstoreError:
    return ActstoreError(f"{path} holds several frames or pages. Save each as an image of its own.")


def _has_other_pictures(image: Image.Image) -> bool:
    """Whether later frames are more than a phone's depth or gain maps, or a TIFF's reduced copies."""
    from PIL import ImageSequence

    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    if image.format != "TIFF":
        return True
    reduced = [page.getexif().get(_TIFF_SUBFILE, 0) & 1 for page in ImageSequence.Iterator(image)]
    image.seek(0)
    return bool(reduced[0]) or not all(reduced[1:])


def _is_deep(image: Image.Image) -> bool:
    """Whether Pillow's own conversion would clip the image's values."""
    return image.mode.startswith(("I", "F"))


def _is_evidently_whole(image: Image.Image, path: Path) -> bool:
    """True if a PNG's checksums or a JPEG's end marker vouch for it; False if only decoding can tell."""
    if image.format == "PNG" and not _is_deep(image):
        image.verify()
        return True
    if image.format in ("JPEG", "MPO"):
        with path.open("rb") as file:
            file.seek(-len(_JPEG_END), io.SEEK_END)
            return file.read() == _JPEG_END
    return False


def _decode(image: Image.Image, path: Path) -> Image.Image:
    from PIL import ImageOps

    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    if _is_deep(image):
        image = _shallow(image, path)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _shallow(image: Image.Image, path: Path) -> Image.Image:
    """A greyscale image of more than 8 bits in mode L, or LA if one of its levels is transparent."""
    import numpy as np
    from PIL import Image

    tags = getattr(image, "tag_v2", {})
    values = np.asarray(image)
    if image.format == "PPM" and image.mode == "I":  # Pillow has stretched it to 16 bits.
        values = values.astype(np.uint16)
    if tags.get(_TIFF_BITS) == (12,):
        white = 4095
    else:
        white = white_level(values.dtype, values.min().item(), values.max().item(), path)
    grey = to_8_bits(values, white)
    picture = Image.fromarray(255 - grey if tags.get(_TIFF_PHOTOMETRIC) == _MIN_IS_WHITE else grey)
    if "transparency" in image.info:
        picture.putalpha(Image.fromarray(values != image.info["transparency"]))
    return picture
