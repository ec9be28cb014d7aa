"""Options that several commands share."""

import functools
import runpy
from collections.abc import Callable
from typing import Any

import click

import actstore

Command = Callable[..., Any]


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def _split(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def several(*names: str, **settings: Any) -> Callable[[Command], Command]:
    """An option that may be repeated, or given a list with commas."""
    return click.option(*names, multiple=True, callback=_split, **settings)


def numbers(_: click.Context, __: click.Parameter, value: str | None) -> list[float] | None:
    try:
        return None if value is None else [float(part) for part in value.split(",")]
    except ValueError:
        raise click.BadParameter("write numbers with commas between them") from None


def _run_plugins(_: click.Context, __: click.Parameter, files: tuple[str, ...]) -> None:
    for file in files:
        runpy.run_path(file)


def with_lab(command: Command) -> Command:
    """Add --store, and pass the command the handle on it."""

    @click.option("--store", metavar="PATH", help="The store.  [default: $ACTSTORE_STORE, or ./actstore-data]")
    @functools.wraps(command)
    def opened(store: str | None, **options: Any) -> Any:
        engine = {name: options.pop(name, None) for name in ("scheduler", "workers", "memory")}
        return command(actstore.open(store, **engine), **options)

    return opened


cluster = _together(
    click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address."),
    click.option("--workers", type=click.IntRange(1), help="Run on a local cluster of this many processes."),
)
memory = click.option("--memory", metavar="SIZE", help="Analyse within this much memory, such as 2GB.")
engine = _together(cluster, memory)

model = click.option("--model", required=True, help="A model in the store.")
stimuli = click.option("--stimuli", required=True, metavar="SET", help="A set in the store, by name or path.")
extracted_layers = several("--layers", metavar="GLOB,...", help="Names, labels or globs.  [default: all extracted]")
plugins = click.option(
    "--plugin",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    callback=_run_plugins,
    expose_value=False,
    help="A Python file that defines your own metrics or effects.",
)
metrics = _together(
    several("--metric", "metrics", help="euclidean (the default), cosine, correlation, cityblock or spearman."),
    plugins,
)
device = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    help="auto takes CUDA if it works.",
)

_model_settings = _together(
    click.option("--weights-key", metavar="KEY", help="Which network to take, of several in the file."),
    click.option("--as", "alias", metavar="NAME", help="What to call the model in the store."),
    click.option("--size", metavar="N|H,W", callback=numbers, help="The input, in pixels.  [default: the model's]"),
    click.option(
        "--fit",
        type=click.Choice(["pad", "stretch", "crop", "model"]),
        help="How an image is brought to that size; model is its own evaluation transform.  [default: pad]",
    ),
    click.option("--mean", metavar="R,G,B", callback=numbers, help="Taken from 0..1 values.  [default: the model's]"),
    click.option("--std", metavar="R,G,B", callback=numbers, help="Then divides them.  [default: the model's]"),
    click.option("--channels", type=click.Choice(["rgb", "bgr"]), help="The order that the weights expect."),
    click.option("--background", metavar="COLOUR", help="What shows through transparency.  [default: #808080]"),
    click.option(
        "--pool", type=click.Choice(["mean", "cls"]), help="Keep the mean over positions, or the class token."
    ),
    click.option("--dtype", type=click.Choice(["float32", "float16"]), help="Stored precision.  [default: float32]"),
    click.option("--output", metavar="LAYER", help="Where verdicts are taken.  [default: what the model returns]"),
)


def _models(*, multiple: bool) -> Callable[[Command], Command]:
    more = " May be repeated." * multiple
    return _together(
        click.option(
            "--model",
            required=True,
            multiple=multiple,
            help=f"A torchvision, timm or Hugging Face name, a folder or an .onnx file.{more}",
        ),
        click.option(
            "--weights",
            multiple=multiple,
            metavar="FILE|random:SEED",
            help=f"Weights in place of the pretrained ones.{more}",
        ),
        click.option("--step", type=float, multiple=multiple, help=f"A checkpoint's number, such as its epoch.{more}"),
        _model_settings,
    )


model_options, several_models = _models(multiple=False), _models(multiple=True)
