import shutil
from itertools import combinations

import numpy as np
import pytest
from support import write_contrast, write_table

import actstore


@pytest.fixture(scope="session")
def write_ratings():
    def write(path, seed, images=9):
        rng, files = np.random.default_rng(seed), [f"{number:03}.png" for number in range(images)]
        path.parent.mkdir(exist_ok=True)
        write_table(path, [{"a": a, "b": b, "dissimilarity": rng.random()} for a, b in combinations(files, 2)])
        return path

    return write


@pytest.fixture(scope="session")
def _project(tmp_path_factory, tiny_onnx, write_ratings):
    folder = tmp_path_factory.mktemp("project") / "now"
    lab, flips = actstore.open(folder / "store"), write_contrast(folder / "flips", 3)
    table = (flips / "stimuli.csv").read_text().splitlines()
    (flips / "stimuli.csv").write_text("\n".join([f"{table[0]},note", *(f"{row},tpyo" for row in table[1:])]))
    ratings = write_ratings(folder / "r.csv", 0)
    for model, options in {"a": {}, "b": {"mean": 0.1}}.items():
        lab.extract(tiny_onnx, flips, ["input", "logits"], alias=model, **options)
        lab.compare(model, flips, ratings, "logits", resamples=0)
    lab.analyze()
    lab.write_distances("a", flips, "logits")
    lab.cka("a", "b", flips)
    return folder, shutil.copytree(folder, folder.with_name("pristine"))


@pytest.fixture
def project(_project):
    """A folder with the set `flips`, the data `r.csv`, and a `store` with results of each kind for models a and b."""
    folder, pristine = _project
    shutil.rmtree(folder)
    return shutil.copytree(pristine, folder)


@pytest.fixture
def stocked(project):
    return actstore.open(project / "store")


@pytest.fixture(scope="session")
def shown():
    """The rows of each table of results that has any."""

    def rows(lab, tables=("effects", "verdicts", "distances", "rsa", "cka")):
        with lab.cursor() as cursor:
            return {name: found for name in tables if (found := cursor.sql(f"from {name} order by all").fetchall())}

    return rows
