"""Commands that end in a report."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from actstore.cli import extraction, options
from actstore.cli.printing import print_table
from actstore.console import counted, say

if TYPE_CHECKING:
    from pandas import DataFrame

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
@options.several_models
@click.option("--study", metavar="NAME", help="Run this installed study's experiments.  [default: actstore's own]")
@click.option("--quick", is_flag=True, help="Take a few items of each built-in set.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Draw the built-in sets from this seed.  [default: 0]")
@click.option(
    "--keep",
    type=click.Choice(["all", "matrices"]),
    default="all",
    help="matrices keeps results, Gram matrices and pictures, but no new activations.  [default: all]",
)
@extraction.sets
@extraction.wanted_layers
@options.device
@options.several("--metric", "metrics", help="The first is printed.  [default: euclidean,cosine,correlation]")
@options.plugins
@options.engine
@options.with_lab
def run(lab: Lab, **settings: Any) -> None:
    """Extract, analyse and report: which properties each network shows, and which is most like the brain.

    \b
      actstore run --model vgg16 --quick
      actstore run --model vgg16 --model resnet50 --model vgg16:random:0 --keep matrices
      actstore run --model resnet18 --weights ep1.pth --weights ep9.pth --step 1 --step 9
      actstore run --model resnet50 --study my_study
      actstore run --model resnet50 --stimuli my-sets/thatcher
    """
    from actstore.report import queries, run

    verdicts, page = lab.run(**settings)
    models = list(verdicts["model"].unique())
    for model in models:
        click.echo(f"\n{model}\n" * (len(models) > 1), nl=False)
        _print_verdicts(verdicts[verdicts["model"] == model], with_sets=bool(settings["stimuli"]))
    with lab.cursor() as cursor:
        ranking = queries.likeness_table(cursor, models, (settings["metrics"] or run.METRICS)[0])
    for _, rows in ranking[ranking["battery"].isin(verdicts["battery"])].groupby(["study", "battery"]):
        if not set(rows["property_names"].iloc[0]).isdisjoint(verdicts["property"]):
            _print_ranking(rows)
    if settings["quick"]:
        say("Quick sets have too few items for conclusions. Leave out --quick for the full sets.")
    click.echo(page)


def _interval(row: dict[str, Any], form: str) -> str:
    return "" if row["ci_low"] is None else f"[{row['ci_low']:{form}}, {row['ci_high']:{form}}]"


def _measure_name(row: dict[str, Any]) -> str:
    from actstore.analysis.properties import Criterion

    return Criterion(row["effect"], row["measure"]).name


def _print_verdicts(verdicts: DataFrame, *, with_sets: bool) -> None:
    from actstore.report.depths import in_words
    from actstore.report.sections import records

    header = ["property", "verdict", "measure", "value", "95% interval", "p corrected", "brain", "by sign", "paper"]
    rows = [
        [
            *(row["property"], row["verdict"], _measure_name(row)),
            "" if row["value"] is None else f"{row['value']:+.3f}",
            _interval(row, "+.3f"),
            "" if row["p_corrected"] is None else f"{row['p_corrected']:.1g}",
            "" if row["brain"] is None else f"{row['brain']:.2f}",
            *(row["by_sign"].replace("undetermined", "?"), row["paper"] or ""),
            *[row["stimuli"]] * with_sets,
            in_words(row["depths"]),
        ]
        for row in records(verdicts)
    ]
    print_table([*header, *["stimuli"] * with_sets, "layers that show it"], rows)
    for row in records(verdicts):
        # The table already shows why a property is absent if its own measure is the cause.
        if row["reason"] and not (row["verdict"] == "no" and row["reason"].startswith(f"{_measure_name(row)} ")):
            click.echo(f"{row['property']}, {row['verdict']}: {row['reason']}.")


def _print_ranking(ranking: DataFrame) -> None:
    from actstore.report.sections import records

    properties = counted(ranking["properties"].iloc[0], "property", "properties")
    click.echo(f"\nLikeness to the brain over {properties}, from 0 to 1. It is actstore's own summary.")
    rows = [
        [it["model"], f"{it['value']:.3f}", _interval(it, ".3f"), ", ".join(it["above"])] for it in records(ranking)
    ]
    columns = 3 + (len(rows) > 1)
    print_table(["model", "likeness", "95% interval", "reliably above"][:columns], [row[:columns] for row in rows])


COMMANDS = [run, report]
