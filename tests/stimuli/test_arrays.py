import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from actstore.errors import ActstoreError
from actstore.stimuli.folders import read_set

JACOB = Path(__file__).parents[3] / "shared" / "data" / "jacob2021"
RGB = np.random.default_rng(0).integers(256, size=(5, 8, 11, 3), dtype=np.uint8)
GREY = RGB[..., 0]


@pytest.fixture
def npy(tmp_path):
    def write(array):
        np.save(tmp_path / "stack.npy", array)
        return tmp_path / "stack.npy"

    return write


@pytest.fixture
def mat(tmp_path):
    def write(stim, **others):
        savemat(tmp_path / "stack.mat", {"stim": stim, **others}, do_compression=True)
        return tmp_path / "stack.mat"

    return write


def cells(images, shape=-1):
    array = np.empty(len(images), dtype=object)
    for index, image in enumerate(images):
        array[index] = image
    return array.reshape(shape)


def pixels(path):
    return [np.asarray(pickle.loads(pickle.dumps(s)).load()) for s in read_set(path).stimuli]


def assert_images(path, expected):
    for found, image in zip(pixels(path), expected, strict=True):
        np.testing.assert_array_equal(found, image if image.ndim == 3 else np.dstack([image] * 3))


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (RGB, RGB),
        (GREY, GREY),
        (GREY[..., None], GREY),
        (GREY[:, None], GREY),
        (GREY[:3], GREY[:3]),
        (RGB.transpose(0, 3, 1, 2), RGB),
        (RGB.transpose(1, 2, 3, 0), RGB),
        (np.asfortranarray(RGB), RGB),
        (RGB[0], RGB[:1]),
    ],
)
def test_numpy_layouts(npy, array, expected):
    assert_images(npy(array), expected)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (GREY.transpose(1, 2, 0), GREY),
        (GREY[:4].transpose(1, 2, 0), GREY[:4]),
        (GREY[..., None].transpose(1, 2, 3, 0), GREY),
        (RGB.transpose(1, 2, 3, 0), RGB),
        (RGB[:3].transpose(1, 2, 3, 0), RGB[:3]),
        (RGB, RGB),
        (RGB[0], RGB[:1]),
    ],
)
def test_matlab_layouts(mat, array, expected):
    assert_images(mat(array, rate=60, labels=cells(["a", "b"]), rdm=np.eye(5)), expected)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (RGB / 255, RGB),
        (np.float32(RGB), RGB),
        (np.int64(RGB), RGB),
        (np.uint16(RGB) * 257, RGB),
        ((np.uint16(RGB) * 257).astype(">u2"), RGB),
        (RGB > 99, 255 * (RGB > 99)),
        (1.0 * (RGB > 99), 255 * (RGB > 99)),
        (0 * RGB, 0 * RGB),
    ],
)
def test_value_ranges(npy, mat, array, expected):
    assert_images(npy(array), expected)
    assert_images(mat(cells(array)), expected)


def test_the_range_is_judged_from_the_whole_file(npy, mat):
    stack = np.array([GREY[0] % 2, GREY[1]])
    assert_images(npy(np.float32(stack)), stack)
    assert_images(mat(cells(np.float32(stack))), stack)


def test_alpha(npy):
    image = read_set(npy(np.concatenate([RGB, 255 * np.uint8(RGB[..., :1] > 99)], axis=3))).stimuli[0]
    np.testing.assert_array_equal(image.load((1, 2, 3)), np.where(RGB[0, ..., :1] > 99, RGB[0], [1, 2, 3]))


def test_cells_may_differ_in_size_and_type(mat):
    assert_images(mat(cells([RGB[0], GREY[1, :6] / 255, RGB[2, :, :7]])), [RGB[0], GREY[1, :6], RGB[2, :, :7]])


