"""Which values are layers, what their axes are, and which is the output."""

import json

import numpy as np
import pytest
import torch
from families import batch_of
from PIL import Image
from support import SIZE, TINY, assert_close, hooked, tiny_net, write_contrast, write_noise
from torch import nn
from torchvision import models

from actstore import ActstoreError
from actstore.models.pytorch.examine import examine
from actstore.models.pytorch.zoo import load
from actstore.models.request import MODULE, Request


class Custom(nn.Module):
    """A module with the given parts, whose `forward` is `run(self, images)`."""

    def __init__(self, run, **parts):
        super().__init__()
        self.run = run
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, images):
        return self.run(self, images)


def examined(net, size=SIZE):
    return examine(load(Request(MODULE, size=size, module=net)))


@torch.no_grad()
def alone(net, folder):
    return torch.cat([net.eval()(image[None]) for image in batch_of(folder)]).numpy()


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


def test_axes_of_equal_length_are_those_that_follow_the_height_and_the_width():
    net = models.SwinTransformer([4, 4], 8, [2, 1], [2, 2], [4, 4])
    square, tall, wide = (examined(net, size).layers for size in (32, [64, 32], [32, 64]))
    assert (8, 8, 8) in [layer.shape for layer in square]
    for layer, *others in zip(square, tall, wide, strict=True):
        for name, other in zip("yx", others, strict=True):
            grown = [axis for axis, a, b in zip(layer.axes, layer.shape, other.shape, strict=True) if a != b]
            assert grown == [name] or (not grown and layer.units == max(layer.shape)), layer


ARRANGEMENTS = {
    "transposed": (lambda x: x.permute(0, 3, 1, 2), ("x", "channel", "y")),
    "features first": (lambda x: x.flatten(2), ("feature", "token")),
    "tokens": (lambda x: x.flatten(2).mT, ("token", "feature")),
    "padded channels": (lambda x: nn.functional.pad(x, [0, 0, 0, 0, 0, 4]), ("channel", "y", "x")),
    "gated by row": (lambda x: x.mean(3, keepdim=True).sigmoid() * x, ("channel", "y", "x")),
    "two branches": (lambda x: torch.cat([x, x.flip(3)], 1), ("channel", "y", "x")),
    "windows": (
        lambda x: x.reshape(-1, 4, 2, 2, 2, 2).permute(0, 2, 4, 3, 5, 1).reshape(-1, 4, 4),
        ("window", "token", "feature"),
    ),
    "a column": (lambda x: x.mean((2, 3))[..., None], ("feature", "token")),
    "a row": (lambda x: x.mean((2, 3))[:, None], ("token", "feature")),
}


@pytest.fixture(scope="module")
def arranged():
    """Four channels on a map of four by four, arranged in each of those ways, and in two that have no channels."""
    parts = {name.replace(" ", "_"): Custom(lambda _, x, way=way: way(x)) for name, (way, _) in ARRANGEMENTS.items()}
    parts["similarity"] = Custom(lambda _, x: x.flatten(2).mT @ x.flatten(2))
    parts["mixed"] = Custom(lambda own, x: own.linear(x.flatten(2)), linear=nn.Linear(16, 16))

    def run(own, images):
        maps = own.conv(images)
        return {name: getattr(own, name)(maps) for name in parts}

    return Custom(run, conv=nn.Conv2d(3, 4, 8, 8), **parts)


def test_pooling_follows_the_axes(lab, photos, arranged, capsys):
    axes = {layer.name: layer.axes for layer in lab.layers(arranged, size=SIZE)}
    done = lab.extract(arranged, photos, pool="mean", **TINY)
    means = arranged.conv(maps := batch_of(photos)).mean((2, 3)).detach()
    maps = arranged.conv(maps).detach()
    others = {
        "padded channels": nn.functional.pad(means, [0, 4]),
        "two branches": means.repeat(1, 2),
        "gated by row": ARRANGEMENTS["gated by row"][0](maps).mean((2, 3)),
    }
    for name, (_, expected) in ARRANGEMENTS.items():
        assert axes[name.replace(" ", "_")] == expected, name
        assert_close(lab.activations("tiny", photos, name.replace(" ", "_")), others.get(name, means).numpy())
    assert not {"similarity", "mixed"} & set(done.layers)
    assert "Left out: similarity" in capsys.readouterr().err
    for layer in ("similarity", "mixed"):
        with pytest.raises(ActstoreError, match=f"no layer {layer}: --pool mean needs channels at positions"):
            lab.extract("tiny", photos, layer)
    with pytest.raises(ActstoreError, match="no class token"):
        lab.extract(arranged, photos, pool="cls", size=SIZE)


