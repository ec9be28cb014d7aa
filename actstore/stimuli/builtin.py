"""The built-in sets by name, such as `builtin:weber:quick:seed=2`. Each is drawn once, into the cache."""

import re
import zlib
from dataclasses import replace
from pathlib import Path

from actstore.errors import ActstoreError, unknown
from actstore.identity import build_once, cache_folder, fingerprint, source_digest
from actstore.stimuli.design import Design
from actstore.stimuli.folders import read_set
from actstore.stimuli.sets import StimulusSet

PREFIX = "builtin:"
BATTERY = (
    "thatcher",
    "mirror_confusion",
    "scene_incongruence",
    "multiple_objects",
    "sparseness_morph",
    "sparseness_texture",
    "weber",
    "relative_size",
    "surface_invariance",
    "shape_3d",
    "occlusion",
    "depth_order",
    "part_cut",
    "part_sum",
    "global_advantage",
)
FOR_TRAINING = ("impossible", "circles_squares")


def builtin_name(kind: str, *, quick: bool = False, pairs: int | None = None, seed: int = 0) -> str:
    options = ["quick" * quick, f"pairs={pairs}" * (pairs is not None), f"seed={seed}" * bool(seed)]
    return PREFIX + ":".join(filter(None, [kind, *options]))


def battery(*, quick: bool = False, seed: int = 0) -> list[str]:
    return [builtin_name(effect, quick=quick, seed=seed) for effect in BATTERY]


def _parse(name: str) -> tuple[str, bool, int | None, int]:
    kind, *options = name.removeprefix(PREFIX).split(":")
    if kind not in BATTERY + FOR_TRAINING:
        raise unknown("built-in set", kind, BATTERY + FOR_TRAINING)
    allowed = "quick" if kind in BATTERY else "pairs=N"
    for option in options:
        if not re.fullmatch(rf"seed=\d+|{allowed.replace('N', '[0-9]+')}", option):
            raise ActstoreError(f"{name} has the option {option!r}, but {kind} takes {allowed} and seed=N.")
    numbers = {key: int(value) for key, _, value in (option.partition("=") for option in options) if value}
    return kind, "quick" in options, numbers.get("pairs"), numbers.get("seed", 0)


def draw(name: str) -> Design:
    import numpy as np

    from actstore.stimuli.generators import GENERATORS, impossible

    kind, quick, pairs, seed = _parse(name)
    rng = np.random.default_rng([seed, zlib.crc32(kind.encode())])
    if kind in BATTERY:
        return GENERATORS[kind](rng, quick)
    figures = {"impossible": impossible.impossible_figures, "circles_squares": impossible.circles_and_squares}
    return figures[kind](rng) if pairs is None else figures[kind](rng, pairs)


def builtin_folder(name: str) -> Path:
    key = fingerprint(_parse(name), source_digest(Path(__file__).parent))
    return build_once(cache_folder("stimuli", key), lambda folder: draw(name).save(folder))


def open_set(source: str | Path, name: str | None = None) -> StimulusSet:
    """The built-in set of this name, or the set at this path."""
    if not str(source).startswith(PREFIX):
        return read_set(source, name)
    kind, quick, pairs, seed = _parse(str(source))
    canonical = builtin_name(kind, quick=quick, pairs=pairs, seed=seed)
    return replace(read_set(builtin_folder(canonical), name or canonical), source=canonical)
