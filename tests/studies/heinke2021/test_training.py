"""Fine-tuning beside what Heinke et al. found."""

import re

import numpy as np
import pytest
from PIL import Image
from support import REFERENCE_DATA, ROOT, needs_reference_data, write_noise, write_table

import actstore
from actstore.stimuli.builtin import open_set
from actstore.store.results import publish
from actstore.studies.heinke2021.published import PEOPLE
from actstore.training.confound import find_confounds, warning
from actstore.training.design import Design
from actstore.training.job import Job
from actstore.training.settings import Settings
from actstore.training.statistics import Humans, crawford_t
from actstore.training.task import read_task


def task_of(source, size):
    return read_task(open_set(source), Settings(size=size))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A small fine-tuning with the paper's classes, which stands in for one on its images."""
    folder = write_noise(tmp_path_factory.mktemp("study") / "noise", 8, size=64)
    for number in range(8):  # on a plain ground, so that there is a background
        ground = Image.new("RGB", (64, 64))
        ground.paste(Image.open(folder / f"{number:03}.png").resize((40, 40)), (12, 12))
        ground.save(folder / f"{number:03}.png")
    Image.new("L", (64, 64), 255).save(folder / "mask.png")
    rows = [
        {"file": f"{n:03}.png", "item": n // 2, "label": ("impossible", "possible")[n % 2]}
        | {"roi": "" if n % 2 else "mask.png", "split": "training" if n < 4 else "validation"}
        for n in range(8)
    ]
    write_table(folder / "stimuli.csv", rows)
    lab = actstore.open(folder.parent / "store")
    summary = lab.finetune("resnet18", folder, weights="random:0", seeds=3, epochs=3, views=2, size=64)
    assert summary["human_accuracy"] is summary["t"] is None  # nobody was tested on these images
    lab.finetune("resnet18", folder, weights="random:0", seeds=3, epochs=3, views=2, size=64, human=(80, 5, 10))
    return lab


@pytest.mark.parametrize(("accuracy", "t"), [(55.5, 6.26), (50, 7.37), (64.1, 4.54)])
def test_crawfords_t_for_the_papers_people(accuracy, t):
    assert crawford_t(accuracy, Humans(*PEOPLE)).t == pytest.approx(t, abs=0.005)


def test_the_report_has_the_papers_accuracy(trained):
    with publish(trained.store) as update:
        update.connection.execute("update finetune_studies set reference = 'heinke2021:original'")
    query = "select value from published where subject = 'resnet18' and measure = 'validation_accuracy'"
    ((accuracy,),) = trained.sql(f"{query} and effect = 'heinke2021:original'").fetchall()
    page = trained.report().read_text(encoding="utf-8")
    assert (f"{accuracy:.1f} ±" in page, "Heinke et al. (2021)" in page) == (True, True)


def test_the_documented_queries_give_the_papers_tables(trained):
    page = (ROOT / "docs" / "fine-tuning.md").read_text(encoding="utf-8")
    queries = dict(re.findall(r"```sql\n-- Table (\d+)[^\n]*\n(.*?)```", page, re.S))
    assert queries.keys() == {"2", "3", "6", "7", "10"}
    # The small study stands in for both of the paper's sets.
    for name, numbers in {"original": ["2", "3", "6"], "normalised": ["7", "10"]}.items():
        with publish(trained.store) as update:
            update.connection.execute("update finetune_studies set reference = ?", [f"heinke2021:{name}"])
        for number in numbers:
            answer = trained.sql(queries[number]).df()
            assert len(answer) == (2 if number == "3" else 1)
            assert answer.notna().all(axis=None)


def test_the_generated_figures_have_no_confound():
    task = task_of("builtin:impossible:pairs=3", 224)
    (confound,) = find_confounds(task)
    assert (confound.paired, confound.t, confound.p) == (True, 0, 1)
    assert not warning([confound], normalised=False)
    assert [it.roi is not None for it in task.examples] == [it.label == "impossible" for it in task.examples]


@needs_reference_data
@pytest.mark.parametrize(
    ("name", "areas", "t"), [("original", (26051, 23769), 10.98), ("normalised", (25621, 24900), 3.54)]
)
def test_the_papers_confound(lab, name, areas, t):
    task = task_of(REFERENCE_DATA / "heinke2021" / name, 224)
    exact = np.array([example.picture.background(tolerance=0).sum() for example in task.examples])
    assert [round(exact[task.targets == target].mean()) for target in (0, 1)] == list(areas)
    assert find_confounds(task)[0].t == pytest.approx(t, abs=0.1)
    design = Design.of(lab.store, "resnet18", task.stimuli, True, {})
    assert (design.reference, Job(design, 1, None, "cpu")._humans()) == (f"heinke2021:{name}", PEOPLE)
