"""Measured dissimilarities between stimuli, matched to a set by name."""

from __future__ import annotations

import math
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from pathlib import Path

import numpy as np

from actstore.errors import ActstoreError, listing
from actstore.stimuli.cells import Limits, Line, NoHeaderError, filled
from actstore.stimuli.folders import ARRAY_SUFFIXES, is_clutter, natural_key
from actstore.stimuli.labels import Labels
from actstore.stimuli.tables import TABLE_SUFFIXES, column_name, read_lines, split_header

MAX_STIMULI = 5_000
MAX_VALUES = 100_000_000
LIMITS = Limits(megabytes=500, rows=15_000_000, columns=MAX_STIMULI + 1)

_NAME_COLUMNS = [
    (f"{word}{joint}{first}", f"{word}{joint}{second}")
    for word in ("file", "stimulus", "stim", "image", "item")
    for joint in ("_", "")
    for first, second in ("12", "ab")
] + [("a", "b"), ("first", "second")]
_VALUE_COLUMNS = ("dissimilarity", "distance", "value")
_SUBJECT_COLUMNS = ("subject", "subject_id", "subj", "participant", "participant_id")
_NOT_MEASURED = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "-"})
_NUMERAL = re.compile(r"[+-]?[\d.]+([eE][+-]?\d+)?")
_SIMILARITY_ADVICE = "Convert them to dissimilarities first, for instance as 1 - similarity."


@dataclass(frozen=True)
class Dissimilarities:
    """`values` is subjects x pairs of `names`, in SciPy's condensed order, and NaN where not measured."""

    names: list[str]
    subjects: list[str]
    values: np.ndarray


