"""What a task in a worker is given."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from actstore.lab import Lab
from actstore.service.database import Database
from actstore.service.limits import Limits

# Called with a `TaskContext` and its own arguments, it gives the bytes of the answer.
Task = Callable[..., Iterable[bytes]]


@dataclass(frozen=True)
class TaskContext:
    """The store, the limits, and the worker's connection to the results."""

    lab: Lab
    limits: Limits

    @cached_property
    def database(self) -> Database:
        return Database(self.lab.store, self.limits)
