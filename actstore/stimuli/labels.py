"""Matching the names in a user's data to the stimuli of a set."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from actstore.errors import ActstoreError, listing, unknown
from actstore.stimuli.folders import folded


class Labels:
    """Finds the stimulus that a label names, with or without its extension and folder."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._found = {name: position for position, name in enumerate(names)}
        self._spellings: list[dict[str, list[int]]] = [defaultdict(list) for _ in range(4)]
        for position, name in enumerate(map(folded, names)):
            stem = posixpath.splitext(name)[0]
            forms = (name, stem, posixpath.basename(name), posixpath.basename(stem))
            for spellings, form in zip(self._spellings, forms, strict=True):
                spellings[form].append(position)
        self._outer_folders: dict[int, str] = {}

    def knows(self, label: str) -> bool:
        return bool(self._matches(label)[1])

    def position(self, label: str, path: Path, line: int) -> int:
        if label not in self._found:
            self._found[label] = self._look_up(label, f"{path}, line {line}")
        return self._found[label]

    def _look_up(self, label: str, where: str) -> int:
        if not label:
            raise ActstoreError(f"{where}: a stimulus name is missing. Fill it in or delete the row.")
        outer, matches = self._matches(label)
        if len(matches) > 1:
            choices = listing(self.names[position] for position in matches)
            raise ActstoreError(f"{where}: {label!r} could be any of {choices}. Write the name in full.")
        # cats/1.png and dogs/1.png cannot both be the set's 1.png.
        if not matches or (outer and self._outer_folders.setdefault(matches[0], outer) != outer):
            error = unknown("stimulus", label, self.names)
            raise type(error)(f"{where}: {error}")
        return matches[0]

    def _matches(self, label: str) -> tuple[str, list[int]]:
        """The folders that `label` has before the name in the set, and the stimuli that it may name."""
        parts = folded(label).split("/")
        for outer in range(len(parts)):
            for spellings in self._spellings[: 2 if outer else None]:
                if matches := spellings.get("/".join(parts[outer:])):
                    return "/".join(parts[:outer]), matches
        return "", []
