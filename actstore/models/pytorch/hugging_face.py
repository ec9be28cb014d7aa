"""Vision models of the transformers library. A repository's own code is never run."""

import inspect
import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from actstore.errors import ActstoreError, listing
from actstore.models import hub
from actstore.models.description import Input
from actstore.models.pytorch.checkpoints import read_checkpoint
from actstore.models.pytorch.loaded import Loaded
from actstore.models.pytorch.weights import HEAD, Naming, Placed, load_weights, without_head
from actstore.models.request import Request
from actstore.models.transforms import apply_transform, measure_values, own_transform
from actstore.store.records import Json

# The part that sees images, of models that have a text tower or a decoder too.
ENCODERS = {"clip": "CLIPVisionModelWithProjection", "siglip": "SiglipVisionModel"}


def load_vision_model(request: Request) -> Loaded:
    try:
        import transformers
    except ImportError:
        raise ActstoreError(f"{request.source} needs the transformers package: pip install transformers") from None
    name = request.source
    repository = None if request.is_folder else name
    revision = repository and (request.revision or hub.current_revision(repository))
    source: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    try:
        config: Any = transformers.AutoConfig.from_pretrained(name, **source)
    except ValueError as error:
        raise ActstoreError(f"transformers cannot load {name}: {str(error).splitlines()[0]}") from error
    architecture, config = _architecture(transformers, config, name)

    placed = Placed([], [])
    if request.weights:
        module = architecture(config)
        if file := request.checkpoint:
            placed = load_weights(module, read_checkpoint(file), str(file), request.weights_key, _saved_names(module))
    else:
        module, loading = architecture.from_pretrained(name, config=config, revision=revision, output_loading_info=True)
        if missing := sorted(key for key in loading["missing_keys"] if not HEAD.match(key)):
            raise ActstoreError(f"{name} has no weights for {listing(missing)}.")
        placed = without_head(module, loading["missing_keys"], name)

    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name, **source)
    except OSError:  # a folder to which only the model was saved
        if repository:
            raise
        processor = None
    given = _input(processor, config, request.sides)
    adapt_forward(module, (given.height, given.width))
    return Loaded(module, given, placed.absent, repository, revision, placed.notices)


def _architecture(transformers: Any, config: Any, name: str) -> tuple[Any, Any]:
    """The class that was saved, where AutoModel would drop its head."""
    class_name = ENCODERS.get(config.model_type) or (config.architectures or [""])[0]
    if config.model_type == "vit_mae":  # masking and the decoder serve only in pretraining
        class_name, config.mask_ratio = "ViTMAEModel", 0.0
    architecture = getattr(transformers, class_name, None)
    if getattr(architecture, "main_input_name", None) != "pixel_values":
        raise ActstoreError(f"{name} ({config.model_type}) is not a vision model that takes images alone.")
    if config.model_type in ENCODERS:
        config.vision_config.projection_dim = getattr(config, "projection_dim", None)
        config = config.vision_config
    return architecture, config


def _saved_names(module: Any) -> list[Naming]:
    """transformers saves some weights under the names that its earlier versions had."""
    from transformers.core_model_loading import revert_weight_conversion

    own = module.state_dict()
    saved = {value.data_ptr(): name for name, value in revert_weight_conversion(module, dict(own)).items()}
    naming = {name: saved.get(value.data_ptr(), name) for name, value in own.items()}
    return [naming, {name: it.removeprefix(f"{module.base_model_prefix}.") for name, it in naming.items()}]


def _input(processor: Any, config: Any, sides: Sequence[int] | None) -> Input:
    """The size and the handling of values are measured on the processor, whatever its settings call them."""
    mode, usual = "L" if getattr(config, "num_channels", 3) == 1 else "RGB", _own_sides(config) or [224, 224]
    if processor is None:
        height, width = sides or usual
        return Input(height, width, "rgb", None, None)
    settings = json.loads(processor.to_json_string()) | {"image_processor_type": type(processor).__name__}
    record = {"library": "transformers", "processor": settings, "mode": mode}
    frame = usual[1], usual[0]
    own = np.asarray(apply_transform(own_transform(record), Image.new("RGB", frame), "a plain picture")).shape[1:]
    values = measure_values(own_transform(record), frame)
    for key in ("mean", "std"):  # the stated numbers have more digits
        stated = np.ravel(settings.get(f"image_{key}") or [])
        if values and len(stated) == len(values[key]) and np.allclose(stated, values[key], atol=1e-5):
            values[key] = stated.astype(float).tolist()
    height, width = sides or own
    record |= {"processor": settings | _scaled(settings, height / own[0], width / own[1]), "values": values}
    return Input(height, width, **values or {"channels": "rgb", "mean": None, "std": None}, transform=record)


def _scaled(settings: Json, taller: float, wider: float) -> Json:
    factors = {"height": taller, "width": wider}
    return {
        name: {key: round(side * factors.get(key, max(taller, wider))) for key, side in settings[name].items() if side}
        for name in ("size", "crop_size")
        if isinstance(settings.get(name), dict)
    }


def _own_sides(config: Any) -> list[int] | None:
    size = getattr(config, "image_size", None)
    return [size, size] if isinstance(size, int) else size and list(size)[-2:]


def adapt_forward(module: nn.Module, sides: Sequence[int]) -> None:
    """Have a transformers model interpolate its position embeddings for another size, and MAE not shuffle."""
    if getattr(module, "main_input_name", None) != "pixel_values":
        return
    config: Any = module.config
    keywords: dict[str, Any] = {}
    takes = inspect.signature(getattr(module, "base_model", module).forward).parameters
    if "interpolate_pos_encoding" in takes and _own_sides(config) != list(sides):
        keywords["interpolate_pos_encoding"] = True
    in_order = "noise" in takes and getattr(config, "mask_ratio", None) == 0

    def add_keywords(_: nn.Module, args: tuple, given: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        if in_order:  # it sorts its patches by this noise, even when it masks none
            patches = math.prod(side // config.patch_size for side in sides)
            given = {"noise": torch.arange(float(patches), device=args[0].device).expand(args[0].shape[0], -1)} | given
        return args, keywords | given

    module.register_forward_pre_hook(add_keywords, with_kwargs=True)
