"""Stores of format 1 may hold another network's values under a module's or a folder's name."""

import re
import shutil

import pytest
import torch
import transformers as hf
from families import batch_of
from released import Released
from support import SIZE, assert_close, contents, tiny_net, write_noise

import actstore
from actstore import ActstoreError

WRITE = """
import shutil, sys, actstore
from support import SIZE, tiny_net

root = sys.argv[1]
lab, net = actstore.open(f"{root}/store"), tiny_net()
lab.extract(net, [f"{root}/photos", f"{root}/others"], size=SIZE, alias="intact")
net.features[1].register_forward_hook(lambda _, __, out: out * 0.5)
lab.extract(net, f"{root}/photos", size=SIZE, alias="lesioned")
lab.extract(f"{root}/model", f"{root}/photos", alias="before")
shutil.copytree(f"{root}/retrained", f"{root}/model", dirs_exist_ok=True)
lab.extract(f"{root}/model", f"{root}/photos", alias="after")
"""


def lesioned():
    net = tiny_net().eval()
    net.features[1].register_forward_hook(lambda _, __, out: out * 0.5)
    return net


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = tmp_path_factory.mktemp("released")
    write_noise(root / "photos", 3), write_noise(root / "others", 2, start=3)
    for seed, name in enumerate(["first", "retrained"]):
        torch.manual_seed(seed)
        config = hf.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], layer_type="basic")
        hf.ResNetForImageClassification(config).save_pretrained(root / name)
        hf.ViTImageProcessor(size={"height": SIZE, "width": SIZE}).save_pretrained(root / name)
    shutil.copytree(root / "first", root / "model")
    Released.unpack(root / "code").python(WRITE, root)
    return root


@pytest.fixture
def lab(written, tmp_path):
    return actstore.open(shutil.copytree(written / "store", tmp_path / "store"))


def test_right_rows_are_checked_once_and_kept(lab, written, capsys):
    arrays = contents(lab.store.path / "activations")
    assert lab.extract("intact", "photos").computed == 0
    assert lab.extract(tiny_net(), "photos", size=SIZE, alias="intact").computed == 0
    assert re.findall(r"Checking intact on (\w+)", capsys.readouterr().err) == ["others", "photos"]
    assert contents(lab.store.path / "activations") == arrays
    lab.extract(tiny_net(), "others", size=SIZE, alias="intact")
    assert "Checking" not in capsys.readouterr().err
    assert lab.extract(tiny_net(), "others", size=SIZE, alias="copy").computed == 0
    expected = tiny_net().eval()(batch_of(written / "others")).detach().numpy()
    assert_close(lab.activations("copy", "others", "output"), expected)


@pytest.mark.parametrize("stimuli", ["photos", "others"])
def test_another_modules_rows_are_found_out(lab, stimuli):
    before = contents(lab.store.path)
    with pytest.raises(ActstoreError, match=r"lesioned on photos comes from other weights.*actstore remove"):
        lab.extract(lesioned(), stimuli, size=SIZE, alias="lesioned")
    assert contents(lab.store.path) == before


def test_unchecked_rows_are_never_copied(lab, written):
    for name, net in {"intact again": tiny_net().eval(), "lesioned again": lesioned()}.items():
        assert lab.extract(net, "photos", size=SIZE, alias=name).computed == 3
        assert_close(lab.activations(name, "photos", "output"), net(batch_of(written / "photos")).detach().numpy())


def test_a_folders_rows_are_checked_against_the_folder(lab, written):
    for model, alias in [("after", None), (written / "model", "after")]:
        with pytest.raises(ActstoreError, match="after on photos comes from other weights"):
            lab.extract(model, "photos", alias=alias)
    assert lab.extract(written / "first", "photos", alias="before").computed == 0
