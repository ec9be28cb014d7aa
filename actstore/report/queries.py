"""What the report and the explorer ask of the results: plain functions from a connection to a frame.

A filter that is None lets everything through. A measure that uses no metric goes with every metric.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection as Connection

Models = Sequence[str] | None


class FineTuningKey(NamedTuple):
    """The key of the fine-tuning tables."""

    model: str
    stimuli: str
    pretrained: bool


OF_STUDY = "model = $model and stimuli = $stimuli and pretrained = $pretrained"
RELIABLE = 0.05
OF_MODELS = "($models::varchar[] is null or list_contains($models, model))"
# Trained models first, and the checkpoints of one network by their step.
MODEL_ORDER = "untrained, if(step is null, model, source), step, model"
OF_METRIC = "coalesce(metric = $metric::varchar, true)"
# Every layer, with what an axis needs. Models with the same layers have the same `architecture`.
LAYERS = """(
    select model, layer, coalesce(label, layer) as label, kind, shape[2:]::varchar as extent,
        coalesce(layer = output, false) as is_output, starts_with(weights, 'random:') as untrained,
        md5(source || string_agg(layer, '/' order by depth) over (partition by model)) as architecture
    from layers join models using (model)
)"""
# A layer that passes on the output of the one before: a ResNet's stage is its last block, and dropout is off.
REPEATS = """coalesce(
    not is_output and lag(depth) over curve = depth - 1
        and (kind = 'Sequential' or kind = 'Dropout' and lag(kind) over curve = 'ReLU'),
    false
)"""


def _ask(connection: Connection, query: str, **parameters: object) -> pd.DataFrame:
    return connection.execute(query, parameters).df()


def _through_depth(connection: Connection, table: str, where: str, curve: str, **parameters: object) -> pd.DataFrame:
    """Rows with their layers' labels, without the layers that repeat the one before in the same `curve`."""
    query = f"""
        select * exclude (kind) from {table} join {LAYERS} using (model, layer) where {where}
        window curve as (partition by model, {curve} order by depth) qualify not {REPEATS}
        order by untrained, model, {curve}, depth
    """
    return _ask(connection, query, **parameters)


def model_table(connection: Connection, models: Models = None) -> pd.DataFrame:
    """The columns of `models`, and `untrained`. Trained models come first."""
    query = f"select *, starts_with(weights, 'random:') as untrained from models where {OF_MODELS}"
    return _ask(connection, f"{query} order by {MODEL_ORDER}", models=models)


def verdict_table(connection: Connection, models: Models = None, metric: str | None = None) -> pd.DataFrame:
    """The columns of `verdicts`, `untrained`, `source`, `step`, and `brain`: the brain's value of the measure."""
    query = f"""
        select verdicts.*, source, step, brain, starts_with(weights, 'random:') as untrained
        from verdicts join models using (model)
        left join (select effect, measure, value as brain from published where subject = 'brain')
            using (effect, measure)
        where {OF_MODELS} and {OF_METRIC}
        order by battery = 'own', contains(battery, 'quick'), battery, place, {MODEL_ORDER}, stimuli, metric
    """
    return _ask(connection, query, models=models, metric=metric)


def likeness_table(connection: Connection, models: Models = None, metric: str | None = None) -> pd.DataFrame:
    """The columns of `likeness`, `source`, `step`, `untrained`, and `above`: the models that it reliably exceeds."""
    query = f"""
        select own.*, source, step, starts_with(weights, 'random:') as untrained, array(
            select model_b from differences as other
            where analysis = 'likeness' and (data, stimuli, model_a) = (study, battery, own.model)
                and other.metric is not distinct from own.metric and p_corrected < {RELIABLE}
                and ($models::varchar[] is null or list_contains($models, model_b))
            order by other.value
        ) as above
        from likeness as own join models using (model) where {OF_MODELS} and {OF_METRIC}
        order by battery = 'own', contains(battery, 'quick'), battery, study, metric, value desc, model
    """
    return _ask(connection, query, models=models, metric=metric)


