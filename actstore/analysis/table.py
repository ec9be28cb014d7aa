"""A set's table as a statistic sees it. Rows are chosen by factor, never by position."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from actstore.errors import ActstoreError, listing
from actstore.stimuli.sets import Row
from actstore.store.records import ALL_FACTORS


class _WatchedRow(Row):
    """A row that notes which columns are read or looked for. Any use of the whole row counts for all of them."""

    def __init__(self, cells: Row, used: set[str]) -> None:
        super().__init__(cells)
        self._used = used

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)


def _watch(method: str, *, of_one_column: bool) -> None:
    def watched(row: _WatchedRow, *arguments: Any) -> Any:
        row._used.add(str(arguments[0]) if of_one_column else ALL_FACTORS)
        return getattr(dict, method)(row, *arguments)

    setattr(_WatchedRow, method, watched)


for _method in ("__getitem__", "__contains__", "get", "pop", "setdefault"):
    _watch(_method, of_one_column=True)
for _method in ("__iter__", "__reversed__", "__len__", "__repr__", "__eq__", "__ne__", "__or__", "__ror__"):
    _watch(_method, of_one_column=False)
for _method in ("keys", "values", "items", "copy", "popitem"):
    _watch(_method, of_one_column=False)


@dataclass(frozen=True)
class Table:
    """`used` gathers the columns on which a result from this table depends."""

    stimuli: str
    effect: str
    rows: Sequence[Row]
    used: set[str] = field(default_factory=lambda: {"file"}, init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", [_WatchedRow(row, self.used) for row in self.rows])

    def subset(self, rows: Sequence[Row]) -> Table:
        """The table of some of its rows. What is read from that counts as read from this."""
        part = copy(self)
        object.__setattr__(part, "rows", rows)
        return part

    def fault(self, message: str) -> ActstoreError:
        return ActstoreError(f"{self.stimuli} does not fit {self.effect}: {message}")

    def has(self, column: str) -> bool:
        return any(row.get(column) for row in self.rows)

    def require(self, *columns: str) -> None:
        if missing := [column for column in columns if column not in self.rows[0]]:
            raise self.fault(f"its table has no column {listing(missing)}, only {listing(self.rows[0], 12)}.")

    def cell(self, row: Row, column: str) -> str:
        self.require(column)
        if not row[column]:
            raise self.fault(f"{row['file']} has no {column}.")
        return row[column]

    def level(self, row: Row, column: str, levels: Collection[str]) -> str:
        """A cell that must be one of `levels`, in any letter case."""
        if (cell := self.cell(row, column).casefold()) not in levels:
            raise self.fault(f"{row['file']} has the {column} {row[column]!r}; write {' or '.join(levels)}.")
        return cell

    def number(self, row: Row, column: str) -> float:
        try:
            if math.isfinite(value := float(self.cell(row, column))):
                return value
        except ValueError:
            pass
        raise self.fault(f"{row['file']} has the {column} {row[column]!r}, which is not a number.")

    def groups(self, column: str) -> dict[str, list[Row]]:
        """The rows for each value of a column, in an order that does not depend on the table's."""
        found = defaultdict(list)
        for row in sorted(self.rows, key=lambda row: row["file"]):
            found[self.cell(row, column)].append(row)
        return dict(sorted(found.items()))

    def exactly(self, count: int, rows: Sequence[Row], what: str) -> list[str]:
        """The files of `rows`, of which there must be `count`."""
        files = [row["file"] for row in rows]
        if len(files) != count:
            found = f"has {len(files)} ({listing(files)})" if files else "has none"
            raise self.fault(f"{what} needs {'a pair of rows' if count == 2 else 'one row'}, and {found}.")
        return files
