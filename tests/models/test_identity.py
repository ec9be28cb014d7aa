"""A model's identity is what it computes, and a name in the store never holds another network's values."""

import os
import shutil
import sys
from dataclasses import replace
from functools import wraps

import numpy as np
import pytest
import torch
import transformers as hf
from families import batch_of
from PIL import Image
from support import SIZE, TINY, assert_close, contents, start, write_noise
from torch import nn
from torch.nn.utils import prune

import actstore
from actstore import ActstoreError
from actstore.models.pytorch.examine import identify
from actstore.models.pytorch.zoo import load
from actstore.models.request import MODULE, Request

GAIN = 1.0


def scaled(forward):
    @wraps(forward)
    def wrapper(self, images):
        return wrapper.factor * forward(self, images)

    wrapper.factor = 1.0
    return wrapper


class Base(nn.Module):
    def __init__(self):
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.body = nn.Sequential(
                nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(64, 6)
            )
        self.silenced, self.settings, self.gain, self.squash = [0], {"shift": 0.5}, torch.ones(6), torch.tanh
        self.ceiling = 1000.0

    @scaled
    def forward(self, images):
        kept = torch.tensor([float(unit not in self.silenced) for unit in range(6)])
        features = self.body(images).clamp(max=self.ceiling)
        return self.squash(features * kept * self.gain + self.settings["shift"]) * GAIN


class Net(Base):
    pass


def replace_forward(net, _):
    original = net.body.forward
    net.body.forward = lambda images: original(images) / 2


CHANGES = {
    "a weight": lambda net, _: net.body[0].weight.data[0, 0, 0, 0].add_(1e-6),
    "a buffer": lambda net, _: net.body[1].running_mean.add_(1),
    "a setting of a part": lambda net, _: setattr(net.body[1], "eps", 0.1),
    "a list": lambda net, _: net.silenced.append(3),
    "a dictionary": lambda net, _: net.settings.update(shift=0.25),
    "a tensor": lambda net, _: net.gain[1].fill_(2),
    "a function": lambda net, _: setattr(net, "squash", torch.sigmoid),
    "a limit that no probe reaches": lambda net, _: setattr(net, "ceiling", 999.0),
    "a global": lambda _, patch: patch.setattr(sys.modules[__name__], "GAIN", 2.0),
    "a decorator of an inherited forward": lambda _, patch: patch.setattr(Base.forward, "factor", 2.0),
    "a replaced forward": replace_forward,
    "a hook": lambda net, _: net.body[2].register_forward_hook(lambda _, __, out: torch.zeros_like(out)),
    "a hook that works in place": lambda net, _: net.body[2].register_forward_hook(lambda _, __, out: out.mul_(2)),
    "a hook on the input": lambda net, _: net.register_forward_pre_hook(lambda _, given: given[0].flip(3)),
    "pruning": lambda net, _: prune.l1_unstructured(net.body[4], "weight", 0.5),
}


def identity_of(net):
    return identify(load(Request(MODULE, size=SIZE, module=net)))[0]


@torch.no_grad()
def outputs(net, folder):
    return torch.cat([net.eval()(image[None]) for image in batch_of(folder)]).numpy()


@pytest.mark.parametrize("kind", CHANGES)
def test_any_change_gives_another_identity(kind, monkeypatch):
    net = Net()
    before = identity_of(net)
    CHANGES[kind](net, monkeypatch)
    assert before != identity_of(net) == identity_of(net)


def test_an_unchanged_model_keeps_its_identity():
    net, before = Net(), identity_of(Net())
    net.notes = {"epoch": 3, "object": object()}
    assert identity_of(net) == identity_of(net.eval().to(memory_format=torch.channels_last)) == before
    with torch.inference_mode(), torch.autocast("cpu"):
        assert identity_of(net) == before
    assert identity_of(net.double()) == identity_of(torch.compile(net)) == before


@pytest.mark.parametrize("kind", ["a list", "a hook", "a replaced forward", "pruning"])
def test_a_changed_module_gets_its_own_values_and_not_the_old_name(lab, photos, kind):
    net = Net()
    lab.extract(net, photos, **TINY)
    CHANGES[kind](net, None)
    with pytest.raises(ActstoreError, match="other weights, code or preprocessing"):
        lab.extract(net, photos, **TINY)
    assert lab.extract(net, photos, size=SIZE, alias="changed").computed == 5
    assert all(part.training for part in net.modules())
    assert net.body[1].num_batches_tracked == 0
    assert_close(lab.activations("changed", photos, "output"), outputs(net, photos))


