"""Fine-tuning in the report."""

import shutil

import numpy as np
import pytest
from support import write_noise, write_table

import actstore
from actstore.report import queries
from actstore.report.learning import study_figure
from actstore.store.results import publish


@pytest.fixture(scope="module")
def trained(tmp_path_factory, awkward):
    folder = write_noise(tmp_path_factory.mktemp("study") / "noise", 8, size=64)
    rows = [
        {"file": f"{n:03}.png", "item": n // 2, "label": (awkward, "plain")[n % 2]}
        | {"split": "training" if n < 4 else "validation"}
        for n in range(8)
    ]
    write_table(folder / "stimuli.csv", rows)
    lab = actstore.open(folder.parent / "store")
    lab.finetune("resnet18", folder, pretrained=False, seeds=2, epochs=2, size=64, human=(80, 5, 10))
    return lab


def test_the_figure_has_the_mean_over_seeds_people_and_the_confusion(trained):
    with trained.cursor() as cursor:
        summary = queries.studies(cursor).iloc[0]
        study = queries.FineTuningKey(summary["model"], "noise", False)
        figure = study_figure(queries.learning_curves(cursor, study), queries.confusion(cursor, study), summary)
    accuracy, loss, answers = figure.axes
    epochs = trained.sql("from finetune_epochs where split = 'validation'").df().groupby("epoch")
    for panel, column in ((accuracy, "accuracy"), (loss, "loss")):
        np.testing.assert_allclose(panel.lines[1].get_ydata(), epochs[column].mean())
    assert {line.get_label(): line.get_ydata()[0] for line in accuracy.lines[2:]} == {"people": 80, "chance": 50}
    correct = trained.sql("""
        select 100 * avg((label = predicted)::int) from finetune_predictions where split = 'validation'
        group by label order by label
    """).fetchall()
    np.testing.assert_allclose(answers.images[0].get_array().diagonal(), np.ravel(correct))


def test_the_page_has_the_study_beside_the_papers_and_its_overlays(trained, tmp_path):
    lab = actstore.open(shutil.copytree(trained.store.path, tmp_path / "copy"))
    with publish(lab.store) as update:
        update.connection.execute("update finetune_studies set reference = 'theirs'")
        values = {"validation_accuracy": 63.9, "validation_accuracy_sd": 8.1}
        keys = {"subject": "resnet18:untrained", "effect": "theirs"}
        update.insert("published", [keys | {"measure": name, "value": value} for name, value in values.items()])
    page = lab.report(models="resnet18", format="svg").read_text(encoding="utf-8")
    assert "80.0 ± 5.0" in page
    assert "63.9 ± 8.1" in page
    assert "_<b>" not in page
    (overlays,) = lab.store.path.glob("report-figures/gradcam-*.svg")
    assert overlays.read_text(encoding="utf-8").count("<image") == 4
