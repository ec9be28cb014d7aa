"""Correlated sparseness: a unit that is selective among some stimuli is selective among others."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress, cycle, islice
from string import ascii_uppercase

import numpy as np
import skimage
from PIL import Image, ImageDraw, ImageFont

from actstore.analysis.effect import Measures, OnUnits, Published
from actstore.analysis.estimates import Estimate, co_moments, over_blocks, pearson
from actstore.analysis.groups import Replicated, blocks, kept
from actstore.analysis.properties import Criterion, Property
from actstore.analysis.responses import consecutive, responsive
from actstore.analysis.study import Experiment
from actstore.analysis.table import Table
from actstore.query.scan import Block
from actstore.query.units import Units
from actstore.stimuli.design import Design
from actstore.stimuli.drawing.geometry import Points, resample
from actstore.stimuli.drawing.raster import SIZE, blurred, fill, picture
from actstore.stimuli.photographs import shapes_against_textures
from actstore.stimuli.photographs.framing import BLACK
from actstore.studies.jacob2021._table1 import RANDOM, TRAINED
from actstore.studies.jacob2021._view import View
from actstore.studies.jacob2021.drawings.objects import draw_object, draw_objects
from actstore.studies.jacob2021.drawings.textures import TEXTURES

LINES = [("pig", "rabbit"), ("goldfish", "pigeon"), ("teapot", "snail"), ("boot", "swan")]
CONTOUR_POINTS = 360
EXTENT = 140
SILENT = 0.01
# Two units, such as the outputs of a fine-tuned network, always correlate perfectly.
FEWEST_UNITS = 3
KINDS = ("shape", "texture")
# Shapes and textures without a `group` are dealt into this many blocks, which are left out in turn.
BLOCKS = 20


def morph_lines(rng: np.random.Generator, quick: bool) -> Design:
    """Each point of one outline moves at a constant speed to its partner on the other."""
    design = Design()
    for replicate in range(1, 2 if quick else 7):
        view = View.random(rng, size=(0.85, 1.15), lean=20, shift=10)
        # The quick set is one replicate, whose interval comes from leaving out its lines.
        about = {} if quick else {"replicate": replicate}
        for line, names in enumerate(LINES[: 3 if quick else None], start=1):
            # One seed for both ends makes them face the same way.
            seed = rng.integers(2**32)
            start, end = _correspond(*(_outline_of(name, np.random.default_rng(seed)) for name in names))
            for step, share in enumerate(np.linspace(0, 1, 5 if quick else 11)):
                image = view.on_black(fill(view.place(start + share * (end - start))))
                design.add(f"{replicate}_{'_to_'.join(names)}_{step:02}", image, **about, line=line, step=step)
    return design


def _correspond(first: Points, second: Points) -> tuple[Points, Points]:
    """Two outlines with their points paired in order, so that partners lie close (dynamic time warping)."""
    shift = min(range(len(second)), key=lambda by: np.sum(np.abs(first - np.roll(second, by)) ** 2))
    second = np.roll(second, shift)
    cost = np.abs(first[:, None] - second) ** 2
    warp = skimage.graph.MCP(cost + cost.mean() / 20, offsets=[(0, 1), (1, 0), (1, 1)])
    warp.find_costs([(0, 0)])
    on_first, on_second = np.transpose(warp.traceback((len(first) - 1, len(second) - 1)))
    return first[on_first], second[on_second]


def _outline_of(name: str, rng: np.random.Generator) -> Points:
    """The outer edge of an object, centred, `EXTENT` pixels long."""
    alpha = blurred(np.asarray(draw_object(name, rng))[..., 3] / 255, 1)
    down, across = max(skimage.measure.find_contours(np.pad(alpha, 1), 0.4), key=len).T
    centred = (across - len(alpha) / 2) + 1j * (down - len(alpha) / 2)
    return resample(centred * EXTENT / len(alpha), CONTOUR_POINTS + 1)[:-1]


def shapes_and_textures(rng: np.random.Generator, quick: bool) -> Design:
    objects, letters, contours = (4, 2, 2) if quick else (50, 26, 52)
    masks = {name: image.getchannel("A") for name, image in draw_objects(objects, rng).items()}
    masks |= {f"letter_{letter}": _letter(letter) for letter in rng.permutation(list(ascii_uppercase))[:letters]}
    masks |= {f"contour_{number}": _random_contour(rng) for number in range(1, contours + 1)}
    white = Image.new("L", (SIZE, SIZE), 255)
    shapes = {name: Image.merge("RGBA", [white, white, white, mask]) for name, mask in masks.items()}
    kinds = enumerate(islice(cycle(TEXTURES), len(shapes)), start=1)
    textures = {f"{kind}_{number}": _standardised(TEXTURES[kind](rng)) for number, kind in kinds}
    return shapes_against_textures(shapes, textures, background=BLACK)


def _letter(letter: str) -> Image.Image:
    mask = Image.new("L", (SIZE, SIZE))
    font = ImageFont.load_default(200)
    ImageDraw.Draw(mask).text((SIZE / 2, SIZE / 2), letter, fill=255, font=font, anchor="mm", stroke_width=4)
    return mask


def _random_contour(rng: np.random.Generator) -> Image.Image:
    """A closed curve whose radius is a few random harmonics of the angle: smooth, or cut into a polygon."""
    angle = np.linspace(0, 2 * np.pi, rng.choice([7, 12, 360, 360, 360]), endpoint=False)
    harmonics = rng.choice(np.arange(2, 10), (3, 1), replace=False)
    waves = rng.uniform(0.05, 0.3, (3, 1)) * np.cos(harmonics * angle + rng.uniform(0, 2 * np.pi, (3, 1)))
    outline = np.exp(waves.sum(axis=0) + 1j * (angle + rng.uniform(0, 2 * np.pi)))
    return picture(fill(outline * 105 / np.abs(outline).max())).convert("L")


def _standardised(field: np.ndarray) -> Image.Image:
    """All textures have one mean luminance and one contrast."""
    return picture(0.5 + 0.2 * (field - field.mean()) / field.std())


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
    left_out = blocks(table, "line")
    subsets = [list(compress(slices, staying)) for staying in kept(left_out, lines)]
    ends = {rows.start: {files.index(line[0]), files.index(line[-1])} for rows, line in zip(slices, lines, strict=True)}
    moments = partial(_morph_moments, subsets, ends)
    return [OnUnits(partial(_correlate, moments, files, list(left_out)))]


def _morph_moments(
    subsets: Sequence[Sequence[slice]], ends: Mapping[int, set[int]], block: Block, floor: float
) -> np.ndarray:
    """The co-moments for each subset of the lines. `ends` has the rows of each line's end points, by its first row."""
    totals = np.zeros((len(subsets), 6))
    for responses in responsive(block, floor, [slice(None)]):
        for total, lines in zip(totals, subsets, strict=True):
            if lines:
                low = np.min([responses[line].min(axis=0) for line in lines], axis=0)
                span = np.max([responses[line].max(axis=0) for line in lines], axis=0) - low
                scaled = (responses - low) / np.where(span > floor, span, np.inf)
                # The greatest is undefined if any is.
                sharpest = np.max([sparseness(scaled[line]) for line in lines], axis=0)
                at_ends = scaled[sorted(set().union(*(ends[line.start] for line in lines)))]
                total += _where_defined(sparseness(at_ends), sharpest)
    return totals