def likeness_differences(connection: Connection, models: Models = None, metric: str | None = None) -> pd.DataFrame:
    """The rows of `differences` in likeness between these models."""
    among = "($models::varchar[] is null or list_has_all($models, [model_a, model_b]))"
    return _ask(
        connection,
        f"from differences where analysis = 'likeness' and {among} and {OF_METRIC}",
        models=models,
        metric=metric,
    )


def metric_names(connection: Connection, models: Models = None) -> list[str]:
    """The metrics under which effects have been computed, with the default, euclidean, first."""
    query = f"select distinct metric from effects where metric is not null and {OF_MODELS}"
    return list(_ask(connection, f"{query} order by metric != 'euclidean', metric", models=models)["metric"])


def effect_curves(
    connection: Connection,
    effect: str | None = None,
    stimuli: str | None = None,
    models: Models = None,
    metric: str | None = None,
) -> pd.DataFrame:
    """The columns of `effects`, the layers' `label`, and `brain` and `brain_source` where there are any."""
    table = """(
        from effects left join (
            select effect, measure, value as brain, source as brain_source from published where subject = 'brain'
        ) using (effect, measure)
    )"""
    where = f"""
        coalesce(effect = $effect::varchar, true) and coalesce(stimuli = $stimuli::varchar, true)
        and {OF_MODELS} and {OF_METRIC}
    """
    filters = {"effect": effect, "stimuli": stimuli, "models": models, "metric": metric}
    return _through_depth(connection, table, where, "effect, stimuli, measure, metric", **filters)


def effect_items(
    connection: Connection, model: str, stimuli: str, effect: str, layer: str, metric: str | None = None
) -> pd.DataFrame:
    """`measure, metric, item, value` at one layer, from the highest value down."""
    query = f"""
        select measure, metric, item, value from effect_items
        where model = $model and stimuli = $stimuli and effect = $effect and layer = $layer and {OF_METRIC}
        order by measure, metric, value desc nulls last, item
    """
    return _ask(connection, query, model=model, stimuli=stimuli, effect=effect, layer=layer, metric=metric)


def stimulus_table(connection: Connection, stimuli: str) -> pd.DataFrame:
    """A set's rows in their order: `file` and the factors that the set has."""
    query = "select * exclude (stimuli, number, digest) from stimuli where stimuli = $stimuli order by number"
    return _ask(connection, query, stimuli=stimuli).dropna(axis="columns", how="all")


def matrix_list(connection: Connection, models: Models = None) -> pd.DataFrame:
    """`model, stimuli, metric, layer, label, depth` of each matrix in `distances`."""
    table = "(select distinct model, stimuli, metric, layer, depth from distances)"
    return _through_depth(connection, table, OF_MODELS, "stimuli, metric", models=models)


def matrix(connection: Connection, model: str, stimuli: str, layer: str, metric: str) -> pd.DataFrame:
    """One matrix from `distances`, by file and file in the order of the set's table."""
    query = """
        select file_a, file_b, distance from distances
        where model = $model and stimuli = $stimuli and layer = $layer and metric = $metric
    """
    pairs = _ask(connection, query, model=model, stimuli=stimuli, layer=layer, metric=metric)
    files = pd.Index(stimulus_table(connection, stimuli)["file"].unique())
    values = np.where(np.eye(len(files)), 0, np.nan)
    first, second = files.get_indexer(pairs["file_a"]), files.get_indexer(pairs["file_b"])
    values[first, second] = values[second, first] = pairs["distance"]
    return pd.DataFrame(values, files, files)


def rsa_curves(connection: Connection, models: Models = None) -> pd.DataFrame:
    """The columns of `rsa`, with the layers' `label`."""
    return _through_depth(connection, "rsa", OF_MODELS, "stimuli, data, metric, method", models=models)