@dataclass
class _Entries:
    """One subject's numbers as the file gives them, each with the positions of its two stimuli in the set."""

    first: array[int] = field(default_factory=lambda: array("i"))
    second: array[int] = field(default_factory=lambda: array("i"))
    values: array[float] = field(default_factory=lambda: array("d"))

    def measured(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The entries that are numbers, between two different stimuli."""
        first, second, values = np.asarray(self.first), np.asarray(self.second), np.asarray(self.values)
        kept = (first != second) & ~np.isnan(values)
        return first[kept], second[kept], values[kept]


def read_dissimilarities(path: str | Path, names: Sequence[str]) -> Dissimilarities:
    """A labelled matrix, a list of pairs, or a folder of either, over those of `names` that it covers.

    Entries for the same pair and subject, in either order, are averaged.
    """
    path, labels = Path(path).expanduser(), Labels(names)
    subjects = _read_folder(path, labels) if path.is_dir() else _read_file(path, labels)
    covered = np.zeros(len(names), dtype=bool)
    for subject, entries in subjects.items():
        first, second, _ = entries.measured()
        if not len(first):
            raise ActstoreError(f"{path} has no dissimilarity between two stimuli for subject {subject!r}.")
        _refuse_similarities(entries, f"{path} (subject {subject})" if len(subjects) > 1 else path)
        covered[first] = covered[second] = True
    n = int(covered.sum())
    if n > MAX_STIMULI or len(subjects) * math.comb(n, 2) > MAX_VALUES:
        raise ActstoreError(
            f"{path} has {len(subjects):,} subjects and {n:,} stimuli, over the limit of {MAX_STIMULI:,} "
            f"stimuli or {MAX_VALUES:,} subjects x pairs. Average over subjects or leave stimuli out."
        )
    values = np.empty((len(subjects), math.comb(n, 2)))
    for row, entries in enumerate(subjects.values()):
        values[row] = _condensed(entries, np.cumsum(covered) - 1, n)
    return Dissimilarities(list(compress(names, covered)), list(subjects), values)


def _condensed(entries: _Entries, position: np.ndarray, n: int) -> np.ndarray:
    first, second, values = entries.measured()
    i, j = position[np.minimum(first, second)], position[np.maximum(first, second)]
    pairs = n * i - i * (i + 1) // 2 + j - i - 1
    counts = np.bincount(pairs, minlength=math.comb(n, 2))
    return np.bincount(pairs, values, len(counts)) / np.where(counts, counts, np.nan)


def _refuse_similarities(entries: _Entries, source: object) -> None:
    values = np.asarray(entries.values)
    diagonal = values[np.equal(entries.first, entries.second) & ~np.isnan(values)]
    others = entries.measured()[2]
    if len(diagonal) and diagonal.mean() > max(others.mean(), 1e-6 * np.abs(others).max()):
        raise ActstoreError(
            f"{source} seems to hold similarities: a stimulus scores {diagonal.mean():.3g} with itself and "
            f"{others.mean():.3g} with others. {_SIMILARITY_ADVICE}"
        )


def _read_folder(folder: Path, labels: Labels) -> dict[str, _Entries]:
    suffixes = (*TABLE_SUFFIXES, *ARRAY_SUFFIXES, ".xls", ".ods")  # The last kinds are refused, not passed over.
    files = [file for file in folder.iterdir() if file.suffix.lower() in suffixes and not is_clutter(file.name)]
    if not files:
        raise ActstoreError(f"{folder} holds no .csv or .xlsx files. Give it one file a subject.")
    if twice := [stem for stem, count in Counter(file.stem for file in files).items() if count > 1]:
        raise ActstoreError(f"{folder} has two files for subject {listing(twice)}. Keep one file a subject.")
    subjects: dict[str, _Entries] = {}
    for file in sorted(files, key=lambda file: natural_key(file.stem)):
        found = _read_file(file, labels)
        subjects |= {f"{file.stem}/{name}" if len(found) > 1 else file.stem: found[name] for name in found}
    return subjects


def _read_file(path: Path, labels: Labels) -> dict[str, _Entries]:
    def is_header(cells: list[str]) -> bool:
        across = [cell for cell in cells[1:] if cell]
        return bool(_name_columns(cells, labels)) or sum(map(labels.knows, across)) > max(1, len(across) // 2)

    if path.suffix.lower() in ARRAY_SUFFIXES:
        raise _unlabelled(f"{path} is a bare array", labels)
    lines = read_lines(path, is_header, LIMITS)
    try:
        header, first_row = next(lines), next(lines, None)
    except NoHeaderError as error:
        raise _unlabelled(str(error), labels) from None
    if first_row is None:
        raise ActstoreError(f"{path} has no rows under its header.")
    if name_columns := _name_columns(header[1], labels):
        return _read_pairs(path, chain([header, first_row], lines), name_columns, labels)
    return {path.stem: _read_matrix(path, header, first_row, lines, labels)}


def _unlabelled(what: str, labels: Labels) -> ActstoreError:
    return ActstoreError(
        f"{what}. Stimuli are matched by name, never by position: give a table with their names "
        f"({listing(labels.names, 3)}) along its top and left edges, or with the columns a, b, dissimilarity."
    )


def _name_columns(header: list[str], labels: Labels) -> tuple[str, str] | None:
    """The two name columns, if this is the header of a list of pairs and not a matrix of stimuli a, b, c."""
    columns = {column_name(cell) for cell in header}
    pair = next((pair for pair in _NAME_COLUMNS if columns.issuperset(pair)), None)
    only_names = columns.isdisjoint((*_VALUE_COLUMNS, *_SUBJECT_COLUMNS, "similarity"))
    return None if pair and only_names and all(map(labels.knows, pair)) else pair


def _read_pairs(
    path: Path, lines: Iterator[Line], name_columns: tuple[str, str], labels: Labels
) -> dict[str, _Entries]:
    columns, body = split_header(path, lines)
    first, second = map(columns.index, name_columns)
    value = next((columns.index(name) for name in _VALUE_COLUMNS if name in columns), None)
    subject = next((columns.index(name) for name in _SUBJECT_COLUMNS if name in columns), None)
    if value is None:
        advice = _SIMILARITY_ADVICE if "similarity" in columns else "Give the numbers that name."
        raise ActstoreError(f"{path} has no column named dissimilarity, only {listing(columns)}. {advice}")
    subjects: dict[str, _Entries] = defaultdict(_Entries)
    for line, cells in body:
        if subject is not None and not cells[subject]:
            raise ActstoreError(f"{path}, line {line}: the subject is empty. Fill it in on every row.")
        entries = subjects[path.stem if subject is None else cells[subject]]
        entries.first.append(labels.position(cells[first], path, line))
        entries.second.append(labels.position(cells[second], path, line))
        entries.values.append(_number(cells[value], path, line))
    return {name: subjects[name] for name in sorted(subjects, key=natural_key)}


def _read_matrix(path: Path, header: Line, first_row: Line, rest: Iterator[Line], labels: Labels) -> _Entries:
    line, across = header[0], filled(header[1])
    edge = next(column for column, cell in enumerate(first_row[1]) if cell)
    corner = across[edge] if edge < len(across) else ""
    if _NUMERAL.fullmatch(corner):
        raise _unlabelled(f"{path}, line {line}: the matrix has the number {corner} in its corner", labels)
    # R leaves the corner cell out altogether.
    names = across[edge:] if corner == first_row[1][edge] else across[edge + 1 :]
    columns = array("i", [labels.position(name, path, line) for name in names])
    if repeated := [labels.names[position] for position, count in Counter(columns).items() if count > 1]:
        raise ActstoreError(f"{path}, line {line}: {listing(repeated)} heads two columns. Correct the names.")
    entries = _Entries()
    rows: dict[int, int] = {}
    for line, cells in chain([first_row], rest):
        name, *numbers = filled(cells[edge:]) or [""]
        row = labels.position(name, path, line)
        if rows.setdefault(row, line) != line:
            raise ActstoreError(f"{path}, line {line}: {name} also starts line {rows[row]}. Correct the names.")
        # A short row is part of a lower triangle only if it stops at the diagonal.
        is_short = len(cells) <= edge + len(columns) and row not in columns[max(0, len(numbers) - 1) :][:2]
        if is_short or len(numbers) > len(columns):
            raise ActstoreError(
                f"{path}, line {line}: {len(numbers)} numbers under {len(columns)} names. "
                "Give every row one cell a column, empty where nothing was measured."
            )
        entries.first.extend(array("i", [row]) * len(numbers))
        entries.second.extend(columns[: len(numbers)])
        entries.values.extend([_number(cell, path, line) for cell in numbers])
    _drop_filler(entries, columns, len(labels.names))
    return entries


def _drop_filler(entries: _Entries, columns: Sequence[int], n: int) -> None:
    """Mark a triangle of nothing but zeros, as `triu` and `tril` leave, as not measured."""
    place = np.zeros(n, dtype=np.int32)
    place[columns] = np.arange(len(columns))
    side, values = place[entries.second] - place[entries.first], np.asarray(entries.values)
    for triangle, other in ((side > 0, side < 0), (side < 0, side > 0)):
        if not np.nan_to_num(values[triangle]).any() and np.nan_to_num(values[other]).any():
            values[triangle] = np.nan


def _number(cell: str, path: Path, line: int) -> float:
    try:
        if not math.isinf(number := float(cell)):
            return number
    except ValueError:
        if cell.lower() in _NOT_MEASURED:
            return math.nan
    raise ActstoreError(
        f"{path}, line {line}: {cell!r} is not a finite number. "
        "Write it as in 1234.5, or leave the cell empty if nothing was measured."
    )
