"""The docs and the program must not drift apart."""

import re
import shlex

import click
import pytest
from support import ROOT, TINY, cli, tiny_net, write_contrast

from actstore.analysis.registry import OWN_EFFECTS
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


def examples(text):
    """What follows `actstore` on each line of a code block, and in each span of code."""
    fenced = "".join(re.findall(r"^```[^\n]*\n(.*?)^```", text, re.M | re.S)).replace("\\\n", " ")
    return re.findall(r"^ *actstore +(.+)$", fenced, re.M) + re.findall(r"`actstore +([^`]+)`", text)


def unknown_words(example):
    words, command = shlex.split(example, comments=True, posix=False), main
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        if words[0] not in command.commands:
            return {words[0]}
        command = command.commands[words.pop(0)]
    known = {name for parameter in command.params for name in parameter.opts + parameter.secondary_opts}
    return {word for word in words if word.startswith("--")} - known - {"--help"}


def test_every_example_names_real_commands_and_options():
    found = [example for text in TEXT.values() for example in examples(text)]
    found += [line for command in (main, *commands()) for line in re.findall(r"^ +actstore (.+)$", command.help, re.M)]
    assert len(found) > 100
    assert {example: words for example in found if (words := unknown_words(example))} == {}


@pytest.mark.parametrize(
    ("text", "unknown"),
    [
        ("```sh\nactstore analyse\n```", "analyse"),
        ("```\nactstore stimuli mirrors photos/ out/\n```", "mirrors"),
        ("```sh\nactstore run --quick \\\n  --modle vgg16\n```", "--modle"),
        ("Run `actstore extrakt photos` first.", "extrakt"),
    ],
)
def test_an_unknown_command_or_option_is_noticed(text, unknown):
    assert [unknown_words(example) for example in examples(text)] == [{unknown}]


def test_every_command_has_an_example_and_is_in_the_docs():
    assert all("actstore " in command.help for command in commands())
    assert all(any(f"actstore {name}" in text for text in TEXT.values()) for name in main.commands)


def test_every_page_is_in_the_readme_and_every_link_leads_somewhere():
    assert all(f"docs/{page.name}" in TEXT["README.md"] for page in PAGES[1:])
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", TEXT[page.name]):
            assert (page.parent / target).exists(), (page.name, target)


@pytest.fixture
def mirrors(lab, tmp_path):
    lab.extract(tiny_net(), write_contrast(tmp_path / "flips", 3), **TINY)
    return lab


def test_the_example_plugin_runs(mirrors, tmp_path):
    (plugin,) = blocks("effects.md", "python")
    (tmp_path / "mine.py").write_text(plugin)
    result = cli(
        mirrors, "analyze", "--plugin", tmp_path / "mine.py", "--metric", "chebyshev", "--effect", "separation"
    )
    del OWN_EFFECTS["separation"], METRICS["chebyshev"]
    assert result.exit_code == 0
    assert mirrors.sql("select distinct n from effects where value is not null").fetchall() == [(9,)]
