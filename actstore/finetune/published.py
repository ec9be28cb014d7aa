"""What Heinke, Wachman, van Zoest and Leek (2021) found, and how their images are recognised."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

from actstore.finetune.statistics import Humans
from actstore.identity import fingerprint
from actstore.stimuli.sets import StimulusSet

PAPER = "Heinke et al. 2021"
CLASSES = ["impossible", "possible"]
HUMANS = Humans(86.7, 4.88, 24)
# The fingerprints of the sorted digests of each set's 80 files.
SETS = {
    "6595eb57b900e539fca4a639a40d87bc": "heinke2021:original",
    "8fab4415f0889d00326442759c6e65c4": "heinke2021:normalised",
}


def reference(stimuli: StimulusSet) -> str | None:
    """Which of the paper's sets this is, if either."""
    return SETS.get(fingerprint(sorted(stimulus.digest for stimulus in stimuli.stimuli)))


def humans_for(classes: Sequence[str]) -> Humans | None:
    return HUMANS if sorted(label.lower() for label in classes) == CLASSES else None


def published_rows() -> Iterator[dict[str, object]]:
    """Tables 2 and 7 (accuracy and loss), 6 and 10 (region:class) and 3 and 8 (class>answer), for `published`."""
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            keys = {"source": PAPER, "subject": row.pop("network"), "effect": f"heinke2021:{row.pop('set')}"}
            yield from (keys | {"measure": measure, "value": float(value)} for measure, value in row.items() if value)
    for measure, value in zip(("accuracy", "accuracy_sd", "n"), HUMANS, strict=True):
        yield {
            "source": PAPER,
            "subject": "people",
            "effect": "heinke2021:original",
            "measure": measure,
            "value": value,
        }
