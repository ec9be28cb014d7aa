import argparse
import json

import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import save_file
from support import SIZE, assert_close, hooked, tiny_net, write_noise
from torch import nn

from actstore import ActstoreError
from actstore.models.pytorch.layers import describe_layers
from actstore.models.pytorch.taps import find_taps
from actstore.models.pytorch.zoo import load
from actstore.models.request import Request, resolve


@pytest.fixture
def large(tmp_path):
    return write_noise(tmp_path / "large", 2, size=224)


def loaded(lab, model, **options):
    return load(resolve(lab.store, model, options)[1])


def default_layers(module, size=64):
    layers, _ = describe_layers(module.eval(), find_taps(module, torch.rand(2, 3, size, size)), size)
    return {layer.name: layer.label for layer in layers if layer.default}


def test_default_layers_of_a_plain_stack_are_all_and_labelled():
    layers = default_layers(torchvision.models.alexnet())
    assert len(layers) == 1 + 13 + 1 + 7
    assert [layers[name] for name in ("features.6", "features.12", "classifier.6")] == ["conv3", "pool5", "fc8"]


def test_default_layers_of_other_networks_are_stem_blocks_pool_and_classifier():
    stages = [f"layer{stage}{block}" for stage in range(1, 5) for block in (".0", ".1", "")]
    assert list(default_layers(torchvision.models.resnet18())) == ["input", "maxpool", *stages, "avgpool", "fc"]
    googlenet = default_layers(load(Request("googlenet", "random:0")).module)
    assert {"conv1", "inception3a", "inception5b", "avgpool", "fc"} <= googlenet.keys()
    assert not any("branch" in name for name in googlenet)


def test_a_timm_model_and_every_layer_of_it(lab, large):
    import timm

    done = lab.extract("timm/resnet18.a1_in1k", large, "all")
    expected = hooked(timm.create_model("resnet18.a1_in1k", pretrained=True), sorted(large.iterdir()))
    assert len(done.layers) > 90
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
    assert (tower.size, tower.mean) == (SIZE, list(processor.image_mean))
    images = torch.rand(2, 3, SIZE, SIZE)
    expected = clip.visual_projection(clip.vision_model(images).pooler_output)
    assert_close(tower.module(images).image_embeds.numpy(), expected.detach().numpy())


class Awkward(nn.Module):
    """Tokens first, a class token and four registers, a tuple output, and one module called twice."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.patches, self.prefix = nn.Conv2d(3, 8, 8, 8), nn.Parameter(torch.randn(5, 1, 8))
        self.attention, self.twice = nn.MultiheadAttention(8, 2), nn.Linear(8, 8)

    def tokens(self, images):
        tokens = self.patches(images).flatten(2).permute(2, 0, 1)
        tokens = torch.cat([self.prefix.expand(-1, images.shape[0], -1), tokens])
        return self.attention(tokens, tokens, tokens)[0]

    def forward(self, images):
        return self.twice(self.twice(self.tokens(images))).sum(0)


def test_tuples_repeats_token_first_layouts_and_registers(lab, photos):
    net, images = Awkward(), torch.from_numpy(hooked(tiny_net(), sorted(photos.iterdir()))["input"])
    with torch.no_grad():
        attended = net.tokens(images).transpose(0, 1)
        expected = {"attention": attended, "twice@1": net.twice(attended), "twice@2": net.twice(net.twice(attended))}
        expected["output"] = net(images)
    done = lab.extract(net, photos, ["attention", "twice", "output"], size=SIZE)
    assert done.layers == list(expected)
    for layer, values in expected.items():
        assert_close(lab.activations(done.model, photos, layer), values.numpy())
    for pool, values in {"cls": attended[:, 0], "mean": attended[:, 5:].mean(1)}.items():
        model = lab.extract(net, photos, "attention", size=SIZE, pool=pool).model
        assert_close(lab.activations(model, photos, "attention"), values.numpy())
    assert net.training  # the user's module is left as it was


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = tiny_net()

    def forward(self, images):
        return self.net(images if images.abs().sum() > 0 else -images)


def test_a_model_that_will_not_export_runs_on_pytorch_and_says_so(lab, photos, capsys):
    done = lab.extract(Branching(), photos, "net.features.0", size=SIZE)
    assert "runs on PyTorch" in capsys.readouterr().err
    assert json.loads(lab.sql("select details from runs").fetchall()[0][0])["runner"] == "pytorch"
    expected = hooked(tiny_net(), sorted(photos.iterdir()))["features.0"]
    assert_close(lab.activations(done.model, photos, "net.features.0"), expected)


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


@pytest.mark.parametrize("form", ["safetensors", "plain", "nested", "lightning"])
def test_checkpoints_as_people_save_them(lab, tmp_path, form):
    state = torchvision.models.resnet18(num_classes=7).state_dict()
    path = tmp_path / ("best.safetensors" if form == "safetensors" else "best.pth")
    content = {
        "nested": {"epoch": 3, "args": argparse.Namespace(lr=1), "model": {f"module.{k}": v for k, v in state.items()}},
        "lightning": {"state_dict": {f"model.{k}": v for k, v in state.items()}},
    }
    save_file(state, path) if form == "safetensors" else torch.save(content.get(form, state), path)
    found = loaded(lab, "resnet18", weights=path).module.state_dict()
    assert all(found[name].equal(value) for name, value in state.items())


def test_a_checkpoint_that_does_not_fit_lists_why(lab, tmp_path):
    state = torchvision.models.resnet18().state_dict()
    state["extra.weight"], state["bn1.bias"] = state.pop("conv1.weight"), torch.zeros(3)
    torch.save(state, tmp_path / "bad.pth")
    with pytest.raises(ActstoreError, match=r"missing: conv1.weight; not in the model: extra.weight; .* bn1.bias"):
        loaded(lab, "resnet18", weights=tmp_path / "bad.pth")


def test_a_checkpoint_runs_no_code(lab, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save({"state_dict": Trap()}, tmp_path / "trap.pth")
    with pytest.raises(ActstoreError, match="cannot be read safely"):
        loaded(lab, "resnet18", weights=tmp_path / "trap.pth")
    assert not (tmp_path / "sprung").exists()


def test_vgg_face_from_a_port_with_the_fields_names(lab, tmp_path, photos):
    from actstore.models.preprocess import Preprocessing
    from actstore.stimuli.folders import read_set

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
    found = Preprocessing(SIZE, "pad", (0, 0, 0), face.mean, face.std, "bgr").batch([image])[0]
    expected = (np.asarray(image.load()) - [129.1863, 104.7624, 93.5940]).transpose(2, 0, 1)[::-1]
    np.testing.assert_allclose(found, expected, atol=1e-4)
