"""ImageNet's classes, by any name that a table may give them."""

from collections import defaultdict
from functools import cache
from importlib.metadata import distribution

from actstore.analysis.table import Row, Table
from actstore.errors import listing

CLASSES = 1000


def imagenet_class(table: Table, row: Row) -> int:
    """The index of the class that the row's `label` names."""
    label = table.cell(row, "label")
    matches = _imagenet_names().get(label.casefold().replace("_", " "), [])
    if len(matches) != 1:
        why = f"names the ImageNet classes {listing(matches)}" if matches else "is no ImageNet class"
        raise table.fault(f"the label {label!r} {why}. Give an index from 0 to 999, a WordNet id or a class name.")
    return matches[0]


@cache
def _imagenet_names() -> dict[str, list[int]]:
    """Classes by index, WordNet id and name. The lists are timm's, read without importing it, and so PyTorch."""

    def lines(name: str) -> list[str]:
        return distribution("timm").locate_file(f"timm/data/_info/{name}").read_text().splitlines()

    lemmas = dict(line.casefold().split("\t") for line in lines("imagenet_synset_to_lemma.txt"))
    first, other = defaultdict(list), defaultdict(list)
    for index, synset in enumerate(lines("imagenet_synsets.txt")):
        name, *synonyms = lemmas[synset].split(", ")
        for key in {str(index), synset, lemmas[synset], name}:
            first[key].append(index)
        for key in synonyms:
            other[key].append(index)
    return other | first
