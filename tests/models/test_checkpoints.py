"""Checkpoints as labs save them."""

import argparse
import collections
import functools
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from families import batch_of
from safetensors.torch import save_file
from support import SIZE, assert_close, cli
from torch import nn
from torchvision import models

from actstore import ActstoreError
from actstore.models.pytorch.checkpoints import read_checkpoint
from actstore.models.pytorch.weights import load_weights


def small_resnet(blocks=(1, 1, 1, 1), classes=1000):
    net = models.ResNet(models.resnet.BasicBlock, blocks, classes)
    net.layer3, net.layer4, net.fc = nn.Identity(), nn.Identity(), nn.Linear(128, classes)
    return net.eval()


def under(prefix, state):
    return {prefix + name: value for name, value in state.items()}


def trunk_of(state):
    return {name: value for name, value in state.items() if not name.startswith("fc.")}


@pytest.fixture
def load(tmp_path):
    """Saves the content, and loads it into a new network."""

    def through_a_file(content, key=None, net=None, **saving):
        torch.save(content, tmp_path / "best.pth", **saving)
        net = net or small_resnet()
        return net, load_weights(net, read_checkpoint(tmp_path / "best.pth"), "best.pth", key)

    return through_a_file


def assert_holds(net, state):
    assert all(net.state_dict()[name].equal(value) for name, value in state.items())


class AttributeDict(dict):
    pass


FORMS = {
    "plain": lambda state: state,
    "nested": lambda state: {"epoch": 3, "args": argparse.Namespace(lr=1), "model": under("module.", state)},
    "lightning": lambda state: {
        "state_dict": under("model.", state),
        "hyper_parameters": AttributeDict(data=Path("data"), rate=np.float64(0.1), classes=np.arange(3)),
        "callbacks": collections.defaultdict(list, best=[collections.deque([1.0]), functools.partial(max, 1)]),
    },
    "any nesting": lambda state: {"runs": [{"nets": {"G_A": under("_orig_mod.encoder.", state)}}]},
    "wrapped inside": lambda state: {name.replace("layer1.", "layer1.module."): it for name, it in state.items()},
    "beside an optimiser": lambda state: state | {"optimizer": {"state": {0: {"exp_avg": state["conv1.weight"] + 1}}}},
    "identical copies": lambda state: under("module.model.", state) | under("module.attacker.model.", state),
    "a copy of the trunk": lambda state: {"backbone": trunk_of(state), "whole": state},
}


@pytest.mark.parametrize("form", FORMS)
def test_the_network_is_found_and_has_the_files_classes(load, form):
    state = small_resnet(classes=7).state_dict()
    net, placed = load(FORMS[form](state))
    assert_holds(net, state)
    assert placed.absent == []


def test_safetensors_and_the_format_before_zip_files(load, tmp_path):
    state = small_resnet().state_dict()
    content = {"state_dict": state, "best": np.float32(1), "args": argparse.Namespace(tags={"a"})}
    assert_holds(load(content, _use_new_zipfile_serialization=False)[0], state)
    save_file(state, tmp_path / "best.safetensors")
    load_weights(net := small_resnet(), read_checkpoint(tmp_path / "best.safetensors"), "")
    assert_holds(net, state)


def test_a_trunk_that_was_put_in_a_sequential(load):
    trained = small_resnet()
    net, placed = load(under("backbone.", nn.Sequential(*list(trained.children())[:-1]).state_dict()))
    assert_holds(net, trunk_of(trained.state_dict()))
    assert placed.absent == ["fc.weight", "fc.bias"]


def test_one_input_channel_is_taken_from_the_file(load):
    trained = small_resnet()
    trained.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    image = torch.rand(1, 1, SIZE, SIZE)
    assert load(trained.state_dict())[0](image).equal(trained(image))


@pytest.mark.parametrize(
    "head",
    [{}, {"fc.0.weight": torch.ones(9, 128)}, {"fc.weight": torch.ones(9, 64), "fc.bias": torch.ones(9)}],
    ids=["missing", "foreign", "of another width"],
)
def test_a_head_that_does_not_fit_leaves_the_trunk(load, head):
    state = trunk_of(small_resnet().state_dict())
    net, placed = load(state | head | {"prototypes.weight": torch.ones(3)})
    assert_holds(net, state)
    assert placed.absent == ["fc.weight", "fc.bias"]
    assert "no weights for fc" in placed.notices[0]
    assert "prototypes" in placed.notices[1]


