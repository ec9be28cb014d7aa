"""One `extract`: check everything, say what it will cost, and then do what is missing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from threading import Thread

from actstore.console import counted, progress, say, size
from actstore.engine import Engine, cores, task
from actstore.errors import ActstoreError, listing
from actstore.extract import space
from actstore.extract.pipeline import Pipeline, copy_rows, write_on_worker
from actstore.extract.plan import Plan, make_plan
from actstore.extract.recheck import recheck
from actstore.models.description import RANDOM, SKIPPED
from actstore.models.devices import choose_device
from actstore.models.network import Network
from actstore.models.request import MODULE, Request
from actstore.stimuli.sets import StimulusSet
from actstore.store import catalogue, removal
from actstore.store.activations import Activations
from actstore.store.labelled import opened
from actstore.store.layout import tables_are_behind
from actstore.store.records import Model
from actstore.store.results import now, publish
from actstore.store.root import Store, check_name


@dataclass(frozen=True)
class Extracted:
    """The names under which the activations are stored, and how many images had to go through the network."""

    model: str
    stimuli: list[str]
    layers: list[str]
    computed: int


def describe_model(store: Store, name: str, request: Request) -> Model:
    """The store's record if it is of this very request, which spares loading the model."""
    return _recorded(store, name, request) or Network.prepare(request).model(store, name)


def _recorded(store: Store, name: str, request: Request) -> Model | None:
    """The record of this request, unless there is a network at hand that it must be checked against."""
    check_name(name)
    if name not in store.model_names() or request.module is not None:
        return None
    known = store.model(name)
    if Request(**known.request) != Request(**request.as_recorded(store)):
        return None
    # Without the module, or the file of its weights, even an unchecked record is all that there is.
    gone = request.source == MODULE or any(not path.exists() for path in request.files)
    return known if known.conclusive or gone else None


