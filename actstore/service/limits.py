"""What one request may cost, and the refusals."""

from dataclasses import dataclass

from actstore.errors import ActstoreError

REQUEST_BYTES = 64_000
CONNECTIONS = 256
# A client that takes this long to send a request, or reads nothing for as long, is dropped within as long again.
STALLED_SECONDS = 30


@dataclass(frozen=True)
class Limits:
    """Each is set by the option `--max-NAME` of `actstore serve`."""

    seconds: float = 30
    memory: int = 2_000_000_000
    rows: int = 1_000_000
    bytes: int = 2_000_000_000
    images: int = 2_000


class OverLimitError(ActstoreError):
    """The request costs more than the service allows."""

    @classmethod
    def of(cls, limit: str, cause: str, fix: str) -> "OverLimitError":
        return cls(f"{cause}. {fix}, or start the service with a higher --max-{limit}.")


class BusyError(ActstoreError):
    """The same request may succeed later."""
