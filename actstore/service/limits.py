"""What one request may cost."""

from dataclasses import dataclass

REQUEST_BYTES = 64_000
CONNECTIONS = 256
# The time for a client to send a statement, or to take the next piece of an answer.
STALLED_SECONDS = 30


@dataclass(frozen=True)
class Limits:
    """Each is set by the option `--max-NAME` of `actstore serve`."""

    seconds: float = 30
    memory: int = 2_000_000_000
    rows: int = 1_000_000
    bytes: int = 2_000_000_000
    images: int = 2_000
