"""What a network is given: sizes, channels, processors and transforms."""

import numpy as np
import pytest
import timm
import torch
import transformers as hf
from families import batch_of
from PIL import Image
from support import SIZE, TINY, assert_close, cli, tiny_net, write_noise
from torch import nn
from torchvision import models, transforms

from actstore import ActstoreError
from actstore.models.naming import resolve
from actstore.models.preprocess import Preprocessing
from actstore.models.pytorch.zoo import load
from actstore.stimuli.folders import read_set

VIT = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
VIT |= {"image_size": SIZE, "patch_size": 8}


@pytest.fixture
def oblong(tmp_path):
    """Smooth pictures, tall and wide."""
    (folder := tmp_path / "oblong").mkdir()
    for number, size in enumerate([(301, 200), (90, 260)]):
        coarse = np.random.default_rng(number).integers(0, 256, (9, 9, 3), np.uint8)
        Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC).save(folder / f"{number}.png")
    return folder


def pictures(folder):
    return [Image.open(path) for path in sorted(folder.iterdir())]


def given(lab, model, folder, **options):
    """The loaded model, and its input for the folder's images. Nothing is exported."""
    request = resolve(lab.store, model, options)[1]
    loaded = load(request)
    return loaded, Preprocessing.of(request, loaded.input).batch(read_set(folder).stimuli)


def saved(folder, processor, model=None):
    config = hf.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], layer_type="basic")
    (model or hf.ResNetForImageClassification(config)).save_pretrained(folder)
    if processor:
        processor.save_pretrained(folder)
    return folder


SQUARE = {"height": SIZE, "width": SIZE}
PROCESSORS = {
    "blue first": lambda: hf.MobileViTImageProcessor(size={"shortest_edge": SIZE}, crop_size=SQUARE),
    "not rescaled": lambda: hf.ViTImageProcessor(size=SQUARE, do_rescale=False, image_mean=[9, 8, 7]),
    "another factor": lambda: hf.ViTImageProcessor(size=SQUARE, rescale_factor=1 / 127.5, do_normalize=False),
    "offset": lambda: hf.EfficientNetImageProcessor(size=SQUARE, rescale_factor=1 / 127.5, rescale_offset=True),
    "cropped": lambda: hf.ConvNextImageProcessor(size={"shortest_edge": SIZE}),
}


@pytest.mark.parametrize("kind", PROCESSORS)
def test_a_processors_handling_of_values_always_applies(lab, photos, oblong, tmp_path, kind):
    processor = PROCESSORS[kind]()
    folder = saved(tmp_path / "model", processor)
    expected = processor(pictures(photos), do_resize=False, return_tensors="pt")["pixel_values"]
    assert_close(given(lab, folder, photos)[1], expected.numpy(), share=1e-5)
    expected = processor(pictures(oblong), return_tensors="pt")["pixel_values"]
    assert np.array_equal(given(lab, folder, oblong, fit="model")[1], expected)


def test_a_folder_without_a_processor_asks_for_its_values(lab, photos, tmp_path):
    folder = saved(tmp_path / "model", None)
    with pytest.raises(ActstoreError, match="Give --mean and --std"):
        given(lab, folder, photos)
    assert_close(given(lab, folder, photos, size=SIZE, mean=0.5, std=0.25)[1], batch_of(photos, 0.5, 0.25).numpy())


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_fit_model_is_timms_transform(lab, oblong, name):
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=timm.create_model(name)))
    expected = torch.stack(list(map(transform, pictures(oblong))))
    assert_close(given(lab, name, oblong, weights="random:0", fit="model")[1], expected.numpy(), share=1e-6)


def test_fit_model_is_torchvisions_transform(lab, oblong):
    expected = torch.stack(list(map(models.ResNet18_Weights.IMAGENET1K_V1.transforms(), pictures(oblong))))
    assert_close(given(lab, "resnet18", oblong, weights="random:0", fit="model")[1], expected.numpy(), share=1e-6)
    with pytest.raises(ActstoreError, match="pass yours as transform="):
        given(lab, tiny_net(), oblong, size=SIZE, fit="model")


def test_the_users_transform(lab, oblong):
    geometry = transforms.Compose([transforms.Resize(40), transforms.CenterCrop(SIZE)])
    whole = transforms.Compose([geometry, transforms.ToTensor(), transforms.Normalize([0.1, 0.2, 0.3], 2)])
    expected = torch.stack(list(map(whole, pictures(oblong))))
    first = lab.extract(tiny_net(), oblong, transform=lambda picture: whole(picture))
    assert np.array_equal(lab.activations(first.model, oblong, "input"), expected)
    assert_close(lab.activations(first.model, oblong, "output"), tiny_net().eval()(expected).detach().numpy())
    assert [seen.tobytes() for _, seen in lab.pictures(first.model, oblong)] == [
        geometry(picture).tobytes() for picture in pictures(oblong)
    ]
    assert lab.extract(tiny_net(), oblong, transform=whole) == type(first)(first.model, ["oblong"], first.layers, 0)

    second = lab.extract(tiny_net(), oblong, transform=geometry, mean=[0.1, 0.2, 0.3], std=2)
    assert_close(lab.activations(second.model, oblong, "input"), expected.numpy(), share=1e-6)
    with pytest.raises(ActstoreError, match="other weights, code or preprocessing"):
        lab.extract(tiny_net(), oblong, transform=geometry, alias=first.model)
    write_noise(oblong, 1, start=5)
    with pytest.raises(ActstoreError, match="same transform= again"):
        lab.extract(first.model, oblong)


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (transforms.RandomCrop(SIZE, pad_if_needed=True), {}, "is random"),
        (transforms.Resize(SIZE), {}, r"makes 0.png 3 x 32 x 48.*one size"),
        (lambda picture: np.asarray(picture.resize((SIZE, SIZE))), {}, r"shape \(32, 32, 3\)"),
        (lambda picture: 1 / 0, {}, "transform fails"),
        (transforms.Resize((SIZE, SIZE)), {"size": 64}, "Leave out --size"),
        (transforms.Resize((SIZE, SIZE)), {"fit": "crop"}, "Leave out --fit"),
        (lambda picture: transforms.ToTensor()(picture.resize((SIZE, SIZE))), {"mean": 0}, "Leave out --mean"),
    ],
)
def test_a_transform_that_cannot_serve(lab, oblong, transform, options, message):
    with pytest.raises(ActstoreError, match=message):
        given(lab, tiny_net(), oblong, transform=transform, **options)


