"""The entry points in the group `actstore.studies`: which are installed, and what each one's source is."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actstore.errors import ActstoreError
from actstore.identity import file_digest, fingerprint

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "actstore.studies"


@dataclass(frozen=True)
class InstalledStudy:
    """A study's entry point. Only `load` imports the study."""

    entry: EntryPoint
    package: str

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def comes_with_actstore(self) -> bool:
        return self.package == "actstore"

    def load(self) -> Any:
        try:
            return self.entry.load()
        except (Exception, SystemExit) as error:
            raise self.fault(f"loading {self.entry.value} raised {type(error).__name__}: {error}") from error

    def digest(self) -> str:
        """Of every file in the Python package that defines the study, as it was when this process first asked."""
        if (digest := study_digest(self.entry.value)) is None:
            raise self.fault(f"there is no module {self.entry.value.partition(':')[0].strip().split('.')[0]!r}")
        return digest

    def fault(self, reason: str) -> ActstoreError:
        return ActstoreError(
            f"The study {self.name}, from the package {self.package}, cannot be used: {reason.rstrip('.')}. "
            "Mend or uninstall that package."
        )


@cache
def installed_studies() -> tuple[InstalledStudy, ...]:
    """Those that come with actstore are first, and of two that declare one name the first keeps it."""
    from importlib.metadata import entry_points

    found = [InstalledStudy(entry, entry.dist.name if entry.dist else "") for entry in entry_points(group=GROUP)]
    return tuple(sorted(found, key=lambda study: (not study.comes_with_actstore, study.name, study.package)))


def study_digest(entry: str) -> str | None:
    """Of the files behind an entry point's value, or None if they are not here. Nothing is imported."""
    top, *rest = entry.partition(":")[0].strip().split(".")
    if not top.isidentifier() or (spec := find_spec(top)) is None:
        return None
    # The rest of actstore is no part of the definition of a study inside it.
    inside = rest if top == "actstore" else []
    roots = [Path(root, *inside) for root in spec.submodule_search_locations or [str(spec.origin)]]
    return fingerprint(list(map(source_digest, roots))) if any(root.exists() for root in roots) else None


def declared_version(entry: str, effect: str) -> str | None:
    """The version that an installed study gives one of its experiments. This imports the study."""
    for study in installed_studies():
        if study.entry.value == entry:
            with suppress(ActstoreError, AttributeError):
                return next((it.version for it in study.load().experiments if it.name == effect), None)
    return None


@cache
def source_digest(root: Path) -> str:
    """Of a module, or of the code and data in a package. Kept, since a process goes on running the code it imported."""
    files = {path.relative_to(root.parent): path for path in (root, *root.rglob("*")) if path.is_file()}
    return fingerprint(
        {
            name.as_posix(): file_digest(path)
            for name, path in files.items()
            if not any(part == "__pycache__" or part.startswith(".") for part in name.parts)
        }
    )
