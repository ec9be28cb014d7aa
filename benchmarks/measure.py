"""Timing a contender in a process of its own, and the images that the benchmarks use."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent


class Timing(NamedTuple):
    seconds: float
    peak_gb: float
    # What the contender said that its work took, once its imports were done and its model was loaded.
    working: float | None = None


def timed(*command):
    """A child's peak memory starts from its parent's, so a fresh, small process starts it."""
    launcher = [sys.executable, "-S", __file__, *map(str, command)]
    done = subprocess.run(launcher, stdout=subprocess.PIPE, text=True, env=os.environ | {"ACTSTORE_QUIET": "1"})
    done.check_returncode()
    *said, measured = done.stdout.splitlines()
    working = [line.split()[1] for line in said if line.startswith("working ")]
    return Timing(*map(float, [*measured.split(), *working]))


def command(store, *arguments):
    return timed(sys.executable, "-m", "actstore", *arguments, "--store", store)


def peer(name, *arguments):
    return timed(sys.executable, HERE / "peers.py", name, *arguments)


def megabytes(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()) / 1e6


def drawings(folder, count):
    """Taken in turn from four of the built-in sets of figures on a plain background."""
    from actstore.stimuli.builtin import open_set

    sets = [open_set(f"builtin:{name}").stimuli for name in ("global_advantage", "relative_size", "sparseness_morph")]
    sets.append(open_set("builtin:multiple_objects").stimuli[::5])
    folder.mkdir(parents=True)
    for number in range(count):
        sets[number % 4][number // 4].load().save(folder / f"{number:05}.png")
    return folder


def photographs(folder, count, size):
    """Distinct crops of scikit-image's photographs as JPEG, with grain in place of the detail lost to scaling."""
    import numpy as np
    from PIL import Image
    from skimage import data

    rng = np.random.default_rng(0)
    originals = [Image.fromarray(picture()) for picture in (data.astronaut, data.coffee, data.chelsea, data.rocket)]
    grain = rng.normal(0, 3, (size[1], size[0], 1)).astype(np.int16)
    folder.mkdir(parents=True)
    for number in range(count):
        original = originals[number % 4]
        box = np.tile(original.size, 2) * (rng.uniform(0, 0.25, 4) + np.array([0, 0, 0.75, 0.75]))
        pixels = np.asarray(original.resize(size, box=tuple(box))) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number:05}.jpg", quality=90)
    return folder


if __name__ == "__main__":
    start = time.perf_counter()
    subprocess.run(sys.argv[1:], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(time.perf_counter() - start, peak / 1e9)
