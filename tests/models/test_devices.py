"""How a GPU is chosen, checked and fed. Without a GPU, the driver's answer is made up and CUDA really fails."""

import json
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from support import TINY, assert_close, hooked, tiny_net, write_noise

from actstore import ActstoreError
from actstore.extract import job, pipeline
from actstore.models import devices, runners
from actstore.models.naming import resolve
from actstore.models.network import Network
from actstore.models.preprocess import Preprocessing
from actstore.models.pytorch import runner as torch_runner
from actstore.models.pytorch.precision import full_precision, seeded

pytestmark = pytest.mark.skipif(devices.driver().gpus > 0, reason="these stand in for a GPU, and this machine has one")


@pytest.fixture
def driver(monkeypatch):
    def claim(cuda=13, gpus=1):
        monkeypatch.setattr(devices, "driver", lambda: devices.Driver(gpus, cuda))

    claim()
    return claim


@pytest.fixture
def torch_has_cuda(monkeypatch, driver):
    """PyTorch's runner takes itself to be on a GPU, and runs on the CPU. Gives the sizes of its batches."""
    batches = []

    class OnTheCpu(torch_runner.TorchRunner):
        def __init__(self, request, description, layers, gpu):
            super().__init__(request, description, layers, None)
            self.about |= {"device": "cuda"}

        def __call__(self, images):
            batches.append(len(images))
            return super().__call__(images)

    monkeypatch.setattr(torch_runner, "TorchRunner", OnTheCpu)
    return batches


def ran_on(lab):
    details = json.loads(lab.sql("select details from runs").fetchall()[0][0])
    return details["runner"], details["device"]


def lines_about_the_gpu(capfd):
    return [line for line in capfd.readouterr().err.splitlines() if "GPU" in line or "onnxruntime:" in line.lower()]


@pytest.mark.parametrize(("cuda", "reason"), [(11, "NVIDIA driver 5"), (99, "ONNX Runtime: ")])
def test_auto_falls_back_on_the_cpu_and_says_why_in_one_line(lab, photos, driver, capfd, cuda, reason):
    driver(cuda)
    lab.extract(tiny_net(), photos, **TINY)
    (line,) = lines_about_the_gpu(capfd)
    assert line.startswith("This runs on the CPU")
    assert reason in line or "has no CUDA" in line
    assert ran_on(lab) == ("onnxruntime", "cpu")
    with pytest.raises(ActstoreError, match=r"GPU cannot be used \(ONNX Runtime: .*; PyTorch: .*--device cpu"):
        lab.extract(tiny_net(), photos, size=32, device="cuda", mean=0)


def test_pytorchs_cuda_comes_before_the_cpu_and_gets_one_batch_shape(lab, tmp_path, torch_has_cuda, capfd):
    folder = write_noise(tmp_path / "photos", 37)
    lab.extract(tiny_net(), folder, "all", batch_size=12, **TINY)
    assert ran_on(lab) == ("pytorch", "cuda")
    (line,) = lines_about_the_gpu(capfd)
    assert line.startswith("PyTorch runs this on the GPU, since ONNX Runtime cannot")
    assert torch_has_cuda == [12] * 5  # the check, three for the first shard and one for the second
    for layer, expected in hooked(tiny_net(), sorted(folder.iterdir())).items():
        assert_close(lab.activations("tiny", folder, layer), expected)


def test_a_gpu_is_fed_from_every_core(lab, tmp_path, torch_has_cuda, monkeypatch):
    everyone, fill = threading.Barrier(16, timeout=30), Preprocessing.fill
    monkeypatch.setattr(job, "cores", lambda: 16)
    monkeypatch.setattr(Preprocessing, "fill", lambda *arguments: (everyone.wait(), fill(*arguments)))
    assert lab.extract(tiny_net(), write_noise(tmp_path / "photos", 32), **TINY).computed == 32


def test_a_job_that_falls_back_takes_the_cpus_pace(lab, driver):
    network = Network.prepare(resolve(lab.store, tiny_net(), TINY)[1])
    opened = pipeline.Pipeline.open(network, ["classifier.4"], "auto", 16, None)
    assert opened.pace == pipeline.choose_pace(network, ["classifier.4"], "cpu", 16, None) == (4, 8, 0)


@pytest.mark.parametrize("layer", ["features.0", "classifier.4"])
def test_a_gpu_that_rounds_to_tf32_fails_the_check(lab, torch_has_cuda, monkeypatch, capfd, layer):
    def tf32(values):
        return ((values.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)

    network, convolve = Network.prepare(resolve(lab.store, tiny_net(), TINY)[1]), torch.nn.functional.conv2d
    assert runners.open_runner(network, [layer], "auto", 1, 4).about["device"] == "cuda"
    monkeypatch.setattr(torch.nn.functional, "conv2d", lambda x, w, *rest: convolve(tf32(x), tf32(w), *rest))
    assert runners.open_runner(network, [layer], "auto", 1, 4).about["device"] == "cpu"
    assert f"layer {layer} does not give the values" in capfd.readouterr().err


def test_each_worker_takes_its_own_gpu():
    script = "from actstore.models import devices as d; d.driver = lambda: d.Driver(2, 13); print(d.own_gpu()); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([sys.executable, "-uc", script], **pipes) for _ in range(4)]
    taken = sorted(int(worker.stdout.readline()) for worker in workers)
    for worker in workers:
        worker.communicate("\n")
    assert taken == [0, 0, 1, 1]


@pytest.fixture
def tf32_allowed():
    owners = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)
    before = [owner.fp32_precision for owner in owners]
    for owner in owners:
        owner.fp32_precision = "tf32"
    yield
    for owner, value in zip(owners, before, strict=True):
        owner.fp32_precision = value


def test_the_callers_random_numbers_and_precision_are_left_alone(lab, photos, monkeypatch, tf32_allowed):
    reseeded = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", reseeded.append)
    net = torch.nn.Sequential(torch.nn.Conv2d(3, 2, 8, 8))
    before = torch.get_rng_state()
    lab.extract(net, photos, **TINY)
    with seeded(1), full_precision():
        assert torch.backends.cudnn.conv.fp32_precision == torch.backends.cuda.matmul.fp32_precision == "ieee"
    assert (reseeded, torch.backends.cudnn.conv.fp32_precision) == ([], "tf32")
    assert np.array_equal(torch.get_rng_state(), before)
    assert ran_on(lab) == ("onnxruntime", "cpu")


def test_fine_tuning_checks_the_gpu_and_falls_back(driver, capfd):
    from actstore.training.networks import torch_device

    assert torch_device("auto") == "cpu"
    (line,) = lines_about_the_gpu(capfd)
    assert line.startswith("This runs on the CPU")
    with pytest.raises(ActstoreError, match="GPU cannot be used"):
        torch_device("cuda")


def test_the_libraries_that_the_cuda_provider_links_are_declared():
    from importlib.metadata import requires

    (wheel,) = (line for line in requires("actstore") if line.startswith("onnxruntime-gpu"))
    assert wheel.startswith("onnxruntime-gpu[cuda,cudnn]")
