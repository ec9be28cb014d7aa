"""The on-disk format, as docs/store-format.md specifies it."""
