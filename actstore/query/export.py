"""Activations and matrices as files that other programs open, always with their row labels."""

from __future__ import annotations

import pickle
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import xarray

from actstore.errors import ActstoreError, listing
from actstore.store.files import draft_of, file_name
from actstore.store.formats import csv_text, npy_header
from actstore.store.metadata import ROW_AXIS

Arrays = Mapping[str, xarray.DataArray]

# MATLAB's version 5 files cannot hold a larger variable.
MOST_MAT_BYTES = 2**31 - 2**20
BAND_BYTES = 200_000_000


def check_destination(out: Path) -> None:
    if out.suffix not in WRITERS:
        raise ActstoreError(f"Cannot tell the format from {out.name}. End it in {listing(WRITERS)}.")
    for path in [out, _labels_of(out)] if out.suffix == ".npy" else [out]:
        if path.exists():
            raise ActstoreError(f"{path} exists already. Delete it, or choose another name.")


def export(arrays: Arrays, out: Path) -> None:
    """Write the arrays, by layer, in the format that the suffix of `out` names."""
    out.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_of(out)
    try:
        WRITERS[out.suffix](arrays, draft)
        draft.rename(out)
    finally:
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)
    if out.suffix == ".npy":
        _labels_of(out).write_text(csv_text([["file"], *zip(_files(arrays))]), "utf-8", newline="")


def _labels_of(out: Path) -> Path:
    return out.with_suffix(".rows.csv")


def _files(arrays: Arrays) -> list[str]:
    return next(iter(arrays.values()))[ROW_AXIS].to_numpy().tolist()


def npy_stream(array: xarray.DataArray) -> Iterator[bytes]:
    """The bytes of a .npy file, a band of rows at a time."""
    yield npy_header(array.dtype, array.shape)
    height = max(1, BAND_BYTES * len(array) // max(1, array.nbytes))
    for start in range(0, len(array), height):
        yield array[start : start + height].to_numpy().tobytes()


def _npy(arrays: Arrays, path: Path) -> None:
    if len(arrays) > 1:
        raise ActstoreError(f"A .npy file holds one layer, not {listing(arrays)}. Choose one, or write .zarr or .mat.")
    with path.open("wb") as file:
        file.writelines(npy_stream(*arrays.values()))


def _mat(arrays: Arrays, path: Path) -> None:
    from scipy.io import savemat

    variables = {
        re.sub(r"^(?=[^A-Za-z])", "layer_", re.sub(r"\W", "_", layer, flags=re.A))[:63]: layer for layer in arrays
    }
    if len(variables) < len(arrays) or "files" in variables:
        raise ActstoreError("Some of these layers would have the same name in MATLAB. Export them separately.")
    if large := [
        layer for layer, array in arrays.items() if array.size * max(4, array.dtype.itemsize) > MOST_MAT_BYTES
    ]:
        raise ActstoreError(f"{listing(large)} would pass the 2 GB limit of a .mat variable. Write .npy or .zarr.")
    with path.open("wb") as file:
        savemat(file, {"files": np.array(_files(arrays), object)}, oned_as="column")
        for variable, layer in variables.items():
            values = arrays[layer].to_numpy()
            savemat(file, {variable: values.astype(np.promote_types(values.dtype, np.float32), copy=False)})


def _zarr(arrays: Arrays, path: Path) -> None:
    variables = {}
    for layer, array in arrays.items():
        own_axes = {axis: f"{layer}:{axis}" for axis in array.dims[1:] if axis not in array.coords}
        variables[file_name(layer)] = array.reset_coords(drop=True).rename(own_axes)
    dataset = xarray.Dataset(variables)
    dataset = dataset.assign_coords({name: labels.astype(object) for name, labels in dataset.coords.items()})
    dataset.to_zarr(path, mode="w-", consolidated=False)


def _rsatoolbox(arrays: Arrays, path: Path) -> None:
    """What `rsatoolbox.rdm.load_rdm` reads."""
    first = next(iter(arrays.values()))
    if "metric" not in first.attrs:
        raise ActstoreError("A .pkl file holds dissimilarity matrices for rsatoolbox. Add --metric.")
    above = np.triu_indices(len(first), 1)
    content = {
        "dissimilarities": np.stack([array.to_numpy()[above] for array in arrays.values()]),
        "dissimilarity_measure": first.attrs["metric"],
        "descriptors": {name: first.attrs[name] for name in ("model", "stimuli")},
        "rdm_descriptors": {"layer": list(arrays)},
        "pattern_descriptors": {"file": _files(arrays)},
    }
    path.write_bytes(pickle.dumps(content))


WRITERS: dict[str, Callable[[Arrays, Path], None]] = {
    ".npy": _npy,
    ".mat": _mat,
    ".zarr": _zarr,
    ".pkl": _rsatoolbox,
}
