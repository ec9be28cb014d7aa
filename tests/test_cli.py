import csv
import io
import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from support import cli, contents, write_contrast, write_noise, write_table

import actstore

MODEL = "tiny.onnx"


@pytest.fixture
def stocked(lab, tiny_onnx, tmp_path, monkeypatch):
    """A store with one good set, among folders that each have something wrong."""
    monkeypatch.chdir(tmp_path)
    write_contrast(tmp_path / "flips", 2)
    table = write_contrast(tmp_path / "dots", 2, ["far", "near"]) / "stimuli.csv"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    write_table(write_noise(tmp_path / "sizes", 2) / "stimuli.csv", [{"file": "000.png", "size": 1}])
    image = write_noise(tmp_path / "broken", 3, start=20) / "021.png"
    image.write_bytes(image.read_bytes()[:-300])
    (tmp_path / "empty").mkdir()
    lab.extract(tiny_onnx, ["flips", "dots", "sizes"], "logits")
    return lab


MISTAKES = {
    "extract --model vgg61 --stimuli sizes": "Did you mean vgg",
    "extract --model missing.onnx --stimuli sizes": "no ONNX file",
    "extract --model vgg16 --weights missing.pth --stimuli sizes": "no weights file",
    "extract --model vgg16 --weights random:x --stimuli sizes": "needs a seed",
    f"extract --model {MODEL} --stimuli sizes --layers logist": "logits",
    f"extract --model {MODEL} --stimuli nowhere": "no folder or file",
    f"extract --model {MODEL} --stimuli empty": "empty",
    f"extract --model {MODEL} --stimuli broken": "021.png",
    f"extract --model {MODEL} --stimuli builtin:dotts": "dots",
    f"extract --model {MODEL} --stimuli sizes --std 0,1,1": "--std above 0",
    f"extract --model {MODEL} --stimuli sizes --background plaid": "not a colour",
    "analyze --stimuli dots": "item item1, near, needs a pair",
    "analyze --stimuli sizes": "no column item",
    "analyze": "needs a pair",
    "analyze --model vgg16": "No model in this store named 'vgg16'",
    "analyze --effect flip": "flips",
    "analyze --stimuli flips --metric cosin": "cosine",
    "analyze --stimuli flips --layers input": "has not been extracted",
    "analyze --stimuli flips --contrast up,down": "no row has the condition up, down",
    "analyze --stimuli flips --memory 1MB": "at least",
    f"export out.txt --model {MODEL} --stimuli sizes": ".npy",
    f"extract --model {MODEL} --stimuli builtin:dots:pairs=2": "dots takes quick and seed=N",
    f"extract --model {MODEL} --stimuli twins": "write builtin:twins",
    f"run --model {MODEL} --study simple": "No study named 'simple'",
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
    assert cli(stocked, "info").stdout.splitlines()[2].split()[:5] == [MODEL, "flips", "6", "1", "1"]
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
        (["--help"], "numpy"),
        (["info"], "numpy"),
        (["sql", "from effects"], "numpy"),
        (["extract", "--model", MODEL, "--stimuli", "sizes", "--layers", "logits"], "onnxruntime"),
        (["extract", "--model", MODEL, "--stimuli", "builtin:dots", "--layers", "logits"], "onnxruntime"),
    ],
)
def test_quick_commands_import_nothing_heavy(stocked, arguments, unwanted):
    stocked.extract(MODEL, "builtin:dots", "logits")
    script = f"""if True:
        import sys
        from actstore.cli import main
        main(sys.argv[1:], standalone_mode=False)
        assert not {{"torch", "pandas", "dask", "zarr", "scipy", "{unwanted}"}} & sys.modules.keys()
        assert not {{"actstore.studies", "actstore.analysis", "sample_study"}} & sys.modules.keys()
    """
    environment = os.environ | {"ACTSTORE_STORE": str(stocked.store.path)}
    subprocess.run([sys.executable, "-c", script, *arguments], env=environment, check=True)
