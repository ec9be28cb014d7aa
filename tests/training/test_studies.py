"""Whole studies, on a few small images."""

import re
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
import xarray
from PIL import Image
from scipy import special, stats
from support import cli, contents, start

import actstore
from actstore.errors import ActstoreError, DamagedDataError
from actstore.models.naming import resolve
from actstore.models.pytorch.zoo import build
from actstore.models.request import Request
from actstore.store.results import publish
from actstore.training.fine_tuning import FineTuning
from actstore.training.maps import gradcam_overlays
from actstore.training.settings import ARCHITECTURES

SCRATCH = {"pretrained": False, "size": 64, "epochs": 1}
FROZEN = {"weights": "random:0", "size": 64, "epochs": 3, "views": 2}
MODEL = "resnet18:random:0:epochs=3:views=2:size=64"


@pytest.fixture(scope="module")
def finished(tmp_path_factory, write_shapes):
    folder = tmp_path_factory.mktemp("finished")
    lab = actstore.open(folder / "store")
    lab.finetune("resnet18", write_shapes(folder / "shapes", 6), seeds=3, human=(90, 5, 10), **FROZEN)
    return lab


@pytest.fixture
def moved(finished, lab):
    """A copy of the finished store, at another path."""
    shutil.copytree(finished.store.path, lab.store.path)
    return lab


def table(lab, name, where="true"):
    return lab.sql(f"from {name} where {where} order by all").df()


def network_of(lab, name):
    return build(resolve(lab.store, name, {})[1]).module


