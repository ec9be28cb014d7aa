"""Studies from other packages: the manual's example installed by pip, and entry points that are broken."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from support import ROOT, start

MANUAL = (ROOT / "docs" / "studies.md").read_text(encoding="utf-8")
RESULTS = "select effect, layer, metric, value from effects order by all"


def with_site(site):
    return os.environ | {"PYTHONPATH": os.pathsep.join([os.environ["PYTHONPATH"], str(site)])}


def command(lab, site, *arguments, status=0):
    job = start(lab, *arguments, env=with_site(site))
    out, notices = job.communicate()
    assert job.returncode == status, notices
    assert "Traceback" not in notices
    return out, notices


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gestalt")
    for name, content in re.findall(r'^```\w+ title="(.*?)"\n(.*?)^```', MANUAL, re.M | re.S):
        (folder / name).write_text(content)
    site = tmp_path_factory.mktemp("site")
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, folder], check=True)
    return site


@pytest.fixture
def site(installed, tmp_path):
    return shutil.copytree(installed, tmp_path / "site")


@pytest.fixture
def run_example(lab, site, tiny_onnx):
    (line,) = re.findall(r"^actstore (run .*)$", MANUAL, re.M)
    arguments = [tiny_onnx if word == "resnet18" else word for word in shlex.split(line)]
    return lambda: command(lab, site, *arguments, "--layers", "input", "--metric", "euclidean")


def test_the_manuals_study_gives_stimuli_effects_verdicts_and_report_text(lab, site, run_example):
    out, _ = run_example()
    assert [holding.stimuli for holding in lab.info()] == ["builtin:configural"]
    at_input, at_output = (row[-1] for row in lab.sql(RESULTS).fetchall())
    assert at_input == pytest.approx(0, abs=0.01)  # equal but for the resizing
    ((name, verdict, n, low, high),) = lab.sql("select property, verdict, n, ci_low, ci_high from verdicts").fetchall()
    assert (name, n) == ("Configural superiority", 30)
    assert verdict == ("yes" if low > 0 else "no" if high < 0 else "undetermined")
    assert out.splitlines()[1].split()[:5] == ["Configural", "superiority", verdict, "configural", f"{at_output:+.3f}"]
    page = (lab.store.path / "report.html").read_text(encoding="utf-8")
    for text in ("The properties of our Gestalt study", "how the brackets are grouped", "less alike", "one typeface"):
        assert text in page
    assert "paper" not in re.search(r'<section id="verdicts">.*?</section>', page, re.S)[0]

    # This process does not have the study.
    lab.extract("tiny.onnx", "builtin:dots:quick", "logits")
    lab.analyze()
    page = lab.report().read_text(encoding="utf-8")
    for text in ("<h3>sample</h3>", "the sample study", "a study that is not installed here", "Configural superiority"):
        assert text in page


def test_its_results_are_kept_until_its_definition_is_edited(lab, site, run_example, tmp_path):
    run_example()
    before = lab.sql(RESULTS).fetchall()
    moved = shutil.copytree(site, tmp_path / "installed again", copy_function=shutil.copy)
    assert "up to date" in command(lab, moved, "analyze")[1]

    edit(site / "gestalt.py", '("in_context", "alone")', '("alone", "in_context"),')
    edit(site / "gestalt.py", "Configural superiority", "Configural inferiority")
    out, notices = command(lab, site, "sql", "select value from effects union all select value from verdicts")
    assert (out.split(), "the effect configural" in notices) == (["value"], True)
    assert "Wrote 2 rows" in command(lab, site, "analyze")[1]
    assert lab.sql(RESULTS).fetchall() == [(*row[:-1], pytest.approx(-row[-1])) for row in before]
    assert lab.sql("select property from verdicts").fetchall() == [("Configural inferiority",)]

    edit(site / "gestalt.py", "else 30", "else 7")
    command(lab, site, "analyze")  # the store keeps its own drawings until the set is extracted again
    assert lab.sql("select distinct n from effects").fetchall() == [(30,)]
    run_example()
    assert lab.sql("select distinct n from effects").fetchall() == [(7,)]


def test_an_edited_rule_takes_the_verdicts_and_leaves_an_effect_that_has_a_version(lab, site, run_example):
    edit(site / "gestalt.py", "Experiment(", 'Experiment(version="1",')
    run_example()
    lab.remove(stimuli="builtin:configural")
    edit(site / "gestalt.py", 'Criterion("configural"', 'Criterion("configural", margin=lambda index: -1')
    counts = "select (select count(*) from effects), (select count(*) from verdicts)"
    assert command(lab, site, "sql", counts)[0].split()[-2:] == ["2", "0"]
    command(lab, site, "analyze")
    assert lab.sql("select verdict from verdicts").fetchall() == [("no",)]


def test_a_study_cannot_make_itself_the_default(site):
    edit(site / "gestalt.py", "STUDY = Study(", "STUDY = Study(default=True,")
    code = """if True:
        from actstore import ActstoreError
        from actstore.stimuli.builtin import battery
        try:
            print(battery())
        except ActstoreError as error:
            print(error)
    """
    alone, beside = (
        subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True).stdout
        for environment in (os.environ, with_site(site))
    )
    assert alone == beside
    assert "configural" not in beside


BROKEN = {
    "absent": (None, "there is no module 'absent'"),
    "raises": ("import not_a_library", "ModuleNotFoundError: No module named 'not_a_library'"),
    "exits": ("raise SystemExit('needs a GPU')", "SystemExit: needs a GPU"),
    "misnamed": ("study = None", "has no attribute 'STUDY'"),
    "other_type": ("STUDY = {}", "other_type:STUDY is not an actstore.Study"),
    "takes_a_name": (
        "from actstore import *\nSTUDY = Study(citation='', sets=[BuiltinSet('dots', print)])",
        "the study sample has the name dots already",
    ),
}


def test_broken_studies_get_a_message_each_and_the_others_work(lab, tiny_onnx, tmp_path):
    site = tmp_path / "site"
    (site / "broken-1.dist-info").mkdir(parents=True)
    (site / "broken-1.dist-info" / "METADATA").write_text("Name: broken\nVersion: 1\n")
    entries = "".join(f"{name} = {name}:STUDY\n" for name in BROKEN)
    (site / "broken-1.dist-info" / "entry_points.txt").write_text(f"[actstore.studies]\n{entries}")
    for name, (source, _) in BROKEN.items():
        if source:
            (site / f"{name}.py").write_text(source)

    out, notices = command(lab, site, "run", "--model", tiny_onnx, "--study", "sample", "--quick", "--layers", "logits")
    assert out.splitlines()[1].startswith("Dots")
    for name, (_, reason) in BROKEN.items():
        (line,) = [line for line in notices.splitlines() if f"The study {name}, from the package broken," in line]
        assert reason in line
    _, notices = command(lab, site, "run", "--model", tiny_onnx, "--study", "raises", status=1)
    assert "not_a_library" in notices.partition("Error: The study raises")[2]
    _, notices = command(lab, site, "extract", "--model", tiny_onnx, "--stimuli", "builtin:theirs", status=1)
    assert "No built-in set named 'theirs'" in notices
    assert "not_a_library" in notices
