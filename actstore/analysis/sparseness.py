"""Whether a unit that is selective among some stimuli is selective among others."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from actstore.analysis.effect import Measures, OnUnits
from actstore.analysis.estimates import Estimate, co_moments, pearson
from actstore.analysis.responses import consecutive, normalise, responsive
from actstore.analysis.table import Table
from actstore.query.scan import Block
from actstore.query.units import Units

SILENT = 0.01
# Two units, such as the outputs of a fine-tuned network, always correlate perfectly.
FEWEST_UNITS = 3
KINDS = ("shape", "texture")


def sparseness(responses: np.ndarray) -> np.ndarray:
    """(1 - mean(r)² / mean(r²)) / (1 - 1/n) for each unit of (n, units); NaN for a unit that stays silent."""
    count = len(responses)
    energy = np.where(responses.max(axis=0) > SILENT, np.einsum("ij,ij->j", responses, responses), np.nan)
    return (1 - responses.sum(axis=0) ** 2 / (count * energy)) / (1 - 1 / count)


def along_morph_lines(table: Table) -> list[OnUnits]:
    """r over units between sparseness on the lines' end points and the greatest sparseness along one line."""
    table.require("line", "step")
    lines = [
        [row["file"] for row in sorted(rows, key=lambda row: table.number(row, "step"))]
        for rows in table.groups("line").values()
    ]
    if min(map(len, lines)) < 2:
        raise table.fault("every line needs at least two steps.")
    files, slices = consecutive(lines)
    ends = sorted({files.index(line[end]) for line in lines for end in (0, -1)})
    return [OnUnits(partial(_correlate, partial(_morph_moments, slices, ends), files))]


def _morph_moments(lines: Sequence[slice], ends: Sequence[int], block: Block, floor: float) -> np.ndarray:
    total = np.zeros(6)
    for responses in map(normalise, responsive(block, floor, [slice(None)])):
        # The greatest is undefined if any is.
        sharpest = np.max([sparseness(responses[line]) for line in lines], axis=0)
        total += _where_defined(sparseness(responses[ends]), sharpest)
    return total


def shapes_against_textures(table: Table) -> list[OnUnits]:
    """r over units between sparseness among shapes and among textures, each normalised on its own."""
    kinds = [sorted({row["file"] for row in table.rows if table.level(row, "kind", KINDS) == kind}) for kind in KINDS]
    if min(map(len, kinds)) < 2:
        raise table.fault("it needs at least two shapes and two textures.")
    files, slices = consecutive(kinds)
    return [OnUnits(partial(_correlate, partial(_kind_moments, slices), files))]


def _kind_moments(kinds: Sequence[slice], block: Block, floor: float) -> np.ndarray:
    total = np.zeros(6)
    for responses in responsive(block, floor, kinds):
        total += _where_defined(*(sparseness(normalise(responses[kind])) for kind in kinds))
    return total


def _where_defined(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    defined = ~np.isnan(x + y)
    return co_moments(x[defined], y[defined])


def _correlate(
    moments: Callable[[Block, float], np.ndarray], files: Sequence[str], units: Units
) -> dict[str, Measures]:
    totals = units.total(moments, files, units.floors)
    return {layer: {"index": _correlation(total)} for layer, total in totals.items()}


def _correlation(moments: np.ndarray) -> Estimate:
    units = int(moments[0])
    return Estimate(float(pearson(moments)) if units >= FEWEST_UNITS else np.nan, units)