@pytest.mark.parametrize("pretrained", [True, False], ids=["pretrained", "untrained"])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_configuration_runs_and_leaves_the_network_that_gave_its_answers(lab, shapes, name, pretrained):
    summary = lab.finetune(name, shapes, seeds=1, **(FROZEN | {"epochs": 1} if pretrained else SCRATCH))
    assert (summary["seeds"], summary["t"]) == (1, None)
    assert np.isfinite(summary["training_loss"])
    assert len(table(lab, "gradcam_regions")) == 3

    network = network_of(lab, FineTuning(lab.store, summary["model"], "shapes", pretrained).network_name(0))
    answers = table(lab, "finetune_predictions")
    levels = np.stack([np.asarray(Image.open(shapes / file).convert("RGB")) / 255 for file in answers["file"]])
    images = torch.from_numpy((levels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float().permute(0, 3, 1, 2)
    expected = network(images).softmax(1).numpy()[range(6), (answers["label"] == "ring").astype(int)]
    np.testing.assert_allclose(answers["probability"], expected, atol=1e-3)
    shutil.rmtree(lab.store.path)  # a VGG leaves half a gigabyte


def test_the_summaries_follow_from_the_seeds(finished):
    (summary,) = table(finished, "finetune_summary").to_dict("records")
    last = table(finished, "finetune_epochs", "epoch = 3 and split = 'validation'")["accuracy"]
    assert (summary["validation_accuracy"], summary["validation_accuracy_sd"]) == pytest.approx(
        (last.mean(), last.std())
    )
    assert summary["t"] == pytest.approx((90 - last.mean()) / (5 * np.sqrt(1.1)))

    answers = table(finished, "finetune_predictions", "split = 'validation'")
    cells = table(finished, "finetune_confusion")
    counts = [len(answers.query("label == @it.label and predicted == @it.predicted")) for it in cells.itertuples()]
    assert (list(cells["n"]), len(answers), cells["share"].sum()) == (counts, 12, pytest.approx(100))
    hit, false_alarm = (stats.norm.ppf(np.clip(count / 6, 0.5 / 7, 6.5 / 7)) for count in counts[::2])
    assert (summary["d_prime"], summary["criterion"]) == pytest.approx((hit - false_alarm, -(hit + false_alarm) / 2))
    assert list(table(finished, "finetune_classes")["accuracy"]) == pytest.approx(100 * np.array(counts[::3]) / 6)


def test_shares_follow_from_the_maps_that_any_zarr_reader_finds(finished):
    folder = FineTuning(finished.store, MODEL, "shapes", True).files.folder
    rows = table(finished, "gradcam_regions", "region = 'roi'")
    assert list(rows["area"]) == [25] * 6
    for row in rows.itertuples():
        cam = xarray.open_zarr(folder / f"seed={row.seed}", consolidated=False)["layer4"].sel(stimulus=row.file)
        large = torch.nn.functional.interpolate(torch.tensor(cam.to_numpy())[None, None], 64, mode="bilinear")[0, 0]
        assert row.share == pytest.approx(float(100 * large[:32, :32].sum() / large.sum()), abs=1e-3, nan_ok=True)


def test_only_the_head_and_the_batch_norm_statistics_change_and_the_trunk_is_stored_once(finished):
    before = build(Request("resnet18", "random:0")).module.state_dict()
    after = network_of(finished, f"{MODEL}@shapes:seed=1").state_dict()
    changed = {name for name in before if not before[name].equal(after[name])}
    assert changed == {name for name in before if re.search(r"^fc\.|running_|num_batches", name)}
    sizes = sorted(path.stat().st_size for path in finished.store.path.rglob("*.safetensors"))
    assert sum(sizes[:-1]) < sizes[-1] / 100


def test_nothing_from_a_validation_image_reaches_the_network(finished, lab, tmp_path):
    other = shutil.copytree(finished.store.set("shapes").source, tmp_path / "shapes")
    for number, name in enumerate(["ring0", "cross0", "ring3", "cross3"]):
        Image.fromarray(np.random.default_rng(number).integers(0, 256, (64, 64), np.uint8)).save(other / f"{name}.png")
    lab.finetune("resnet18", other, seeds=3, **FROZEN)
    for seed in range(3):
        ours, theirs = (network_of(it, f"{MODEL}@shapes:seed={seed}").state_dict() for it in (lab, finished))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-6)
    assert not table(lab, "finetune_epochs").equals(table(finished, "finetune_epochs"))


def test_more_seeds_cost_only_the_new_ones_and_other_settings_stand_apart(moved):
    before, pools = table(moved, "finetune_epochs"), contents(moved.store.folder("activations"))
    summary = moved.finetune("resnet18", "shapes", seeds=4, **FROZEN)
    assert (summary["seeds"], summary["human_n"]) == (4, 10)
    assert moved.sql("select details.seeds from runs where command = 'finetune'").fetchall() == [("[0,1,2]",), ("[3]",)]
    assert moved.finetune("resnet18", "shapes", seeds=2, human=(70, 5, 30), **FROZEN)["human_n"] == 30
    assert moved.finetune("resnet18", "shapes", seeds=1, **FROZEN | {"epochs": 2})["model"] != MODEL
    assert table(moved, "finetune_epochs", f"model = '{MODEL}' and seed < 3").equals(before)
    assert contents(moved.store.folder("activations")) == pools


def test_an_edited_set_is_not_mixed_with_the_old(moved, tmp_path):
    edited = shutil.copytree(moved.store.set("shapes").source, tmp_path / "shapes")
    Image.new("L", (64, 64), 255).save(edited / "mask0.png")
    before = contents(moved.store.path)
    with pytest.raises(ActstoreError, match="other images, labels, masks or weights"):
        moved.finetune("resnet18", edited, seeds=4, **FROZEN)
    assert contents(moved.store.path) == before


def test_a_network_is_an_ordinary_model_wherever_the_store_goes(moved, tmp_path):
    name = f"{MODEL}@shapes:seed=2"
    moved.extract(name, "shapes", "fc")
    answers = table(moved, "finetune_predictions", "seed = 2 and label = 'cross'")
    logits = moved.activations(name, "shapes", "fc").sel(stimulus=list(answers["file"])).to_numpy()
    np.testing.assert_allclose(special.softmax(logits, axis=1)[:, 0], answers["probability"], atol=1e-4)

    lab = actstore.open(moved.store.path.rename(tmp_path / "elsewhere"))
    before = contents(lab.store.path)
    assert lab.extract(name, "shapes", "fc").computed == 0
    assert contents(lab.store.path) == before
    assert network_of(lab, name).fc.out_features == 2

    max(lab.store.path.rglob("*.safetensors"), key=lambda path: path.stat().st_size).write_bytes(b"")
    with pytest.raises(ActstoreError, match="needs the frozen weights"):
        network_of(lab, name)


def test_maps_at_other_layers_and_their_overlays(moved, tmp_path):
    options = ["gradcam", "--model", MODEL, "--stimuli", "shapes", "--layers"]
    assert "is not one" in cli(moved, *options, "fc").stderr
    result = cli(moved, *options, "layer2,layer3.0.relu@2", "--out", tmp_path / "maps")
    assert [line.split()[0] for line in result.stdout.splitlines()[1:]] == ["layer2"] * 3 + ["layer3.0.relu@2"] * 3
    assert len(list((tmp_path / "maps").glob("*/*.png"))) == 8
    assert "already there" in cli(moved, *options, "layer2", "--out", tmp_path / "maps").stderr
    assert "No study" in cli(moved, *options, "layer2", "--untrained").stderr


def test_damaged_maps_are_found_and_mended(moved):
    def overlays():
        return [
            (file, label, np.asarray(it)) for file, label, it in gradcam_overlays(moved.store, MODEL, "shapes", True)
        ]

    before = overlays()
    assert [(file, label) for file, label, _ in before][:2] == [("ring0.png", "ring"), ("cross0.png", "cross")]
    for pattern in ("seed=1/layer4/c.0*", "images/pictures/c.0*"):
        (shard,) = moved.store.path.glob(f"finetune/*/{pattern}")
        shard.write_bytes(bytes(20) + shard.read_bytes()[20:])
    with pytest.raises(DamagedDataError):
        overlays()
    damage = moved.verify()
    assert len(damage) == 2
    assert cli(moved, *damage[0].remedy.split()[1:]).exit_code == 0
    assert moved.verify() == []
    np.testing.assert_allclose([it for *_, it in overlays()], [it for *_, it in before], atol=1)


def test_a_killed_study_keeps_its_finished_seeds_and_resumes_to_the_same_end(lab, shapes, tmp_path):
    arguments = ["finetune", "--model", "resnet18", "--stimuli", shapes, "--untrained", "--size", 64, "--epochs", 1]
    study = FineTuning(lab.store, "resnet18:epochs=1:size=64", "shapes", False)
    with start(lab, *arguments, "--seeds", 50) as process:
        while not (study.files.folder / "seed=1.safetensors").exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    kept = study.seeds()
    assert kept == list(range(len(kept))) != []
    weights = (study.files.folder / "seed=0.safetensors").stat()

    result = cli(lab, *arguments, "--seeds", len(kept) + 1)
    assert "1 to train" in result.stderr
    assert "Confound: the background" in result.stderr
    assert (study.files.folder / "seed=0.safetensors").stat().st_mtime_ns == weights.st_mtime_ns
    assert (lab.verify(), list(study.files.folder.rglob("*.partial"))) == ([], [])
    unbroken = actstore.open(tmp_path / "unbroken")
    unbroken.finetune("resnet18", shapes, seeds=len(kept) + 1, **SCRATCH)
    np.testing.assert_allclose(*(table(it, "finetune_epochs")["loss"] for it in (lab, unbroken)), rtol=1e-4)


def test_each_drawn_split_has_its_own_batch_norm_and_its_seeds(lab, tmp_path, write_shapes):
    unsplit = write_shapes(tmp_path / "set", 5, change=lambda row: {k: v for k, v in row.items() if k != "split"})
    model = lab.finetune("resnet18", unsplit, seeds=3, splits=2, **FROZEN)["model"]
    held_out = table(lab, "finetune_predictions", "split = 'validation'").groupby("seed")["item"].agg(set)
    assert held_out[0] == held_out[2] != held_out[1]
    means = [network_of(lab, f"{model}@set:seed={seed}").bn1.running_mean for seed in range(3)]
    assert means[0].equal(means[2])
    assert not means[0].equal(means[1])
    assert len(lab.info()) == 2


def test_finished_seeds_outlive_the_results_and_are_never_trained_again(moved):
    names = ["finetune_epochs", "finetune_summary", "finetune_confusion"]
    before, answers = [table(moved, name) for name in names], table(moved, "finetune_predictions")
    weights = {path: path.stat().st_mtime_ns for path in moved.store.path.rglob("*.safetensors")}
    for restore in (moved.repair, lambda: moved.finetune("resnet18", "shapes", seeds=3, **FROZEN)):
        for path in [*moved.store.path.rglob("results.duckdb"), *moved.store.path.rglob("networks/*seed=1.json")]:
            path.unlink()
        restore()
        assert all(table(moved, name).equals(rows) for name, rows in zip(names, before, strict=True))
        np.testing.assert_allclose(table(moved, "finetune_predictions").probability, answers.probability, atol=1e-5)
        assert {path: path.stat().st_mtime_ns for path in weights} == weights


def test_a_fine_tuning_is_hidden_while_its_labels_differ_and_then_comes_back(moved):
    stimuli = moved.store.set("shapes")
    relabelled = [row | {"label": row["label"].upper()} for row in stimuli.rows]
    for rows, studies in ((relabelled, 0), (stimuli.rows, 1)):
        with publish(moved.store) as update:
            update.save(replace(stimuli, rows=rows, source=""))
        assert len(table(moved, "finetune_summary")) == studies