def across_shapes_and_textures(table: Table) -> list[OnUnits]:
    """r over units between sparseness among shapes and among textures, each normalised on its own."""
    kinds = [sorted({row["file"] for row in table.rows if table.level(row, "kind", KINDS) == kind}) for kind in KINDS]
    if min(map(len, kinds)) < 2:
        raise table.fault("it needs at least two shapes and two textures.")
    files, slices = consecutive(kinds)
    left_out = blocks(table) or _dealt(kinds)
    subsets = [_Subsets(kept(left_out, [[file] for file in kind])) for kind in kinds]
    return [OnUnits(partial(_correlate, partial(_kind_moments, slices, subsets), files, list(left_out)))]


def _dealt(kinds: Sequence[Sequence[str]]) -> dict[str, set[str]]:
    """Blocks with as many of each kind. The shuffle is fixed, so every model has the same blocks."""
    rng, count = np.random.default_rng(0), min(BLOCKS, *map(len, kinds))
    packs = [rng.permutation(kind).tolist() for kind in kinds]
    return {f"block_{at + 1:02}": {file for pack in packs for file in pack[at::count]} for at in range(count)}


class _Subsets:
    """Subsets of some rows, each normalised on its own. Their sums and least values give the sparseness."""

    def __init__(self, staying: np.ndarray) -> None:
        self.count, self.weights = staying.sum(axis=1, keepdims=True), staying.astype(float)
        # Rows that are always left out together make a cell, and a subset is made of cells.
        self.members, cell_of = np.unique(staying, axis=1, return_inverse=True)
        self.cells = [np.flatnonzero(cell_of == cell) for cell in range(self.members.shape[1])]

    def sparseness(self, responses: np.ndarray, floor: float) -> np.ndarray:
        """(subsets, units), from (rows, units)."""
        responses, count = responses - responses.min(axis=0), self.count
        least = np.array([responses[cell].min(axis=0) for cell in self.cells])
        ceiling = least.max()
        low = np.array([least[cells].min(axis=0, initial=ceiling) for cells in self.members])
        total = self.weights @ responses - count * low
        energy = self.weights @ (responses * responses) - low * (2 * total + count * low)
        # A unit that answered only to what is left out is no longer responsive.
        energy[(energy <= floor**2) | (count < 2)] = np.nan
        return (count - total * total / energy) / np.maximum(count - 1, 1)


