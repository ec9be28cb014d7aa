"""The Zarr metadata and row labels that let plain zarr and xarray open our arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from actstore.store.arrays import ROW_AXIS, RowArray
from actstore.store.files import write_file
from actstore.store.shards import LZ4_LEVEL, ROWS


def describe_group(folder: Path, labels: Sequence[str], attributes: dict[str, str]) -> None:
    """Make `folder` a group whose `stimulus` array names each row."""
    files: dict[str, Any] = {}
    names = zarr.create_group(files, attributes=dict(attributes)).create_array(
        ROW_AXIS,
        shape=(len(labels),),
        chunks=(len(labels),),
        dtype=str,
        dimension_names=[ROW_AXIS],
        chunk_key_encoding={"name": "default", "separator": "."},
    )
    names[:] = np.array(labels, object)
    _write(folder, files)


def describe_array(array: RowArray, rows: int, axes: Sequence[str]) -> None:
    files: dict[str, Any] = {}
    inner = array.shape[1:]
    zarr.create_array(
        files,
        shape=(rows, *array.shape),
        dtype=array.dtype,
        chunks=(1, array.chunk_channels, *inner),
        shards=(ROWS, len(array.chunks) * array.chunk_channels, *inner),
        compressors=[BloscCodec(cname="lz4", clevel=LZ4_LEVEL, shuffle="noshuffle"), Crc32cCodec()],
        fill_value=np.nan,  # so that other readers see a hole as a hole
        chunk_key_encoding={"name": "default", "separator": "."},
        # xarray allows a name only one size in a group.
        dimension_names=[ROW_AXIS, *(f"{array.name}:{axis}" for axis in axes)],
        attributes={"layer": array.name},
    )
    _write(array.folder, files)


def _write(folder: Path, files: dict[str, Any]) -> None:
    """Zarr does not sync what it writes, so it writes to memory and we to the disk."""
    for key, buffer in files.items():
        path, content = folder / key, buffer.to_bytes()
        if not path.exists() or path.read_bytes() != content:
            write_file(path, content)
