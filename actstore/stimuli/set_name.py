"""The name of a stimulus set, such as `builtin:weber:quick:seed=2`. This is the only place that splits one."""

from __future__ import annotations

import re
from dataclasses import dataclass

from actstore.errors import ActstoreError

PREFIX = "builtin:"
SIZE_OPTIONS = {"quick": "quick", "pairs": "pairs=N"}


@dataclass(frozen=True)
class SetName:
    """`kind` is the built-in set, or the effect after which a set of the user's own may be named."""

    kind: str
    options: tuple[str, ...] = ()
    is_builtin: bool = False

    @classmethod
    def parse(cls, name: str | SetName) -> SetName:
        if isinstance(name, SetName):
            return name
        kind, *options = name.removeprefix(PREFIX).split(":")
        return cls(kind, tuple(options), name.startswith(PREFIX))

    @classmethod
    def builtin(cls, kind: str, *, quick: bool = False, pairs: int | None = None, seed: int = 0) -> SetName:
        """The one spelling under which this built-in set is stored."""
        options = ["quick" * quick, f"pairs={pairs}" * (pairs is not None), f"seed={seed}" * bool(seed)]
        return cls(kind, tuple(filter(None, options)), True)

    def __str__(self) -> str:
        return PREFIX * self.is_builtin + ":".join([self.kind, *self.options])

    @property
    def quick(self) -> bool:
        return "quick" in self.options

    @property
    def pairs(self) -> int | None:
        return self._number("pairs")

    @property
    def seed(self) -> int:
        return self._number("seed") or 0

    @property
    def battery(self) -> str:
        """The sets whose verdicts stand together: the built-in ones with these options, or the user's own."""
        return ":".join(["builtin", *self.options]) if self.is_builtin else "own"

    def canonical(self, size_option: str) -> SetName:
        """The stored spelling of a built-in set that takes a seed and `size_option`, which is quick or pairs."""
        allowed = SIZE_OPTIONS[size_option]
        for option in self.options:
            if not re.fullmatch(f"seed=N|{allowed}".replace("N", "[0-9]+"), option):
                raise ActstoreError(f"{self} has the option {option!r}, but {self.kind} takes {allowed} and seed=N.")
        return SetName.builtin(self.kind, quick=self.quick, pairs=self.pairs, seed=self.seed)

    def _number(self, key: str) -> int | None:
        given = [match[1] for option in self.options if (match := re.fullmatch(f"{key}=([0-9]+)", option))]
        return int(given[-1]) if given else None
