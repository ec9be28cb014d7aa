"""Models by name, with their real weights where the hub has them, and .onnx files."""

import re

import numpy as np
import pytest
import torch
import torchvision
from support import SIZE, assert_close, hooked, tiny_net, write_noise

from actstore import ActstoreError
from actstore.models.naming import resolve
from actstore.models.preprocess import Preprocessing
from actstore.models.pytorch.examine import examine
from actstore.models.pytorch.zoo import build, load
from actstore.models.request import Request
from actstore.stimuli.folders import read_set


@pytest.fixture
def large(tmp_path):
    return write_noise(tmp_path / "large", 2, size=224)


def loaded(lab, model, **options):
    return build(resolve(lab.store, model, options)[1])


def default_layers(name):
    layers = examine(load(Request(name, "random:0", size=64))).layers
    return {layer.name: layer.label for layer in layers if layer.default}


def test_default_layers_of_a_plain_stack_are_all_and_labelled():
    layers = default_layers("alexnet")
    assert len(layers) == 1 + 13 + 1 + 7
    assert [layers[name] for name in ("features.6", "features.12", "classifier.6")] == ["conv3", "pool5", "fc8"]


def test_default_layers_of_other_networks_are_stem_blocks_pool_and_classifier():
    stages = [f"layer{stage}{block}" for stage in range(1, 5) for block in (".0", ".1", "")]
    assert list(default_layers("resnet18")) == ["input", "maxpool", *stages, "avgpool", "fc"]
    googlenet = default_layers("googlenet")
    assert {"conv1", "inception3a", "inception5b", "avgpool", "fc"} <= googlenet.keys()
    assert not any("branch" in name for name in googlenet)


def test_a_timm_model_and_every_layer_of_it(lab, large):
    import timm

    done = lab.extract("timm/resnet18.a1_in1k", large, "all")
    expected = hooked(timm.create_model("resnet18.a1_in1k", pretrained=True), sorted(large.iterdir()))
    assert len(done.layers) > 90
    assert re.fullmatch("[0-9a-f]{40}", lab.store.model(done.model).request["revision"])
    for layer in done.layers:
        assert_close(lab.activations(done.model, large, layer), expected[layer])


def test_a_vit_by_its_own_preprocessing_and_class_token(lab, large):
    from transformers import ViTForImageClassification

    name = "google/vit-base-patch16-224"
    done = lab.extract(name, large, pool="cls")
    expected = hooked(ViTForImageClassification.from_pretrained(name), sorted(large.iterdir()), [0.5] * 3, [0.5] * 3)
    assert sum(layer.kind == "ViTLayer" for layer in lab.layers(done.model) if layer.name in done.layers) == 12
    for layer in done.layers:
        token = expected[layer][:, 0] if expected[layer].ndim == 3 else expected[layer]
        assert_close(lab.activations(done.model, large, layer), token)
    assert "onnxruntime" in lab.sql("select details from runs").fetchall()[0][0]


def test_dinov2_patch_mean(lab, large):
    from transformers import AutoModel

    done = lab.extract("facebook/dinov2-small", large, "layernorm", pool="mean")
    expected = hooked(AutoModel.from_pretrained("facebook/dinov2-small"), sorted(large.iterdir()))["layernorm"]
    assert_close(lab.activations(done.model, large, "layernorm"), expected[:, 1:].mean(axis=1))


def test_a_clip_image_tower_from_a_folder(lab, photos, tmp_path):
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel

    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision = small | {"image_size": SIZE, "patch_size": 8}
    clip = CLIPModel(CLIPConfig(text_config=small, vision_config=vision, projection_dim=6)).eval()
    clip.save_pretrained(tmp_path / "clip")
    processor = CLIPImageProcessor(crop_size=SIZE, size=SIZE)
    processor.save_pretrained(tmp_path / "clip")
    tower = loaded(lab, tmp_path / "clip")
    assert (tower.input.height, tower.input.mean) == (SIZE, list(processor.image_mean))
    images = torch.rand(2, 3, SIZE, SIZE)
    expected = clip.visual_projection(clip.vision_model(images).pooler_output)
    assert_close(tower.module(images).image_embeds.numpy(), expected.detach().numpy())


@pytest.mark.parametrize("fixed_batch", [False, True])
def test_an_onnx_file(lab, photos, tiny_onnx, tmp_path, fixed_batch):
    path = tiny_onnx
    if fixed_batch:
        path = tmp_path / "fixed.onnx"
        torch.onnx.export(tiny_net().eval(), (torch.zeros(1, 3, SIZE, SIZE),), path, output_names=["logits"])
    done = lab.extract(path, photos)
    expected = hooked(tiny_net(), sorted(photos.iterdir()))
    assert_close(lab.activations(done.model, photos, "logits"), expected["classifier.4"])
    assert_close(lab.activations(done.model, photos, done.layers[3]), expected["features.2"])


def test_random_weights_follow_their_seed(lab):
    first, again, other = (loaded(lab, "resnet18", weights=f"random:{seed}").module.fc.weight for seed in (1, 1, 2))
    assert first.equal(again)
    assert not first.equal(other)


def test_vgg_face_from_a_port_with_the_fields_names(lab, tmp_path, photos):
    names = [f"conv{stage}_{n}" for stage, depth in enumerate((2, 2, 3, 3, 3), 1) for n in range(1, depth + 1)]
    with torch.device("meta"):
        shapes = [value.shape for value in torchvision.models.vgg16(num_classes=2622).state_dict().values()]
    keys = [f"{name}.{part}" for name in [*names, "fc6", "fc7", "fc8"] for part in ("weight", "bias")]
    # Each tensor is one number, expanded, which keeps the file small.
    state = {key: torch.tensor(float(n)).expand(shape) for n, (key, shape) in enumerate(zip(keys, shapes, strict=True))}
    torch.save(state, tmp_path / "face.pth")
    with pytest.raises(ActstoreError, match="needs --channels"):
        loaded(lab, "vgg_face", weights=tmp_path / "face.pth")
    face = loaded(lab, "vgg_face", weights=tmp_path / "face.pth", channels="bgr")
    assert [value.flatten()[0].item() for value in face.module.state_dict().values()] == list(range(32))

    image = read_set(photos).stimuli[0]
    found = Preprocessing(SIZE, "pad", (0, 0, 0), face.input.mean, face.input.std, "bgr").batch([image])[0]
    expected = (np.asarray(image.load()) - [129.1863, 104.7624, 93.5940]).transpose(2, 0, 1)[::-1]
    np.testing.assert_allclose(found, expected, atol=1e-4)
