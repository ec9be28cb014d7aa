"""A store of chosen values, written from docs/store-format.md alone: nothing here imports actstore."""

import hashlib
import json
import math
import struct

import google_crc32c
import numpy as np
from numcodecs import Blosc


def digest(number):
    return hashlib.sha256(f"image {number}".encode()).hexdigest()


def write_store(path, values, rows=None, *, name="given", derived=()):
    """The model `net`, whose layer `x` has `values`. `derived` lists (name, shape, parent, steps)."""
    values = np.asarray(values, "<f4")
    files = {f"{number}.png": digest(number) for number in range(len(values))}
    layers = [("x", values.shape[1:], None, []), *derived]
    records = {
        "actstore.json": {"format": 1},
        "models/net.json": {
            "name": "net",
            "identity": "given",
            "dtype": "float32",
            "layers": [
                {"name": layer, "depth": depth, "kind": "", "shape": shape, "label": "", "default": True}
                | {"parent": parent, "steps": steps}
                for depth, (layer, shape, parent, steps) in enumerate(layers)
            ],
            "output": "x",
            "preprocessing": {},
            "request": {"source": "given", "weights": None, "pool": None},
        },
        f"sets/{name}.json": {
            "name": name,
            "source": "/nowhere",
            "images": files,
            "rows": rows or [{"file": file} for file in files],
            "table_digest": "given",
        },
        f"extractions/net/{name}.json": {
            "model": "net",
            "stimuli": name,
            "rows": list(files.values()),
            "layers": [layer[0] for layer in layers],
            "stored": ["x"],
            "pending": [],
        },
    }
    for file, record in records.items():
        (path / file).parent.mkdir(parents=True, exist_ok=True)
        (path / file).write_text(json.dumps(record))
    folder = path / "activations" / "net" / name / "x"
    folder.mkdir(parents=True)
    for shard, start in enumerate(range(0, len(values), 32)):
        (folder / f"c.{shard}{'.0' * (values.ndim - 1)}").write_bytes(_shard(values[start : start + 32], start))
    return path


def _checksummed(content):
    return content + struct.pack("<I", google_crc32c.value(content))


def _shard(rows, first):
    channels = rows.shape[1]
    most = max(1, 131072 // rows[0, 0].nbytes)
    per_chunk = math.ceil(channels / math.ceil(channels / most))
    chunks = math.ceil(channels / per_chunk)
    body, tags, index = b"", b"", b""
    for number, row in enumerate(rows, first):
        tags += hashlib.sha256(f"given\nx\n{digest(number)}".encode()).digest()[:16]
        padded = np.full((chunks * per_chunk, *row.shape[1:]), np.nan, "<f4")
        padded[:channels] = row
        for chunk in np.split(padded, chunks):
            encoded = _checksummed(bytes(Blosc("lz4", 5, shuffle=0).encode(chunk)))
            index += struct.pack("<QQ", len(body), len(encoded))
            body += encoded
    return body + tags.ljust(32 * 16, b"\0") + _checksummed(index.ljust(32 * chunks * 16, b"\xff"))
