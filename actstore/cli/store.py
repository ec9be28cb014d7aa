"""Commands that read or tend a store."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from actstore.cli import options
from actstore.cli.printing import print_table
from actstore.console import counted, say, size

if TYPE_CHECKING:
    from actstore.lab import Lab

MOST_ROWS_SHOWN = 10_000


@click.command()
@click.argument("query")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json", "parquet"]), default="table")
@options.with_lab
def sql(lab: Lab, query: str, form: str) -> None:
    """Query the results. "show tables" lists them.

    \b
      actstore sql "select layer, value from effects where effect = 'weber' order by depth"
      actstore sql "from verdicts" --format csv > verdicts.csv
    """
    from actstore.store.formats import FORMATS, columns_of

    with lab.cursor() as cursor:
        if form == "table":
            answer = cursor.execute(query)
            print_table(columns_of(answer), answer.fetchmany(MOST_ROWS_SHOWN))
            if answer.fetchone():
                say(f"These are the first {MOST_ROWS_SHOWN:,} rows. Another --format gives them all.")
        else:
            sys.stdout.buffer.writelines(FORMATS[form](cursor, query))


@click.command()
@options.with_lab
def info(lab: Lab) -> None:
    """List what the store holds.

    \b
      actstore info --store lab.actstore
    """
    holdings = lab.info()
    rows = ([*held[:5], size(held.bytes), held.state] for held in holdings)
    print_table(["model", "stimuli", "images", "layers", "stored", "size", "state"], rows)
    say(f"{size(sum(held.bytes for held in holdings))} of activations in {lab.store.path}")


@click.command()
@options.cluster
@options.with_lab
def verify(lab: Lab) -> None:
    """Read every record, table and chunk, and name those that are damaged.

    \b
      actstore verify
    """
    damage = lab.verify()
    for found in damage:
        click.echo(f"{found.path} {found.fault}")
    if damage:
        remedies = "\n  ".join(dict.fromkeys(found.remedy for found in damage))
        raise click.ClickException(f"{counted(len(damage), 'damaged file')}. To mend them:\n  {remedies}")
    say("Every record, table and chunk is intact.")


@click.command()
@options.with_lab
def repair(lab: Lab) -> None:
    """Restore damaged records and results from their backups, or else from the files that are left.

    \b
      actstore repair
    """
    for line in lab.repair():
        click.echo(line)
    say("The records and the results are in order. `actstore verify` checks the activations too.")


@click.command()
@click.option("--model", help="Only this model's activations.")
@click.option("--stimuli", metavar="SET", help="Only this set's activations.")
@options.with_lab
def remove(lab: Lab, **chosen: Any) -> None:
    """Delete a model's or a set's activations. Its results are kept.

    \b
      actstore remove --model vgg16 --stimuli photos
    """
    say(f"Freed {size(lab.remove(**chosen))}.")


@click.command()
@click.argument("out")
@options.model
@options.stimuli
@options.extracted_layers
@click.option("--metric", help="Write the dissimilarity matrices under this metric, not the activations.")
@options.plugins
@options.engine
@options.with_lab
def export(lab: Lab, **settings: Any) -> None:
    """Write activations or matrices to OUT: .npy, .mat, .zarr, or .pkl for rsatoolbox.

    \b
      actstore export fc7.npy --model vgg16 --stimuli photos --layers fc7
      actstore export rdms.pkl --model vgg16 --stimuli photos --metric correlation
    """
    lab.export(**settings)


COMMANDS = [sql, info, verify, repair, remove, export]
