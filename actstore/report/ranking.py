"""Figures that compare models: their likeness, and checkpoints against their step."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from actstore.report.style import BRAIN, COLOURS, CONTROL, panels, plain, styled

LIKENESS = "likeness (0 none, 1 the brain's)"


@styled()
def likeness_figure(ranking: pd.DataFrame) -> Figure:
    """`likeness_table` for one study, battery and metric: each model's value and 95% interval."""
    figure, (panel,) = panels(1, 1, 0.2 * len(ranking), margin=0.6, widest=5)
    rows, colours = np.arange(len(ranking)), np.where(ranking["untrained"], CONTROL, COLOURS[0])
    panel.hlines(rows, ranking["ci_low"], ranking["ci_high"], colours.tolist())
    panel.scatter(ranking["value"], rows, 14, colours, clip_on=False, zorder=3)
    panel.set_yticks(rows, [plain(model) for model in ranking["model"]])
    panel.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6), xlabel=LIKENESS)
    return figure


@styled()
def checkpoint_figure(verdicts: pd.DataFrame, ranking: pd.DataFrame) -> Figure:
    """For the checkpoints of one network: their likeness, and each property's measure at the output, against `step`."""
    properties = list(verdicts.groupby(["place", "property", "stimuli"]))
    figure, axes = panels(len(properties) + bool(len(ranking)), 4, 1.45, margin=0.2, widest=2.4)
    if len(ranking):
        _draw_steps(axes[0], ranking)
        axes[0].set(title="Likeness", ylim=(0, None))
    for panel, ((_, name, _), rows) in zip(axes[::-1], properties[::-1], strict=False):
        _draw_steps(panel, rows)
        panel.set(title=plain(name, 26), ylabel=plain(rows["measure"].iloc[0].replace("_", " "), 22))
        panel.axhline(0, color="black", linewidth=0.4, zorder=1)
        if pd.notna(brain := rows["brain"].iloc[0]):
            panel.axhline(brain, color=BRAIN, linewidth=1, zorder=1.5)
    figure.supxlabel("step")
    return figure


def _draw_steps(panel: Axes, rows: pd.DataFrame) -> None:
    step, value, low, high = rows.sort_values("step")[["step", "value", "ci_low", "ci_high"]].to_numpy(float).T
    panel.fill_between(step, low, high, color=COLOURS[0], alpha=0.2, linewidth=0)
    panel.plot(step, value, marker="o", ms=2.5, color=COLOURS[0])
    panel.locator_params(nbins=4)
