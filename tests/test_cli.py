import csv
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import cli, contents, write_contrast, write_noise, write_table

import actstore
from actstore.stimuli.folders import read_set

MODEL = "tiny.onnx"


@pytest.fixture
def stocked(lab, tiny_onnx, tmp_path, monkeypatch):
    """A store with one good set, among folders that each have something wrong."""
    monkeypatch.chdir(tmp_path)
    write_contrast(tmp_path / "mirror_confusion", 2)
    table = write_contrast(tmp_path / "thatcher", 2, ["upright", "inverted"]) / "stimuli.csv"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    write_table(write_noise(tmp_path / "weber", 2) / "stimuli.csv", [{"file": "000.png", "size": 1}])
    image = write_noise(tmp_path / "broken", 3, start=20) / "021.png"
    image.write_bytes(image.read_bytes()[:-300])
    (tmp_path / "empty").mkdir()
    lab.extract(tiny_onnx, ["mirror_confusion", "thatcher", "weber"], "logits")
    return lab


MISTAKES = {
    "extract --model vgg61 --stimuli weber": "Did you mean vgg",
    "extract --model missing.onnx --stimuli weber": "no ONNX file",
    "extract --model vgg16 --weights missing.pth --stimuli weber": "no weights file",
    "extract --model vgg16 --weights random:x --stimuli weber": "needs a seed",
    f"extract --model {MODEL} --stimuli weber --layers logist": "logits",
    f"extract --model {MODEL} --stimuli nowhere": "no folder or file",
    f"extract --model {MODEL} --stimuli empty": "empty",
    f"extract --model {MODEL} --stimuli broken": "021.png",
    f"extract --model {MODEL} --stimuli builtin:webber": "Did you mean weber",
    f"extract --model {MODEL} --stimuli weber --std 0,1,1": "--std must be above 0",
    f"extract --model {MODEL} --stimuli weber --background plaid": "not a colour",
    "analyze --stimuli thatcher": "item item1, inverted, needs a pair",
    "analyze --stimuli weber": "no column length",
    "analyze": "needs a pair",
    "analyze --model vgg16": "No model in this store named 'vgg16'",
    "analyze --effect mirror": "mirror_confusion",
    "analyze --stimuli mirror_confusion --metric cosin": "cosine",
    "analyze --stimuli mirror_confusion --layers input": "has not been extracted",
    "analyze --stimuli mirror_confusion --contrast up,down": "no row has the condition up, down",
    "analyze --stimuli mirror_confusion --memory 1MB": "at least",
    f"export out.txt --model {MODEL} --stimuli weber": ".npy",
    "sql from-where": "syntax error",
}


def test_a_mistake_gets_a_short_message_and_changes_nothing(stocked):
    before = contents(stocked.store.path)
    for command, cause in MISTAKES.items():
        result = cli(stocked, *command.split())
        message = result.stderr.partition("Error: ")[2]
        assert (result.exit_code, result.stdout) == (1, ""), command
        assert cause in message, command
        assert len(message.splitlines()) <= 2, command
        assert contents(stocked.store.path) == before, command


def test_some_other_folder_is_not_taken_for_a_store(photos, tiny_onnx):
    before = contents(photos)
    command = [
        sys.executable,
        "-m",
        "actstore",
        "extract",
        "--model",
        tiny_onnx,
        "--stimuli",
        photos,
        "--store",
        photos,
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "not an actstore store" in done.stderr) == (1, True)
    assert contents(photos) == before


def test_a_missing_store_is_not_created_by_asking(lab):
    for command in (["info"], ["sql", "select 1"], ["analyze"], ["verify"]):
        assert "no store at" in cli(lab, *command).stderr
    assert not lab.store.path.exists()


def test_sql_in_each_format(stocked):
    query = "select '=1+1' as text, -1.5::double as number, null as nothing, '-2' as signed"
    shown = {form: cli(stocked, "sql", query, "--format", form) for form in ("table", "csv", "json", "parquet")}
    row = {"text": "=1+1", "number": -1.5, "nothing": None, "signed": "-2"}
    assert shown["table"].stdout.split() == [*row, "=1+1", "-1.5", "NULL", "-2"]
    assert list(csv.reader(io.StringIO(shown["csv"].stdout))) == [list(row), ["'=1+1", "-1.5", "", "-2"]]
    assert json.loads(shown["json"].stdout) == [row]
    assert pd.read_parquet(io.BytesIO(shown["parquet"].stdout_bytes)).text.tolist() == ["=1+1"]
    assert json.loads(cli(stocked, "sql", "from effects", "--format", "json").stdout) == []


def test_sql_cannot_change_the_results(stocked):
    assert "read-only" in cli(stocked, "sql", "delete from models").stderr


def test_info_and_layers(stocked):
    assert cli(stocked, "info").stdout.splitlines()[1].split()[:5] == [MODEL, "mirror_confusion", "6", "1", "1"]
    assert cli(stocked, "layers", "--model", MODEL).stdout.splitlines()[1].split()[:4] == [
        "0",
        "input",
        "Input",
        "3x32x32",
    ]


def test_the_store_comes_from_the_environment(stocked, monkeypatch):
    monkeypatch.setenv("ACTSTORE_STORE", str(stocked.store.path))
    assert actstore.open().info() == stocked.info()


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["info"], "numpy"),
        (["sql", "from effects"], "numpy"),
        (["extract", "--model", MODEL, "--stimuli", "weber", "--layers", "logits"], "onnxruntime"),
    ],
)
def test_quick_commands_import_nothing_heavy(stocked, arguments, unwanted):
    script = f"""if True:
        import sys
        from actstore.cli import main
        main(sys.argv[1:], standalone_mode=False)
        assert not {{"torch", "pandas", "dask", "zarr", "{unwanted}"}} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script, *arguments, "--store", stocked.store.path], check=True)


def test_stimuli_commands_write_sets_that_their_effects_accept(lab, tmp_path, monkeypatch):
    from actstore.analysis.registry import EFFECTS
    from actstore.analysis.table import Table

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
        assert EFFECTS[effect].statistic(Table(effect, effect, read_set(effect).rows))
        assert (tmp_path / effect / "contact-sheet.png").exists()
        assert "not empty" in cli(lab, "stimuli", *command.split()).stderr
    assert cli(lab, "stimuli", "sheet", "scenes", "sheet.png").exit_code == 0
