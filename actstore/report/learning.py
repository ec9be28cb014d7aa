"""The figures of a fine-tuning study."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from actstore.report.examples import Groups
from actstore.report.style import BRAIN, COLOURS, CONTROL, REGION, panels, plain, styled

SPLITS = {"training": CONTROL, "validation": COLOURS[0]}
MOST_CLASSES_COUNTED = 6
MOST_CLASSES_NAMED = 20


@styled()
def study_figure(curves: pd.DataFrame, confusion: pd.DataFrame, summary: pd.Series) -> Figure:
    """A study's `learning_curves` (mean ± SD over seeds) and `confusion`, with its row of `studies`."""
    figure, (accuracy, loss, answers) = panels(3, 3, 2.1)
    for panel, column in ((accuracy, "accuracy"), (loss, "loss")):
        for split, rows in curves.groupby("split"):
            epoch, mean, spread = rows[["epoch", column, f"{column}_sd"]].to_numpy(float).T
            panel.fill_between(epoch, mean - spread, mean + spread, color=SPLITS[split], alpha=0.2, linewidth=0)
            panel.plot(epoch, mean, color=SPLITS[split], label=split, marker="o" if len(epoch) < 20 else "", ms=2)
        panel.set_xlabel("epoch")
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    if pd.notna(people := summary["human_accuracy"]):
        accuracy.axhspan(people - summary["human_sd"], people + summary["human_sd"], color=REGION, zorder=0)
        accuracy.axhline(people, color=BRAIN, linewidth=1, label="people")
    accuracy.axhline(100 / len(confusion), color="black", linewidth=0.6, linestyle=":", label="chance")
    accuracy.set(title="Accuracy", ylabel="per cent correct")
    accuracy.set_ylim(max(0, accuracy.get_ylim()[0]), 101)
    loss.set(title="Loss", ylabel="cross-entropy", ylim=(0, None))
    _draw_confusion(answers, confusion)
    figure.legend(*accuracy.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


@styled()
def overlay_figure(classes: Groups) -> Figure:
    """A row of Grad-CAM overlays for each class."""
    columns = max(len(pictures) for _, pictures in classes)
    figure, axes = panels(len(classes) * columns, columns, 1.2, margin=0, widest=1.3)
    for row, (label, pictures) in enumerate(classes):
        axes[row * columns].set_ylabel(plain(label, 20))
        for panel, picture in zip(axes[row * columns :], pictures, strict=False):
            panel.imshow(picture)
    for panel in axes:
        panel.set(xticks=[], yticks=[], frame_on=False)
    return figure


def _draw_confusion(panel: Axes, counts: pd.DataFrame) -> None:
    """Each row as per cent of its true class."""
    shares = 100 * counts.div(counts.sum(axis="columns"), axis="index").fillna(0).to_numpy(float)
    panel.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    names = [plain(name, 14) for name in counts.index] if len(counts) <= MOST_CLASSES_NAMED else []
    panel.set_xticks(range(len(names)), names, rotation=0 if len(names) == 2 else 90)
    panel.set_yticks(range(len(names)), names)
    panel.set(title="Validation answers, %", xlabel="answer", ylabel="true class")
    panel.spines[:].set_visible(False)
    panel.tick_params(length=0)
    for (row, column), share in np.ndenumerate(shares) if len(counts) <= MOST_CLASSES_COUNTED else ():
        panel.text(column, row, f"{share:.0f}", ha="center", va="center", color="white" if share > 60 else "black")
