"""Where the store keeps what fine-tuning makes: each seed's weights, learning curves and maps, and the pictures."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actstore.identity import file_digest
from actstore.store.arrays import RowArray
from actstore.store.files import clear_drafts, entry, replacing, write_file
from actstore.store.labelled import RECORD, LabelledArray
from actstore.store.records import Json
from actstore.store.root import Store

SHARED = "shared"
# Writes tensors to a path.
Save = Callable[[Path], None]


@dataclass(frozen=True)
class TrainingFiles:
    """Those of one fine-tuning, by its name. A seed is finished once its weights are there."""

    store: Store
    name: str

    @classmethod
    def all_in(cls, store: Store) -> list[TrainingFiles]:
        return [cls(store, name) for name in store.subfolders("finetune") if name != SHARED]

    @property
    def folder(self) -> Path:
        return self.store.folder("finetune", self.name)

    def network_name(self, seed: int | str) -> str:
        """What `extract` calls the network of one seed."""
        return f"{self.name}:seed={seed}"

    def weights(self, seed: int) -> Path:
        return self.folder / f"seed={seed}.safetensors"

    def seeds(self) -> list[int]:
        names = (re.fullmatch(r"seed=(\d+)\.safetensors", path.name) for path in self.folder.glob("seed=*"))
        return sorted(int(name[1]) for name in names if name)

    def save_seed(self, seed: int, history: Json, save: Save) -> Path:
        """The weights go last. `history` is what they could not give again, such as the learning curves."""
        write_file(self.folder / f"seed={seed}.json", json.dumps(history).encode())
        with replacing(self.weights(seed)) as draft:
            save(draft)
        return self.weights(seed)

    def history(self, seed: int) -> Json:
        """Empty if it is damaged, or if the seed was trained under store format 1."""
        with suppress(OSError, ValueError):
            return json.loads((self.folder / f"seed={seed}.json").read_bytes())
        return {}

    def name_network(self, seed: int, request: Json) -> None:
        self.store.write(self.store.record_path("networks", self.network_name(seed)), request)

    def reference_to(self, shared: Path) -> str:
        """How a seed's weights name a shared file."""
        return Path(os.path.relpath(shared, self.folder)).as_posix()

    def clear_drafts(self) -> None:
        clear_drafts(self.folder)

    def _array_folder(self, seed: int | None, name: str) -> Path:
        return entry(self.folder / ("images" if seed is None else f"seed={seed}"), name)

    def array(self, seed: int | None, name: str) -> LabelledArray:
        """A seed's maps at a layer; or with no seed, the `pictures`."""
        return LabelledArray.at(self._array_folder(seed, name))

    def new_array(self, seed: int | None, name: str, files: Sequence[str], remedy: str, **form: Any) -> LabelledArray:
        """`form` has the `identity`, `shape` and `dtype`."""
        return LabelledArray(RowArray(self._array_folder(seed, name), name=name, **form), files, remedy)

    def map_layers(self, seed: int) -> list[str]:
        return self.store.subfolders("finetune", self.name, f"seed={seed}")

    def array_folders(self) -> Iterator[Path]:
        return iter(sorted({path.parent for name in (RECORD, "c.0.0*.0") for path in self.folder.glob(f"*/*/{name}")}))


def save_shared(store: Store, content: bytes) -> Path:
    """Weights that seeds share, under their digest."""
    path = store.folder("finetune", SHARED, f"{hashlib.sha256(content).hexdigest()}.safetensors")
    if not (path.exists() and file_digest(path) == path.stem):
        write_file(path, content)
    return path


def batch_norm_statistics(store: Store, key: str, fit: Save) -> Path:
    """Their file, which `fit` writes if there is none yet."""
    path = store.folder("finetune", SHARED, f"batch-norm-{key}.safetensors")
    with store.lock("batch-norm", key, waiting="fitting the same batch norm"):
        if not path.exists():
            with replacing(path) as draft:
                fit(draft)
    return path
