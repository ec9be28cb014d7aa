"""`run` with several models: the ranking, checkpoints, and keeping only matrices."""

import shutil

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from support import SIZE, TINY, cli, contents, tiny_net, write_contrast, write_noise, write_table

import actstore
from actstore import ActstoreError
from actstore.analysis.corrections import holm

NETS = ("first", "second", "third")


def nets():
    return {name: tiny_net(seed) for seed, name in enumerate(NETS)}


@pytest.fixture
def flips(tmp_path):
    """The vertical pairs are a little the more alike, by less in the later items."""
    folder = write_contrast(tmp_path / "flips", 12)
    for item in range(12):
        first, other = (Image.open(folder / f"{3 * item + offset:03}.png").copy() for offset in (0, 1))
        for offset, share in {1: 0.1, 2: 0.07 + item / 1000}.items():
            Image.blend(first, other, share).save(folder / f"{3 * item + offset:03}.png")
    return folder


def rows(lab, query):
    return lab.sql(query).fetchall()


def test_models_are_ranked_by_their_items_and_differ_by_a_paired_test(lab, flips):
    verdicts, page = lab.run(nets(), flips, size=SIZE, metrics="euclidean")
    assert list(verdicts["model"]) == list(NETS)
    query = "select list(value order by item) from effect_items where model = '{}' and layer = 'classifier.4'"
    shares = {name: np.array(rows(lab, query.format(name))[0][0]) / 0.25 for name in NETS}
    for model, value, low, high in rows(lab, "select model, value, ci_low, ci_high from likeness"):
        expected = stats.ttest_1samp(shares[model], 0).confidence_interval()
        assert 0 < expected.low < expected.high < 1  # or clipping would matter
        assert value == pytest.approx(shares[model].mean())
        assert (low, high) == pytest.approx(expected, abs=0.05 * (high - low))
    found = lab.sql("from differences").df()
    assert len(found) == 3
    for row in found.itertuples():
        expected = stats.ttest_rel(shares[row.model_a], shares[row.model_b]).confidence_interval()
        assert (row.ci_low, row.ci_high) == pytest.approx(expected, abs=0.05 * (row.ci_high - row.ci_low))
    np.testing.assert_allclose(found["p_corrected"], holm(found["p"].to_numpy()))
    assert "Which model is most like us?" in page.read_text(encoding="utf-8")

    printed = cli(
        lab, "run", "--model", "first", "--model", "third", "--stimuli", flips, "--metric", "euclidean"
    ).stdout
    assert "reliably above" in printed
    assert (f"{shares['third'].mean():.3f}" in printed, "second" in printed) == (True, False)


def test_a_ranking_follows_its_models_and_is_never_stale(lab, flips):
    first, *others = nets().items()
    lab.run(dict([first]), flips, size=SIZE)
    assert rows(lab, "select count(*) from likeness union all select count(*) from differences") == [(3,), (0,)]
    lab.extract(others[0][1], flips, size=SIZE, alias="second")
    lab.analyze()
    assert rows(lab, "select metric, count(*) from likeness group by all having count(*) > 1") == [("euclidean", 2)]
    before = contents(lab.store.path)
    lab.analyze()
    assert contents(lab.store.path) == before
    Image.open(flips / "001.png").rotate(90).save(flips / "001.png")
    assert rows(lab, "from likeness") == rows(lab, "from differences") == []
    lab.run("second", flips)
    assert rows(lab, "select distinct model from likeness") == [("second",)]


def test_p_is_corrected_for_all_the_layers_whenever_they_were_analysed(lab, flips):
    lab.extract(tiny_net(), flips, **TINY)
    for layers, count in [("classifier.4", 1), ("features.*", 7)]:
        lab.analyze(layers=layers)
        found = lab.sql("select p, p_corrected from effects order by depth").df()
        assert len(found) == count
        np.testing.assert_allclose(found["p_corrected"], holm(found["p"].to_numpy()))
        assert rows(lab, "select p_corrected, n from verdicts") == [(found["p_corrected"].iloc[-1], 12)]
    ((items,),) = rows(lab, "select list(value) from effect_items where layer = 'classifier.4'")
    assert found["p"].iloc[-1] == pytest.approx(stats.ttest_1samp(items, 0).pvalue)


