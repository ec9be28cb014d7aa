import hashlib
import pickle
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile

from actstore.errors import ActstoreError
from actstore.stimuli import images
from actstore.stimuli.images import read_picture

RGB = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
GREY = RGB[..., 0]
BLOCKS = np.kron(RGB[:3, :4], np.ones((16, 16, 1), dtype=np.uint8))


def stimulus(path):
    return images.ImageFile(path.name, path, hashlib.sha256(path.read_bytes()).hexdigest())


def pixels(path, *background):
    image = pickle.loads(pickle.dumps(stimulus(path)))
    image.check()
    picture = image.load(*background)
    assert picture.mode == "RGB"
    return np.asarray(picture).astype(int)


def save(path, image, **options):
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return path


def assert_refused(path, cause):
    for attempt in (stimulus(path).check, stimulus(path).load, lambda: read_picture(path)):
        with pytest.raises(ActstoreError, match=f"{path.name}.*{cause}"):
            attempt()


def png(width, height, depth, colour_type, rows):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    data = b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(data) + chunk(b"IEND")


@pytest.mark.parametrize("name", ["a.png", "a.BMP", "a.tif", "a.TIFF", "a.WebP", "a.ppm"])
def test_lossless_colour(tmp_path, name):
    assert (pixels(save(tmp_path / name, RGB, lossless=True)) == RGB).all()


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif", "a.GIF", "a.PGM"])
def test_greyscale(tmp_path, name):
    assert (pixels(save(tmp_path / name, GREY)) == GREY[..., None]).all()


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif", "a.pbm"])
def test_one_bit(tmp_path, name):
    assert (pixels(save(tmp_path / name, GREY > 99)) == 255 * (GREY > 99)[..., None]).all()


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif", "a.gif"])
def test_palette(tmp_path, name):
    palette = RGB.reshape(-1, 3)[:256]
    image = Image.fromarray(GREY)
    image.putpalette(palette.tobytes())
    assert (pixels(save(tmp_path / name, image)) == palette[GREY]).all()


@pytest.mark.parametrize(("name", "mode"), [("a.JPG", "RGB"), ("a.jpeg", "CMYK"), ("a.tif", "CMYK")])
def test_jpeg_and_cmyk(tmp_path, name, mode):
    options = {} if name == "a.tif" else {"quality": 100, "subsampling": 0}
    assert abs(pixels(save(tmp_path / name, Image.fromarray(BLOCKS).convert(mode), **options)) - BLOCKS).max() < 3


def test_content_decides_the_format(tmp_path):
    assert (pixels(save(tmp_path / "a.jpg", RGB, format="PNG")) == RGB).all()


@pytest.mark.parametrize(("name", "dtype"), [("a.png", "<u2"), ("a.tif", "<u2"), ("a.tif", ">u2"), ("a.pgm", "<u2")])
def test_sixteen_bits_are_scaled_not_clipped(tmp_path, name, dtype):
    assert (pixels(save(tmp_path / name, (GREY.astype(int) * 257).astype(dtype))) == GREY[..., None]).all()


def test_sixteen_bit_colour_follows_the_same_rule(tmp_path):
    deep = (RGB.astype(int) * 256 + 200).astype(">u2")
    (tmp_path / "a.png").write_bytes(png(32, 24, 16, 2, [row.tobytes() for row in deep]))
    assert (pixels(tmp_path / "a.png") == RGB).all()
    assert (pixels(save(tmp_path / "grey.png", deep[..., 0].astype("<u2")))[..., 0] == GREY).all()


def test_pgm_is_scaled_by_its_own_maximum(tmp_path):
    (tmp_path / "a.pgm").write_text("P2 3 1 1000\n0 200 1000\n")
    assert pixels(tmp_path / "a.pgm")[0, :, 0].tolist() == [0, 51, 255]


def test_twelve_bit_tiff(tmp_path):
    content = save(tmp_path / "a.tif", np.uint8([[0x80, 0x0F, 0xFF]])).read_bytes()
    for tag, kind, old, new in [(256, 4, 3, 2), (258, 3, 8, 12)]:  # Three bytes become two 12-bit pixels.
        content = content.replace(*(struct.pack("<HHII", tag, kind, 1, value) for value in (old, new)))
    (tmp_path / "a.tif").write_bytes(content)
    assert pixels(tmp_path / "a.tif")[0, :, 0].tolist() == [128, 255]


def test_sixteen_bit_tiff_in_which_zero_is_white(tmp_path):
    path = save(tmp_path / "a.tif", GREY.astype(np.uint16) * 257)
    black_is_zero, white_is_zero = (struct.pack("<HHII", 262, 3, 1, value) for value in (1, 0))
    path.write_bytes(path.read_bytes().replace(black_is_zero, white_is_zero))
    assert (pixels(path)[..., 0] == 255 - GREY).all()


@pytest.mark.parametrize("values", [np.float32(GREY / 255), np.float32(GREY), np.int32(GREY)])
def test_float_and_32_bit_tiff(tmp_path, values):
    assert (pixels(save(tmp_path / "a.tif", values)) == GREY[..., None]).all()


@pytest.mark.parametrize(
    "values", [np.float32(GREY) - 9, np.float32(GREY) * 9, np.float32(GREY) / 200, np.uint16(GREY)]
)
def test_unclear_range(tmp_path, values):
    assert_refused(save(tmp_path / "a.tif", values), "which is white")


