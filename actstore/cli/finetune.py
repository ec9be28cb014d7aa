"""Commands for fine-tuning and Grad-CAM."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from actstore.cli import options
from actstore.cli.printing import print_table

if TYPE_CHECKING:
    from actstore.lab import Lab


@click.command()
@click.option("--model", required=True, help="alexnet, vgg11, vgg16, resnet18, resnet50 or googlenet.")
@click.option("--stimuli", required=True, metavar="SET", help="A set with a label column, or a sub-folder a class.")
@click.option("--name", help="What to call the set in the store.  [default: its folder's name]")
@click.option("--untrained", is_flag=True, help="Train the whole network from scratch, not its head alone.")
@click.option("--weights", metavar="FILE|random:SEED", help="Weights in place of the pretrained ones.")
@click.option("--seeds", default=20, help="How many seeds the study should have.  [default: 20]")
@click.option("--epochs", type=int, help="Epochs a seed.  [default: 100]")
@click.option("--views", type=int, help="Stored views of each image, for a frozen network.  [default: 32]")
@click.option("--splits", type=int, help="Drawn splits that the seeds share, if the set has none.  [default: 5]")
@click.option("--size", type=int, help="The side of the input, in pixels.  [default: 224]")
@click.option("--invert", is_flag=True, help="Turn black lines on white into white on black.")
@click.option("--normalise", is_flag=True, help="Zoom each drawing to touch the inscribed circle.")
@click.option(
    "--human",
    metavar="MEAN,SD,N",
    callback=options.numbers,
    help="People's per cent correct.  [default: a paper's, if the images are its own]",
)
@options.device
@options.with_lab
def finetune(lab: Lab, untrained: bool, **settings: Any) -> None:
    """Train a network to tell a set's classes apart.

    Only the seeds that the store lacks are trained, so this also resumes and extends a study.

    \b
      actstore finetune --model resnet18 --stimuli builtin:impossible
      actstore finetune --model alexnet --stimuli drawings/ --invert --untrained --seeds 5
    """
    summary = lab.finetune(pretrained=not untrained, **settings)
    print_table(["measure", "value"], [item for item in summary.items() if item[1] is not None])


@click.command()
@click.option("--model", required=True, help="A study's model, as in the table finetune_summary.")
@options.stimuli
@click.option("--untrained", is_flag=True, help="The study that trained from scratch.")
@options.several(
    "--layers", metavar="GLOB,...", help="Names, labels or globs.  [default: the last convolutional stage]"
)
@click.option("--out", metavar="FOLDER", help="Save each image with its map laid over it, in a new folder.")
@options.device
@options.with_lab
def gradcam(lab: Lab, untrained: bool, **settings: Any) -> None:
    """Find where a study's networks look, at any layer, and print each region's share.

    \b
      actstore gradcam --model resnet18 --stimuli builtin:impossible --layers layer2,layer3 --out maps/
    """
    shares = lab.gradcam(pretrained=not untrained, **settings)
    print_table(list(shares.columns), shares.to_numpy().tolist())


COMMANDS = [finetune, gradcam]
