"""Heinke, Wachman, van Zoest & Leek (2021): can a network learn to tell possible from impossible figures?"""

from actstore.analysis.study import Study
from actstore.stimuli.builtin import BuiltinSet
from actstore.studies.heinke2021.published import TRAINING
from actstore.studies.heinke2021.sets import circles_and_squares, impossible_figures

STUDY = Study(
    citation="Heinke, Wachman, van Zoest & Leek (2021)",
    sets=[
        BuiltinSet("impossible", impossible_figures, size_option="pairs"),
        BuiltinSet("circles_squares", circles_and_squares, size_option="pairs"),
    ],
    training=TRAINING,
)