def test_recorded_axes_name_the_dimensions(lab, photos, arranged):
    import xarray

    lab.extract(arranged, photos, "transposed", **TINY)
    assert lab.activations("tiny", photos, "transposed").dims == ("stimulus", "x", "channel", "y")
    plain = xarray.open_zarr(lab.store.path / "activations/tiny/photos", consolidated=False)
    assert plain["transposed"].dims[1] == "transposed:x"


def test_an_onnx_file_has_its_axes_found_too(lab, photos, tmp_path):
    torch.manual_seed(0)
    net = Awkward().eval()
    returning_tokens = Custom(lambda own, images: own.net.tokens(images), net=net).eval()
    torch.onnx.export(returning_tokens, (batch_of(photos)[:1],), tmp_path / "net.onnx", verbose=False)
    tokens = net.tokens(batch_of(photos)).detach().transpose(0, 1)
    for pool, expected in {None: tokens, "cls": tokens[:, 0], "mean": tokens[:, 5:].mean(1)}.items():
        model = lab.extract(tmp_path / "net.onnx", photos, pool=pool).model
        assert_close(lab.activations(model, photos, "output"), expected.numpy())


def test_a_register_is_no_class_token(lab):
    import timm

    net = timm.create_model("test_vit", img_size=SIZE, depth=1, class_token=False, reg_tokens=1, global_pool="avg")
    assert {(layer.extra_tokens, layer.class_token) for layer in examined(net).layers} == {((), None), ((0,), None)}


def two_heads(returning):
    def run(own, images):
        features = own.trunk(images)
        return returning(features, own.a(features), own.b(features))

    trunk = nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.Flatten())
    return Custom(run, trunk=trunk, a=nn.Linear(64, 5), b=nn.Linear(64, 3))


@pytest.mark.parametrize(
    ("returning", "output"),
    [
        (lambda _, a, b: a, "a"),
        (lambda _, a, b: a.clamp(-100, 100), "output"),
        (lambda _, a, b: (a[:, :3] + b) / 2, "output"),
        (lambda _, a, b: {"pose": b, "cls": a}, "a"),
        (lambda _, a, b: {"pose": b, "logits": 2 * a}, "output.logits"),
        (lambda features, a, b: (features, a), "a"),
        (lambda _, a, b: {"identity": a, "pose": b}, None),
        (lambda _, a, b: (a, b), None),
    ],
)
def test_the_output_is_what_the_model_returns(returning, output):
    assert examined(two_heads(returning)).output == output


def test_verdicts_ask_for_an_output_that_is_not_clear(lab, tmp_path, capsys):
    net, folder = two_heads(lambda _, a, b: (a, b)), write_contrast(tmp_path / "flips", 3)
    with pytest.raises(ActstoreError, match=r"returns a, b.*--output"):
        lab.run(net, folder, **TINY)
    assert not lab.store.exists
    lab.extract(net, folder, **TINY)
    lab.analyze()
    assert "--output" in capsys.readouterr().err
    assert lab.sql("from verdicts").fetchall() == []
    for output in ("b", "a"):
        assert lab.extract("tiny", folder, output=output).computed == 0
        assert output not in lab.sql("select layer from verdicts").df().layer.tolist()
        lab.extract(net, folder, **TINY)  # the choice is remembered
        lab.analyze()
        assert lab.sql("select layer from verdicts").fetchall() == [(output,)]


BATCH_EFFECTS = {
    "a branch": lambda own, x: own.conv(x / 3 if x.mean() > 1 else x),
    "a branch that exports": lambda own, x: own.conv(torch.where(x.mean() > 1, x / 3, x)),
    "a statistic": lambda own, x: own.conv(x - x.mean(0, keepdim=True).mean((2, 3), keepdim=True)),
    "a neighbour": lambda own, x: own.conv(x + x.roll(1, 0)),
    "one image only": lambda own, x: own.conv(x).view(1, 4, 4, 4),
}


