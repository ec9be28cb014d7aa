"""One `extract`: check everything, say what it will cost, and then do what is missing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from threading import Thread

from actstore.console import counted, progress, say, size
from actstore.engine import Engine, cores, task
from actstore.errors import ActstoreError
from actstore.extract import space
from actstore.extract.pipeline import Pace, Pipeline, choose_pace, write_on_worker
from actstore.extract.plan import Plan, make_plan
from actstore.models.network import Network
from actstore.models.request import Request
from actstore.models.runners import choose_device, open_runner
from actstore.stimuli.sets import StimulusSet
from actstore.store import catalogue
from actstore.store.activations import Activations
from actstore.store.files import clear_drafts, file_name
from actstore.store.records import Model
from actstore.store.results import DATABASE, now, publish
from actstore.store.root import Store


@dataclass(frozen=True)
class Extracted:
    """The names under which the activations are stored, and how many images had to go through the network."""

    model: str
    stimuli: list[str]
    layers: list[str]
    computed: int


def describe_model(store: Store, name: str, request: Request) -> Model:
    """The store's record if it is of this very request, which spares loading the model."""
    file_name(name)
    asked = request.as_recorded(store)
    if name in store.model_names() and (known := store.model(name)).request == asked:
        return known
    return replace(Network.prepare(request).model(name), request=asked)


