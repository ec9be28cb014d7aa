"""Models by name, torchvision's and timm's, each with its own preprocessing; and the user's own module."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from actstore.errors import ActstoreError, unknown
from actstore.identity import file_digest
from actstore.models import hub
from actstore.models.description import Input
from actstore.models.preprocess import IMAGENET_MEAN, IMAGENET_STD
from actstore.models.probes import probe_images
from actstore.models.pytorch import hugging_face
from actstore.models.pytorch.checkpoints import State, read_checkpoint
from actstore.models.pytorch.layers import field_labels
from actstore.models.pytorch.loaded import Loaded
from actstore.models.pytorch.precision import evaluating, seeded
from actstore.models.pytorch.weights import load_weights
from actstore.models.request import MODULE, Request, folder_digest

# The hub has torchvision's first ImageNet weights for these, as timm/NAME.tv_in1k.
ON_THE_HUB = ("vgg11", "vgg16", "resnet18", "resnet50", "resnet152")
TIMM_VGG_NAMES = {
    "pre_logits.fc1": "classifier.0",
    "pre_logits.fc2": "classifier.3",
    "head.fc": "classifier.6",
}
VGG_FACE_MEAN = (129.1863, 104.7624, 93.5940)
USUAL_SIDES = (224, 224)


def load(request: Request) -> Loaded:
    """The model, once it has run on an image, in colour or else in grey. That also fills any caches in it."""
    loaded, errors = build(request), []
    for given in (loaded.input, loaded.input.in_grey()):
        try:
            with evaluating(), seeded(0):
                loaded.module(torch.from_numpy(probe_images(given.shape)[:1]))
        except Exception as error:  # the user's own code may raise anything
            errors.append(error)
        else:
            return replace(loaded, input=given)
    size, causes = f"{loaded.input.height} by {loaded.input.width}", "\nIn grey: ".join(dict.fromkeys(map(str, errors)))
    raise ActstoreError(f"The model does not run on images of {size} pixels. Try --size.\n{causes}") from errors[0]


def build(request: Request) -> Loaded:
    """The model, on the CPU and in evaluation mode. Weights are random only if `random:SEED` says so."""
    if (file := request.checkpoint) and not (file.is_file() and file_digest(file) == request.content):
        raise ActstoreError(f"{file} has gone or changed since this model was first extracted.")
    if request.is_folder and folder_digest(Path(request.source)) != request.revision:
        raise ActstoreError(f"{request.source} has gone or changed since this model was first extracted.")
    with torch.inference_mode(False), seeded(request.seed or 0):
        try:
            loaded = _loader(request)(request)
        except OSError as error:
            cause = str(error).strip().splitlines()[0]
            raise ActstoreError(
                f"Could not fetch {request.source}: {cause}\nCheck the name and the network, or give --weights FILE."
            ) from error
        loaded.module.cpu().float().eval()
        loaded.module.requires_grad_(False)
    return loaded


def _loader(request: Request) -> Callable[[Request], Loaded]:
    source = request.source
    if source == MODULE:
        return _module
    if request.is_folder or ("/" in source and not source.startswith("timm/")):
        return hugging_face.load_vision_model
    import torchvision

    named = {"vgg_face": _vgg_face} | dict.fromkeys(torchvision.models.list_models(torchvision.models), _torchvision)
    if source in named:
        return named[source]
    import timm

    if not timm.is_model(source.removeprefix("timm/")):
        hint = "Any torchvision or timm name, a Hugging Face id, a ./folder or an .onnx file will do."
        raise unknown("model", source, dict.fromkeys([*named, *timm.list_models()]), hint)
    return _timm


def _module(request: Request) -> Loaded:
    if request.module is None:
        raise ActstoreError("This model was an nn.Module. Pass the module to `extract` again, from Python.")
    if not isinstance(request.module, nn.Module):
        kind = type(request.module).__name__
        raise ActstoreError(f"A model is a name, a folder, an .onnx file or an nn.Module, not a {kind}.")
    module = _copy_of(getattr(request.module, "_orig_mod", request.module))  # what torch.compile wraps
    for weights in module.parameters():  # their order in memory would change the trace
        weights.data = weights.data.contiguous()
    height, width = request.sides or USUAL_SIDES
    hugging_face.adapt_forward(module, (height, width))
    return Loaded(module, Input(height, width, "rgb", list(IMAGENET_MEAN), list(IMAGENET_STD)))


def _copy_of(original: nn.Module) -> nn.Module:
    parts = list(original.modules())
    # Pruning and weight norm leave tensors that have a history, which cannot be copied.
    derived = [it for part in parts for it in vars(part).values() if torch.is_tensor(it) and not it.is_leaf]
    try:
        module = copy.deepcopy(original, {id(tensor): tensor.detach().clone() for tensor in derived})
    except (TypeError, RuntimeError) as error:
        raise ActstoreError(f"The module cannot be copied with copy.deepcopy: {error}") from error
    # A hook or a replaced `forward` may still call the original's parts, which must not be training then.
    training = [part for part in parts if part.training]

    def set_training(mode: bool) -> None:
        for part in training:
            part.training = mode

    if training and not isinstance(module, torch.jit.ScriptModule):
        module.register_forward_pre_hook(lambda *_: set_training(False), prepend=True)
        module.register_forward_hook(lambda *_: set_training(True), always_call=True)
    return module


def _with_checkpoint(loaded: Loaded, request: Request, tensors: State | None = None) -> Loaded:
    if not request.checkpoint:
        return loaded
    tensors = tensors or read_checkpoint(request.checkpoint)
    absent, notices = load_weights(loaded.module, tensors, str(request.checkpoint), request.weights_key)
    return replace(loaded, absent=absent, notices=notices)


def _torchvision(request: Request) -> Loaded:
    from torchvision import models

    name = request.source
    published = models.get_model_weights(name)
    weights = published.__members__.get("IMAGENET1K_V1", published.DEFAULT)
    transform = weights.transforms()
    height, width = request.sides or transform.crop_size * 2
    resize = round(max(height, width) * transform.resize_size[0] / transform.crop_size[0])
    own = {"resize": resize, "crop": [height, width], "interpolation": transform.interpolation.value}
    given = Input(height, width, "rgb", list(transform.mean), list(transform.std), {"library": "torchvision"} | own)
    if name in ON_THE_HUB and not request.weights:
        module, repository = models.get_model(name), f"timm/{name}.tv_in1k"
        revision = request.revision or hub.current_revision(repository)
        module.load_state_dict(_hub_weights(repository, revision), assign=True)
        return Loaded(module, given, repository=repository, revision=revision)

    # GoogLeNet's published weights expect this rescaling, and its auxiliary heads serve only in training.
    special = {"transform_input": True, "init_weights": True, "aux_logits": False}
    settings = (special if name in ("googlenet", "inception_v3") else {}) if request.weights else {"weights": weights}
    loaded = _with_checkpoint(Loaded(models.get_model(name, progress=False, **settings), given), request)
    if isinstance(loaded.module, models.VisionTransformer) and height == width != loaded.module.image_size:
        _resize_vit(loaded.module, height)
    return loaded


def _resize_vit(module: Any, size: int) -> None:
    from torchvision.models.vision_transformer import interpolate_embeddings

    state = interpolate_embeddings(size, module.patch_size, module.state_dict())
    module.encoder.pos_embedding, module.image_size = nn.Parameter(state["encoder.pos_embedding"]), size


def _hub_weights(repository: str, revision: str) -> State:
    from huggingface_hub import hf_hub_download

    state = read_checkpoint(Path(hf_hub_download(repository, "model.safetensors", revision=revision)))
    for theirs, ours in TIMM_VGG_NAMES.items():
        if f"{theirs}.weight" in state:  # timm writes VGG's fully connected layers as convolutions
            state[f"{ours}.weight"] = state.pop(f"{theirs}.weight").flatten(1)
            state[f"{ours}.bias"] = state.pop(f"{theirs}.bias")
    return state


def _vgg_face(request: Request) -> Loaded:
    from torchvision.models import vgg16

    if not request.weights:
        raise ActstoreError("vgg_face needs --weights FILE: its weights are not ours to distribute.")
    if not request.channels:
        raise ActstoreError(
            "vgg_face needs --channels, since a file does not say which order it was trained on: "
            "bgr if it came from the Caffe or Torch release, rgb if from MatConvNet."
        )
    module, state = vgg16(num_classes=2622), {}
    ours = {label.replace("_", ""): name for name, label in field_labels(module).items()}
    for key, value in read_checkpoint(request.checkpoint).items() if request.checkpoint else ():
        *prefix, layer, part = ["", *key.split(".")]  # ports name conv1_1 as features.conv_1_1, and so on
        if name := ours.get(layer.replace("_", "")):
            key = ".".join([*(it for it in prefix[1:] if it not in ("features", "classifier", "fc")), name, part])
        state[key] = value.flatten(1) if "classifier" in key and value.ndim == 4 else value
    height, width = request.sides or USUAL_SIDES
    given = Input(height, width, "rgb", [level / 255 for level in VGG_FACE_MEAN], [1 / 255] * 3)
    return _with_checkpoint(Loaded(module, given), request, state)


def _timm(request: Request) -> Loaded:
    import timm

    name, repository, revision, pinned = request.source.removeprefix("timm/"), None, None, {}
    try:
        if not request.weights and (repository := getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)):
            revision = request.revision or hub.current_revision(repository)
            pinned = {"hf_hub_id": f"{repository}@{revision}"}
        module: Any = timm.create_model(name, pretrained=not request.weights, pretrained_cfg_overlay=pinned)
    except RuntimeError as error:
        raise ActstoreError(f"timm cannot build {name}: {error}") from error
    own = timm.data.resolve_data_config(model=module)
    height, width = request.sides or own["input_size"][1:]
    transform = {key: own[key] for key in ("interpolation", "crop_pct", "crop_mode")}
    transform |= {"library": "timm", "input_size": [3, height, width], "mean": list(own["mean"])}
    given = Input(height, width, "rgb", list(own["mean"]), list(own["std"]), transform)
    loaded = Loaded(module, given, repository=repository, revision=revision)
    if (height, width) == tuple(own["input_size"][1:]) or not hasattr(module, "set_input_size"):
        return _with_checkpoint(loaded, request)
    with suppress(ActstoreError):  # the checkpoint is of the architecture's own size, or else of this one
        loaded, request = _with_checkpoint(loaded, request), replace(request, weights=None, weights_key=None)
    module.set_input_size(img_size=(height, width))
    return _with_checkpoint(loaded, request)
