"""What each section of the report shows, as the values that its template takes."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from duckdb import DuckDBPyConnection

from actstore.analysis import registry
from actstore.analysis.designs import question_of
from actstore.console import say
from actstore.errors import ActstoreError, DamagedDataError
from actstore.report import queries
from actstore.report.curves import effect_figure, rsa_figure
from actstore.report.depths import verdicts_with_depths
from actstore.report.examples import Pictures, by_class, examples, spread
from actstore.report.gallery import Exhibit, Gallery
from actstore.report.heatmaps import cka_figure, matrix_figure
from actstore.report.learning import overlay_figure, study_figure
from actstore.report.ranking import checkpoint_figure, likeness_figure
from actstore.stimuli.set_name import SetName
from actstore.store.root import Store
from actstore.training.maps import gradcam_overlays

MOST_MATRICES = 6
Entry = dict[str, Any]


def records(frame: pd.DataFrame) -> list[Entry]:
    """The rows, with None for NULL."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


@dataclass
class Sections:
    store: Store
    connection: DuckDBPyConnection
    models: queries.Models
    metric: str | None
    pictures: Pictures
    gallery: Gallery

    @cached_property
    def _built_in(self) -> dict[str, SetName]:
        """The source of each built-in set, under whatever name the store has it."""
        sources = {}
        for name in self.store.set_names():
            with suppress(DamagedDataError):
                sources[name] = SetName.parse(self.store.set(name).source)
        return {name: source for name, source in sources.items() if source.is_builtin}

    def _caveats(self, stimuli: str) -> Entry:
        sets = [self._built_in[name] for name in stimuli.split(" + ") if name in self._built_in]
        known = registry.experiments()
        caveats = dict.fromkeys(known[source.kind].caveat for source in sets if source.kind in known)
        return {"caveat": " ".join(filter(None, caveats)), "quick": any(source.quick for source in sets)}

    def verdicts(self) -> Iterator[Entry]:
        """For each study that has verdicts, its batteries. Those of studies that are not installed come last."""
        table = verdicts_with_depths(self.connection, self.models, self.metric)
        for name, study in registry.studies().items():
            if len(found := table[table["property"].isin([row.name for row in study.properties])]):
                yield {"name": name, "study": study, "batteries": list(self._batteries(found))}
        if len(found := table[~table["property"].isin(list(registry.properties()))]):
            yield {"name": None, "study": None, "batteries": list(self._batteries(found))}

    def _batteries(self, verdicts: pd.DataFrame) -> Iterator[Entry]:
        """For each battery, a row for each property with a cell for each model."""
        for battery, found in verdicts.groupby("battery", sort=False):
            rows = []
            for (name, stimuli), cells in found.groupby(["property", "stimuli"], sort=False):
                rule = registry.properties().get(name)
                rows.append(
                    {"property": name, "stimuli": stimuli, "cells": {cell["model"]: cell for cell in records(cells)}}
                    | {"rule": rule, "effect": rule.criteria[0].effect if rule else cells["effect"].iloc[0]}
                    | self._caveats(stimuli)
                )
            models = queries.model_table(self.connection, list(found["model"].unique()))["model"]
            in_paper = found.groupby("model")["paper"].count()[models]
            yield {"name": battery, "rows": rows, "in_paper": in_paper.to_dict()}

    def ranking(self) -> Iterator[Entry]:
        table = queries.likeness_table(self.connection, self.models, self.metric)
        differences = queries.likeness_differences(self.connection, self.models, self.metric)
        for (study, battery), rows in table.groupby(["study", "battery"], sort=False):
            own = differences[(differences["data"] == study) & (differences["stimuli"] == battery)]
            subject = ("likeness", study, battery, self.metric or "")
            yield records(rows)[0] | {
                "rows": [row | {"above": list(row["above"])} for row in records(rows)],
                "differences": records(own),
                "quick": "quick" in battery,
                "figure": self.gallery.add(likeness_figure(rows), *subject) if len(rows) > 1 else None,
            }

    def checkpoints(self) -> Iterator[Entry]:
        """For each network that has several models with a step."""
        verdicts = queries.verdict_table(self.connection, self.models, self.metric).dropna(subset="step")
        likeness = queries.likeness_table(self.connection, self.models, self.metric)
        for (source, battery), rows in verdicts.groupby(["source", "battery"], sort=False):
            if rows["step"].nunique() > 1:
                own = likeness[likeness["model"].isin(rows["model"]) & (likeness["battery"] == battery)]
                drawn = checkpoint_figure(rows, own[own["study"] == own["study"].min()])
                figure = self.gallery.add(drawn, "checkpoints", source, battery, self.metric or "")
                yield {"source": source, "battery": battery, "count": rows["model"].nunique(), "figure": figure}

    def robustness(self) -> Iterator[Entry]:
        """For each battery that has several metrics, the verdicts that rest on a distance."""
        table = queries.verdict_table(self.connection, self.models).dropna(subset="metric")
        order = queries.metric_names(self.connection, self.models)
        for battery, found in table.groupby("battery", sort=False):
            metrics = {
                model: [metric for metric in order if metric in set(rows["metric"])]
                for model, rows in found.groupby("model", sort=False)
                if rows["metric"].nunique() > 1
            }
            found = found[found["model"].isin(metrics)]
            answers = found.groupby(["property", "stimuli", "model"], sort=False)["verdict"].agg(["count", "nunique"])
            rows = [
                {"property": name, "stimuli": stimuli}
                | {"cells": {(cell["model"], cell["metric"]): cell for cell in records(cells)}}
                for (name, stimuli), cells in found.groupby(["property", "stimuli"], sort=False)
            ]
            if compared := int((answers["count"] > 1).sum()):
                changed = list(answers.index[answers["nunique"] > 1])
                yield {"name": battery, "metrics": metrics, "rows": rows, "compared": compared, "changed": changed}

    def effects(self) -> Iterator[Entry]:
        curves = queries.effect_curves(self.connection, models=self.models, metric=self.metric)
        by_effect = dict(list(curves.groupby("effect")))
        for name in dict.fromkeys([*(name for name in registry.effects() if name in by_effect), *by_effect]):
            found = by_effect[name]
            # A set that was taken at the output alone has its numbers in the table, and no curve to draw.
            deep = found[found["stimuli"].isin(found["stimuli"][~found["is_output"]])]
            sets = (deep if len(deep) else found).groupby("stimuli")
            yield {
                "name": name,
                "question": question_of(name),
                "human_like": [
                    row.human_like
                    for row in registry.properties().values()
                    if row.human_like and any(test.effect == name for test in row.criteria)
                ],
                "credit": next((it.credit for it in registry.studies().values() if name in it.effect_names), ""),
                "brain": records(found.dropna(subset="brain").drop_duplicates("measure")),
                "sets": [self._effect_on_set(name, stimuli, rows) for stimuli, rows in sets],
                "at_output": records(found[found["is_output"]].sort_values(["stimuli", "measure"], kind="stable")),
            }

    def _effect_on_set(self, effect: str, stimuli: str, rows: pd.DataFrame) -> Entry:
        table = queries.stimulus_table(self.connection, stimuli)
        metric = self.metric if rows["metric"].count() else None
        return self._caveats(stimuli) | {
            "name": stimuli,
            "metric": metric,
            "images": table["file"].nunique(),
            "has_intervals": rows["ci_low"].count() > 0,
            "examples": examples(table, stimuli, rows["model"].unique(), self.pictures),
            "figure": self.gallery.add(effect_figure(rows), "effect", effect, stimuli, metric or ""),
        }

    def matrices(self) -> Iterator[Entry]:
        listed = queries.matrix_list(self.connection, self.models)
        for (model, stimuli, metric), layers in listed.groupby(["model", "stimuli", "metric"], sort=False):
            shown = {
                row.label: queries.matrix(self.connection, model, stimuli, row.layer, metric)
                for row in layers.iloc[spread(len(layers), MOST_MATRICES)].itertuples()
            }
            figure = self.gallery.add(matrix_figure(shown, metric), "distances", model, stimuli, metric)
            yield records(layers)[0] | {"figure": figure, "shown": len(shown), "layers": len(layers)}

    def rsa(self) -> Iterator[Entry]:
        curves = queries.rsa_curves(self.connection, self.models)
        for subject, rows in curves.groupby(["stimuli", "data", "metric", "method"]):
            best = rows.sort_values("value", ascending=False, kind="stable").drop_duplicates("model")
            yield records(rows)[0] | {
                "figure": self.gallery.add(rsa_figure(rows), "rsa", *subject),
                "best": records(best),
            }

    def cka(self) -> Iterator[Entry]:
        cells = queries.cka_cells(self.connection, self.models)
        for subject, rows in cells.groupby(["stimuli", "model", "other_model"]):
            yield records(rows.head(1))[0] | {"figure": self.gallery.add(cka_figure(rows), "cka", *subject)}

    def studies(self) -> Iterator[Entry]:
        table = queries.studies(self.connection, self.models)
        for summary in records(table):
            study = queries.FineTuningKey(*(summary[key] for key in queries.FineTuningKey._fields))
            start = "pretrained" if study.pretrained else "untrained"
            curves, answers = queries.learning_curves(self.connection, study), queries.confusion(self.connection, study)
            figure = study_figure(curves, answers, pd.Series(summary))
            yield summary | {
                "start": start,
                "figure": self.gallery.add(figure, "finetune", study.model, start, study.stimuli),
                "confounds": records(queries.confounds(self.connection, study).query("p < 0.05")),
                "regions": records(queries.gradcam_shares(self.connection, study)),
                "overlays": self._overlays(study, start),
            }

    def _overlays(self, study: queries.FineTuningKey, start: str) -> Exhibit | None:
        try:
            overlays = by_class(gradcam_overlays(self.store, *study))
        except (ActstoreError, OSError) as error:
            say(f"No Grad-CAM overlays for {study.model} on {study.stimuli}: {error}")
            return None
        return self.gallery.add(overlay_figure(overlays), "gradcam", study.model, start, study.stimuli)

    def provenance(self) -> Entry:
        """Of the models that have results; fine-tuning also extracts with models of its own, which have none."""
        runs = queries.provenance(self.connection, self.models)
        compared = queries.cka_cells(self.connection, self.models)["other_model"]
        studied = queries.studies(self.connection, self.models)["model"]
        reported = sorted({*runs["model"][runs["command"] != "extract"], *compared, *studied})
        models = records(queries.model_table(self.connection, reported))
        work = records(queries.provenance(self.connection, reported))
        return {
            "reported": reported,
            "models": [row | {"preprocessing": json.loads(row["preprocessing"])} for row in models],
            "work": work,
            "versions": [json.loads(versions) for versions in dict.fromkeys(row["versions"] for row in work)],
        }
