"""The docs and the program must not drift apart."""

import re
import shlex

import click
import pytest
from support import ROOT, TINY, cli, tiny_net, write_contrast

from actstore.analysis.battery import BATTERY
from actstore.analysis.registry import EFFECTS
from actstore.cli import main
from actstore.query.metrics import METRICS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXT = {page.name: page.read_text(encoding="utf-8") for page in PAGES}


def blocks(page, language):
    return re.findall(rf"^```{language}\b[^\n]*\n(.*?)^```", TEXT[page], re.M | re.S)


def commands(group=main):
    for command in group.commands.values():
        yield command
        yield from commands(command) if isinstance(command, click.Group) else ()


def test_every_example_names_real_commands_and_options():
    texts = [*TEXT.values(), *(command.help for command in commands())]
    examples = [line for text in texts for line in re.findall(r"^ *actstore ([a-z]+ .*[^.:,])$", text, re.M)]
    assert len(examples) > 50
    for example in examples:
        words, command = shlex.split(example.removesuffix("\\"), comments=True, posix=False), main
        while isinstance(command, click.Group) and words[0] in command.commands:
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in parameter.opts + parameter.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= known, example


def test_every_command_has_an_example_and_is_in_the_docs():
    assert all("actstore " in command.help for command in commands())
    assert all(any(f"actstore {name}" in text for text in TEXT.values()) for name in main.commands)


def test_every_page_is_in_the_readme_and_every_link_leads_somewhere():
    assert all(f"docs/{page.name}" in TEXT["README.md"] for page in PAGES[1:])
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", TEXT[page.name]):
            assert (page.parent / target).exists(), (page.name, target)


def test_every_effect_is_defined():
    assert all(f"`{effect.name}`" in TEXT["effects.md"] for effect in BATTERY)


@pytest.fixture
def mirrors(lab, tmp_path):
    lab.extract(tiny_net(), write_contrast(tmp_path / "mirror_confusion", 3), **TINY)
    return lab


def test_the_cookbook_runs(mirrors):
    mirrors.analyze(metrics=["euclidean", "cosine"])
    mirrors.write_distances("tiny", "mirror_confusion", "input")
    answered = [bool(mirrors.sql(query).fetchall()) for query in blocks("sql.md", "sql")]
    assert sum(answered) >= len(answered) - 2  # noise need not show an effect, under any metric


def test_the_example_plugin_runs(mirrors, tmp_path):
    (plugin,) = blocks("effects.md", "python")
    (tmp_path / "mine.py").write_text(plugin)
    result = cli(
        mirrors, "analyze", "--plugin", tmp_path / "mine.py", "--metric", "chebyshev", "--effect", "separation"
    )
    del EFFECTS["separation"], METRICS["chebyshev"]
    assert result.exit_code == 0
    assert mirrors.sql("select distinct n from effects where value is not null").fetchall() == [(9,)]
