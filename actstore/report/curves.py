"""Figures of a value against depth. Models differ in their layers, so each architecture has a panel of its own."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from actstore.analysis.properties import Criterion, Measured
from actstore.analysis.registry import properties
from actstore.report.style import BRAIN, COLOURS, CONTROL, REGION, panels, plain, styled

MOST_TICKS = 12
Legend = dict[str, Artist]


@styled()
def effect_figure(curves: pd.DataFrame) -> Figure:
    """`effect_curves` for one effect, set and metric: a panel for each measure and architecture."""
    measures = _drawn_measures(curves)
    architectures = [rows for _, rows in curves.groupby("architecture", sort=False)]
    count = len(measures) * len(architectures)
    figure, axes = panels(count, _columns(len(architectures) if len(architectures) > 1 else count), 2.1)
    legend: Legend = {}
    for row, measure in enumerate(measures):
        own = axes[row * len(architectures) : (row + 1) * len(architectures)]
        name = f"{curves['effect'].iloc[0]} index" if measure == "index" else measure
        for panel, rows in zip(own, architectures, strict=True):
            drawn = rows[rows["measure"] == measure]
            legend |= _draw_curves(panel, drawn, drawn if len(drawn) else rows, _colours_of(curves))
            panel.set(title=_architecture_name(rows), ylabel=plain(name.replace("_", " "), 30))
        legend |= _draw_references(own, curves[curves["measure"] == measure])
    _add_legend(figure, legend, curves)
    return figure


@styled()
def overview_figure(curves: pd.DataFrame, titles: Mapping[tuple[str, str], str]) -> Figure:
    """`effect_curves` of one architecture, with one set for each effect: a panel for each (effect, measure)."""
    figure, axes = panels(len(titles), 3, 1.75)
    legend: Legend = {}
    for place, (panel, ((effect, measure), title)) in enumerate(zip(axes, titles.items(), strict=True)):
        rows = curves[(curves["effect"] == effect) & (curves["measure"] == measure)]
        legend |= _draw_curves(panel, rows, curves, _colours_of(curves)) | _draw_references([panel], rows)
        panel.set(title=plain(title), ylabel=plain(measure.replace("_", " ")))
        panel.tick_params(labelbottom=place >= len(axes) - 3)
    _add_legend(figure, legend, curves)
    return figure


@styled()
def rsa_figure(curves: pd.DataFrame) -> Figure:
    """`rsa_curves` for one set, data, metric and method: a panel for each architecture."""
    architectures = [rows for _, rows in curves.groupby("architecture", sort=False)]
    figure, axes = panels(len(architectures), _columns(len(architectures)), 2.5)
    legend: Legend = {}
    for panel, rows in zip(axes, architectures, strict=True):
        legend |= _draw_curves(panel, rows, rows, _colours_of(curves))
        low, high = rows["noise_ceiling_low"].mean(), rows["noise_ceiling_high"].mean()
        if not np.isnan(low):
            legend["noise ceiling"] = panel.axhspan(low, high, color=BRAIN, alpha=0.25, linewidth=0.6)
        panel.set_title(_architecture_name(rows))
    axes[0].set_ylabel(f"correlation ({curves['method'].iloc[0].replace('_', ' ')})")
    _share_range(axes)
    _add_legend(figure, legend, curves)
    return figure


def _drawn_measures(curves: pd.DataFrame) -> list[str]:
    """Those with a brain's value, then the others that run through depth."""
    measures = curves.groupby("measure").agg(brain=("brain", "count"), layers=("is_output", lambda at: (~at).sum()))
    shown = measures[(measures["brain"] > 0) | (measures["layers"] > 0)]
    return sorted((shown if len(shown) else measures).index, key=lambda name: not measures["brain"][name])


def _columns(count: int) -> int:
    return 2 if count == 4 else min(count, 3)


def _architecture_name(rows: pd.DataFrame) -> str:
    return plain(min(rows["model"].unique(), key=len), 30)


def _colours_of(curves: pd.DataFrame) -> dict[str, str]:
    return dict(zip(curves["model"][~curves["untrained"]].unique(), cycle(COLOURS)))


