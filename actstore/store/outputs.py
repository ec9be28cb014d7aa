"""Files for the user, such as exports and reports, which appear whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from actstore.store.files import delete, draft_of
from actstore.store.files import file_name as file_name
from actstore.store.files import write_file as write_file
from actstore.store.root import Store


@contextmanager
def new_output(path: Path) -> Iterator[Path]:
    """Give a name at which to write a file or a folder, which is renamed to `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_of(path)
    try:
        yield draft
        draft.rename(path)
    finally:
        delete(draft)


def default_report(store: Store) -> Path:
    return store.path / "report.html"