def test_different_networks_are_listed_and_chosen_by_key(load):
    student, teacher = (small_resnet().state_dict() for _ in range(2))
    content = {"student": under("module.backbone.", student), "teacher": under("backbone.", teacher)}
    with pytest.raises(ActstoreError, match=r"--weights-key: student.backbone, teacher.backbone\.$"):
        load(content)
    for key, state in {"teacher": teacher, "student.module": student, "student.backbone": student}.items():
        assert_holds(load(content, key)[0], state)
    with pytest.raises(ActstoreError, match="several networks"):
        load(content, "backbone")
    with pytest.raises(ActstoreError, match="no network under ema"):
        load(content, "ema")


@pytest.mark.parametrize("keys", [("state_dict", "state_dict_ema"), ("", "module"), ("", "ema")])
def test_a_key_names_one_network_exactly(load, keys):
    states = [small_resnet().state_dict() for _ in keys]
    content = under(keys[0] and f"{keys[0]}.", states[0]) | {keys[1]: states[1]}
    with pytest.raises(ActstoreError, match="several networks"):
        load(content)
    for key, state in zip(keys, states, strict=True):
        assert_holds(load(content, key or ".")[0], state)


def test_a_checkpoint_that_does_not_fit_lists_why(load):
    state = small_resnet((1, 2, 1, 1)).state_dict()
    with pytest.raises(ActstoreError, match=r"not in the model: layer2.1.conv1.weight"):
        load(state)  # it has every weight of the shallower network too
    state["bn1.bias"] = torch.zeros(3)
    del state["conv1.weight"]
    with pytest.raises(ActstoreError, match=r"missing: conv1.weight; .* shape: bn1.bias \(3,\) for \(64,\)"):
        load(state)
    with pytest.raises(ActstoreError, match="does not fit"):
        load({"something": torch.ones(2)})


def test_a_vit_with_another_token_is_another_architecture(load):
    state = timm.create_model("test_vit", depth=1, reg_tokens=1, no_embed_class=True).state_dict()
    with pytest.raises(ActstoreError, match="not in the model: reg_token"):
        load(state, net=timm.create_model("test_vit", depth=1, no_embed_class=True))


@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoint_runs_no_code(load, tmp_path, zipped):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    for content in ({"state_dict": Trap()}, small_resnet()):
        with pytest.raises(ActstoreError, match="cannot be read safely"):
            load(content, _use_new_zipfile_serialization=zipped)
    state = small_resnet().state_dict()
    assert_holds(load({"state_dict": state, "extra": Trap()}, _use_new_zipfile_serialization=zipped)[0], state)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("content", [b"", b"not a checkpoint", b"PK\x03\x04" + bytes(100)])
def test_a_damaged_file_is_named(tmp_path, content):
    (tmp_path / "bad.pth").write_bytes(content)
    with pytest.raises(ActstoreError, match=r"bad.pth is damaged"):
        read_checkpoint(tmp_path / "bad.pth")


def test_the_names_under_which_transformers_saves(lab, tmp_path):
    from actstore.models.naming import resolve
    from actstore.models.pytorch.zoo import build

    config = transformers.ViTConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8)
    nets = {name: transformers.ViTForImageClassification(config) for name in ("first", "later")}
    for name, net in nets.items():
        net.save_pretrained(tmp_path / name)
    request = resolve(lab.store, tmp_path / "first", {"weights": tmp_path / "later" / "model.safetensors"})[1]
    assert_holds(build(request).module, nets["later"].state_dict())


def test_a_missing_head_is_never_offered(lab, photos, tmp_path):
    plain, ema = (timm.create_model("test_resnet").eval() for _ in range(2))
    torch.save({"plain": trunk_of(plain.state_dict()), "ema": trunk_of(ema.state_dict())}, tmp_path / "last.pt")
    model = ["--model", "test_resnet", "--weights", tmp_path / "last.pt", "--weights-key", "ema", "--size", SIZE]
    result = cli(lab, "extract", *model, "--stimuli", photos, "--layers", "all")
    assert "no weights for fc" in result.stderr
    name = f"test_resnet:last:weights_key=ema:size={SIZE}"
    with torch.no_grad():
        features = ema.forward_head(ema.forward_features(batch_of(photos, [0.5] * 3, [0.5] * 3)), pre_logits=True)
    assert_close(lab.activations(name, photos, "output"), features.numpy())
    with pytest.raises(ActstoreError, match="no layer fc: the checkpoint has no weights"):
        lab.extract(name, photos, "fc")
