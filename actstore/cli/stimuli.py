"""Commands that make stimulus sets. Each writes the images, a stimuli.csv and a contact sheet into OUT."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from actstore.cli import options
from actstore.console import counted, say

if TYPE_CHECKING:
    from actstore.lab import Lab
    from actstore.stimuli.design import Design

PATH = click.Path(path_type=Path)
MOST_ON_A_SHEET = 2500
out = click.argument("out", type=PATH)
seed = click.option("--seed", type=click.IntRange(0), default=0, show_default=True)


def _save(design: Design, folder: Path) -> None:
    from actstore.stimuli.building import save_set

    save_set(design, folder)
    say(f"Wrote {counted(len(design.images), 'image')}, stimuli.csv and contact-sheet.png to {folder}.")


@click.group()
def stimuli() -> None:
    """Write a built-in set to a folder, or build a set from your own photographs.

    \b
      actstore stimuli builtin thatcher faces/
      actstore stimuli mirror photos/ mirror_confusion/
    """


@stimuli.command()
@click.argument("effect")
@out
@seed
@click.option("--quick", is_flag=True, help="Few items.")
@click.option("--pairs", type=int, help="How many pairs, for a set that is drawn in pairs.")
@options.with_lab
def builtin(_: Lab, effect: str, out: Path, seed: int, quick: bool, pairs: int | None) -> None:
    """Write a built-in set.

    \b
      actstore stimuli builtin weber bars/ --seed 1
    """
    from actstore.stimuli.builtin import draw
    from actstore.stimuli.set_name import SetName

    name = SetName.parse(effect)
    given = SetName.builtin(name.kind, quick=quick, pairs=pairs, seed=seed).options
    _save(draw(SetName(name.kind, name.options + given, is_builtin=True)), out)


@stimuli.command()
@click.argument("faces", type=PATH)
@out
@click.option("--boxes", type=PATH, required=True, help="A table: file (optional), part, left, top, right, bottom.")
@options.with_lab
def thatcher(_: Lab, faces: Path, out: Path, boxes: Path) -> None:
    """Flip the eyes and mouth of each face.

    \b
      actstore stimuli thatcher faces/ thatcher/ --boxes boxes.csv
    """
    from actstore.stimuli.building import Photographs, table_naming
    from actstore.stimuli.photographs import thatcherized

    pictures = Photographs(faces)
    _save(
        thatcherized(pictures, table_naming(boxes, ["part", "left", "top", "right", "bottom"], file=pictures)),
        out,
    )


@stimuli.command()
@click.argument("objects", type=PATH)
@out
@options.with_lab
def mirror(_: Lab, objects: Path, out: Path) -> None:
    """Mirror each picture left to right and top to bottom.

    \b
      actstore stimuli mirror photos/ mirror_confusion/
    """
    from actstore.stimuli.building import Photographs
    from actstore.stimuli.photographs import mirrored

    _save(mirrored(Photographs(objects)), out)


@stimuli.command()
@click.argument("objects", type=PATH)
@out
@seed
@options.with_lab
def multiple(_: Lab, objects: Path, out: Path, seed: int) -> None:
    """Show objects alone, in pairs and in triplets.

    \b
      actstore stimuli multiple objects/ multiple_objects/
    """
    from numpy.random import default_rng

    from actstore.stimuli.building import Photographs
    from actstore.stimuli.photographs import multiple_objects

    _save(multiple_objects(Photographs(objects), default_rng(seed)), out)


@stimuli.command()
@click.argument("shapes", type=PATH)
@click.argument("textures", type=PATH)
@out
@options.with_lab
def textures(_: Lab, shapes: Path, textures: Path, out: Path) -> None:
    """Set shapes beside textures of the same extent.

    \b
      actstore stimuli textures shapes/ textures/ sparseness_texture/
    """
    from actstore.stimuli.building import Photographs
    from actstore.stimuli.photographs import shapes_against_textures

    _save(shapes_against_textures(Photographs(shapes), Photographs(textures)), out)


@stimuli.command()
@click.argument("objects", type=PATH)
@click.argument("scenes", type=PATH)
@out
@click.option("--table", type=PATH, required=True, help="A table: file, label, congruent, incongruent.")
@options.with_lab
def scenes(_: Lab, objects: Path, scenes: Path, out: Path, table: Path) -> None:
    """Paste objects on congruent and incongruent scenes.

    \b
      actstore stimuli scenes objects/ scenes/ scene_incongruence/ --table pairings.csv
    """
    from actstore.stimuli.building import Photographs, table_naming
    from actstore.stimuli.photographs import objects_in_scenes

    figures, grounds = Photographs(objects), Photographs(scenes)
    columns = {"file": figures, "congruent": grounds, "incongruent": grounds}
    _save(objects_in_scenes(figures, grounds, table_naming(table, [*columns, "label"], **columns)), out)


@stimuli.command()
@click.argument("source", metavar="SET")
@out
@click.option("--model", help="Show the set as this model in the store saw it.")
@options.with_lab
def sheet(lab: Lab, source: str, out: Path, model: str | None) -> None:
    """Draw a contact sheet of a set's first 2,500 images, as the PNG file OUT.

    \b
      actstore stimuli sheet photos sheet.png --model vgg16
    """
    from itertools import islice

    from actstore.set_lookup import open_sets
    from actstore.stimuli.contact_sheet import contact_sheet

    if out.exists() or out.suffix.lower() != ".png":
        raise click.BadParameter(f"{out} must be a new file that ends in .png.", param_hint="OUT")
    if model:
        pictures = lab.pictures(model, source)
    else:
        pictures = ((image.name, image.load()) for image in open_sets(lab.store, source, None)[0].stimuli)
    contact_sheet(islice(pictures, MOST_ON_A_SHEET)).save(out)


COMMANDS = [stimuli]
