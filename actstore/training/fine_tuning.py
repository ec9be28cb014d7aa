"""What a study is called, and its files and rows in the store."""

from __future__ import annotations

import shlex
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from actstore.errors import unknown
from actstore.store.results import as_stored
from actstore.store.root import Store
from actstore.store.tables import fetch_dicts
from actstore.store.training import TrainingFiles

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

OF_STUDY = "model = $model and stimuli = $stimuli and pretrained = $pretrained"


@dataclass(frozen=True)
class FineTuning:
    """All the seeds of one model, with one choice of settings, on one set."""

    store: Store
    model: str
    stimuli: str
    pretrained: bool

    def __str__(self) -> str:
        return f"{self.model}{'' if self.pretrained else ':untrained'}@{self.stimuli}"

    @property
    def key(self) -> dict[str, Any]:
        """The columns that pick out its rows in each table."""
        return {"model": self.model, "stimuli": self.stimuli, "pretrained": self.pretrained}

    @property
    def files(self) -> TrainingFiles:
        return TrainingFiles(self.store, str(self))

    def network_name(self, seed: int | str) -> str:
        """What `extract` calls the network of one seed."""
        return self.files.network_name(seed)

    def gradcam_command(self, layer: str) -> str:
        words = ["actstore", "gradcam", "--model", self.model, "--stimuli", self.stimuli, "--layers", layer]
        return shlex.join(words + ["--untrained"] * (not self.pretrained))

    def lock(self) -> AbstractContextManager[None]:
        return self.store.lock("finetune", str(self), waiting=f"working on {self}")

    def select(self, connection: DuckDBPyConnection, table: str, columns: str = "*") -> DuckDBPyConnection:
        return connection.execute(f"select {columns} from {table} where {OF_STUDY}", self.key)

    def rows(self, table: str, columns: str = "*") -> list[dict[str, Any]]:
        """Its rows of a table, as they are now."""
        if not self.store.exists:
            return []
        with as_stored(self.store) as stored:
            return fetch_dicts(self.select(stored.connection, table, columns))

    def record(self) -> dict[str, Any]:
        """Its row of `finetune_studies`."""
        if found := self.rows("finetune_studies"):
            return found[0]
        with as_stored(self.store) as stored:
            keys = stored.connection.execute("select model, stimuli, pretrained from finetune_studies").fetchall()
        known = sorted(str(FineTuning(self.store, *key)) for key in keys)
        raise unknown("study in this store", str(self), known, "`actstore finetune` runs one.")

    def seeds(self) -> list[int]:
        """Those that are finished: their weights are in the store."""
        return self.files.seeds()

    def unlisted_seeds(self) -> list[int]:
        """Those that are finished, but whose rows or names a kill or damage has taken."""
        listed = {row["seed"] for row in self.rows("finetune_predictions", "distinct seed")}
        named = self.store.names("networks")
        return [seed for seed in self.seeds() if seed not in listed or self.network_name(seed) not in named]
