from support import cli

from actstore.stimuli.builtin import open_set


def test_its_sets_are_built_in():
    for name, labels in {"impossible": {"possible", "impossible"}, "circles_squares": {"circles", "squares"}}.items():
        rows = open_set(f"builtin:{name}:pairs=2").rows
        assert (len(rows), {row["label"] for row in rows}) == (4, labels)


def test_it_has_nothing_for_run(lab):
    assert "no experiment with built-in stimuli" in cli(lab, "run", "--model", "vgg16", "--study", "heinke2021").stderr
