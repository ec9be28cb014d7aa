"""Which of the things that a network returns is its output, at which verdicts are taken."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# The transformers library's names for what a model returns, from the most processed to the least.
STANDARD_KEYS = ("logits", "image_embeds", "pooler_output", "last_hidden_state")
CLASSIFIER = re.compile(r"(^|[._])(logits?|cls|class|classes|classifier|classification)($|[._@])")


class Head(NamedTuple):
    """`key` is its place in what the network returns, such as `logits` or `0`."""

    key: str
    layer: str
    is_linear: bool


def choose_output(heads: Sequence[Head]) -> str | None:
    """The only head, or else the classifier if that is clear."""
    clues = [
        heads,
        *([head for head in heads if head.key == key] for key in STANDARD_KEYS),
        [head for head in heads if CLASSIFIER.search(head.key)],
        [head for head in heads if CLASSIFIER.search(head.layer)],
        [head for head in heads if head.is_linear],
    ]
    return next((chosen[0].layer for chosen in clues if len({head.layer for head in chosen}) == 1), None)
