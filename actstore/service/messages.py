"""Messages between the service and a worker: each is a kind, a length and that many bytes.

Tasks arrive pickled. Answers go back as plain bytes, so the service never unpickles what a process that runs users'
SQL has written.
"""

import struct

HEADER = struct.Struct("<cI")
TASK, DATA, DONE, FAILED = b"T", b"D", b".", b"!"
PIECE_BYTES = 1 << 20


def framed(kind: bytes, content: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(content)) + content
