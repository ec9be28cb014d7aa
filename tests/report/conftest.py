from itertools import combinations

import numpy as np
import pytest
from support import SIZE, tiny_net, write_contrast, write_table

import actstore
from actstore.store.results import publish


@pytest.fixture(scope="session")
def awkward():
    """A name that would be markup in HTML and SVG, and an error in mathtext."""
    return "_<b>$\\x$ & co"


@pytest.fixture(scope="session")
def filled(tmp_path_factory, awkward):
    """A store with every kind of result but fine-tuning. Tests leave its results as they are."""
    folder = tmp_path_factory.mktemp("report")
    lab = actstore.open(folder / "store")
    mirror = write_contrast(folder / "flips", 6)
    own = write_contrast(folder / "own", 4, conditions=("<i>near", "far"))
    for alias, seed in ((awkward, 0), ("control", 1)):
        lab.extract(tiny_net(seed), [mirror, "builtin:dots:quick"], alias=alias, size=SIZE)
    lab.extract(tiny_net(), own, name=awkward, alias=awkward, size=SIZE)
    with publish(lab.store) as update:  # what --weights random:1 records, without the export of a full-sized network
        update.connection.execute("update models set weights = 'random:1' where model = 'control'")
    lab.analyze(stimuli=[mirror, "builtin:dots:quick"], metrics=["euclidean", "cosine"])
    lab.analyze(awkward, awkward, contrasts="<i>near,far")

    rng, files = np.random.default_rng(0), lab.extraction("control", mirror).files
    rows = [{"subject": s, "a": a, "b": b, "value": rng.random()} for s in "xyz" for a, b in combinations(files, 2)]
    write_table(folder / "ratings.csv", rows)
    lab.compare(awkward, mirror, folder / "ratings.csv", resamples=50)
    lab.write_distances(awkward, mirror, ["input", "classifier.4"])
    lab.cka(awkward, "control", mirror, other_layers="features.*")
    return lab
