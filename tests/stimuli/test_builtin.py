"""The names of sets, and the cache of those that studies draw."""

import pytest
from support import cli

from actstore import ActstoreError
from actstore.stimuli.builtin import battery, open_set
from actstore.stimuli.folders import read_set
from actstore.stimuli.set_name import SetName


def digests(found):
    return [image.digest for image in found.stimuli]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("builtin:dots", ("dots", False, None, 0, "builtin")),
        ("builtin:dots:quick:seed=2", ("dots", True, None, 2, "builtin:quick:seed=2")),
        ("builtin:twins:pairs=3", ("twins", False, 3, 0, "builtin:pairs=3")),
        ("dots:retake", ("dots", False, None, 0, "own")),
    ],
)
def test_a_name_is_parsed_into_its_parts(text, parts):
    name = SetName.parse(text)
    assert (name.kind, name.quick, name.pairs, name.seed, name.battery) == parts
    assert str(name) == text


def test_every_spelling_of_a_set_is_one_set():
    assert open_set("builtin:dots:seed=02:quick").name == "builtin:dots:quick:seed=2"
    assert open_set("builtin:dots:seed=0", "mine").source == "builtin:dots"


def test_options_reach_the_function_that_draws(lab, tmp_path):
    names = ["dots", "dots:quick", "twins", "twins:pairs=1"]
    assert [len(open_set(f"builtin:{name}").stimuli) for name in names] == [20, 12, 8, 2]
    assert cli(lab, "stimuli", "builtin", "builtin:dots:quick", tmp_path / "out", "--seed", 1).exit_code == 0
    written = digests(read_set(tmp_path / "out"))
    assert written == digests(open_set("builtin:dots:quick:seed=1")) != digests(open_set("builtin:dots:quick"))


@pytest.mark.parametrize("name", ["dots:pairs=2", "twins:quick", "dots:seed=x", "dots:"])
def test_an_option_that_a_set_lacks_is_refused(name):
    with pytest.raises(ActstoreError, match="and seed=N"):
        open_set(f"builtin:{name}")


def test_a_damaged_list_of_sets_is_written_again(tmp_path, monkeypatch):
    monkeypatch.setenv("ACTSTORE_CACHE", str(tmp_path))
    assert battery("sample", quick=True) == ["builtin:dots:quick"]
    (file,) = tmp_path.glob("studies/*/sets.json")
    file.write_bytes(b"")
    assert battery("sample", seed=3) == ["builtin:dots:seed=3"]