def cka_cells(connection: Connection, models: Models = None) -> pd.DataFrame:
    """The columns of `cka`, with `label` and `other_label`, wherever either model is among `models`."""
    query = "from cka where $models::varchar[] is null or list_has_any($models, [model, other_model])"
    cells = _ask(connection, query, models=models)
    for own, other in (("", "other_"), ("other_", "")):
        side = f"stimuli, {own}model as model, {own}layer as layer, {own}depth as depth, {other}model as partner"
        layers = _through_depth(connection, f"(select distinct {side} from cka)", "true", "stimuli, partner")
        names = {"stimuli": "stimuli", "partner": f"{other}model"} | {n: own + n for n in ("model", "layer", "label")}
        cells = cells.merge(layers[list(names)].rename(columns=names))
    return cells.sort_values(["stimuli", "model", "other_model", "depth", "other_depth"], ignore_index=True)


def studies(connection: Connection, models: Models = None) -> pd.DataFrame:
    """The columns of `finetune_studies` and `finetune_summary`, and on the paper's images `paper_accuracy` and
    `paper_accuracy_sd`. A study goes with its model or its architecture."""
    query = """
        select * exclude (subject, effect)
        from finetune_studies join finetune_summary using (model, stimuli, pretrained)
        left join (
            select subject, effect,
                any_value(value) filter (measure = 'validation_accuracy') as paper_accuracy,
                any_value(value) filter (measure = 'validation_accuracy_sd') as paper_accuracy_sd
            from published group by all
        ) on effect = reference and subject = architecture || if(pretrained, '', ':untrained')
        where $models::varchar[] is null or list_has_any($models, [model, architecture])
        order by stimuli, model, pretrained desc
    """
    return _ask(connection, query, models=models)


def learning_curves(connection: Connection, study: FineTuningKey) -> pd.DataFrame:
    """`split, epoch`, and the mean and deviation over seeds: `accuracy, accuracy_sd, loss, loss_sd`."""
    query = f"""
        select split, epoch, avg(accuracy) as accuracy, stddev(accuracy) as accuracy_sd,
            avg(loss) as loss, stddev(loss) as loss_sd
        from finetune_epochs where {OF_STUDY} group by all order by split, epoch
    """
    return _ask(connection, query, **study._asdict())


def confusion(connection: Connection, study: FineTuningKey) -> pd.DataFrame:
    """The number of answers, by true class (rows) and answer (columns)."""
    query = f"select label, predicted, n from finetune_confusion where {OF_STUDY}"
    cells = _ask(connection, query, **study._asdict())
    classes = sorted({*cells["label"], *cells["predicted"]})
    counts = cells.pivot(index="label", columns="predicted", values="n")
    return counts.reindex(index=classes, columns=classes).fillna(0).astype(int)


def confounds(connection: Connection, study: FineTuningKey) -> pd.DataFrame:
    """The columns of `finetune_confound`, from the smallest p."""
    return _ask(connection, f"from finetune_confound where {OF_STUDY} order by p", **study._asdict())


def gradcam_shares(connection: Connection, study: FineTuningKey) -> pd.DataFrame:
    """`layer, region, label`, the mean `share` and `area`, and how many of the `maps` are `empty`."""
    query = f"""
        select layer, region, label, avg(share) as share, avg(area) as area,
            count(*) as maps, count(*) - count(share) as empty
        from gradcam_regions where {OF_STUDY} group by all order by layer, region desc, label
    """
    return _ask(connection, query, **study._asdict())


def provenance(connection: Connection, models: Models = None) -> pd.DataFrame:
    """The work in `runs`, summed for each model, command, runner, device and set of versions."""
    query = f"""
        select model, command, details ->> 'runner' as runner, details ->> 'device' as device, versions,
            count(distinct stimuli) as sets, max(started) as latest
        from runs where {OF_MODELS} group by all order by model, min(started)
    """
    return _ask(connection, query, models=models)
