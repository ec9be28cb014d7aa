"""Models by name: torchvision's, timm's and Hugging Face's, each with its own preprocessing."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from actstore.errors import ActstoreError, unknown
from actstore.identity import file_digest
from actstore.models.preprocess import IMAGENET_MEAN, IMAGENET_STD
from actstore.models.pytorch.weights import State, load_strictly, read_checkpoint
from actstore.models.request import MODULE, Request

# The hub has torchvision's first ImageNet weights for these, as timm/NAME.tv_in1k.
ON_THE_HUB = ("vgg11", "vgg16", "resnet18", "resnet50", "resnet152")
TIMM_VGG_NAMES = {
    "pre_logits.fc1": "classifier.0",
    "pre_logits.fc2": "classifier.3",
    "head.fc": "classifier.6",
}
VGG_FACE_MEAN = (129.1863, 104.7624, 93.5940)


@dataclass
class Loaded:
    module: nn.Module
    size: int = 224
    mean: list[float] = field(default_factory=lambda: list(IMAGENET_MEAN))
    std: list[float] = field(default_factory=lambda: list(IMAGENET_STD))
    prefix_tokens: int | None = None


def load(request: Request) -> Loaded:
    """The model, on the CPU and in evaluation mode. Weights are random only if `random:SEED` says so."""
    if request.weights and request.seed is None:
        weights = Path(request.weights)
        if not weights.is_file() or file_digest(weights) != request.content:
            raise ActstoreError(f"{weights} has gone or changed since this model was first extracted.")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(request.seed or 0)
        try:
            loaded = _loader(request.source)(request)
        except OSError as error:
            cause = str(error).strip().splitlines()[0]
            raise ActstoreError(
                f"Could not fetch {request.source}: {cause}\nCheck the name and the network, or give --weights FILE."
            ) from error
    loaded.size = request.size or loaded.size
    loaded.module.cpu().float().eval().requires_grad_(False)
    return loaded


def _loader(source: str) -> Callable[[Request], Loaded]:
    import torchvision

    named = {MODULE: _module, "vgg_face": _vgg_face}
    named |= dict.fromkeys(torchvision.models.list_models(torchvision.models), _torchvision)
    if source in named:
        return named[source]
    if "/" in source and not source.startswith("timm/"):
        return _hugging_face
    import timm

    if not timm.is_model(source.removeprefix("timm/")):
        hint = "Any torchvision or timm name, a Hugging Face id or an .onnx file will do."
        raise unknown("model", source, dict.fromkeys([*named, *timm.list_models()]), hint)
    return _timm


def _module(request: Request) -> Loaded:
    if request.module is None:
        raise ActstoreError("This model was an nn.Module. Pass the module to `extract` again, from Python.")
    return Loaded(copy.deepcopy(request.module))


def _with_weights(build: Callable[..., nn.Module], state: State, origin: str) -> nn.Module:
    """Build the architecture with as many classes as the checkpoint has."""
    module = build()
    heads = [name for name, part in module.named_modules() if isinstance(part, nn.Linear)]
    head = f"{heads[-1]}.weight" if heads else ""
    if head in state and len(state[head]) != len(module.get_parameter(head)):
        module = build(num_classes=len(state[head]))
    return load_strictly(module, state, origin)


def _torchvision(request: Request) -> Loaded:
    from torchvision import models

    name = request.source
    published = models.get_model_weights(name)
    weights = published.__members__.get("IMAGENET1K_V1", published.DEFAULT)
    # GoogLeNet's published weights expect this rescaling, and its auxiliary heads serve only in training.
    special = {"transform_input": True, "init_weights": True, "aux_logits": False}
    settings = special if name in ("googlenet", "inception_v3") else {}

    def build(**overrides: Any) -> nn.Module:
        return models.get_model(name, **settings | overrides)

    if request.seed is not None:
        module = build()
    elif request.weights:
        state = read_checkpoint(Path(request.weights))
        state = {key: value for key, value in state.items() if not re.match(r"aux\d\.|AuxLogits\.", key)}
        module = _with_weights(build, state, request.weights)
    elif name in ON_THE_HUB:
        module = load_strictly(build(), _hub_weights(name), f"timm/{name}.tv_in1k")
    else:
        module = models.get_model(name, weights=weights, progress=False)
    transform = weights.transforms()
    return Loaded(module, transform.crop_size[0], list(transform.mean), list(transform.std))


def _hub_weights(name: str) -> State:
    from huggingface_hub import hf_hub_download

    state = read_checkpoint(Path(hf_hub_download(f"timm/{name}.tv_in1k", "model.safetensors")))
    for theirs, ours in TIMM_VGG_NAMES.items():
        if f"{theirs}.weight" in state:  # timm writes VGG's fully connected layers as convolutions
            state[f"{ours}.weight"] = state.pop(f"{theirs}.weight").flatten(1)
            state[f"{ours}.bias"] = state.pop(f"{theirs}.bias")
    return state


def _vgg_face(request: Request) -> Loaded:
    from torchvision.models import vgg16

    from actstore.models.pytorch.layers import field_labels

    if not request.weights:
        raise ActstoreError("vgg_face needs --weights FILE: its weights are not ours to distribute.")
    if not request.channels:
        raise ActstoreError(
            "vgg_face needs --channels, since a file does not say which order it was trained on: "
            "bgr if it came from the Caffe or Torch release, rgb if from MatConvNet."
        )
    module = vgg16(num_classes=2622)
    if request.seed is None:
        ours = {label.replace("_", ""): name for name, label in field_labels(module).items()}
        state = {}
        for key, value in read_checkpoint(Path(request.weights)).items():
            path, _, part = key.rpartition(".")  # ports name conv1_1 as features.conv_1_1, and so on
            name = ours.get(path.rpartition(".")[2].replace("_", ""), path)
            state[f"{name}.{part}"] = value.flatten(1) if "classifier" in name and value.ndim == 4 else value
        load_strictly(module, state, request.weights)
    return Loaded(module, mean=[level / 255 for level in VGG_FACE_MEAN], std=[1 / 255] * 3)


def _timm(request: Request) -> Loaded:
    import timm

    def build(**overrides: Any) -> Any:
        name = request.source.removeprefix("timm/")
        try:
            module = timm.create_model(name, pretrained=not request.weights, **overrides)
        except RuntimeError as error:
            raise ActstoreError(f"timm cannot build {name}: {error}") from error
        return module

    if request.weights and request.seed is None:
        module: Any = _with_weights(build, read_checkpoint(Path(request.weights)), request.weights)
    else:
        module = build()
    if request.size and hasattr(module, "set_input_size"):
        module.set_input_size(img_size=(request.size, request.size))
    own = timm.data.resolve_data_config(model=module)
    prefix = getattr(module, "num_prefix_tokens", None)
    return Loaded(module, own["input_size"][-1], list(own["mean"]), list(own["std"]), prefix)


def _hugging_face(request: Request) -> Loaded:
    from actstore.models.pytorch.hugging_face import load_vision_model

    return Loaded(*load_vision_model(request))
