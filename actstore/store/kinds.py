"""The kinds of result. To add one, add its tables to `schema` and a line here, and write it with `Update.put`."""

from typing import NamedTuple


class Kind(NamedTuple):
    """A result is the rows of `tables` that have certain values, its keys, in columns that those tables share.

    remedy: the command that computes it again.
    models: the keys that name a model of the store, and so follow it to another name.
    large: whether its table is kept in Parquet files, one a result, and not in the database.
    arrays: the folder of its arrays, if it has any, and the keys that lead to them from there.
    costly: whether its rows stay in the database, hidden, while they are stale.
    derived: whether it follows from other results alone, so that nothing is lost with it.
    """

    tables: tuple[str, ...]
    remedy: str
    models: tuple[str, ...] = ("model",)
    large: bool = False
    arrays: tuple[str, ...] = ()
    costly: bool = False
    derived: bool = False


FINETUNE_TABLES = ("studies", "epochs", "predictions", "summary", "confusion", "classes", "confound")

KINDS = {
    "effect": Kind(("effects", "effect_items", "effect_groups", "runs"), "analyze"),
    "verdict": Kind(("verdicts",), "analyze", derived=True),
    "published": Kind(("published",), "analyze", models=(), derived=True),
    "likeness": Kind(("likeness",), "analyze", models=(), derived=True),
    "likeness difference": Kind(("differences",), "analyze", models=(), derived=True),
    "matrix": Kind(
        ("distances",), "distances", large=True, arrays=("distances", "model", "stimuli", "metric", "layer")
    ),
    "rsa": Kind(("rsa",), "compare"),
    "cka": Kind(("cka",), "compare", models=("model", "other_model")),
    "finetune": Kind(
        (*(f"finetune_{name}" for name in FINETUNE_TABLES), "gradcam_regions"), "finetune", models=(), costly=True
    ),
}
LARGE_TABLES = {table: name for name, kind in KINDS.items() if kind.large for table in kind.tables}
