"""Multiple objects: the response to several objects is the mean of the responses to each alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from actstore.analysis.effect import Measures, OnUnits, Published
from actstore.analysis.estimates import Estimate, co_moments, over_blocks, quotient, slope
from actstore.analysis.groups import blocks, kept
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.responses import consecutive, responsive
from actstore.analysis.study import Experiment
from actstore.analysis.table import Table
from actstore.query.scan import Block
from actstore.query.units import Units
from actstore.stimuli import photographs
from actstore.stimuli.design import Design
from actstore.stimuli.photographs.framing import BLACK
from actstore.studies.jacob2021._table1 import TRAINED
from actstore.studies.jacob2021.drawings.objects import grey_objects

SLOTS = ("slot_1", "slot_2", "slot_3")
MEASURES = {"pair_slope": 2, "triplet_slope": 3}
FEWEST_UNITS = 10
# A network that answers alike to everything has slopes of 1/n trivially.
SAME_FOR_ALL_IMAGES = 0.95


def objects_alone_and_together(rng: np.random.Generator, quick: bool) -> Design:
    objects, displays = (4, 6) if quick else (20, 40)
    return photographs.multiple_objects(
        grey_objects(objects, rng), rng, pairs=displays, triplets=displays, background=BLACK
    )


def slopes_on_the_sum(table: Table) -> list[OnUnits]:
    """The slope of the response to a display on the sum of the responses to its objects alone.

    Displays share their objects, so for the interval each object is left out, with every image that shows it.
    """
    table.require(*SLOTS)
    contents = {row["file"]: [(slot, row[slot]) for slot in SLOTS if row[slot]] for row in table.rows}
    alone = {objects[0]: file for file, objects in sorted(contents.items()) if len(objects) == 1}
    singles, slots = consecutive([[file for (at, _), file in alone.items() if at == slot] for slot in SLOTS])
    if any(rows.stop - rows.start < 2 for rows in slots):
        raise table.fault("every slot needs at least two objects shown alone in it.")
    displays = sorted(file for file, objects in contents.items() if len(objects) > 1)
    # Which single-object images make up each display.
    members = np.zeros((len(displays), len(singles)))
    for row, file in zip(members, displays, strict=True):
        for slot, name in contents[file]:
            if (slot, name) not in alone:
                raise table.fault(f"{file} has object {name} in {slot}, where no image shows it alone.")
            row[singles.index(alone[slot, name])] = 1
    left_out = blocks(table, *SLOTS)
    measures = partial(_measures, members, singles, displays, left_out)

    def measure(units: Units) -> dict[str, Measures]:
        # Early layers have no unit that sees all the slots, and there the displays need not be read.
        counts = units.total(partial(_count, slots), singles, units.floors)
        floors = {layer: floor for layer, floor in units.floors.items() if counts[layer] >= FEWEST_UNITS}
        totals = units.total(partial(_sums, slots, members), singles + displays, floors)
        undefined = {name: Estimate(np.nan, 0) for name in (*MEASURES, "image_correlation")}
        return dict.fromkeys(counts, undefined) | {
            layer: measures(total, counts[layer]) for layer, total in totals.items()
        }

    return [OnUnits(measure)]


def _count(slots: Sequence[slice], block: Block, floor: float) -> int:
    return sum(responses.shape[1] for responses in responsive(block, floor, slots))


def _sums(slots: Sequence[slice], members: np.ndarray, block: Block, floor: float) -> np.ndarray:
    """End to end: each display's co-moments, each single image's sum, and the single images' dot products."""
    from scipy.sparse import csr_array

    (displays, singles), add_up = members.shape, csr_array(members)
    moments, sums, dots = np.zeros((displays, 6)), np.zeros(singles), np.zeros((singles, singles))
    for responses in responsive(block, floor, slots):
        alone = responses[:singles]
        moments += co_moments(add_up @ alone, responses[singles:])
        sums += alone.sum(axis=1)
        dots += alone @ alone.T
    return np.concatenate([moments.ravel(), sums, dots.ravel()])


def _measures(
    members: np.ndarray,
    singles: Sequence[str],
    displays: Sequence[str],
    left_out: Mapping[str, set[str]],
    total: np.ndarray,
    units: int,
) -> Measures:
    moments, sums, dots = np.split(total, np.cumsum([6 * len(displays), len(singles)]))
    found = {}
    for name, objects in MEASURES.items():
        chosen = np.flatnonzero(members.sum(axis=1) == objects)
        files, own = [displays[row] for row in chosen.tolist()], moments.reshape(-1, 6)[chosen]
        slopes = slope(kept(left_out, [[file] for file in files]) @ own)
        found[name] = replace(over_blocks(left_out, slopes), items=dict(zip(files, slope(own).tolist(), strict=True)))
    covariance = dots.reshape(len(singles), -1) - np.outer(sums, sums) / units
    spread = np.sqrt(covariance.diagonal().clip(0))
    correlations = np.triu(quotient(covariance, np.outer(spread, spread)), 1)
    defined = np.triu(~np.isnan(correlations), 1)
    staying = kept(left_out, [[file] for file in singles]).astype(float)
    means = quotient(*(np.vecdot(staying @ matrix, staying) for matrix in (np.nan_to_num(correlations), defined)))
    return found | {"image_correlation": over_blocks(left_out, means)}


def _nearer_mean_than_sum(objects: int) -> Callable[[float], float]:
    return lambda slope: abs(slope - 1) - abs(slope - 1 / objects)


MULTIPLE_OBJECTS = Experiment(
    name="multiple_objects",
    question="Is the response to several objects the mean of the responses to each alone?",
    stimuli=objects_alone_and_together,
    statistic=slopes_on_the_sum,
    brain=Published({"pair_slope": 0.5, "triplet_slope": 0.33}, "Zoccolan, Cox & DiCarlo 2005"),
    caveat="Drawings stand in for photographs of objects.",
    version="2",
)


def _answers_differ(correlations: np.ndarray) -> np.ndarray:
    return (correlations < SAME_FOR_ALL_IMAGES).astype(float)


PROPERTY = Property(
    "Multiple objects",
    [
        Criterion("multiple_objects", "pair_slope", _nearer_mean_than_sum(2), lambda slope: (1 - slope) / (1 - 1 / 2)),
        Criterion(
            "multiple_objects", "triplet_slope", _nearer_mean_than_sum(3), lambda slope: (1 - slope) / (1 - 1 / 3)
        ),
        Criterion("multiple_objects", "image_correlation", lambda r: SAME_FOR_ALL_IMAGES - r, _answers_differ),
    ],
    place=4,
    found_in=TRAINED,
    human_like="for the slopes of multiple objects nearer 1/n than 1",
)
