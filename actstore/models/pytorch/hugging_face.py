"""Vision models of the transformers library. A repository's own code is never run."""

from pathlib import Path
from typing import Any

from torch import nn

from actstore.errors import ActstoreError, listing
from actstore.models.pytorch.weights import load_strictly, read_checkpoint
from actstore.models.request import Request

IMAGE_TOWERS = {"clip": "CLIPVisionModelWithProjection", "siglip": "SiglipVisionModel"}


def load_vision_model(request: Request) -> tuple[nn.Module, int, list[float], list[float], int | None]:
    """The module, its input size, its mean and deviation, and its count of class and register tokens."""
    try:
        import transformers
    except ImportError:
        raise ActstoreError(f"{request.source} needs the transformers package: pip install transformers") from None
    name = request.source
    try:
        config: Any = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except ValueError as error:
        raise ActstoreError(f"transformers cannot load {name}: {str(error).splitlines()[0]}") from error
    # AutoModel would add a pooler with random weights to a checkpoint that has none.
    class_name = IMAGE_TOWERS.get(config.model_type) or (config.architectures or [""])[0]
    architecture: Any = getattr(transformers, class_name, None)
    if getattr(architecture, "main_input_name", None) != "pixel_values":
        raise ActstoreError(f"{name} ({config.model_type}) is not a vision model that takes images alone.")
    if config.model_type in IMAGE_TOWERS:
        config.vision_config.projection_dim = getattr(config, "projection_dim", None)
        config = config.vision_config

    if request.weights:
        module = architecture(config)
        if request.seed is None:
            load_strictly(module, read_checkpoint(Path(request.weights)), request.weights)
    else:
        module, loading = architecture.from_pretrained(name, config=config, output_loading_info=True)
        if loading["missing_keys"]:
            raise ActstoreError(f"{name} has no weights for {listing(sorted(loading['missing_keys']))}.")

    processor: Any = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    sides = processor.crop_size if getattr(processor, "do_center_crop", False) else processor.size
    size = sides.get("height") or sides.get("shortest_edge")
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else ([0] * 3, [1] * 3)
    registers = getattr(config, "num_register_tokens", None)
    return module, size, list(mean), list(std), None if registers is None else 1 + registers
