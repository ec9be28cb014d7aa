import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import write_table

SIDE = 64


@pytest.fixture(scope="session")
def write_shapes():
    """Writes pairs of a white ring and a white cross on black. Every third item validates; rings have masks."""

    def write(folder, items=3, *, change=lambda row: row):
        folder.mkdir(parents=True)
        rows = []
        for item in range(items):
            low, high = np.random.default_rng(item).integers(6, 20, 2) + np.array([0, 38])
            ring, cross, mask = (Image.new("L", (SIDE, SIDE)) for _ in range(3))
            ImageDraw.Draw(ring).ellipse([low, low, high, high], outline=255, width=2 + item)
            for line in ([low, low, high, high], [low, high, high, low]):
                ImageDraw.Draw(cross).line(line, fill=255, width=2 + item)
            mask.paste(255, (0, 0, SIDE // 2, SIDE // 2))
            for name, image in {"ring": ring, "cross": cross, "mask": mask}.items():
                image.save(folder / f"{name}{item}.png")
            split = "training" if item % 3 else "validation"
            for label, roi in {"ring": f"mask{item}.png", "cross": ""}.items():
                row = {"file": f"{label}{item}.png", "item": item, "label": label, "roi": roi, "split": split}
                rows.append(change(row))
        write_table(folder / "stimuli.csv", rows)
        return folder

    return write


@pytest.fixture
def shapes(tmp_path, write_shapes):
    return write_shapes(tmp_path / "shapes")
