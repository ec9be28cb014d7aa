"""The task that answers a user's SQL."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from actstore.errors import ActstoreError
from actstore.service.context import TaskContext
from actstore.service.errors import OverLimitError
from actstore.store.formats import BATCH_ROWS, FORMATS, ROW_WRITERS, columns_of

# query() takes one SELECT, and unlike a check of the statement's type it refuses a COPY hidden in a WITH.
SELECTED = "from query(?) limit {rows}"


def sql_answer(context: TaskContext, query: str, form: str) -> Iterator[bytes]:
    try:
        with context.database.cursor() as cursor, _refusals_explained():
            yield from _formatted(cursor, query, form, context.limits.rows)
    finally:
        context.database.close_if_altered()


def _formatted(cursor: duckdb.DuckDBPyConnection, query: str, form: str, most: int) -> Iterator[bytes]:
    """The rows are counted before any is formatted, so that too many are refused at once."""
    if form in ROW_WRITERS:  # most answers are short, and take half as long without a table in between
        few = min(most, BATCH_ROWS)
        rows = cursor.execute(SELECTED.format(rows=few + 1), [query]).fetchall()
        if len(rows) <= few:
            return ROW_WRITERS[form](columns_of(cursor), [rows])
    ((count,),) = cursor.execute(f"create temp table answer as {SELECTED.format(rows=most + 1)}", [query]).fetchall()
    if count > most:
        raise OverLimitError.of("rows", f"The answer has more than {most:,} rows", "Add a WHERE or a LIMIT")
    return FORMATS[form](cursor, "from answer")


@contextmanager
def _refusals_explained() -> Iterator[None]:
    try:
        yield
    except duckdb.PermissionException:
        raise ActstoreError("SQL here cannot use files or extensions. `show tables` lists its tables.") from None
    except duckdb.ParserException as error:
        if "single SELECT" in str(error):
            raise ActstoreError("The service only reads. Send one SELECT, DESCRIBE or SHOW.") from None
        raise