def _draw_curves(panel: Axes, rows: pd.DataFrame, layers: pd.DataFrame, colours: Mapping[str, str]) -> Legend:
    """A line and its 95% band for each model in `rows`, along the layers that occur in `layers`."""
    axis = layers.drop_duplicates("depth").sort_values("depth")
    legend: Legend = {}
    models = rows.groupby("model", sort=False)
    # With a single layer, the models stand side by side.
    offsets = np.linspace(-0.5, 0.5, len(models) + 2)[1:-1] * (len(axis) == 1)
    for offset, (model, curve) in zip(offsets, models, strict=True):
        x = np.searchsorted(axis["depth"], curve["depth"]) + offset
        value, low, high = curve[["value", "ci_low", "ci_high"]].to_numpy(float).T
        control = model not in colours
        colour, order = colours.get(model, CONTROL), 2 if control else 3
        panel.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0, zorder=order)
        # A band cannot show the interval of a point that has no neighbour.
        defined = np.pad(~np.isnan(low), 1)
        alone = ~defined[:-2] & ~defined[2:]
        panel.vlines(x[alone], low[alone], high[alone], color=colour, linewidth=0.8, zorder=order)
        size = 1.5 if len(x) > 3 else 4
        (line,) = panel.plot(x, value, "--" if control else "-", marker="o", ms=size, color=colour, zorder=order)
        line.set_linewidth(0.9 if control else 1.2)
        legend[f"{model} (untrained)" if control else model] = line
    ticks = landmarks(list(axis["extent"]))
    labels = [plain(label, 18) for label in axis["label"].iloc[ticks]]
    panel.set_xticks(ticks, labels, rotation=45, ha="right", rotation_mode="anchor")
    panel.set_xlim(-0.7, len(axis) - 0.3)
    panel.locator_params("y", nbins=5)
    return legend


def landmarks(extents: Sequence[str]) -> list[int]:
    """Where to name a layer: at both ends, where the feature map shrinks, and in any long gap that is left."""
    count = len(extents)
    gap = math.ceil(count / MOST_TICKS)
    stages = [place for place in range(1, count) if extents[place] != extents[place - 1]]
    chosen = {0, count - 1}
    for places, room in ((stages, gap), (range(count), gap if len(stages) < 4 or gap == 1 else 2 * gap)):
        for place in places:
            if all(abs(place - other) >= room for other in chosen):
                chosen.add(place)
    return sorted(chosen)


def _draw_references(axes: Sequence[Axes], rows: pd.DataFrame) -> Legend:
    """The brain's value and the human-like region of the measure in `rows`, on panels that share their range."""
    effect, measure, brain = rows[["effect", "measure", "brain"]].iloc[0]
    legend: Legend = {}
    if pd.notna(brain):
        for panel in axes:
            legend["brain"] = panel.axhline(brain, color=BRAIN, linewidth=1, zorder=1.5)
    heights = np.linspace(*_share_range(axes), 1000)
    criteria = {test.measure: test for row in properties().values() for test in row.criteria if test.effect == effect}
    criterion = criteria.get(measure, Criterion(effect, measure))
    inside = heights[[criterion.outcome(Measured(height, height, height))[0] == "yes" for height in heights]]
    name = "human-like" if criteria else "above 0"
    for panel in axes if len(inside) else ():
        legend[name] = panel.axhspan(inside[0], inside[-1], color=REGION, linewidth=0, zorder=0)
    return legend


def _share_range(axes: Sequence[Axes]) -> tuple[float, float]:
    """One range for all the panels, with a line at 0."""
    ends = [0, *(end for panel in axes for end in panel.dataLim.intervaly if np.isfinite(end))]
    room = 0.07 * (max(ends) - min(ends)) or 0.1
    low, high = min(ends) - room, max(ends) + room
    for panel in axes:
        panel.axhline(0, color="black", linewidth=0.4, zorder=1)
        panel.set_ylim(low, high)
    return low, high


def _add_legend(figure: Figure, legend: Legend, curves: pd.DataFrame) -> None:
    """With the models first: beside a single panel, or else beneath them all in as many columns as fit."""
    names = sorted(legend, key=lambda name: name.removesuffix(" (untrained)") not in set(curves["model"]))
    labels = [plain(name) for name in names]
    inches = [0.55 + 0.055 * len(label) for label in labels]
    width, height = figure.get_size_inches()
    handles = [legend[name] for name in names]
    if len(figure.axes) == 1:
        figure.set_figwidth(width + max(inches))
        figure.legend(handles, labels, loc="outside right center")
    else:
        columns = len(labels) if sum(inches) < width else max(1, int(width / max(inches)))
        figure.set_figheight(height + 0.15 * (math.ceil(len(labels) / columns) - 1))
        figure.legend(handles, labels, loc="outside lower center", ncols=columns)
