"""Activations and matrices as files that other programs open, always with their row labels."""

from __future__ import annotations

import pickle
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import dask
import numpy as np
import xarray

from actstore.engine import Engine
from actstore.errors import ActstoreError, listing
from actstore.query.lazy import lazy_layer, lazy_matrix
from actstore.store.activations import Activations
from actstore.store.arrays import ROW_AXIS
from actstore.store.formats import csv_text, npy_header
from actstore.store.outputs import file_name, new_output, write_file

Arrays = Mapping[str, xarray.DataArray]

# MATLAB's version 5 files cannot hold a larger variable.
MOST_MAT_BYTES = 2**31 - 2**20
BAND_BYTES = 32_000_000


def check_destination(out: Path) -> None:
    if out.suffix not in WRITERS:
        raise ActstoreError(f"Cannot tell the format from {out.name}. End it in {listing(WRITERS)}.")
    for path in [out, _labels_of(out)] if out.suffix == ".npy" else [out]:
        if path.exists():
            raise ActstoreError(f"{path} exists already. Delete it, or choose another name.")


def export(found: Activations, patterns: Sequence[str], metric: str | None, out: Path, engine: Engine) -> None:
    """Write layers, or with `metric` their matrices, in the format that the suffix of `out` names."""
    check_destination(out)
    arrays = {
        layer: lazy_matrix(found, layer, metric, engine) if metric else lazy_layer(found, layer)
        for layer in found.select(patterns)
    }
    sizes = [array.size * max(4, array.dtype.itemsize) for array in arrays.values()]
    if out.suffix == ".pkl":
        engine.require(sum(sizes) + 2 * max(sizes), "What a .pkl file holds")
    elif out.suffix == ".mat" or metric:
        engine.require(3 * max(sizes), "A matrix" if metric else "A variable of a .mat file")
    threads = 1 if metric else engine.threads  # a matrix's own tasks fill the cores
    with new_output(out) as draft, dask.config.set(scheduler="threads", num_workers=threads):
        WRITERS[out.suffix](arrays, draft)
    if out.suffix == ".npy":
        write_file(_labels_of(out), csv_text([["file"], *zip(_files(arrays))], verbatim=True).encode())


def _labels_of(out: Path) -> Path:
    return out.with_suffix(".rows.csv")


def _files(arrays: Arrays) -> list[str]:
    return next(iter(arrays.values()))[ROW_AXIS].to_numpy().tolist()


def npy_stream(array: xarray.DataArray) -> Iterator[bytes]:
    """The bytes of a .npy file, a band of rows at a time."""
    yield npy_header(array.dtype, array.shape)
    # A matrix is computed whole.
    height = len(array) if "metric" in array.attrs else max(1, BAND_BYTES * len(array) // max(1, array.nbytes))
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
    with path.open("wb") as file:
        pickle.dump(content, file, 5)


WRITERS: dict[str, Callable[[Arrays, Path], None]] = {
    ".npy": _npy,
    ".mat": _mat,
    ".zarr": _zarr,
    ".pkl": _rsatoolbox,
}
