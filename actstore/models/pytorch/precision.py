"""Running PyTorch in plain float32 and from a seed, whatever the caller has set, and leaving that as it was."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def evaluating() -> Iterator[None]:
    """No gradients or autocast. Not inference mode either, in which the same module runs other operations."""
    with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """No TF32, which rounds the factors of every product to ten bits, and only cuDNN's deterministic algorithms."""
    backends: Any = torch.backends
    products = (
        backends.cuda.matmul,
        backends.cudnn.conv,
        backends.cudnn.rnn,
        backends.mkldnn.matmul,
        backends.mkldnn.conv,
    )
    settings: list[tuple[Any, str, object]] = [(owner, "fp32_precision", "ieee") for owner in products]
    settings += [(backends.cudnn, "benchmark", False), (backends.cudnn, "deterministic", True)]
    with ExitStack() as stack:
        for owner, name, value in settings:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """`torch.manual_seed` would reseed every GPU, and only the one in use is put back."""
    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if device == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device == "cuda":
            torch.cuda.manual_seed(seed)
        yield