class Job:
    def __init__(
        self,
        store: Store,
        name: str,
        request: Request,
        engine: Engine,
        device: str,
        batch_size: int | None,
        *,
        temporary: bool = False,
    ) -> None:
        if batch_size is not None and batch_size < 1:
            raise ActstoreError("--batch-size must be at least 1.")
        self.store, self.name, self.request, self.engine, self.batch_size = store, name, request, engine, batch_size
        # A cluster's workers may have GPUs that this machine lacks.
        self.device = device if engine.scheduler else choose_device(device)
        self.temporary = temporary
        self._layers_to_run: set[str] = set()
        self._local: Pipeline | None = None
        # Whether the name is that of another model, which has been removed.
        self._takes_name = False

    def run(self, sets: Sequence[StimulusSet], patterns: Sequence[str] | None, *, dry_run: bool) -> Extracted:
        layers, plans = self._plan(sets, patterns, dry_run=dry_run)
        self._check(plans)
        listed = not tables_are_behind(self.store)
        due = [(s, plan) for s, plan in zip(sets, plans, strict=True) if plan.blocks or not (plan.recorded and listed)]
        computed = 0
        if not due:
            say(f"{self.name}: nothing to do; {counted(len(layers), 'layer')} already extracted.")
        else:
            self._announce(plans, layers, patterns, measure=dry_run)
        if due and not dry_run:
            self.store.create()
            if self._takes_name:
                removal.free_name(self.store, self.name)
            with progress(self.name, sum(len(plan.images) for plan in plans)) as advance:
                for stimuli, plan in due:
                    computed += (ran := self._extract(stimuli, layers, advance))
                    advance(len(plan.images) - ran)  # those that turned up in the store meanwhile
        return Extracted(self.name, [stimuli.name for stimuli in sets], layers, computed)

    @cached_property
    def _network(self) -> Network:
        return Network.prepare(self.request)

    def _plan(
        self, sets: Sequence[StimulusSet], patterns: Sequence[str] | None, *, dry_run: bool
    ) -> tuple[list[str], list[Plan]]:
        """The record alone serves a job with nothing to compute. Any other meets the network first."""

        def plan_with(model: Model) -> tuple[list[str], list[Plan]]:
            self.model, layers = model, model.select(patterns)
            if self.request.output and model.output:
                layers = model.in_order([*layers, model.output])
            if not self._takes_name:
                catalogue.check_model_name(self.store, model)
            return layers, [make_plan(self.store, model, stimuli, layers, temporary=self.temporary) for stimuli in sets]

        if known := _recorded(self.store, self.name, self.request):
            layers, plans = plan_with(known)
            extractions = (self.store.extraction(self.name, stimuli.name) for stimuli in sets)
            unchecked = any(it.rows and it.signature != known.guarantee for it in extractions)
            if not (unchecked or any(plan.images for plan in plans)):
                return layers, plans
        live = self._network.model(self.store, self.name)
        if removal.is_removed(self.store, self.name) and not self._is_the_removed_one(live):
            self._takes_name = True
            return plan_with(live)
        model, confirmed = recheck(self.store, live, sets, self._pipeline)
        for stimuli in (it.stimuli for it in confirmed if not dry_run and it.stimuli not in [s.name for s in sets]):
            with self._lock(stimuli):
                if (extraction := self.store.extraction(self.name, stimuli)).rows:
                    self.store.save(replace(extraction, signature=model.guarantee))
        return plan_with(model)

    def _is_the_removed_one(self, live: Model) -> bool:
        """With no rows left to compare, only the records can tell."""
        try:
            recheck(self.store, live, [], self._pipeline)
        except ActstoreError:
            return False
        return True

    def _lock(self, stimuli: str) -> AbstractContextManager[None]:
        return self.store.lock("extract", self.name, stimuli, waiting=f"extracting {self.name} on {stimuli}")

    def _check(self, plans: Sequence[Plan]) -> None:
        for plan in plans:
            catalogue.check_set_name(self.store, plan.stimuli)
        with ThreadPoolExecutor(cores()) as pool:
            for _ in pool.map(lambda image: image.check(), [image for plan in plans for image in plan.images]):
                pass
        self._need(layer for plan in plans for layer in plan.computed_layers)

    def _need(self, layers: Iterable[str]) -> list[str]:
        """Have the network give these layers too. Returns all that it gives."""
        if new := set(layers) - self._layers_to_run:
            self._layers_to_run, self._local = self._layers_to_run | new, None
        return sorted(self._layers_to_run)

    def _pipeline(self, layers: Iterable[str] = ()) -> Pipeline:
        layers = self._need(layers)
        if self._local is None:
            # On a cluster, the GPUs are the workers'.
            device = "cpu" if self.engine.distributed else self.device
            self._local = Pipeline.open(self._network, layers, device, cores(), self.batch_size)
        return self._local

    def _announce(
        self, plans: Sequence[Plan], layers: Sequence[str], patterns: Sequence[str] | None, *, measure: bool
    ) -> None:
        images, new = sum(len(plan.stimuli.images) for plan in plans), sum(len(plan.images) for plan in plans)
        derived = sum(layer not in plans[0].extraction.stored for layer in layers)
        settings = self.model.preprocessing
        say(f"Model:  {self.name}; {settings['size']} px, mean {settings['mean']}, std {settings['std']}")
        say(f"Images: {images:,} in {counted(len(plans), 'set')}; {new:,} to run")
        say(f"Layers: {len(layers)}; {len(layers) - derived} stored, {derived} derived on reading")
        needed: float = space.most_bytes(plans)
        estimate, free = f"at most {size(needed)}", space.free_bytes(self.store.path)
        if new and (measure or needed * space.MARGIN > free):
            needed = sum(space.likely_bytes(plan, self._pipeline()) for plan in plans)
            estimate = f"about {size(needed)}, {estimate}"
        say(f"Disk:   {estimate}; {size(free)} free")
        space.check_fits(needed, self.store.path)
        for notice in _notices(self._network, self.model, patterns) if new else ():
            say(notice)
        if new and not self.engine.distributed:
            # Starting the network keeps only one core busy.
            Thread(target=lambda: [import_module(name) for name in ("pandas", "zarr")]).start()
            say("Runner: {runner} {version} on the {device}".format(**self._pipeline().runner.about))

    def _extract(self, stimuli: StimulusSet, layers: Sequence[str], advance: Callable[[float], None]) -> int:
        """Plan again under the lock, since another job may have done some of the work."""
        store, model = self.store, self.model
        with self._lock(stimuli.name):
            started = now()
            plan = make_plan(store, model, stimuli, layers, temporary=self.temporary)
            after, before = plan.extraction, store.extraction(model.name, stimuli.name)
            catalogue.enter(store, model, plan.stimuli)
            store.save(replace(after, layers=before.layers, stored=before.stored, pending=after.layers))
            names = {digest: file for file, digest in reversed(plan.stimuli.images.items())}
            labels = [names.get(digest or "", "") for digest in after.rows]
            axes = {array: model.layer(array.name).axes for array in plan.arrays}
            with opened(axes, labels, {"model": model.name, "stimuli": stimuli.name}):
                about = self._write(plan, advance) if plan.blocks else {}
            with publish(store) as update:
                update.save(after)
                if not plan.recorded or plan.blocks:
                    details = about | {"images": len(plan.images), "layers": after.layers}
                    inputs = Activations(store, model, plan.stimuli, after).fingerprint
                    update.log_run(
                        "extract",
                        started,
                        details,
                        model=model.name,
                        stimuli=stimuli.name,
                        fingerprint=inputs,
                    )
        return len(plan.images)

    def _write(self, plan: Plan, advance: Callable[[float], None]) -> dict[str, str]:
        if not plan.images:
            copy_rows(plan.blocks)
            return {}
        if not self.engine.distributed:
            pipeline = self._pipeline(plan.computed_layers)
            pipeline.write(plan.blocks, advance)
            return pipeline.runner.about
        settings = (self._network, self._need(plan.computed_layers), self.device, self.batch_size)
        about: dict[str, str] = {}
        for position, ran in self.engine.as_finished([task(write_on_worker, *settings, b) for b in plan.blocks]):
            advance(len(plan.blocks[position].images))
            about = ran
        return about


def _notices(network: Network, model: Model, patterns: Sequence[str] | None) -> Iterator[str]:
    """All that the user would otherwise not know of how this model is run, and of the layers that it lacks."""
    own = network.description
    yield from own.notices
    if own.why_no_graph:
        yield f"This model runs on PyTorch, since it does not export to ONNX: {own.why_no_graph}"
    if own.alone:
        yield "This model is given one image at a time, so that no image can affect another."
    wanted = patterns or ["default"]
    unsteady = [part for part, why in own.left_out.items() if why in (RANDOM, SKIPPED)]
    usual = [*(layer.name for layer in own.layers if layer.default), *unsteady] if "default" in wanted else []
    reasons: dict[str, list[str]] = {}
    for part in dict.fromkeys([*model.passed_over(wanted), *(name for name in usual if name in model.left_out)]):
        reasons.setdefault(model.left_out[part], []).append(part)
    yield from (f"Left out: {listing(parts)}; {why}." for why, parts in reasons.items())
