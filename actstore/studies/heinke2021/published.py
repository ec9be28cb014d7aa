"""What Heinke, Wachman, van Zoest and Leek (2021) found, and how their images are recognised."""

import csv
from collections.abc import Iterator
from pathlib import Path

from actstore.analysis.study import PublishedTraining

PEOPLE = (86.7, 4.88, 24)


def _values() -> Iterator[dict[str, object]]:
    """Tables 2 and 7 (accuracy and loss), 6 and 10 (region:class) and 3 and 8 (class>answer)."""
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            keys = {"subject": row.pop("network"), "effect": f"heinke2021:{row.pop('set')}"}
            yield from (keys | {"measure": measure, "value": float(value)} for measure, value in row.items() if value)
    for measure, value in zip(("accuracy", "accuracy_sd", "n"), PEOPLE, strict=True):
        yield {"subject": "people", "effect": "heinke2021:original", "measure": measure, "value": value}


TRAINING = PublishedTraining(
    source="Heinke et al. 2021",
    classes=["impossible", "possible"],
    people=PEOPLE,
    sets={
        "6595eb57b900e539fca4a639a40d87bc": "heinke2021:original",
        "8fab4415f0889d00326442759c6e65c4": "heinke2021:normalised",
    },
    values=_values,
    note="Paper is the validation accuracy in Heinke et al. (2021), where the images are theirs.",
)