@pytest.fixture
def bright_and_dark(tmp_path):
    folder = write_noise(tmp_path / "photos", 6)
    for name in ("000.png", "003.png"):
        Image.open(folder / name).point(lambda level: 230 + level // 10).save(folder / name)
    return folder


@pytest.mark.parametrize("kind", BATCH_EFFECTS)
def test_an_images_values_never_depend_on_its_batch(lab, bright_and_dark, kind, capsys):
    net = Custom(BATCH_EFFECTS[kind], conv=nn.Conv2d(3, 4, 8, 8))
    lab.extract(net, bright_and_dark, batch_size=6, **TINY)
    assert_close(lab.activations("tiny", "photos", "output"), alone(net, bright_and_dark))
    said, details = capsys.readouterr().err, json.loads(lab.sql("select details from runs").fetchall()[0][0])
    assert "one image at a time" in said
    assert ("runs on PyTorch" in said) == (details["runner"] == "pytorch") == (kind == "a branch")


def test_nor_do_they_in_an_onnx_file(lab, bright_and_dark, tmp_path):
    net = Custom(BATCH_EFFECTS["a branch that exports"], conv=nn.Conv2d(3, 4, 8, 8)).eval()
    free_batch = ({0: torch.export.Dim.DYNAMIC},)
    torch.onnx.export(
        net, (batch_of(bright_and_dark),), tmp_path / "net.onnx", dynamic_shapes=free_batch, verbose=False
    )
    lab.extract(tmp_path / "net.onnx", bright_and_dark, batch_size=6)
    assert_close(lab.activations("net.onnx", "photos", "output"), alone(net, bright_and_dark))


def test_a_module_that_squeezes_its_batch_away(lab, photos):
    net = Custom(lambda own, x: own.fc(own.pool(x).squeeze()), pool=nn.AdaptiveAvgPool2d(1), fc=nn.Linear(3, 2))
    lab.extract(net, photos, **TINY)
    assert_close(lab.activations("tiny", photos, "fc"), net(batch_of(photos)).detach().numpy())


def test_a_layer_that_a_branch_skips_is_named_with_the_image(lab, bright_and_dark):
    def run(own, images):
        return own.conv(images if images.mean() > 1 else own.brighten(images))

    net = Custom(run, brighten=nn.Conv2d(3, 3, 1), conv=nn.Conv2d(3, 4, 8, 8))
    with pytest.raises(ActstoreError, match=r"skips layer brighten for 00[03].png"):
        lab.extract(net, bright_and_dark, **TINY)
    lab.extract(net, bright_and_dark, "conv", **TINY)
    assert_close(lab.activations("tiny", "photos", "conv"), alone(net, bright_and_dark))


def test_an_output_that_comes_from_either_of_two_parts(lab, bright_and_dark):
    net = Custom(
        lambda own, x: own.a(x) if x.mean() > 1 else own.b(x), a=nn.Conv2d(3, 4, 8, 8), b=nn.Conv2d(3, 4, 8, 8)
    )
    lab.extract(net, bright_and_dark, "output", **TINY)
    assert_close(lab.activations("tiny", "photos", "output"), alone(net, bright_and_dark))


def test_a_random_layer_is_named():
    noise = Custom(lambda _, x: x + 0.01 * torch.randn_like(x))
    with pytest.raises(ActstoreError, match="different values each time, from 1 on"):
        examined(nn.Sequential(nn.Conv2d(3, 4, 8, 8), noise, nn.ReLU()))
    aside = Custom(lambda own, x: (own.noise(x), own.conv(x))[1], noise=noise, conv=nn.Conv2d(3, 4, 8, 8))
    assert examined(aside).left_out == {"noise": "it is random"}
    aside.run = lambda own, x: {"pose": own.conv(x), "cls": own.noise(x)}
    with pytest.raises(ActstoreError, match="different values each time, from noise on"):
        examined(aside)


def test_a_value_that_is_not_finite_stops_the_job(lab, photos):
    net = nn.Sequential(Custom(lambda _, x: x.log()), nn.AvgPool2d(8))
    for path in set(photos.iterdir()) - {photos / "003.png"}:
        Image.open(path).point(lambda level: max(level, 1)).save(path)
    with pytest.raises(ActstoreError, match=r"Layer 0 has values that are NaN or infinite for 003.png"):
        lab.extract(net, photos, mean=0, std=1, **TINY)
    (photos / "003.png").unlink()
    assert lab.extract(net, photos, mean=0, std=1, **TINY).layers == ["input", "0", "1"]
    expected = net(batch_of(photos, 0, 1)).numpy()
    assert_close(lab.activations("tiny", photos, "output"), expected)


def test_weights_that_are_not_finite_are_not_hidden_by_a_relu(lab, photos):
    net = tiny_net()
    net.features[0].bias.data[3] = torch.nan
    with pytest.raises(ActstoreError, match=r"Layer classifier.4 has values that are NaN"):
        lab.extract(net, photos, "classifier.4", **TINY)


def test_half_precision_refuses_to_underflow(lab, photos):
    with pytest.raises(ActstoreError, match=r"Layer input peaks at .*e-09 for 000.png, and float16 loses"):
        lab.extract(tiny_net(), photos, dtype="float16", std=1e8, **TINY)


def test_a_glob_takes_every_layer_that_can_be_read(lab, photos, tmp_path):
    lab.extract(tiny_net(), photos, ["features.0", "features.3"], **TINY)
    assert lab.extraction("tiny", photos).select(["features.[14]"]) == ["features.1", "features.4"]
    assert lab.extraction("tiny", photos).select(None) == ["features.0", "features.3"]
    lab.export("tiny", photos, tmp_path / "out.zarr", "features.[14]")
    import xarray

    exported = xarray.open_zarr(tmp_path / "out.zarr", consolidated=False)
    assert np.array_equal(exported["features.4"], lab.activations("tiny", photos, "features.3").clip(0))
