"""The paper's own stimuli through the command line, against a plain float64 implementation on PyTorch hooks."""

import io
import shutil

import pandas as pd
import pytest
from support import REFERENCE_DATA, cli, needs_reference_data

KEYS = ["model", "effect", "measure", "metric", "layer"]


@needs_reference_data
@pytest.mark.parametrize("model", ["resnet18", "vgg16"])
def test_every_expected_value_is_matched(lab, model):
    folder = REFERENCE_DATA / "jacob2021"
    expected = pd.read_csv(folder / "expected.csv").query("model == @model")
    sets = [part for effect in expected.effect.unique() for part in ("--stimuli", folder / effect)]
    try:
        assert (
            cli(lab, "extract", "--model", model, "--layers", ",".join(expected.layer.unique()), *sets).exit_code == 0
        )
        assert cli(lab, "analyze", "--metric", "euclidean", "--metric", "cosine").exit_code == 0
        found = pd.read_csv(io.StringIO(cli(lab, "sql", "from effects", "--format", "csv").stdout))
    finally:
        shutil.rmtree(lab.store.path, ignore_errors=True)
    both = expected.merge(found, on=KEYS, suffixes=("", "_found"), validate="one_to_one")
    assert len(both) == len(expected)
    pd.testing.assert_series_equal(both.value_found, both.value, check_names=False, rtol=0, atol=1e-3)
    assert list(both[both.value.notna() & both.ci_low.isna()].effect.unique()) == []
