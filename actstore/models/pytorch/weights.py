"""Reading checkpoints safely and strictly, and recognising weights by their content."""

import argparse
import hashlib
import inspect
import pickle
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import nn

from actstore.errors import ActstoreError, listing
from actstore.identity import file_digest

State = dict[str, torch.Tensor]

NESTINGS = ("state_dict", "model_state_dict", "model", "net", "network", "module", "weights")
PREFIXES = ("module.", "_orig_mod.", "model.", "net.", "backbone.")
PLAIN = (bool, int, float, str, tuple, type(None))
# In a safetensors file's metadata: the path of a file, named by its digest, that has the rest of the weights.
REST = "actstore.rest"


def read_checkpoint(path: Path) -> State:
    """The tensors in a safetensors file or a PyTorch checkpoint. No code in the file is run."""
    content: object
    try:
        if path.suffix == ".safetensors":
            content = _rest_of(path) | load_file(path)
        else:
            with torch.serialization.safe_globals([argparse.Namespace]):
                content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, SafetensorError) as error:
        raise ActstoreError(
            f"{path} is damaged, or holds more than weights and cannot be read safely. "
            "Save the weights alone, with torch.save(model.state_dict(), FILE)."
        ) from error
    while isinstance(content, Mapping) and (key := next((k for k in NESTINGS if k in content), None)):
        content = content[key]
    state = {k: v for k, v in content.items() if torch.is_tensor(v)} if isinstance(content, Mapping) else {}
    if not state:
        raise ActstoreError(f"{path} has no weights at its top level or under {', '.join(NESTINGS)}.")
    # DataParallel leaves its mark at the front of a name, or inside it if it wrapped only a part.
    while prefix := next((p for p in PREFIXES if all(name.startswith(p) for name in state)), None):
        state = {name.removeprefix(prefix): value for name, value in state.items()}
    return {name.replace(".module.", "."): value for name, value in state.items()}


def _rest_of(path: Path) -> State:
    """The frozen weights that fine-tuned networks share."""
    with safe_open(path, "pt") as file:
        named = (file.metadata() or {}).get(REST)
    if not named:
        return {}
    rest = path.parent / named
    if not rest.is_file() or file_digest(rest) != rest.stem:
        raise ActstoreError(f"{path} needs the frozen weights in {rest}, which have gone or changed. Restore them.")
    return load_file(rest)


def load_strictly(module: nn.Module, state: State, origin: str) -> nn.Module:
    own = module.state_dict()
    faults = {
        "missing": [name for name in own if name not in state and not name.endswith("num_batches_tracked")],
        "not in the model": [name for name in state if name not in own],
        "of another shape": [
            f"{name} {tuple(state[name].shape)} for {tuple(own[name].shape)}"
            for name in own
            if name in state and state[name].shape != own[name].shape
        ],
    }
    if any(faults.values()):
        found = "; ".join(f"{fault}: {listing(names, 3)}" for fault, names in faults.items() if names)
        raise ActstoreError(f"{origin} does not fit this {type(module).__name__}. Check --model.\nWeights {found}.")
    module.load_state_dict(own | state, assign=True)
    return module


def weights_digest(module: nn.Module, architecture: str) -> str:
    digest = hashlib.sha256(architecture.encode())
    for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
        digest.update(f"{name}{tuple(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def module_digest(module: object) -> str:
    """A user's module has no name to go by, so its structure, settings and code count beside its weights."""
    if not isinstance(module, nn.Module):
        raise ActstoreError(f"A model is a name, an .onnx file or an nn.Module, not a {type(module).__name__}.")
    parts = [repr(module)]
    for part in module.modules():
        parts += [f"{k}={v}" for k, v in vars(part).items() if isinstance(v, PLAIN) and k != "training"]
    for kind in dict.fromkeys(map(type, module.modules())):
        methods = [] if kind.__module__.startswith("torch.") else filter(inspect.isfunction, vars(kind).values())
        for code in (method.__code__ for method in methods):
            constants = [value for value in code.co_consts if isinstance(value, PLAIN)]
            parts.append(f"{code.co_code.hex()}{code.co_names}{constants}")
    return weights_digest(module, "\n".join(parts))
