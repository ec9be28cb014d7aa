"""A PyTorch module with what is known of it from where it came."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from actstore.models.description import Input


@dataclass(frozen=True)
class Loaded:
    module: nn.Module
    input: Input
    # The weights of a head that the checkpoint lacks. They are zeros, and nothing that depends on them is offered.
    absent: Sequence[str] = ()
    repository: str | None = None
    revision: str | None = None
    notices: Sequence[str] = ()
