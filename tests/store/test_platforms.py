"""The rules of Windows and macOS, imposed on Linux. scripts/check_platform.py meets the real ones."""

import errno
import os
import re
import sys
import tempfile
import threading
from pathlib import Path, PureWindowsPath

import duckdb
import numpy as np
import psutil
import pytest
from support import SIZE, TINY, cli, start, tiny_net, write_contrast, write_noise

from actstore.errors import ActstoreError
from actstore.store import files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it imitates the other systems on Linux")
METRICS = "select distinct metric from effects order by metric"
DEVICES = ["con", "AUX", "nul.txt", "com1", "lpt9", "prn", "aux.0"]


@pytest.fixture
def windows(monkeypatch):
    """A file that this process has open cannot be replaced. Gives an event that is set when that has happened."""
    replace, denied = os.replace, threading.Event()

    def unless_open(source, target):
        if str(target) in [file.path for file in psutil.Process().open_files()]:
            denied.set()
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        replace(source, target)

    monkeypatch.setattr(os, "replace", unless_open)
    monkeypatch.setattr(files, "WINDOWS", True)
    monkeypatch.setattr(files, "WAIT_SECONDS", 2)
    return denied


@pytest.fixture
def analysed(lab, tmp_path):
    lab.extract(tiny_net(), write_contrast(tmp_path / "flips", 2), "input", **TINY)
    lab.analyze()
    return lab


def test_a_held_answer_blocks_no_writer_and_stays_usable(analysed, windows, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    held = analysed.sql(METRICS)
    analysed.analyze(metrics="cosine")
    assert held.fetchall() == [("euclidean",)]
    assert analysed.sql(METRICS).fetchall() == [("cosine",), ("euclidean",)]
    assert not windows.is_set()
    assert not list(scratch.iterdir())


def test_a_readers_copy_of_the_results_is_read_only(analysed, windows):
    with pytest.raises(ActstoreError, match="read-only"):
        analysed.sql("delete from effects")


@pytest.mark.parametrize("held", ["sets/photos.json", "activations/tiny/photos/input/c.0.0.0.0", "results.duckdb"])
def test_a_writer_waits_for_a_reader(lab, photos, windows, held):
    lab.extract(tiny_net(), photos, "input", **TINY)
    write_noise(photos, 1, start=5)
    reader = (lab.store.path / held).open("rb")
    threading.Thread(target=lambda: (windows.wait(60), reader.close()), daemon=True).start()
    lab.extract("tiny", photos, "input")
    assert windows.is_set()
    assert len(lab.activations("tiny", photos, "input").to_numpy()) == 6


def test_a_program_that_keeps_the_results_open_is_explained_and_nothing_is_lost(analysed, windows, monkeypatch):
    monkeypatch.setattr(files, "NOTICE_SECONDS", 0.1)
    with duckdb.connect(analysed.store.path / "results.duckdb", read_only=True):
        result = cli(analysed, "analyze", "--metric", "cosine")
    assert result.exit_code == 1
    assert result.output.count("Waiting for another program to close") == 1
    assert "Close any program that has it open" in result.output
    assert analysed.sql(METRICS).fetchall() == [("euclidean",)]
    assert not list(analysed.store.path.glob("*.partial*"))


def test_a_file_that_ends_in_ctrl_z_keeps_its_last_byte(tmp_path, windows, monkeypatch):
    """One shard in 256 does, since a shard ends in a checksum."""
    really_open = os.open

    def as_text(path, flags, *arguments):
        if flags & os.O_RDWR:
            Path(path).write_bytes(Path(path).read_bytes().removesuffix(b"\x1a"))
        return really_open(path, flags, *arguments)

    monkeypatch.setattr(os, "open", as_text)
    files.write_file(tmp_path / "shard", b"\r\n\n\x1a")
    assert (tmp_path / "shard").read_bytes() == b"\r\n\n\x1a"


def test_a_reader_waits_for_a_file_that_is_being_replaced(lab, photos, windows, monkeypatch):
    lab.extract(tiny_net(), photos, "input", **TINY)
    really_open, refused = Path.open, set()

    def refusing_once(path, *arguments, **settings):
        if path.is_relative_to(lab.store.path) and path not in refused:
            refused.add(path)
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return really_open(path, *arguments, **settings)

    monkeypatch.setattr(Path, "open", refusing_once)
    assert len(lab.activations("tiny", "photos", "input").to_numpy()) == 5
    assert {"photos.json", "c.0.0.0.0"} <= {path.name for path in refused}


def test_any_letter_can_be_printed_into_a_pipe(analysed):
    windows_pipe = os.environ | {"PYTHONIOENCODING": "cp1252"}
    with start(analysed, "sql", "select '顔' as face", env=windows_pipe, encoding="utf-8") as process:
        assert process.communicate()[0].split() == ["face", "顔"]


def test_elsewhere_a_refusal_is_final(tmp_path):
    attempts = []

    def refuse():
        attempts.append(1)
        raise PermissionError

    with pytest.raises(PermissionError):
        files.when_free(tmp_path, refuse)
    assert attempts == [1]


@pytest.mark.parametrize("name", DEVICES)
def test_a_device_name_is_escaped_reversibly(name):
    assert not PureWindowsPath(f"{files.file_name(name)}.json").is_reserved()
    assert files.name_of(files.file_name(name)) == name


@pytest.mark.parametrize("name", ["conv1", "aux1.fc", "features.con", "com10", "null"])
def test_names_that_only_resemble_devices_are_left_alone(name):
    assert files.file_name(name) == name


def extract_devices(lab, photos):
    network = tiny_net()
    network.add_module("aux", type(network)(type(network.features[1])()))
    lab.extract(network, photos, "aux.0", alias="con", name="nul.txt", size=SIZE)
    return lab.activations("con", "nul.txt", "aux.0").to_numpy()


def test_device_names_serve_for_models_sets_and_layers(lab, photos):
    assert extract_devices(lab, photos).shape == (5, 10)
    assert not [path for path in lab.store.path.rglob("*") if PureWindowsPath(path.name).is_reserved()]


def test_a_store_that_holds_device_names_unescaped_opens_whole(lab, photos, monkeypatch):
    with monkeypatch.context() as first_release:
        first_release.setattr(files, "DEVICE_NAME", re.compile("(?!)"))
        written = extract_devices(lab, photos)
    np.testing.assert_array_equal(extract_devices(lab, photos), written)
    assert not list(lab.store.path.rglob("%*"))
    for path in ("models/con.json", "sets/nul.txt.json", "activations/con/nul.txt/aux.0/zarr.json"):
        assert Path(lab.store.path, path).exists()


@pytest.mark.parametrize(("failure", "plain_syncs"), [(None, 0), (errno.ENOTSUP, 2)], ids=["drive", "network share"])
def test_on_macos_a_file_is_flushed_from_the_drives_cache_before_it_is_renamed(
    tmp_path, monkeypatch, failure, plain_syncs
):
    path, flushed, synced = tmp_path / "record.json", [], []

    def control(descriptor, command):
        flushed.append((command, os.fstat(descriptor).st_ino, path.exists()))
        if failure:
            raise OSError(failure, os.strerror(failure))

    with monkeypatch.context() as macos:
        macos.setattr(sys, "platform", "darwin")
        macos.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
        macos.setattr("fcntl.fcntl", control)
        macos.setattr(os, "fsync", synced.append)
        files.write_file(path, b"{}")
    assert flushed == [(51, path.stat().st_ino, False), (51, tmp_path.stat().st_ino, True)]
    assert len(synced) == plain_syncs
