"""The pictures that stand in for the paper's photographs: objects, scenes, faces and textures."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def catalogue(name: str) -> dict[str, dict[str, Any]]:
    """The entries of NAME.toml, whose drawings are in the notation of `actstore.stimuli.drawing.notation`."""
    return tomllib.loads((files(__name__) / f"{name}.toml").read_text(encoding="utf-8"))