def test_nan(tmp_path):
    assert_refused(save(tmp_path / "a.tif", np.float32([[0, np.nan, 1]])), "NaN")


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
def test_alpha_is_composited_on_the_background(tmp_path, name):
    alpha = RGB[::-1, :, :1] | 1
    path = save(tmp_path / name, np.dstack([RGB, alpha]), lossless=True)
    for background in ([], [(255, 0, 10)]):
        expected = RGB * (alpha / 255) + np.array(background or 128) * (1 - alpha / 255)
        assert abs(pixels(path, *background) - expected).max() <= 0.51
    assert (np.asarray(read_picture(path)) == np.dstack([RGB, alpha])).all()


@pytest.mark.parametrize(
    ("name", "image", "key"),
    [
        ("palette.png", Image.fromarray(np.uint8([[0, 255]])).convert("P"), 0),
        ("palette.gif", Image.fromarray(np.uint8([[0, 255]])).convert("P"), 0),
        ("grey.png", np.uint8([[0, 255]]), 0),
        ("deep.png", np.uint16([[300, 65535]]), 300),
        ("colour.png", np.uint8([[[1, 2, 3], [255, 255, 255]]]), (1, 2, 3)),
        ("grey_alpha.png", np.uint8([[[9, 0], [255, 255]]]), None),
    ],
)
def test_other_kinds_of_transparency(tmp_path, name, image, key):
    path = save(tmp_path / name, image, transparency=key)
    assert pixels(path, (7, 8, 9)).tolist() == [[[7, 8, 9], [255, 255, 255]]]


UPRIGHT = {
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    8: np.rot90,
}


@pytest.mark.parametrize("orientation", UPRIGHT)
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_exif_orientation(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"quality": 100, "subsampling": 0} if name == "a.jpg" else {"lossless": True}
    path = save(tmp_path / name, BLOCKS, exif=exif, **options)
    assert abs(pixels(path) - UPRIGHT[orientation](BLOCKS)).max() < 3


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.tif", "a.webp"])
def test_animations_and_pages_are_refused(tmp_path, name):
    assert_refused(save(tmp_path / name, RGB, save_all=True, append_images=[Image.fromarray(~RGB)]), "frames")


def test_a_phones_second_picture_is_ignored(tmp_path):
    options = {"format": "MPO", "quality": 100, "subsampling": 0, "save_all": True}
    path = save(tmp_path / "a.jpg", BLOCKS, append_images=[Image.fromarray(GREY)], **options)
    assert abs(pixels(path) - BLOCKS).max() < 3


def test_a_tiffs_thumbnail_is_ignored(tmp_path):
    tifffile = pytest.importorskip("tifffile")
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(RGB)
        tiff.write(RGB[::2, ::2], subfiletype=1)
    assert (pixels(tmp_path / "a.tif") == RGB).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.95])
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.tif", "a.webp", "a.gif", "a.ppm"])
def test_truncated_files_are_named(tmp_path, name, kept):
    content = save(tmp_path / name, RGB).read_bytes()
    (tmp_path / name).write_bytes(content[: int(kept * len(content))])
    assert_refused(tmp_path / name, "damaged")


def test_check_finds_a_flipped_bit_in_a_png(tmp_path):
    content = bytearray(save(tmp_path / "a.png", RGB).read_bytes())
    content[900] ^= 1
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(ActstoreError, match=r"a\.png is damaged"):
        stimulus(tmp_path / "a.png").check()


def test_a_jpeg_may_have_bytes_after_its_end(tmp_path):
    expected = pixels(path := save(tmp_path / "a.jpg", RGB))
    path.write_bytes(path.read_bytes() + b"a short video")
    assert (pixels(path) == expected).all()


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_check_does_not_decode_a_sound_png_or_jpeg(tmp_path, name, monkeypatch):
    path = save(tmp_path / name, RGB)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda image: pytest.fail("decoded"))
    stimulus(path).check()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 10_000, 100_000])
def test_the_pixel_limit_is_applied_to_the_header(tmp_path, side):
    (tmp_path / "a.png").write_bytes(png(side, side, 8, 0, []))
    assert_refused(tmp_path / "a.png", "limit of 80,000,000 pixels")


def test_a_file_that_changed_or_went(tmp_path):
    image = stimulus(save(tmp_path / "a.png", RGB))
    save(image.path, GREY)
    with pytest.raises(ActstoreError, match=r"a\.png changed"):
        image.load()
    image.path.unlink()
    with pytest.raises(ActstoreError, match=r"a\.png: No such file"):
        image.load()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("layout", ["grey", "contig", "separate"])
def test_float_tiffs_as_tifffile_writes_them(tmp_path, dtype, layout):
    import tifffile

    expected = np.stack([GREY] * 3, axis=-1) if layout == "grey" else RGB
    values = {"grey": GREY, "contig": RGB, "separate": RGB.transpose(2, 0, 1)}[layout]
    options = {} if layout == "grey" else {"photometric": "rgb", "planarconfig": layout}
    tifffile.imwrite(tmp_path / "a.tif", (values / 255).astype(dtype), compression="zlib", **options)
    assert (pixels(tmp_path / "a.tif") == expected).all()


def test_a_float_colour_tiff_is_turned_upright_or_refused_like_any_other(tmp_path):
    import tifffile

    tifffile.imwrite(tmp_path / "a.tif", RGB.astype("f4"), photometric="rgb", extratags=[(274, "H", 1, 6)])
    assert (pixels(tmp_path / "a.tif") == np.rot90(RGB, -1)).all()
    tifffile.imwrite(tmp_path / "b.tif", RGB.astype("f4") - 300, photometric="rgb")
    assert_refused(tmp_path / "b.tif", "which is white")
    tifffile.imwrite(tmp_path / "c.tif", np.stack([RGB, RGB]).astype("f4"), photometric="rgb")
    assert_refused(tmp_path / "c.tif", "several frames")
