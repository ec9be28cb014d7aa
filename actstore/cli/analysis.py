"""Commands that compute results from stored activations."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from actstore.cli import options
from actstore.cli.printing import print_table

if TYPE_CHECKING:
    from actstore.lab import Lab


@click.command()
@click.option("--model", "models", multiple=True, help="A model in the store.  [default: all]")
@click.option("--stimuli", multiple=True, metavar="SET", help="A set in the store.  [default: all that fit]")
@options.several("--effect", "effects", help="An effect.  [default: the one after which each set is named]")
@click.option("--contrast", "contrasts", multiple=True, metavar="[COLUMN=]A,B", help="Two conditions of your own.")
@click.option("--by", metavar="COLUMN", help="Split the contrast, or else the pairs' distances, by this factor.")
@options.metrics
@options.extracted_layers
@click.option("--force", is_flag=True, help="Compute again what is up to date.")
@options.engine
@options.with_lab
def analyze(lab: Lab, **settings: Any) -> None:
    """Compute effects from stored activations, into the SQL tables.

    \b
      actstore analyze
      actstore analyze --effect mirror_confusion --metric cosine
      actstore analyze --stimuli faces --contrast aligned,misaligned
      actstore analyze --stimuli faces --contrast view=front,side --by size
    """
    lab.analyze(**settings)


@click.command()
@options.model
@options.stimuli
@options.extracted_layers
@options.metrics
@options.engine
@options.with_lab
def distances(lab: Lab, **settings: Any) -> None:
    """Compute whole dissimilarity matrices, into Zarr and the table distances.

    \b
      actstore distances --model vgg16 --stimuli photos --layers 'conv5_*' --metric correlation
    """
    lab.write_distances(**settings)


@click.command()
@options.model
@options.stimuli
@options.extracted_layers
@click.option("--data", metavar="FILE", help="RSA: a labelled matrix, a list of pairs, or a folder of them.")
@click.option("--name", help="RSA: what to call the data in the results.  [default: the file's name]")
@options.metrics
@options.several("--method", "methods", help="RSA: spearman (the default), pearson or kendall_tau_a.")
@click.option("--resamples", type=click.IntRange(0), default=1000, help="RSA: for the interval and p.  [default: 1000]")
@click.option("--other", metavar="MODEL", help="CKA: the second model.")
@options.several("--other-layers", metavar="GLOB,...", help="CKA: its layers.  [default: all extracted]")
@options.engine
@options.with_lab
def compare(lab: Lab, other: str | None, other_layers: list[str], **settings: Any) -> None:
    """Compare layers with measured dissimilarities (RSA), or with another model's layers (CKA).

    \b
      actstore compare --model vgg16 --stimuli photos --data ratings.csv --metric correlation
      actstore compare --model vgg16 --stimuli photos --other resnet50
    """
    if bool(other) == bool(settings["data"]):
        raise click.UsageError("Give either --data FILE for RSA or --other MODEL for CKA.")
    if other:
        rows = lab.cka(settings["model"], other, settings["stimuli"], settings["layers"], other_layers)
        shown = ["layer", "other_layer", "value", "debiased"]
    else:
        rows = lab.compare(**settings)
        shown = ["layer", "metric", "method", "value", "ci_low", "ci_high", "p"]
    print_table(shown, rows[shown].to_numpy().tolist())


COMMANDS = [analyze, distances, compare]
