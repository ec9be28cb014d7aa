"""The handle on a store. Each method imports what it needs, so that a quick question gets a quick answer."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from actstore.engine import Engine
from actstore.errors import as_job
from actstore.set_lookup import Names, as_list, open_sets, stored_set
from actstore.store.root import Store

if TYPE_CHECKING:
    import pandas as pd
    import xarray
    from distributed import Client
    from duckdb import DuckDBPyConnection, DuckDBPyRelation
    from PIL.Image import Image

    from actstore.extract.job import Extracted
    from actstore.models.request import ModelOptions
    from actstore.query.metrics import Metric
    from actstore.report.run import Outcome
    from actstore.store.activations import Activations
    from actstore.store.damage import Damage
    from actstore.store.records import Layer
    from actstore.store.summary import Holding
    from actstore.training.settings import StudyOptions

DEFAULT_STORE = "actstore-data"


def open(
    path: str | Path | None = None,
    *,
    scheduler: str | Client | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
) -> Lab:
    """The store at `path` (or ACTSTORE_STORE, or ./actstore-data). It is created by the first extraction.

    Work runs on this process's threads, or on the Dask cluster at `scheduler`, or on a local one of `workers`
    processes. `memory`, such as "2GB", bounds an analysis.
    """
    return Lab(Store.at(path or os.environ.get("ACTSTORE_STORE") or DEFAULT_STORE), scheduler, workers, memory)


@dataclass(frozen=True)
class Lab:
    """A store of activations and results.

    Arguments that take a list of names also take one name. A set is a path or the name of a set in the store.
    """

    store: Store
    scheduler: str | Client | None = None
    workers: int | None = None
    memory: str | int | None = None

    def engine(self) -> Engine:
        return Engine(self.store.path, self.scheduler, self.workers, self.memory)

    @as_job()
    def extract(
        self,
        model: Any,
        stimuli: Names = None,
        layers: Names = None,
        *,
        name: str | None = None,
        device: str = "auto",
        batch_size: int | None = None,
        dry_run: bool = False,
        **options: Unpack[ModelOptions],
    ) -> Extracted:
        """Store what is not yet stored of a model's activations. With no `stimuli`, for the default study's sets.

        `model` is a name, an .onnx file or an nn.Module. `layers` are names, labels or globs, or "all".
        `name` is for the set, and `alias` for the model.
        """
        from actstore.extract.job import Job
        from actstore.models.naming import resolve

        sets = open_sets(self.store, stimuli, name)
        with self.engine() as engine:
            job = Job(self.store, *resolve(self.store, model, options), engine, device, batch_size)
            return job.run(sets, as_list(layers), dry_run=dry_run)

    @as_job()
    def analyze(
        self,
        models: Names = None,
        stimuli: Names = None,
        effects: Names = None,
        metrics: Names = None,
        *,
        layers: Names = None,
        contrasts: Names = None,
        by: str | None = None,
        force: bool = False,
    ) -> int:
        """Compute the effects that are not yet in the results, or with `force` all. Returns the rows written.

        What is not named is whatever the store supports. A contrast is two conditions, as "first,second", or
        "column=first,second". `by` names a column by which to split the contrasts, or else the pairs' distances.
        """
        from actstore.analysis.job import analyze

        sets = [stored_set(self.store, name) for name in as_list(stimuli)]
        asked = as_list(models), sets, as_list(effects), as_list(contrasts)
        with self.engine() as engine:
            return analyze(self.store.require(), *asked, _metrics(metrics), as_list(layers), engine, by=by, force=force)

    @as_job()
    def report(
        self,
        out: str | Path | None = None,
        figures: str | Path | None = None,
        *,
        format: str = "png",
        models: Names = None,
        metric: str | None = None,
    ) -> Path:
        """Write the results as one HTML file, and its figures as png, svg or pdf files. Returns the page's path."""
        from actstore.report.page import write_report

        return write_report(self.store.require(), self.pictures, out, figures, format, as_list(models), metric)

    @as_job()
    def run(
        self,
        model: Any,
        stimuli: Names = None,
        layers: Names = None,
        metrics: Names = None,
        *,
        study: str | None = None,
        quick: bool = False,
        seed: int = 0,
        keep: str = "all",
        device: str = "auto",
        **options: Any,
    ) -> Outcome:
        """Extract, analyse, rank and report. Returns the verdicts as a DataFrame, and the report's path.

        `model` is one model, a list of them, or a dict by name. For checkpoints, `weights` and `step` take lists.
        With no `stimuli`, it runs the built-in sets of `study`, or of the default study, drawn as `quick` and `seed`
        say. `keep="matrices"` keeps results, Gram matrices and pictures, but no new activations. The other arguments
        are those of `extract` and `analyze`. The ranking is in the tables `likeness` and `differences`.

        >>> verdicts, page = lab.run(["vgg16", "vgg16:random:0"], quick=True)
        """
        from actstore.report import run

        sets = run.checked_sets(self.store, stimuli, study, quick=quick, seed=seed)
        requests, chosen = run.requests_of(self.store, model, options), _metrics(as_list(metrics) or run.METRICS)
        with self.engine() as engine:
            run.Run(self.store, engine, sets, as_list(layers), chosen, keep, device).all(requests)
        with self.cursor() as cursor:
            verdicts = run.verdicts_of(cursor, list(requests), [it.name for it in sets], first := next(iter(chosen)))
        return run.Outcome(verdicts, self.report(metric=first if verdicts["metric"].count() else None))

    @as_job()
    def finetune(
        self,
        model: str,
        stimuli: str | Path,
        *,
        pretrained: bool = True,
        seeds: int = 20,
        name: str | None = None,
        human: tuple[float, float, int] | None = None,
        device: str = "auto",
        **options: Unpack[StudyOptions],
    ) -> dict[str, Any]:
        """Train the seeds of a study that are not yet in the store. Returns its row of `finetune_summary`.

        `human` is people's per cent correct: its mean, its standard deviation, and their number.
        """
        from actstore.training.design import Design
        from actstore.training.job import Job
        from actstore.training.statistics import Humans

        humans, (found,) = None if human is None else Humans.of(human), open_sets(self.store, stimuli, name)
        return Job(Design.of(self.store, model, found, pretrained, options), seeds, humans, device).run()

    @as_job()
    def gradcam(
        self,
        model: str,
        stimuli: str | Path,
        layers: Names = None,
        *,
        pretrained: bool = True,
        out: str | Path | None = None,
        device: str = "auto",
    ) -> pd.DataFrame:
        """Keep a study's Grad-CAM maps at these layers, and save overlays in `out`. Returns the regions' shares."""
        from actstore.training.fine_tuning import FineTuning
        from actstore.training.gradcam_job import gradcam

        study = FineTuning(self.store, model, stored_set(self.store, stimuli), pretrained)
        return gradcam(study, as_list(layers), None if out is None else Path(out).expanduser(), device)

    def sql(self, query: str) -> DuckDBPyRelation:
        """Ask the results as they are now. Follow it with `.df()`, `.fetchall()` or `.show()`."""
        from actstore.store.results import ask

        return ask(self.store, query)

    @contextmanager
    def cursor(self) -> Iterator[DuckDBPyConnection]:
        """A read-only connection to the results as they are now, for parameters and long answers."""
        from actstore.store.results import connect, sql_errors_explained

        with connect(self.store) as connection, sql_errors_explained():
            yield connection

    def activations(self, model: str, stimuli: str | Path, layer: str) -> xarray.DataArray:
        """A layer as a lazy array with one labelled row for each distinct file."""
        from actstore.query.lazy import lazy_layer

        return lazy_layer(self.extraction(model, stimuli), layer)

    def distances(
        self, model: str, stimuli: str | Path, layer: str, metric: str = "euclidean", files: Names = None
    ) -> xarray.DataArray:
        """A layer's dissimilarity matrix, over the set or some of its `files`. Nothing is written."""
        from actstore.query.lazy import whole_matrix

        with self.engine() as engine:
            return whole_matrix(self.extraction(model, stimuli), layer, metric, as_list(files), engine)

    @as_job()
    def write_distances(self, model: str, stimuli: str | Path, layers: Names = None, metrics: Names = None) -> None:
        """Keep whole dissimilarity matrices in the store, and in the table `distances`."""
        from actstore.query.write_matrices import write_distances

        found = self.extraction(model, stimuli)
        with self.engine() as engine:
            write_distances(found, found.select(as_list(layers)), _metrics(metrics), engine)

    @as_job()
    def compare(
        self,
        model: str,
        stimuli: str | Path,
        data: str | Path,
        layers: Names = None,
        metrics: Names = None,
        methods: Names = None,
        *,
        name: str | None = None,
        resamples: int = 1000,
    ) -> pd.DataFrame:
        """RSA of each layer against the dissimilarities in the file `data`. Returns the rows written to `rsa`."""
        from actstore.analysis.comparisons import write_rsa

        found, file = self.extraction(model, stimuli), Path(data).expanduser().absolute()
        chosen, statistics = found.select(as_list(layers)), as_list(methods) or ["spearman"]
        with self.engine() as engine:
            return write_rsa(found, chosen, file, name or file.stem, _metrics(metrics), statistics, resamples, engine)

    @as_job()
    def cka(
        self, model: str, other: str, stimuli: str | Path, layers: Names = None, other_layers: Names = None
    ) -> pd.DataFrame:
        """Linear CKA between the layers of two models. Returns the rows written to `cka`."""
        from actstore.analysis.comparisons import write_cka

        ours, theirs = self.extraction(model, stimuli), self.extraction(other, stimuli)
        with self.engine() as engine:
            return write_cka(ours, ours.select(as_list(layers)), theirs, theirs.select(as_list(other_layers)), engine)

    @as_job()
    def export(
        self,
        model: str,
        stimuli: str | Path,
        out: str | Path,
        layers: Names = None,
        metric: str | None = None,
    ) -> None:
        """Write activations, or with `metric` their matrices, as .npy, .mat, .zarr or (for rsatoolbox) .pkl."""
        from actstore.query.export import export

        with self.engine() as engine:
            export(self.extraction(model, stimuli), as_list(layers), metric, Path(out), engine)

    def pictures(self, model: str, stimuli: str | Path, files: Names = None) -> Iterator[tuple[str, Image]]:
        """Each file's name, and its picture as the model saw it."""
        from actstore.extract.pictures import pictures
        from actstore.store.activations import Activations

        found = Activations.of(self.store, model, stored_set(self.store, stimuli))
        return zip(names := found.known(as_list(files)) or found.files, pictures(found, names), strict=True)

    @as_job()
    def layers(self, model: Any, **options: Unpack[ModelOptions]) -> Sequence[Layer]:
        """All the layers of a model, whether or not it is in the store."""
        from actstore.extract.job import describe_model
        from actstore.models.naming import resolve

        return describe_model(self.store, *resolve(self.store, model, options)).layers

    def info(self) -> list[Holding]:
        """Each extraction in the store, with its size and state."""
        from actstore.store.summary import holdings

        return holdings(self.store)

    def verify(self) -> list[Damage]:
        """Read every record, table and chunk, and return the damaged files with the command that mends each."""
        from actstore.query.verify import verify

        with self.engine() as engine:
            return verify(self.store, engine)

    @as_job()
    def repair(self) -> list[str]:
        """Restore damaged records and results from what is left. Returns a line on each thing done, or not done."""
        from actstore.recovery import recover

        with self.engine() as engine:
            return recover(self.store.require(), engine)

    @as_job()
    def remove(self, model: str | None = None, stimuli: str | Path | None = None) -> int:
        """Delete a model's or a set's activations and keep its results. Returns the bytes freed."""
        from actstore.store.removal import remove

        return remove(self.store.require(), model, stored_set(self.store, stimuli) if stimuli else None)

    def extraction(self, model: str, stimuli: str | Path) -> Activations:
        """A whole and current extraction, or an error that says how to get one."""
        from actstore.store.activations import Activations

        return Activations.open(self.store, model, stored_set(self.store, stimuli))


def _metrics(names: Names) -> dict[str, Metric]:
    from actstore.query.metrics import find_metric

    return {name: find_metric(name) for name in as_list(names) or ["euclidean"]}
