"""The sets that installed studies draw, such as `builtin:weber:quick`. Each is drawn once, into the cache.

The names of a study's sets are cached too, so that opening one that is already drawn imports no study.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from actstore.entry_points import InstalledStudy, installed_studies, source_digest
from actstore.errors import ActstoreError, unknown
from actstore.identity import build_once, cache_folder, fingerprint
from actstore.stimuli.design import Design
from actstore.stimuli.folders import read_set
from actstore.stimuli.set_name import PREFIX as PREFIX
from actstore.stimuli.set_name import SetName
from actstore.stimuli.sets import StimulusSet


@dataclass(frozen=True)
class BuiltinSet:
    """A set that a study draws, as `builtin:NAME`.

    `draw` takes a NumPy random generator, and then the set's `size_option`: whether it is to be `quick`, or the
    number of `pairs` if the name gives one.
    """

    name: str
    draw: Callable[..., Design]
    size_option: Literal["quick", "pairs"] = "quick"


@runtime_checkable
class DrawsSets(Protocol):
    """What this package needs of a Study."""

    @property
    def default(self) -> bool: ...
    @property
    def builtin_sets(self) -> Sequence[BuiltinSet]: ...
    @property
    def battery(self) -> Sequence[str]: ...


class SetList(NamedTuple):
    """A study's sets. `key` changes with the study's files and with the drawing toolkit."""

    study: InstalledStudy
    key: str
    default: bool
    battery: list[str]
    size_options: dict[str, str]


def battery(study: str | None = None, *, quick: bool = False, seed: int = 0) -> list[str]:
    """The names of the sets of a study's experiments. With no `study`, the default one's."""
    found = _default_set_list() if study is None else _set_list(_installed(study))
    if not found.battery:
        raise ActstoreError(f"The study {found.study.name} has no experiment with built-in stimuli to run.")
    return [str(SetName.builtin(kind, quick=quick, seed=seed)) for kind in found.battery]


def is_builtin_kind(kind: str) -> bool:
    return any(kind in found.size_options for found in _set_lists([]))


def draw(name: SetName) -> Design:
    import numpy as np

    found, name = _find(name)
    declared = next(it for it in _load(found.study).builtin_sets if it.name == name.kind)
    size = name.quick if declared.size_option == "quick" else name.pairs
    rng = np.random.default_rng([name.seed, zlib.crc32(name.kind.encode())])
    design = declared.draw(rng) if size is None else declared.draw(rng, size)
    if not isinstance(design, Design) or not design.rows:
        raise found.study.fault(f"the function that draws {name.kind} must return an actstore.Design with images")
    return design


def builtin_folder(name: str | SetName) -> Path:
    found, parsed = _find(SetName.parse(name))
    folder = cache_folder("stimuli", fingerprint(str(parsed), found.key))
    return build_once(folder, lambda draft: draw(parsed).save(draft))


def open_set(source: str | Path, name: str | None = None) -> StimulusSet:
    """The built-in set of this name, or the set at this path."""
    parsed = SetName.parse(str(source))
    if not parsed.is_builtin:
        return read_set(source, name)
    _, parsed = _find(parsed)
    return replace(read_set(builtin_folder(parsed), name or str(parsed)), source=str(parsed))


def _find(name: SetName) -> tuple[SetList, SetName]:
    """The study that draws a set, and the set's stored spelling."""
    known: list[str] = []
    faults: list[str] = []
    for found in _set_lists(faults):
        if name.kind in found.size_options:
            return found, name.canonical(found.size_options[name.kind])
        known += found.size_options
    raise unknown("built-in set", name.kind, known, " ".join(faults))


def _installed(name: str) -> InstalledStudy:
    for study in installed_studies():
        if study.name == name:
            return study
    raise unknown("study", name, [study.name for study in installed_studies()])


def _default_set_list() -> SetList:
    # Installing another package must not change what a command does.
    for study in installed_studies():
        if study.comes_with_actstore and (found := _set_list(study)).default:
            return found
    raise ActstoreError("No default study is installed. Name sets with --stimuli, or install actstore again.")


def _set_lists(faults: list[str]) -> Iterator[SetList]:
    """Those of the studies that can be loaded. What is wrong with the others is added to `faults`."""
    for study in installed_studies():
        try:
            yield _set_list(study)
        except ActstoreError as error:
            faults.append(str(error))


def _set_list(study: InstalledStudy) -> SetList:
    def write(folder: Path) -> None:
        loaded = _load(study)
        listed = [loaded.default, loaded.battery, {it.name: it.size_option for it in loaded.builtin_sets}]
        (folder / "sets.json").write_text(json.dumps(listed), encoding="utf-8")

    key = fingerprint(study.entry.value, study.digest(), source_digest(Path(__file__).parent))
    file = build_once(cache_folder("studies", key), write) / "sets.json"
    return SetList(study, key, *json.loads(file.read_bytes()))


def _load(study: InstalledStudy) -> DrawsSets:
    if not isinstance(loaded := study.load(), DrawsSets):
        raise study.fault(f"{study.entry.value} is not an actstore.Study")
    return loaded