def _kind_moments(kinds: Sequence[slice], subsets: Sequence[_Subsets], block: Block, floor: float) -> np.ndarray:
    totals = np.zeros((len(subsets[0].count), 6))
    for responses in responsive(block, floor, kinds):
        x, y = (own.sparseness(responses[kind], floor) for kind, own in zip(kinds, subsets, strict=True))
        defined = ~np.isnan(x + y)
        moments = co_moments(np.where(defined, x, 0), np.where(defined, y, 0))
        moments[:, 0] = defined.sum(axis=1)
        totals += moments
    return totals


def _where_defined(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    defined = ~np.isnan(x + y)
    return co_moments(x[defined], y[defined])


def _correlate(
    moments: Callable[[Block, float], np.ndarray], files: Sequence[str], left_out: Sequence[str], units: Units
) -> dict[str, Measures]:
    totals = units.total(moments, files, units.floors)
    return {layer: {"index": _correlation(left_out, total)} for layer, total in totals.items()}


def _correlation(left_out: Sequence[str], moments: np.ndarray) -> Estimate:
    return over_blocks(left_out, np.where(moments[:, 0] >= FEWEST_UNITS, pearson(moments), np.nan))


SPARSENESS_MORPH = Experiment(
    name="sparseness_morph",
    question="Are units that answer to few shapes also sharply tuned along a morph between shapes?",
    stimuli=morph_lines,
    statistic=Replicated(along_morph_lines),
    brain=Published(0.73, "Zhivago & Arun 2016"),
    version="2",
)


SPARSENESS_TEXTURE = Experiment(
    name="sparseness_texture",
    question="Are units that answer to few shapes also those that answer to few textures?",
    stimuli=shapes_and_textures,
    statistic=Replicated(across_shapes_and_textures),
    brain=Published(0.68, "Zhivago & Arun 2016"),
    caveat="Drawings stand in for photographs of objects and most textures.",
    version="2",
)


PROPERTY = Property(
    "Correlated sparseness",
    [Criterion("sparseness_morph"), Criterion("sparseness_texture")],
    place=5,
    found_in=RANDOM + TRAINED,
)
