import os
import signal

import pytest
from released import Released
from support import SIZE, tiny_net, write_noise

import actstore


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Exports and drawn sets are shared among the tests, and kept out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        base = tmp_path_factory.getbasetemp()
        shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
        patch.setenv("ACTSTORE_CACHE", os.environ.get("ACTSTORE_TEST_CACHE") or str(shared / "cache"))
        patch.delenv("ACTSTORE_STORE", raising=False)
        patch.delenv("ACTSTORE_QUIET", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job ignores Ctrl-C, and would pass that on to the commands under test."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def lab(tmp_path):
    return actstore.open(tmp_path / "store")


@pytest.fixture
def photos(tmp_path):
    return write_noise(tmp_path / "photos", 5)


@pytest.fixture(scope="session")
def tiny_onnx(tmp_path_factory):
    """`tiny_net` as a file, for commands that run in a process of their own."""
    import torch

    path = tmp_path_factory.mktemp("onnx") / "tiny.onnx"
    example, free_batch = (torch.zeros(2, 3, SIZE, SIZE),), ({0: torch.export.Dim.DYNAMIC},)
    torch.onnx.export(
        tiny_net().eval(), example, path, dynamic_shapes=free_batch, output_names=["logits"], verbose=False
    )
    return path


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return Released.unpack(tmp_path_factory.mktemp("released"))
