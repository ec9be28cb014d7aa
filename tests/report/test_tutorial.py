"""docs/tutorial.md, with its code blocks run as they are written."""

import re
import shlex

import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.spatial.distance import correlation
from scipy.stats import spearmanr
from support import ROOT

import actstore
from actstore.cli import main


def run_commands(block):
    """In this process, which spares each command the import of its libraries."""
    for program, *arguments in map(shlex.split, block.splitlines()):
        assert program == "actstore"
        ran = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert ran.exit_code == 0, ran.output


INTERPRETERS = {"python": lambda block: exec(block, {}), "sh": run_commands}


def test_the_tutorial_ends_in_an_rsa_figure(tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    text = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S):
        INTERPRETERS[language](code)

    (figure,) = re.findall(r"`(rsa-figures/.*?)`", text)
    assert Image.open(tmp_path / figure).width > 1000
    page = (tmp_path / "rsa.html").read_text(encoding="utf-8")
    assert all(f'<section id="{name}">' in page for name in ("rsa", "matrices", "cka"))

    lab, pairs = actstore.open(tmp_path / "actstore-data"), pd.read_csv(tmp_path / "dissimilarities.csv")
    best = lab.sql("select model, arg_max(layer, value), max(value), count(*) from rsa group by model").fetchall()
    assert {model for model, *_ in best} == {"cnn", "transformer"}
    for model, layer, value, layers in best:
        found = lab.extraction(model, "photos")
        rows = dict(zip(found.files, found.read(layer).reshape(18, -1).astype(float), strict=True))
        distances = [correlation(rows[a], rows[b]) for a, b in zip(pairs["a"], pairs["b"], strict=True)]
        assert value == pytest.approx(spearmanr(distances, pairs["dissimilarity"]).statistic, abs=1e-6)
        assert value > 0.3
        assert layers > 10
