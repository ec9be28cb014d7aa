"""One check for any architecture: every layer against hooks, and pooling against the library's own."""

from collections import Counter

import numpy as np
import torch
from PIL import Image
from support import assert_close, write_noise
from torchvision.transforms.functional import normalize, to_tensor


def batch_of(folder, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)):
    return torch.stack([normalize(to_tensor(Image.open(path)), mean, std) for path in sorted(folder.iterdir())])


def first_tensor(output):
    parts = output.values() if isinstance(output, dict) else output if isinstance(output, tuple | list) else [output]
    return next((part for part in parts if torch.is_tensor(part)), None)


@torch.no_grad()
def hook_values(net, image):
    """For one image: each call's output, by the name that the manual gives it."""
    calls = []

    def keep(name):
        return lambda _, __, out: None if (it := first_tensor(out)) is None else calls.append((name, it.clone()))

    hooks = [part.register_forward_hook(keep(name or "output")) for name, part in net.named_modules()]
    net(image[None].clone())
    for hook in hooks:
        hook.remove()
    total, so_far, found = Counter(name for name, _ in calls), Counter(), {"input": image}
    for name, value in calls:
        so_far[name] += 1
        found[f"{name}@{so_far[name]}" if total[name] > 1 else name] = value
    return found


def unsettled(net):
    """With no weight left at the zero or the one that would hide a mistake."""
    with torch.no_grad():
        for weights in net.parameters():
            weights += 0.05 * torch.randn_like(weights)
    return net.eval()


def check_family(lab, folder, build, size, layer, pool, own_pooling, runner="onnxruntime"):
    """`own_pooling(net, images)` is what the library itself makes of `layer`."""
    torch.manual_seed(0)
    net, folder = unsettled(build()), write_noise(folder, 3, size=size)
    images = batch_of(folder)
    each = [hook_values(net, image) for image in images]

    plain = lab.extract(net, folder, "all", size=size)
    assert layer in plain.layers
    for name in (name for name in plain.layers if not name.startswith("output.")):
        found = lab.extraction(plain.model, folder).read(name)
        assert_close(found, np.stack([one[name].reshape(found.shape[1:]) for one in each]), share=2e-4)
    assert runner in lab.sql("select details from runs").fetchall()[0][0]

    pooled = lab.extract(net, folder, ["default", layer], size=size, pool=pool)
    with torch.no_grad():
        assert_close(lab.activations(pooled.model, folder, layer), own_pooling(net, images).flatten(1).numpy())
        returned = net(images)
    expected = getattr(returned, "logits", getattr(returned, "pooler_output", returned))
    assert_close(lab.activations(pooled.model, folder, "output"), expected.flatten(1).numpy())


def output_of(path):
    return lambda net, images: torch.cat([hook_values(net, image)[path] for image in images])
