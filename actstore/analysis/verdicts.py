"""Table 1 of Jacob et al. (2021): which properties a model shows at its output layer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from actstore.analysis.battery import BATTERY
from actstore.store.records import Model
from actstore.store.results import Update

PAPER = "Jacob et al. 2021, Table 1"
RANDOM = ("vgg16 random",)
TRAINED = ("vgg16", "alexnet", "googlenet", "resnet50", "resnet152")
SAME_FOR_ALL_IMAGES = 0.95


class Criterion(NamedTuple):
    """Met when `margin` of the measure's value is above 0."""

    effect: str
    measure: str = "index"
    margin: Callable[[float], float] = float


@dataclass(frozen=True)
class Property:
    name: str
    criteria: Sequence[Criterion]
    # The networks in which the paper found it.
    found_in: Sequence[str] = ()
    # A measure that must be above 0 for there to be any verdict.
    given: Criterion | None = None


def _nearer_mean_than_sum(objects: int) -> Callable[[float], float]:
    return lambda slope: abs(slope - 1) - abs(slope - 1 / objects)


PROPERTIES = (
    Property("Thatcher effect", [Criterion("thatcher")], ["googlenet"]),
    Property("Mirror confusion", [Criterion("mirror_confusion")], TRAINED),
    Property(
        "Scene incongruence",
        [Criterion("scene_incongruence", "top1_drop")],
        TRAINED,
        given=Criterion("scene_incongruence", "top1_congruent"),
    ),
    Property(
        "Multiple objects",
        [
            Criterion("multiple_objects", "pair_slope", _nearer_mean_than_sum(2)),
            Criterion("multiple_objects", "triplet_slope", _nearer_mean_than_sum(3)),
            # A network that answers alike to everything has slopes of 1/n trivially.
            Criterion("multiple_objects", "image_correlation", lambda r: SAME_FOR_ALL_IMAGES - r),
        ],
        TRAINED,
    ),
    Property(
        "Correlated sparseness",
        [Criterion("sparseness_morph"), Criterion("sparseness_texture")],
        RANDOM + TRAINED,
    ),
    Property("Weber's law", [Criterion("weber")], TRAINED),
    Property("Relative size", [Criterion("relative_size")], RANDOM + TRAINED),
    Property("Surface invariance", [Criterion("surface_invariance")]),
    Property("3D processing", [Criterion("shape_3d", "control_1"), Criterion("shape_3d", "control_2")]),
    Property("Occlusion", [Criterion("occlusion")]),
    Property("Depth ordering", [Criterion("depth_order")]),
    Property("Object parts", [Criterion("part_cut"), Criterion("part_sum")]),
    Property("Global advantage", [Criterion("global_advantage")], RANDOM),
)

Result = dict[str, Any]
# One set's results for one effect and metric, by measure.
Results = Mapping[str, Result]


def write_verdicts(update: Update, model: Model) -> None:
    """Derive the model's verdicts afresh from its rows in `effects`."""
    cursor = update.connection.execute("from effects where model = ? and layer = ?", [model.name, model.output])
    columns = [column[0] for column in cursor.description]
    found: dict[tuple[str, str | None], dict[str, dict[str, dict[str, Result]]]] = {}
    for row in (dict(zip(columns, cells, strict=True)) for cells in cursor.fetchall()):
        by_effect = found.setdefault((_battery_of(row["stimuli"]), row["metric"]), defaultdict(dict))
        by_effect[row["effect"]].setdefault(row["stimuli"], {})[row["measure"]] = row
    rows = [
        {"model": model.name, "battery": battery, "property": row.name, "place": place, "metric": metric}
        | {"layer": model.output, "paper": _paper_verdict(row, _subject(model))}
        | verdict
        for (battery, metric), by_effect in found.items()
        for place, row in enumerate(PROPERTIES, 1)
        for verdict in _verdicts(row, by_effect)
    ]
    update.replace("verdicts", rows, model=model.name)
    update.replace("published", list(_published()), source=[row["source"] for row in _published()])


def _battery_of(stimuli: str) -> str:
    kind, *rest = stimuli.split(":")
    return ":".join([kind, *rest[1:]]) if kind == "builtin" else "own"


def _verdicts(row: Property, by_effect: Mapping[str, Mapping[str, Results]]) -> Iterator[Result]:
    """One verdict for each way of choosing a set for each of the property's effects."""
    effects = [name for name in dict.fromkeys(test.effect for test in row.criteria) if name in by_effect]
    for sets in product(*(by_effect[name] for name in effects)):
        results = {name: by_effect[name][stimuli] for name, stimuli in zip(effects, sets, strict=True)}
        measured = [
            (test, results[test.effect][test.measure])
            for test in row.criteria
            if test.measure in results.get(test.effect, ())
        ]
        if not measured:
            continue
        margins = [(test.margin(result["value"]), result) for test, result in measured if result["value"] is not None]
        margin, deciding = min(margins, key=lambda pair: pair[0], default=(1, measured[0][1]))
        verdict = "no" if margin <= 0 else "yes" if len(margins) == len(row.criteria) else "undetermined"
        if row.given and not results[row.given.effect][row.given.measure]["value"]:
            verdict = "undetermined"
        shown = {column: deciding[column] for column in ("effect", "measure", "value", "ci_low", "ci_high")}
        yield {"stimuli": " + ".join(sets), "verdict": verdict} | shown


def _subject(model: Model) -> str | None:
    """What the paper calls this network, if its weights are ImageNet's or random."""
    source, weights = model.request["source"], model.request["weights"]
    return source if weights is None else f"{source} random" if weights.startswith("random:") else None


def _paper_verdict(row: Property, subject: str | None) -> str | None:
    return None if subject not in RANDOM + TRAINED else "yes" if subject in row.found_in else "no"


def _published() -> Iterator[Result]:
    for effect in BATTERY:
        assert effect.brain
        for measure, value in effect.brain.by_measure.items():
            yield {
                "source": effect.brain.source,
                "subject": "brain",
                "effect": effect.name,
                "measure": measure,
                "value": value,
            }
    for row, subject in product(PROPERTIES, RANDOM + TRAINED):
        yield {
            "source": PAPER,
            "subject": subject,
            "effect": row.name,
            "verdict": _paper_verdict(row, subject),
        }
