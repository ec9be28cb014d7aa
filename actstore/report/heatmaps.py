"""Figures of matrices: dissimilarities between images, and CKA between layers."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

import pandas as pd
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from actstore.report.style import panels, plain, styled


@styled()
def matrix_figure(matrices: Mapping[str, pd.DataFrame], metric: str) -> Figure:
    """Labelled square matrices by title. Each has its own scale, since distances grow and shrink with depth."""
    alone = len(matrices) == 1
    figure, axes = panels(len(matrices), 3, 4 if alone else 1.9, margin=0, widest=5 if alone else 2.8)
    figure.set_layout_engine("compressed")
    for place, (panel, (title, matrix)) in enumerate(zip(axes, matrices.items(), strict=True)):
        image = panel.imshow(matrix.to_numpy(float), cmap="viridis", vmin=0)
        panel.set(title=plain(title, 26), xticks=[], yticks=[])
        if place % 3 == 0:
            _name_cells(panel.yaxis, [PurePosixPath(file).stem for file in matrix.index], 40 if alone else 24)
        bar = figure.colorbar(image, cax=panel.inset_axes((1.03, 0, 0.04, 1)))
        if place % 3 == 2 or place == len(axes) - 1:
            bar.set_label(f"{plain(metric, 20)} distance")
    return figure


@styled()
def cka_figure(cells: pd.DataFrame) -> Figure:
    """`cka_cells` for one set and pair of models: the plain estimate beside the debiased one."""
    figure, axes = panels(2, 2, 3.2)
    ours, theirs = (
        cells.groupby(depth)[label].first() for depth, label in (("depth", "label"), ("other_depth", "other_label"))
    )
    for panel, column, title in zip(axes, ("value", "debiased"), ("Linear CKA", "Debiased"), strict=True):
        grid = cells.pivot(index="depth", columns="other_depth", values=column).to_numpy(float)
        image = panel.imshow(grid, cmap="magma", vmin=0, vmax=1, origin="lower", aspect="auto")
        panel.set(title=title, xlabel=plain(cells["other_model"].iloc[0]), yticks=[])
        _name_cells(panel.xaxis, list(theirs), 24)
        panel.tick_params("x", labelrotation=90)
    _name_cells(axes[0].yaxis, list(ours), 24)
    axes[0].set_ylabel(plain(cells["model"].iloc[0]))
    figure.colorbar(image, ax=axes, aspect=30, pad=0.02)
    return figure


def _name_cells(axis: Axis, names: Sequence[str], most: int) -> None:
    """All the names, or evenly spaced ones that end with the last."""
    places = range(len(names) - 1, -1, -math.ceil(len(names) / most))
    axis.set_ticks(places, [plain(names[place], 20) for place in places], fontsize=5)
