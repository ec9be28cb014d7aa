"""One HTML file that needs nothing else, and its figures as files."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import jinja2

from actstore.analysis.registry import published_trainings
from actstore.errors import ActstoreError, unknown
from actstore.report import queries
from actstore.report.depths import in_words
from actstore.report.examples import Pictures
from actstore.report.gallery import Gallery, inline
from actstore.report.sections import Sections
from actstore.report.style import MEDIA_TYPES
from actstore.store.outputs import default_report, write_file
from actstore.store.results import now, snapshot
from actstore.store.root import Store

SECTIONS = {
    "verdicts": "Verdicts",
    "ranking": "Which model is most like us?",
    "checkpoints": "Checkpoints",
    "robustness": "Does the metric matter?",
    "effects": "Effects through depth",
    "matrices": "Dissimilarity matrices",
    "rsa": "RSA by layer",
    "cka": "CKA between models",
    "studies": "Fine-tuning",
}


def write_report(
    store: Store,
    pictures: Pictures,
    out: str | Path | None,
    figures: str | Path | None,
    form: str,
    models: Sequence[str],
    metric: str | None,
) -> Path:
    """Returns the page's path. Nothing is written until all of it has been drawn."""
    page, folder = _destinations(store, out, figures)
    if form not in MEDIA_TYPES:
        raise unknown("figure format", form, MEDIA_TYPES)
    gallery, chosen = Gallery(form), list(models) or None
    results = snapshot(store)
    with results.connection as connection:
        if results.notice:
            store.notice(results.notice)
        studies = queries.studies(connection)
        known = list(dict.fromkeys([*store.model_names(), *studies["model"], *studies["architecture"]]))
        if strange := [model for model in models if model not in known]:
            raise unknown("model in this store", strange[0], known)
        metrics = queries.metric_names(connection, chosen)
        if metric and metric not in metrics:
            raise unknown("metric among these effects", metric, metrics, "`actstore analyze --metric` adds one.")
        sections = Sections(store, connection, chosen, metric or next(iter(metrics), None), pictures, gallery)
        content = {name: list(getattr(sections, name)()) for name in SECTIONS}
        if not any(content.values()):
            raise ActstoreError(
                "There are no results to report. "
                + (results.notice or "Run `actstore analyze`, `compare` or `finetune` first.")
            )
        html = _template().render(
            content,
            titles=SECTIONS,
            present=[name for name in SECTIONS if content[name] or (name == "robustness" and content["verdicts"])],
            metric=sections.metric,
            provenance=sections.provenance(),
            training_notes=[it.note for it in published_trainings()],
            left_out=results.notice,
            store=store.path.name,
            version=version("actstore"),
            written=now(),
        )
    for name, figure in gallery.files.items():
        write_file(folder / name, figure)
    write_file(page, html.encode())
    return page


def _destinations(store: Store, out: str | Path | None, figures: str | Path | None) -> tuple[Path, Path]:
    page = Path(out or default_report(store)).expanduser().absolute()
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise ActstoreError(f"--out takes the name of an .html file, not {out}.")
    folder = Path(figures or page.with_name(f"{page.stem}-figures")).expanduser().absolute()
    if files := [path for path in (folder, *folder.parents, *page.parents) if path.is_file()]:
        raise ActstoreError(f"{files[0]} is a file, where a folder is needed. Choose another --out or --figures.")
    return page, folder


def number(value: float | None, digits: int = 3) -> str:
    """With a true minus sign. A value that would round to 0 keeps a digit, since its sign decides a verdict."""
    if value is None:
        return "n/a"
    text = f"{value:.0e}" if value and not round(value, digits) else f"{value:.{digits}f}"
    return text.replace("-", "\N{MINUS SIGN}")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "inline": inline, "in_words": in_words}
    return environment.get_template("page.html")