def test_a_change_that_no_trace_shows_is_caught_by_the_values(lab, photos):
    net, silenced = Net(), []
    net.body[2].register_forward_hook(lambda _, __, out: np.put(out.numpy()[0], silenced, 0))
    for name in ("first", "second"):
        silenced += range(len(silenced), len(silenced) + 20)
        lab.extract(net, photos, size=SIZE, alias=name)
        assert_close(lab.activations(name, photos, "output"), outputs(net, photos))


class Branching(Net):
    dimmed_by = 2

    def forward(self, images):
        return super().forward(images / self.dimmed_by if images.mean() > 1.5 else images)


def test_a_module_with_a_branch_is_checked_every_time_and_lends_no_rows(lab, photos):
    Image.new("RGB", (SIZE, SIZE), "white").save(photos / "white.png")
    net = Branching()
    lab.extract(net, photos, **TINY)
    assert lab.extract(net, photos, **TINY).computed == lab.extract("tiny", photos).computed == 0
    net.dimmed_by = 4
    with pytest.raises(ActstoreError, match=r"differs for white.png"):
        lab.extract(net, photos, **TINY)
    assert lab.extract(net, photos, size=SIZE, alias="dimmer").computed == 6
    assert_close(lab.activations("dimmer", photos, "output"), outputs(net, photos))


def test_after_an_upgrade_the_values_decide(lab, photos, tmp_path):
    def as_if_traced_by_other_libraries():
        known = lab.store.model("tiny")
        lab.store.save(replace(known, signature="then", provenance=known.provenance | {"libraries": {"torch": "2"}}))
        lab.store.save(replace(lab.store.extraction("tiny", "photos"), signature="then"))

    lab.extract(net := Net(), photos, **TINY)
    arrays = contents(lab.store.path / "activations")
    as_if_traced_by_other_libraries()
    assert lab.extract(net, photos, **TINY).computed == 0
    assert contents(lab.store.path / "activations") == arrays
    as_if_traced_by_other_libraries()
    net.silenced.append(3)
    with pytest.raises(ActstoreError, match="layer output differs"):
        lab.extract(net, write_noise(tmp_path / "others", 2, start=9), **TINY)


def save_model(folder, seed):
    torch.manual_seed(seed)
    config = hf.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], layer_type="basic")
    (net := hf.ResNetForImageClassification(config).eval()).save_pretrained(folder)
    hf.ViTImageProcessor(size={"height": SIZE, "width": SIZE}).save_pretrained(folder)
    return lambda images: net(batch_of(images, 0.5, 0.5)).logits.detach().numpy()


def test_a_folder_is_known_by_its_files_and_not_by_its_path(lab, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = save_model(tmp_path / "model", 1)
    lab.extract("./model", photos)
    (tmp_path / "model" / "README.md").write_text("Notes")
    shutil.copytree(tmp_path / "model", tmp_path / "odd\\copy")
    assert lab.extract("./model", photos).computed == lab.extract("odd\\copy", photos).computed == 0
    second = save_model(tmp_path / "model", 2)
    with pytest.raises(ActstoreError, match="other weights"):
        lab.extract("./model", photos)
    other = actstore.open(tmp_path / "other")
    other.extract("./model", photos)
    assert_close(lab.activations("./model", photos, "output"), first(photos))
    assert_close(other.activations("./model", photos, "output"), second(photos))
    with pytest.raises(ActstoreError, match=r"no folder C:\\models\\vit"):
        lab.extract("C:\\models\\vit", photos)


def test_a_hub_model_is_pinned_to_its_revision(lab, photos, tmp_path):
    """The hub's own cache stands for the hub, as it does offline."""
    repository = tmp_path / "hub" / "models--lab--net"
    environment = os.environ | {"HF_HUB_CACHE": str(repository.parent), "HF_HUB_OFFLINE": "1"}

    def publish(seed):
        logits = save_model(repository / "snapshots" / (revision := 40 * str(seed)), seed)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / "main").write_text(revision)
        return logits

    def extract(*options):
        job = start(lab, "extract", "--model", "lab/net", "--stimuli", photos, *options, env=environment)
        assert (said := job.communicate()[1]) and job.returncode == 0, said

    first = publish(3)
    extract()
    second = publish(4)
    write_noise(photos, 1, start=7)
    extract()
    extract("--as", "newest")
    for name, seed, logits in [("lab/net", "3", first), ("newest", "4", second)]:
        assert lab.store.model(name).request["revision"] == 40 * seed
        assert_close(lab.activations(name, photos, "output"), logits(photos))