def test_names_are_indices_in_the_files_own_language(npy, mat):
    assert read_set(npy(RGB[:2])).rows == [{"file": "0"}, {"file": "1"}]
    assert read_set(mat(cells(RGB[:2]))).rows == [{"file": "1"}, {"file": "2"}]
    grid = mat(cells(RGB[:4], (2, 2)))
    assert [s.name for s in read_set(grid).stimuli] == ["1_1", "2_1", "1_2", "2_2"]
    assert_images(grid, RGB[[0, 2, 1, 3]])


def test_digests_follow_the_pixels(npy):
    dim = np.float32(GREY[0] % 2)
    first, second, third = (s.digest for s in read_set(npy([dim, dim, GREY[1]])).stimuli)
    assert first == second != third
    assert read_set(npy([dim, dim])).stimuli[0].digest != first  # Now 1 is white.


def test_a_stack_image_carries_no_pixels_and_notices_a_change(npy):
    stack = np.full((3, 200, 200), 99, dtype=np.uint8)
    image = read_set(npy(stack)).stimuli[2]
    assert len(pickle.dumps(image)) < 1000
    npy(stack[:1] + 1)
    with pytest.raises(ActstoreError, match=r"stack\.npy changed"):
        image.load()


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (RGB / 127.5 - 1, "from -1 to 1"),
        (RGB / 200, "which is white"),
        (RGB * 2.0, "which is white"),
        (RGB % 2, "which is white"),
        (np.uint16(RGB), "which is white"),
        (np.concatenate([RGB, np.nan * RGB[:1]]), "NaN"),
        (GREY[0], "shape 8 x 11"),
        (np.ones((9, 9, 20)), "shape 9 x 9 x 20"),
        (np.ones((9, 9, 9, 9)), "shape 9 x 9 x 9 x 9"),
        (RGB[:0], "empty"),
        (RGB * 1j, "real numbers"),
        (cells(RGB), "objects"),
    ],
)
def test_unclear_stacks_are_refused(npy, array, cause):
    with pytest.raises(ActstoreError, match=f"stack.npy.*{cause}"):
        read_set(npy(array))


def test_unclear_matlab_files_are_refused(mat):
    with pytest.raises(ActstoreError, match="several variables: stim, masks"):
        read_set(mat(cells(RGB), masks=cells(GREY)))
    with pytest.raises(ActstoreError, match=r"no cell array .*variables: stim\)"):
        read_set(mat({"images": RGB}))
    with pytest.raises(ActstoreError, match=r"stim\{2\} in .* is empty"):
        read_set(mat(cells([RGB[0], np.empty((0, 0)), RGB[1]])))
    with pytest.raises(ActstoreError, match="shape 20 x 9 x 9"):
        read_set(mat(np.ones((20, 9, 9))))


def test_matlab_v7_3(tmp_path):
    (tmp_path / "new.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(400))
    with pytest.raises(ActstoreError, match=r"v7\.3.*'-v7'"):
        read_set(tmp_path / "new.mat")


@pytest.mark.parametrize("kept", [0, 50, 400])
def test_truncated_files(npy, mat, kept):
    for path in (npy(RGB), mat(cells(RGB))):
        path.write_bytes(path.read_bytes()[:kept])
        with pytest.raises(ActstoreError, match=f"Cannot read .*{path.name}"):
            read_set(path)


@pytest.mark.skipif(not JACOB.is_dir(), reason="the stimuli of Jacob et al. (2021) are not at hand")
def test_the_files_of_jacob_et_al():
    for file, folder in [("weber_stim", "weber"), ("obj_parts_a_stim", "part_cut")]:
        pngs = sorted((JACOB / folder).glob("*.png"))
        assert_images(JACOB / "mat" / f"{file}.mat", [pixels(png)[0] for png in pngs])
    shapes = [image.shape[:2] for image in pixels(JACOB / "mat" / "occlusion_set.mat")]
    assert shapes == [(251, 251)] * 2 + [(251, 252)] + [(251, 251)] * 11
