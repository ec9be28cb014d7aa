"""Commands that end in a report."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from actstore.cli import extraction, options
from actstore.cli.printing import print_table
from actstore.console import say

if TYPE_CHECKING:
    from actstore.lab import Lab


@click.command()
@click.option("--out", metavar="FILE.html", help="The page.  [default: report.html in the store]")
@click.option("--figures", metavar="FOLDER", help="Where the figures go as files.  [default: beside the page]")
@click.option(
    "--format",
    type=click.Choice(["png", "svg", "pdf"]),
    default="png",
    help="File format of the figures.  [default: png]",
)
@click.option("--model", "models", multiple=True, help="A model in the store.  [default: all]")
@click.option("--metric", help="For the verdicts and effects.  [default: euclidean]")
@options.with_lab
def report(lab: Lab, **settings: Any) -> None:
    """Write the results as one HTML file, and the figures as files.

    \b
      actstore report
      actstore report --out paper/report.html --format pdf --metric cosine
    """
    click.echo(lab.report(**settings))


@click.command()
@options.model_options
@click.option("--study", metavar="NAME", help="Run this installed study's experiments.  [default: actstore's own]")
@click.option("--quick", is_flag=True, help="Take a few items of each built-in set.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Draw the built-in sets from this seed.  [default: 0]")
@extraction.sets
@extraction.wanted_layers
@options.device
@options.several("--metric", "metrics", help="The first is printed.  [default: euclidean,cosine,correlation]")
@options.plugins
@options.engine
@options.with_lab
def run(lab: Lab, **settings: Any) -> None:
    """Extract, analyse and report: which properties a network shows, and at which depth.

    \b
      actstore run --model vgg16 --quick
      actstore run --model vgg16 --weights random:0
      actstore run --model resnet50 --study my_study
      actstore run --model resnet50 --stimuli my-sets/thatcher
    """
    from actstore.report.depths import in_words
    from actstore.report.sections import records

    verdicts, page = lab.run(**settings)
    rows = [
        [
            row["property"],
            row["verdict"],
            "" if row["value"] is None else f"{row['value']:+.3f}",
            "" if row["ci_low"] is None else f"[{row['ci_low']:+.3f}, {row['ci_high']:+.3f}]",
            "" if row["brain"] is None else f"{row['brain']:.2f}",
            row["paper"] or "",
            *([row["stimuli"]] if settings["stimuli"] else []),
            in_words(row["depths"]),
        ]
        for row in records(verdicts)
    ]
    if rows:
        header = ["property", "verdict", "value", "95% interval", "brain", "paper"]
        print_table([*header, *(["stimuli"] if settings["stimuli"] else []), "layers that show it"], rows)
    if settings["quick"]:
        say("Quick sets have too few items for conclusions. Leave out --quick for the full sets.")
    click.echo(page)


COMMANDS = [run, report]