class Job:
    def __init__(
        self, store: Store, name: str, request: Request, engine: Engine, device: str, batch_size: int | None
    ) -> None:
        if batch_size is not None and batch_size < 1:
            raise ActstoreError("--batch-size must be at least 1.")
        self.store, self.request, self.engine, self.batch_size = store, request, engine, batch_size
        # A cluster's workers may have GPUs that this machine lacks.
        self.device = device if engine.scheduler else choose_device(device)
        self.model = describe_model(store, name, request)
        self._layers_to_run: list[str] = []
        self._local: Pipeline | None = None

    def run(self, sets: Sequence[StimulusSet], patterns: Sequence[str] | None, *, dry_run: bool) -> Extracted:
        layers = self.model.select(patterns)
        catalogue.check_model_name(self.store, self.model)
        plans = [make_plan(self.store, self.model, stimuli, layers) for stimuli in sets]
        self._check(plans)
        listed = (self.store.path / DATABASE).exists()
        due = [(s, plan) for s, plan in zip(sets, plans, strict=True) if plan.blocks or not (plan.recorded and listed)]
        computed = 0
        if not due:
            say(f"{self.model.name}: nothing to do; {counted(len(layers), 'layer')} already extracted.")
        else:
            self._announce(plans, layers, measure=dry_run)
        if due and not dry_run:
            self.store.create()
            with progress(self.model.name, sum(len(plan.images) for plan in plans)) as advance:
                for stimuli, plan in due:
                    computed += (ran := self._extract(stimuli, layers, advance))
                    advance(len(plan.images) - ran)  # those that turned up in the store meanwhile
        return Extracted(self.model.name, [stimuli.name for stimuli in sets], layers, computed)

    @cached_property
    def _network(self) -> Network:
        network = Network.prepare(self.request)
        if network.model(self.model.name).identity != self.model.identity:
            raise ActstoreError(
                f"The weights of {self.request.source} are no longer those of this store's {self.model.name}. "
                "Give the new ones a name with --as."
            )
        return network

    def _check(self, plans: Sequence[Plan]) -> None:
        for plan in plans:
            catalogue.check_set_name(self.store, plan.stimuli)
        with ThreadPoolExecutor(cores()) as pool:
            for _ in pool.map(lambda image: image.check(), [image for plan in plans for image in plan.images]):
                pass
        self._need(set().union(*(plan.computed_layers for plan in plans)))

    def _need(self, layers: set[str]) -> None:
        """Have the network give these layers too."""
        if not layers <= set(self._layers_to_run):
            self._layers_to_run, self._local = self.model.in_order(layers.union(self._layers_to_run)), None

    @property
    def _pace(self) -> Pace:
        return choose_pace(self._network, self._layers_to_run, self.device, cores(), self.batch_size)

    def _pipeline(self) -> Pipeline:
        if self._local is None:
            # The calling threads work too, so the session's own make up the remaining cores.
            helpers = cores() - self._pace.threads + 1
            device = "cpu" if self.engine.scheduler else self.device
            runner = open_runner(self._network, self._layers_to_run, device, helpers)
            self._local = Pipeline(self._network, runner, self._pace)
        return self._local

    def _announce(self, plans: Sequence[Plan], layers: Sequence[str], *, measure: bool) -> None:
        images, new = sum(len(plan.stimuli.images) for plan in plans), sum(len(plan.images) for plan in plans)
        derived = sum(layer not in plans[0].extraction.stored for layer in layers)
        settings = self.model.preprocessing
        say(f"Model:  {self.model.name}; {settings['size']} px, mean {settings['mean']}, std {settings['std']}")
        say(f"Images: {images:,} in {counted(len(plans), 'set')}; {new:,} to run")
        say(f"Layers: {len(layers)}; {len(layers) - derived} stored, {derived} derived on reading")
        needed: float = space.most_bytes(plans)
        estimate, free = f"at most {size(needed)}", space.free_bytes(self.store.path)
        if new and (measure or needed * space.MARGIN > free):
            needed = sum(space.likely_bytes(plan, self._pipeline()) for plan in plans)
            estimate = f"about {size(needed)}, {estimate}"
        say(f"Disk:   {estimate}; {size(free)} free")
        space.check_fits(needed, self.store.path)
        if new and (why := self._network.description.why_no_graph):
            say(f"This model runs on PyTorch, since it does not export to ONNX: {why}")
        if new and not self.engine.distributed:
            # Starting the network keeps only one core busy.
            Thread(target=lambda: [import_module(name) for name in ("pandas", "zarr")]).start()
            say("Runner: {runner} {version} on the {device}".format(**self._pipeline().runner.about))

    def _extract(self, stimuli: StimulusSet, layers: Sequence[str], advance: Callable[[float], None]) -> int:
        """Plan again under the lock, since another job may have done some of the work."""
        from actstore.store.metadata import describe_array, describe_group

        store, model = self.store, self.model
        with store.lock("extract", model.name, stimuli.name, waiting=f"extracting {model.name} on {stimuli.name}"):
            started = now()
            plan = make_plan(store, model, stimuli, layers)
            after, before = plan.extraction, store.extraction(model.name, stimuli.name)
            catalogue.enter(store, model, plan.stimuli)
            store.save(replace(before, rows=after.rows, pending=after.layers))
            names = {digest: file for file, digest in reversed(plan.stimuli.images.items())}
            labels = [names.get(digest or "", "") for digest in after.rows]
            describe_group(plan.arrays[0].folder.parent, labels, {"model": model.name, "stimuli": stimuli.name})
            for array in plan.arrays:
                clear_drafts(array.folder)
                describe_array(array, len(after.rows))
            about = self._write(plan, advance) if plan.blocks else {}
            with publish(store) as update:
                catalogue.list_activations(update, model, plan.stimuli, after)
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
            store.save(after)
        return len(plan.images)

    def _write(self, plan: Plan, advance: Callable[[float], None]) -> dict[str, str]:
        self._need(plan.computed_layers)
        if not self.engine.distributed:
            self._pipeline().write(plan.blocks, advance)
            return self._pipeline().runner.about
        settings = (self._network, self._layers_to_run, self.device, self._pace.batch)
        about: dict[str, str] = {}
        for position, ran in self.engine.as_finished([task(write_on_worker, *settings, b) for b in plan.blocks]):
            advance(len(plan.blocks[position].images))
            about = ran
        return about
