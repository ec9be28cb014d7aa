"""Grad-CAM maps read from the store: averaged over seeds, and laid over their images."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from PIL import Image

from actstore.errors import ActstoreError
from actstore.store.root import Store
from actstore.training.fine_tuning import FineTuning

OPACITY = 0.6


def enlarged(cam: np.ndarray, size: int) -> np.ndarray:
    """(y, x) to (size, size), bilinearly."""
    return np.asarray(Image.fromarray(cam.astype(np.float32)).resize((size, size), Image.Resampling.BILINEAR))


def mean_maps(study: FineTuning, layer: str | None = None) -> dict[str, np.ndarray]:
    """Each file's map at the layer's resolution: the mean over the seeds that validated on it, each scaled to sum
    to 1. All-zero maps are left out, so a file that has no other gets zeros."""
    layer = layer or study.record()["gradcam_layer"]
    seeds = [row["seed"] for row in study.rows("gradcam_regions", "distinct seed, layer") if row["layer"] == layer]
    if not seeds:
        raise ActstoreError(f"{study} has no maps at {layer}. Run `{study.gradcam_command(layer)}`.")
    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(()))
    for seed in sorted(seeds):
        maps = study.files.array(seed, layer)
        for file, cam in zip(maps.files, maps.array.read(maps.rows), strict=True):
            totals[file] = totals[file] + cam / (cam.sum() or 1)
    return {file: total / (total.sum() or 1) for file, total in totals.items()}


def overlay(picture: np.ndarray, cam: np.ndarray) -> Image.Image:
    """A map from blue (nothing) to red (its peak) under a (3, size, size) picture, whose white lines stay white."""
    from matplotlib import colormaps

    heat = enlarged(cam, picture.shape[-1])
    colours = colormaps["turbo"](heat / (heat.max() or 1))[..., :3]
    levels = picture.transpose(1, 2, 0).astype(np.float32) / 255
    # Screening keeps light lines crisp, but would lose the map on a light picture.
    dark = np.median(levels) < 0.25
    mixed = 1 - (1 - levels) * (1 - 0.85 * colours) if dark else (1 - OPACITY) * levels + OPACITY * colours
    return Image.fromarray((255 * mixed).round().astype(np.uint8))


def gradcam_overlays(
    store: Store, model: str, stimuli: str, pretrained: bool, layer: str | None = None
) -> Iterator[tuple[str, str, Image.Image]]:
    """The file, label and overlay of each validation image, in the set's order. The image files are not needed."""
    study = FineTuning(store, model, stimuli, pretrained)
    maps = mean_maps(study, layer)
    labels = {row["file"]: row["label"] for row in study.rows("finetune_predictions", "distinct file, label")}
    pictures = study.files.array(None, "pictures")
    for file, row in zip(pictures.files, pictures.rows, strict=True):
        if file in maps:
            yield file, labels[file], overlay(pictures.array.read([row])[0], maps[file])
