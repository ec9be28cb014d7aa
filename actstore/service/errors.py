"""Why a request is refused, and the HTTP status for each cause."""

from actstore.errors import ActstoreError, DamagedDataError, UnknownNameError


class OverLimitError(ActstoreError):
    """The request costs more than the service allows."""

    @classmethod
    def of(cls, limit: str, cause: str, fix: str) -> "OverLimitError":
        return cls(f"{cause}. {fix}, or start the service with a higher --max-{limit}.")


class BusyError(ActstoreError):
    """The same request may succeed later."""


class WorkerError(ActstoreError):
    """A fault of the service's own."""


STATUS: dict[type[ActstoreError], int] = {
    ActstoreError: 400,
    UnknownNameError: 404,
    OverLimitError: 422,
    DamagedDataError: 500,
    WorkerError: 500,
    BusyError: 503,
}


def kind_of(error: ActstoreError) -> type[ActstoreError]:
    """The nearest of the error's classes that has a status."""
    return next(kind for kind in type(error).__mro__ if kind in STATUS)
