"""The study as a whole: through `analyze`, `run` and the report, and as the manual shows it."""

import os
import re
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from support import ROOT, TINY, cli, tiny_net, write_contrast, write_noise, write_table

import actstore
from actstore.analysis.registry import find_effect
from actstore.analysis.table import Table
from actstore.engine import INTERPRETER_BYTES
from actstore.report.curves import effect_figure
from actstore.report.queries import effect_curves
from actstore.stimuli.builtin import battery
from actstore.stimuli.folders import read_set
from actstore.studies.jacob2021 import STUDY


@pytest.fixture
def mirrors(lab, tmp_path):
    lab.extract(tiny_net(), write_contrast(tmp_path / "mirror_confusion", 3), **TINY)
    return lab


@pytest.fixture
def in_a_copy(tmp_path):
    """Runs Python on a copy of actstore, whose study the test may edit in `in_a_copy.study`."""
    copy = shutil.copytree(ROOT / "actstore", tmp_path / "actstore", ignore=shutil.ignore_patterns("__pycache__"))

    def run(code):
        path = os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])
        environment = os.environ | {"PYTHONPATH": path, "ACTSTORE_CACHE": str(tmp_path / "cache")}
        done = subprocess.run(
            [sys.executable, "-c", code], env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    run.study = copy / "studies" / "jacob2021"
    return run


def test_it_is_the_default_study_in_the_order_of_table_1():
    assert battery() == battery("jacob2021") == [f"builtin:{name}" for name in STUDY.effect_names]
    assert [row.place for row in STUDY.properties] == list(range(1, 14))
    assert len(battery()) == 15
    assert STUDY.effect_names[3:7] == ["multiple_objects", "sparseness_morph", "sparseness_texture", "weber"]


def test_adding_an_experiment_touches_one_file(in_a_copy):
    source = (in_a_copy.study / "mirror_confusion.py").read_text()
    added = source.replace("mirror_confusion", "reflection").replace("Mirror confusion", "Reflection")
    (in_a_copy.study / "reflection.py").write_text(added.replace("place=2, ", ""))
    code = """if True:
        from actstore.analysis.registry import effect_of_set, find_study
        from actstore.stimuli.builtin import battery, open_set

        found = open_set(battery(quick=True)[-1])
        last = find_study("jacob2021").properties[13]
        print(found.name, len(found.stimuli), effect_of_set(found.name).name, last.name)
    """
    assert in_a_copy(code) == "builtin:reflection:quick 18 reflection Reflection"


def test_an_edited_drawing_is_drawn_again(in_a_copy):
    code = """if True:
        from actstore.stimuli.builtin import open_set
        print(*(image.digest for image in open_set("builtin:relative_size:quick").stimuli))
    """
    before = in_a_copy(code)
    drawings = in_a_copy.study / "drawings" / "two_parts.toml"
    drawings.write_text(re.sub(r'(?m)^a = ".*"$', 'a = "box -40 -40 0 0"', drawings.read_text()))
    assert in_a_copy(code) != before


def test_loading_the_study_imports_nothing_that_only_draws_and_opening_a_drawn_set_no_study(in_a_copy):
    opening = "import sys; from actstore.stimuli import builtin; builtin.battery(); builtin.open_set('builtin:weber')"
    loaded = set(in_a_copy(f"{opening}; print(*sys.modules)").split())
    assert "actstore.studies.jacob2021.sparseness" in loaded
    assert not {"scipy.ndimage", "scipy.spatial", "skimage.graph", "skimage.data", "pandas"} & loaded
    assert not {"actstore.studies", "scipy"} & set(in_a_copy(f"{opening}; print(*sys.modules)").split())


def test_results_from_before_the_jackknife_are_computed_again():
    assert "1" not in {find_effect(name).version for name in STUDY.effect_names}


def test_the_quick_battery_gives_every_effect_and_all_thirteen_verdicts(lab):
    lab.extract(tiny_net(classes=1000), battery(quick=True), ["input", "classifier.4"], **TINY)
    lab.analyze()
    defined = lab.sql("select distinct effect from effects where value is not null").fetchall()
    assert {name for (name,) in defined} == set(STUDY.effect_names)
    verdicts = lab.sql("select place, battery from verdicts order by place").fetchall()
    assert verdicts == [(place, "builtin:quick") for place in range(1, 14)]
    assert len(lab.sql("from published where verdict is not null and source like 'Jacob%'").fetchall()) == 13 * 6
    zero = "('thatcher', 'mirror_confusion', 'shape_3d', 'depth_order', 'part_cut', 'part_sum')"
    assert max(lab.sql(f"select abs(value) from effects where layer = 'input' and effect in {zero}").fetchall()) < (
        1e-3,
    )
    bare = lab.sql("select distinct measure from effects where layer != 'input' and ci_low is null").fetchall()
    assert sorted(bare) == [("top1_p",), ("top5_p",)]


def test_run_takes_the_whole_quick_battery_to_verdicts_and_a_report(lab):
    verdicts, report = lab.run(tiny_net(), layers="features.2", quick=True, **TINY)
    assert list(verdicts["place"]) == list(range(1, 14))
    # Scene incongruence needs ImageNet's 1000 classes.
    assert list(verdicts.loc[2, ["verdict", "reason"]]) == ["undetermined", "top1_congruent is missing"]
    verdicts = verdicts.drop(2)
    assert set(verdicts["battery"]) == {"builtin:quick"}
    assert all([depth.label for depth in depths] == ["features.2", "classifier.4"] for depths in verdicts["depths"])
    assert all(row.depths[-1].shows == (row.verdict == "yes") for row in verdicts.itertuples())
    metrics = lab.sql("select distinct metric from verdicts").fetchall()
    assert {metric for (metric,) in metrics} == {"euclidean", "cosine", "correlation", None}
    page = report.read_text(encoding="utf-8")
    for text in ("Table 1 of Jacob, Pramod, Katti &amp; Arun (2021)", "photographs of faces", "nearer 1/n", "Rajesh"):
        assert text in page
    assert page.count('<article id="effect-') == 15


@pytest.mark.parametrize(("measure", "limit"), [("pair_slope", 3 / 4), ("triplet_slope", 2 / 3)])
def test_a_slope_is_human_like_when_nearer_the_mean_than_the_sum(mirrors, measure, limit):
    mirrors.analyze()
    with mirrors.cursor() as cursor:
        mirror = effect_curves(cursor)
    slopes = mirror.assign(effect="multiple_objects", measure=measure, value=np.linspace(0.3, 1, len(mirror)))
    (panel,) = effect_figure(slopes).axes
    region = panel.patches[0]
    assert (region.get_y(), region.get_y() + region.get_height()) == pytest.approx(
        (panel.get_ylim()[0], limit), abs=2e-3
    )


def test_effects_and_matrices_stay_within_the_memory_bound(lab, tmp_path):
    folder = write_noise(tmp_path / "sparseness_texture", 600)
    rows = [{"file": f"{number:03}.png", "kind": ("shape", "texture")[number % 2]} for number in range(600)]
    write_table(folder / "stimuli.csv", rows)
    lab.extract(tiny_net(), folder, ["features.0", "features.1"], **TINY)
    lab.analyze(layers="features.0")  # so that imports are not counted
    bounded = actstore.open(lab.store.path, memory=400_000_000)
    tracemalloc.start()
    try:
        assert bounded.analyze(force=True) == 2
        bounded.write_distances("tiny", folder)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < bounded.memory - INTERPRETER_BYTES


def test_stimuli_commands_write_sets_that_their_effects_accept(lab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_noise(tmp_path / "scenes", 2, size=64)
    (tmp_path / "objects").mkdir()
    for number, name in enumerate(["Axe", "cart", "dog"]):
        figure = np.zeros((40, 40, 4), np.uint8)
        figure[5:30, 5 : 15 + 8 * number] = 200 - 50 * number, 0, 0, 255
        Image.fromarray(figure).save(tmp_path / "objects" / f"{name}.png")
    boxes = [
        {"part": part, "left": 10, "top": top, "right": 40, "bottom": top + 10}
        for part, top in (("eye", 9), ("mouth", 40))
    ]
    write_table(tmp_path / "boxes.csv", boxes)
    write_table(
        tmp_path / "pairs.csv",
        [{"file": "axe.PNG", "label": "hatchet", "congruent": "000.png", "incongruent": "001.png"}],
    )
    commands = {
        "weber": "builtin weber weber --seed 1",
        "thatcher": "thatcher scenes thatcher --boxes boxes.csv",
        "mirror_confusion": "mirror objects mirror_confusion",
        "multiple_objects": "multiple objects multiple_objects",
        "sparseness_texture": "textures objects scenes sparseness_texture",
        "scene_incongruence": "scenes objects scenes scene_incongruence --table pairs.csv",
    }
    for effect, command in commands.items():
        assert cli(lab, "stimuli", *command.split()).exit_code == 0
        assert find_effect(effect).statistic(Table(effect, effect, read_set(effect).rows))
        assert (tmp_path / effect / "contact-sheet.png").exists()
        assert "not empty" in cli(lab, "stimuli", *command.split()).stderr
    assert cli(lab, "stimuli", "sheet", "scenes", "sheet.png").exit_code == 0


def test_every_effect_is_defined_in_the_manual():
    page = (ROOT / "docs" / "effects.md").read_text(encoding="utf-8")
    assert all(f"`{name}`" in page for name in STUDY.effect_names)


def test_the_cookbook_runs(mirrors):
    mirrors.analyze(metrics=["euclidean", "cosine"])
    mirrors.write_distances("tiny", "mirror_confusion", "input")
    page = (ROOT / "docs" / "sql.md").read_text(encoding="utf-8")
    answered = [bool(mirrors.sql(query).fetchall()) for query in re.findall(r"^```sql\n(.*?)^```", page, re.M | re.S)]
    assert sum(answered) >= len(answered) - 2  # noise need not show an effect, under any metric
