"""Whether there is a GPU, why a library cannot use it, and which one a worker takes."""

from __future__ import annotations

import ctypes
import os
import socket
from functools import cache
from itertools import count
from typing import Any, NamedTuple

from actstore.errors import ActstoreError, unknown
from actstore.identity import cache_folder, fingerprint

DEVICES = ("auto", "cpu", "cuda")
# The oldest NVIDIA driver for each major version of CUDA.
OLDEST_DRIVER = {12: 525, 13: 580}
LONGEST_REASON = 160


class Driver(NamedTuple):
    gpus: int
    # The newest major version of CUDA that it supports.
    cuda: int


def driver() -> Driver:
    """As NVIDIA's driver tells it. ONNX Runtime lists its CUDA provider whether or not there is a GPU."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return Driver(0, 0)
    gpus, version = ctypes.c_int(), ctypes.c_int()
    if library.cuInit(0) == 0:
        library.cuDeviceGetCount(ctypes.byref(gpus))
        library.cuDriverGetVersion(ctypes.byref(version))
    return Driver(gpus.value, version.value // 1000)


def choose_device(device: str) -> str:
    """`cpu` where there is no GPU to try."""
    if device not in DEVICES:
        raise unknown("device", device, DEVICES)
    if device == "cpu" or driver().gpus:
        return device
    if device == "cuda":
        raise ActstoreError("--device cuda was asked for, but no CUDA device is available. Use --device cpu.")
    return "cpu"


def require_cuda(built_for: str | None) -> None:
    """Raise unless a library that was built for this version of CUDA, or for none, can use the driver."""
    if not built_for:
        raise RuntimeError("this build has no CUDA")
    if (needed := int(built_for.partition(".")[0])) > (supported := driver().cuda):
        oldest = f"NVIDIA driver {OLDEST_DRIVER[needed]} or newer" if needed in OLDEST_DRIVER else "a newer driver"
        raise RuntimeError(f"it needs {oldest} for CUDA {needed}, and this driver supports CUDA {supported}")


def one_line(error: BaseException) -> str:
    """The start of an error, since drivers and exporters write pages."""
    first = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return first if len(first) <= LONGEST_REASON else f"{first[:LONGEST_REASON]}…"


def own_gpu() -> int:
    """A GPU that no other worker on this machine has, or else one that the fewest have."""
    return _turn()[0] % max(1, driver().gpus)


@cache
def _turn() -> tuple[int, Any]:
    """The first number that no living process holds, with the lock that holds it for this one."""
    from filelock import FileLock, Timeout

    # Workers that were shown different GPUs already have their own.
    folder = cache_folder("gpus", fingerprint(socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES")))
    folder.mkdir(parents=True, exist_ok=True)
    for number in count():
        try:
            return number, FileLock(folder / str(number), thread_local=False).acquire(blocking=False)
        except Timeout:
            continue
    raise AssertionError
