"""Tasks behind the explorer. The queries and the figures are the report's."""

from __future__ import annotations

import base64
import io
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from actstore.errors import UnknownNameError
from actstore.service.context import TaskContext
from actstore.service.distances import MatrixRequest

if TYPE_CHECKING:
    import pandas as pd
    from PIL.Image import Image

ANALYSED = "select distinct effect, stimuli, model, metric from effects order by all"


def _records(frame: pd.DataFrame) -> Iterator[bytes]:
    yield frame.to_json(orient="records", double_precision=15).encode()


def _png(image: Image) -> bytes:
    content = io.BytesIO()
    image.save(content, "png")
    return content.getvalue()


def rows(context: TaskContext, query: str, *arguments: Any) -> Iterator[bytes]:
    """The answer of the report's function named `query`."""
    from actstore.report import queries

    with context.database.cursor() as cursor:
        return _records(getattr(queries, query)(cursor, *arguments))


def analysed(context: TaskContext) -> Iterator[bytes]:
    from actstore.analysis.designs import question_of

    with context.database.cursor() as cursor:
        found = cursor.execute(ANALYSED).df()
    return _records(found.assign(question=[question_of(name) or None for name in found["effect"]]))


def picture(context: TaskContext, model: str, stimuli: str, file: str) -> Iterator[bytes]:
    from actstore.extract.pictures import pictures
    from actstore.store.activations import Activations

    found = Activations.of(context.lab.store, model, stimuli)  # by name alone: `Lab` would also take a path
    for image in pictures(found, found.known([file])):
        yield _png(image)


def effect_figure(
    context: TaskContext, effect: str, stimuli: str, models: Sequence[str], metric: str, form: str
) -> Iterator[bytes]:
    from actstore.report import curves, queries, style

    with context.database.cursor() as cursor:
        found = queries.effect_curves(cursor, effect, stimuli, models or None, metric)
    if found.empty:
        raise UnknownNameError(
            f"There is no {effect} on {stimuli} for these models and {metric}. Run `actstore analyze`."
        )
    yield style.render(curves.effect_figure(found), form)


def matrix_figure(context: TaskContext, wanted: MatrixRequest, form: str) -> Iterator[bytes]:
    import pandas as pd

    from actstore.report import heatmaps, style

    title = wanted.activations.model.layer(wanted.layer).label or wanted.layer
    values = pd.DataFrame(wanted.values(context), wanted.files, wanted.files)
    yield style.render(heatmaps.matrix_figure({title: values}, wanted.metric_name), form)


def _study(context: TaskContext, key: tuple[str, str, bool]) -> pd.Series:
    from actstore.report import queries

    with context.database.cursor() as cursor:
        for _, study in queries.studies(cursor).iterrows():
            if tuple(study[list(queries.FineTuningKey._fields)]) == key:
                return study
    raise UnknownNameError(f"No such study of {key[0]} on {key[1]}. The table finetune_studies lists them.")


def study_figure(context: TaskContext, key: tuple[str, str, bool], form: str) -> Iterator[bytes]:
    from actstore.report import learning, queries, style

    summary, study = _study(context, key), queries.FineTuningKey(*key)
    with context.database.cursor() as cursor:
        curves, confusion = queries.learning_curves(cursor, study), queries.confusion(cursor, study)
    yield style.render(learning.study_figure(curves, confusion, summary), form)


def gradcam(
    context: TaskContext, key: tuple[str, str, bool], layer: str | None, start: int, count: int
) -> Iterator[bytes]:
    from actstore.report import queries
    from actstore.training.maps import gradcam_overlays

    _study(context, key)
    with context.database.cursor() as cursor:
        shares = queries.gradcam_shares(cursor, queries.FineTuningKey(*key))
    page = list(islice(gradcam_overlays(context.lab.store, *key, layer), start, start + count + 1))
    overlays = [
        {"file": file, "label": label, "png": base64.b64encode(_png(image)).decode()}
        for file, label, image in page[:count]
    ]
    (regions,) = _records(shares)
    yield json.dumps({"overlays": overlays, "more": len(page) > count, "shares": json.loads(regions)}).encode()