def test_a_model_with_one_channel_sees_luminance(lab, photos):
    net = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU())
    lab.extract(net, photos, mean=0.5, std=0.25, **TINY)
    grey = [picture.convert("L") for picture in pictures(photos)]
    expected = net(torch.from_numpy((np.stack(grey)[:, None] / 255 - 0.5) / 0.25).float())
    assert_close(lab.activations("tiny", photos, "1"), expected.detach().numpy())
    assert [seen.tobytes() for _, seen in lab.pictures("tiny", photos)] == [it.convert("RGB").tobytes() for it in grey]
    with pytest.raises(ActstoreError, match="takes one channel"):
        lab.extract(net, photos, size=SIZE, mean=[0.1, 0.2, 0.3])


def test_a_model_that_is_not_square(lab, tmp_path):
    picture = Image.new("RGB", (96, 96), (10, 200, 30))
    picture.paste((255, 0, 0), (2, 2, 94, 94))
    picture.save(tmp_path / "square.png")
    net = nn.Sequential(nn.Conv2d(3, 2, 3), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(2 * 23 * 15, 3)).eval()
    torch.onnx.export(net, (torch.zeros(1, 3, 48, 32),), tmp_path / "tall.onnx", verbose=False)
    assert cli(lab, "extract", "--model", tmp_path / "tall.onnx", "--stimuli", tmp_path / "square.png").exit_code == 0
    assert lab.extract(net, tmp_path / "square.png", size=(48, 32)).model == "Sequential:size=48,32"
    for model in ("tall.onnx", "Sequential:size=48,32"):
        ((_, seen),) = lab.pictures(model, "square")
        assert seen.size == (32, 48)
        assert [seen.getpixel((16, y)) for y in (7, 9, 38, 40)] == [
            (10, 200, 30),
            (255, 0, 0),
            (255, 0, 0),
            (10, 200, 30),
        ]
        images = torch.from_numpy(lab.activations(model, "square", "input").to_numpy())
        assert_close(lab.activations(model, "square", "output"), net(images).detach().numpy())
    assert_close(lab.activations("Sequential:size=48,32", "square", "1"), net[:2](images).detach().numpy())


@pytest.mark.parametrize("size", [8, (32, 4000), (32, 32, 32), 31.5, "large", ()])
def test_a_size_that_cannot_be(lab, size):
    with pytest.raises(ActstoreError, match="--size"):
        resolve(lab.store, "resnet18", {"size": size})


@torch.no_grad()
def test_a_vit_at_another_size(lab, photos, tmp_path):
    net = hf.ViTModel(hf.ViTConfig(**VIT), add_pooling_layer=False).eval()
    loaded, images = given(lab, saved(tmp_path / "vit", hf.ViTImageProcessor(size=SQUARE), net), photos, size=(64, 48))
    expected = net(torch.from_numpy(images), interpolate_pos_encoding=True).last_hidden_state
    assert loaded.module(torch.from_numpy(images)).last_hidden_state.equal(expected)
    assert loaded.absent == ["pooler.dense.weight", "pooler.dense.bias"]

    for trained_at in (160, 64):
        net = timm.create_model("test_vit", img_size=trained_at).eval()
        torch.save(net.state_dict(), tmp_path / "vit.pth")
        loaded, images = given(lab, "test_vit", photos, weights=tmp_path / "vit.pth", size=64)
        net.set_input_size(img_size=(64, 64))
        assert loaded.module(torch.from_numpy(images)).equal(net(torch.from_numpy(images)))
    loaded, _ = given(lab, "vit_b_32", photos, weights="random:0", size=64)
    assert loaded.module.encoder.pos_embedding.shape == (1, 5, 768)


@torch.no_grad()
def test_mae_gives_its_encoder_with_every_patch_in_its_place(lab, photos, tmp_path):
    decoder = {f"decoder_{name}": VIT[name] for name in list(VIT)[:4]}
    net = hf.ViTMAEForPreTraining(hf.ViTMAEConfig(**VIT, **decoder)).eval()
    done = lab.extract(saved(tmp_path / "mae", hf.ViTImageProcessor(size=SQUARE), net), photos)
    net.config.mask_ratio = net.vit.config.mask_ratio = 0.0
    shuffled = net.vit(batch_of(photos, 0.5, 0.5))
    patches = shuffled.last_hidden_state[:, 1:].take_along_dim(shuffled.ids_restore[..., None], 1)
    assert done.layers == ["input", "embeddings", "layers.0", "layernorm"]
    assert_close(lab.activations(done.model, photos, "output")[:, 1:], patches.numpy())
