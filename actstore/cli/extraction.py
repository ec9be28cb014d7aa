"""Commands that load a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from actstore.cli import options
from actstore.cli.printing import print_table

if TYPE_CHECKING:
    from actstore.lab import Lab

sets = click.option(
    "--stimuli",
    multiple=True,
    metavar="SET",
    help="A path, a set in the store, or builtin:EFFECT.  [default: all built in]",
)
wanted_layers = options.several(
    "--layers", metavar="GLOB,...|all", help="Names, labels or globs; see `actstore layers`."
)


@click.command()
@options.model_options
@sets
@click.option("--name", help="What to call the set in the store.  [default: its folder's name]")
@wanted_layers
@options.device
@click.option("--batch-size", type=int, help="Images a batch, up to 32.  [default: to suit the device]")
@click.option("--dry-run", is_flag=True, help="Say what it would take, and stop.")
@options.cluster
@options.with_lab
def extract(lab: Lab, **settings: Any) -> None:
    """Run a network on images and store its activations.

    Only what the store lacks is computed, so this also resumes, extends and mends an extraction.

    \b
      actstore extract --model vgg16
      actstore extract --model resnet50 --stimuli photos/ --layers 'layer4.?,fc'
    """
    lab.extract(**settings)


@click.command()
@options.model_options
@options.with_lab
def layers(lab: Lab, **settings: Any) -> None:
    """List a model's layers.

    \b
      actstore layers --model vgg16
    """
    rows = (
        (
            it.depth,
            it.name,
            it.label,
            it.kind,
            "x".join(map(str, it.shape)),
            it.units,
            "yes" * it.default,
            it.parent or "",
        )
        for it in lab.layers(**settings)
    )
    print_table(["depth", "layer", "label", "kind", "shape", "units", "default", "follows from"], rows)


COMMANDS = [extract, layers]
