"""Stimulus sets built from pictures: the user's photographs, or the drawings of the built-in sets."""

from actstore.stimuli.photographs.faces import thatcherized
from actstore.stimuli.photographs.objects import (
    mirrored,
    multiple_objects,
    objects_in_scenes,
    shapes_against_textures,
)

__all__ = ["mirrored", "multiple_objects", "objects_in_scenes", "shapes_against_textures", "thatcherized"]