def test_checkpoints_are_drawn_against_their_steps(lab, flips, tmp_path):
    files = [tmp_path / f"ep{epoch}.onnx" for epoch in (10, 2)]
    with pytest.raises(ActstoreError, match="one --step for each of the 2"):
        lab.run(files, flips, step=[1])
    with pytest.raises(ActstoreError, match="Two of these would be called Sequential"):
        lab.run(list(nets().values()), flips)
    _, page = lab.run(
        dict(zip(("ep10", "ep2", "ep0"), nets().values(), strict=True)), flips, size=SIZE, step=[10, 2, 0]
    )
    assert rows(lab, "select model, step from models order by step") == [("ep0", 0), ("ep2", 2), ("ep10", 10)]
    assert len(list(page.parent.glob("report-figures/checkpoints*"))) == 1
    text = page.read_text(encoding="utf-8")
    assert text.index(">ep0<") < text.index(">ep2<") < text.index(">ep10<")
    lab.extract(tiny_net(), flips, size=SIZE, alias="ep10")
    assert rows(lab, "select step from models where model = 'ep10'") == [(10,)]


def test_an_untrained_network_can_be_named_in_a_list(lab):
    from actstore.report.run import requests_of

    assert requests_of(lab.store, ["resnet18:random:3"], {}) == requests_of(
        lab.store, "resnet18", {"weights": "random:3"}
    )


def test_keeping_matrices_gives_the_same_results_without_activations(lab, flips, tmp_path, capsys):
    sets, whole = [flips, "builtin:dots"], actstore.open(tmp_path / "whole")
    two = dict(list(nets().items())[:2])
    whole.run(two, sets, size=SIZE, metrics="euclidean")
    lab.run(two, sets, size=SIZE, metrics="euclidean", keep="matrices")
    assert not list(lab.store.path.glob("activations/*/*"))
    assert {held.state for held in lab.info()} == {"matrices only"}

    capsys.readouterr()
    for each in (lab, whole):
        each.run(list(two), sets, metrics=["cosine", "correlation"], keep="matrices")
    assert "to run" not in capsys.readouterr().err.partition("kept.")[0].replace("0 to run", "")
    assert {held.state for held in whole.info()} == {"whole"}
    query = "select value, ci_low from effects order by model, stimuli, metric, depth"
    np.testing.assert_allclose(rows(lab, query), rows(whole, query), atol=1e-9)

    expected = {file: picture.tobytes() for file, picture in whole.pictures("first", "flips")}
    shutil.rmtree(flips)
    assert {file: picture.tobytes() for file, picture in lab.pictures("first", "flips")} == expected
    np.testing.assert_allclose(*(it.cka("first", "second", "flips")["value"] for it in (lab, whole)), atol=1e-9)
    assert lab.verify() == []


def test_keeping_matrices_deletes_only_its_own_activations(lab, flips, monkeypatch):
    from actstore.report import run

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run, "write_pictures", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        lab.run(tiny_net(), flips, keep="matrices", **TINY)
    lab.run("tiny", flips, keep="matrices")
    assert [held.state for held in lab.info()] == ["matrices only"]
    with pytest.raises(ActstoreError, match="other weights"):
        lab.run(tiny_net(1), flips, keep="matrices", **TINY)

    lab.run("tiny", flips, metrics="cityblock", keep="matrices")  # which needs the network again
    assert (rows(lab, "select count(distinct metric) from effects"), lab.info()[0].state) == ([(4,)], "matrices only")
    lab.extract("tiny", flips)
    arrays = contents(lab.store.path / "activations")
    lab.run("tiny", flips, keep="matrices")
    assert contents(lab.store.path / "activations") == arrays != {}


def test_a_contrast_by_a_factor_through_the_command_line(lab, tmp_path):
    folder = write_noise(tmp_path / "mine", 48)
    cells = [(item, size, view) for item in range(6) for size in (2, 8) for view in ("front", "side") for _ in "ab"]
    table = [
        {"file": f"{n:03}.png", "item": item, "size": size, "view": view} for n, (item, size, view) in enumerate(cells)
    ]
    write_table(folder / "stimuli.csv", table)
    lab.extract(tiny_net(), folder, "output", **TINY)
    assert cli(lab, "analyze", "--contrast", "view=front,side", "--by", "size").exit_code == 0
    values = lab.activations("tiny", folder, "output").to_numpy().astype(float).reshape(6, 2, 2, 2, -1)
    front, side = np.linalg.norm(values[..., 0, :] - values[..., 1, :], axis=-1).T
    small, large = (front - side) / (front + side)
    found = lab.sql("from effects").df().set_index("measure")
    assert found.loc["interaction: 8 - 2", "p"] == pytest.approx(stats.ttest_rel(large, small).pvalue)
    assert found.loc["slope", "value"] == pytest.approx(np.mean(large - small) / 6)
    assert "does that depend on size?" in lab.report().read_text(encoding="utf-8")
