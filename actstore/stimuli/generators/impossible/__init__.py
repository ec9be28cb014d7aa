"""The stimuli of the fine-tuning study: matched possible and impossible figures, and their control."""

from actstore.stimuli.generators.impossible.sets import circles_and_squares, impossible_figures

__all__ = ["circles_and_squares", "impossible_figures"]
