"""The command line: each command parses its options, makes one library call, and prints."""

import io
import sys
from typing import Any

import click

from actstore.cli import analysis, extraction, finetune, report, serve, stimuli, store
from actstore.errors import ActstoreError, as_job


class Commands(click.Group):
    def main(self, *arguments: Any, **settings: Any) -> Any:
        # On Windows a pipe or file would get the system's code page, which lacks most letters.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
        # Click would there match `--layers "conv*"` against the files in the working directory.
        return super().main(*arguments, windows_expand_args=False, **settings)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with as_job():
                return super().invoke(ctx)
        except ActstoreError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="actstore")
def main() -> None:
    """Extract a network's activations once, compute any distance or index later, and ask in SQL.

    \b
      actstore extract --model vgg16 --stimuli builtin:weber
      actstore analyze
      actstore sql "select layer, value from effects order by depth"
    """


for module in (report, extraction, analysis, finetune, store, stimuli, serve):
    for command in module.COMMANDS:
        main.add_command(command)
