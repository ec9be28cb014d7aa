"""One `finetune`: check everything, then train the seeds that the store lacks, publishing each as it finishes."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from actstore.analysis.registry import published_trainings
from actstore.console import counted, say, size
from actstore.errors import ActstoreError
from actstore.extract import space
from actstore.models.request import Request
from actstore.store import catalogue
from actstore.store.results import now, publish
from actstore.store.sources import record_of
from actstore.store.staleness import Result, of_set
from actstore.training import tables
from actstore.training.confound import find_confounds, warning
from actstore.training.design import Design
from actstore.training.settings import ARCHITECTURES, check_limit
from actstore.training.statistics import Humans
from actstore.training.task import FACTORS

if TYPE_CHECKING:
    from torch import nn

    from actstore.training.networks import Feeder
    from actstore.training.regimes import Cohort, Regime


class Job:
    """With no number of `seeds`, it trains none, and only enters those that are finished."""

    def __init__(self, design: Design, seeds: int | None, humans: Humans | None, device: str) -> None:
        if seeds is not None:
            check_limit("seeds", seeds)
        self.design, self.study, self.seeds, self.humans, self.device = design, design.study, seeds, humans, device

    def run(self) -> dict[str, Any]:
        """Returns the study's row of `finetune_summary`."""
        store, stimuli = self.study.store, record_of(self.design.task.stimuli)
        due = self._due()
        catalogue.check_set_name(store, stimuli)
        regime = self._prepare(due) if due else None
        store.create()
        with self.study.lock():
            due = self._due()  # another job may have done some meanwhile
            catalogue.enter(store, None, stimuli)
            self.study.files.clear_drafts()
            self.design.keep_pictures()
            for seed in self.study.unlisted_seeds():
                self._restore(seed)
            if regime and due:
                self._train(regime, due)
            else:
                say(f"{self.study}: nothing to train; {counted(len(self.study.seeds()), 'seed')} already finished.")
                humans = self._humans()
                with publish(store) as update:
                    tables.summarise(update, self.study, humans)
        say(f"Each seed's network is a model: actstore extract --model {shlex.quote(self.study.network_name(0))}")
        return self.study.rows("finetune_summary")[0]

    def _due(self) -> list[int]:
        self.design.check_unchanged()
        return sorted(set(range(self.seeds or 0)) - set(self.study.seeds()))

    def _humans(self) -> Humans | None:
        """Those given now, or else earlier, or else a paper's if the images are its own."""
        rows = self.study.rows("finetune_summary", "human_accuracy, human_sd, human_n")
        earlier = [Humans(*row.values()) for row in rows if row["human_n"]]
        earlier += [Humans(*it) for seed in self.study.seeds() if (it := self.study.files.history(seed).get("humans"))]
        papers = self._published_humans()  # which store format 1 recorded for any set with the paper's classes
        default = papers if self.design.reference else None
        return self.humans or next((humans for humans in earlier if humans != papers), default)

    def _published_humans(self) -> Humans | None:
        published = self.design.published
        return Humans(*published.people) if published and published.people else None

    def _prepare(self, due: Sequence[int]) -> Regime:
        """Load the weights, and say all that the user should know before training."""
        from actstore.training.networks import Feeder, torch_device
        from actstore.training.regimes import Pretrained, Untrained

        design, task, settings = self.design, self.design.task, self.design.settings
        feed = Feeder(settings.preprocessing, torch_device(self.device))
        kind = Pretrained if self.study.pretrained else Untrained
        regime = kind(self.study.store, design.request, task, settings, feed)
        needed, free = len(due) * regime.bytes_a_seed(), space.free_bytes(self.study.store.path)
        if needed * space.MARGIN > free:
            raise ActstoreError(
                f"The weights of {counted(len(due), 'seed')} need {size(needed)}, and the disk has {size(free)} free. "
                "Give fewer --seeds, or a --store on a larger disk."
            )
        splits = "the set's own split" if task.examples[0].split else counted(len(design.splits), "drawn split")
        say(f"Study:  {self.study}; {len(task.examples):,} images of {len(task.classes)} classes; {splits}")
        say(f"Seeds:  {self.seeds}; {len(due)} to train for {counted(settings.epochs, 'epoch')} on the {feed.device}")
        if np.median([example.picture.paper for example in task.examples]) > 192:
            advice = "Leave out --invert for those." if settings.invert else "--invert gives those."
            say(f"The network sees a white ground, and is meant to see white lines on black. {advice}")
        if notice := warning(find_confounds(task), normalised=settings.normalise):
            say(notice)
        return regime

    def _train(self, regime: Regime, due: Sequence[int]) -> None:
        from actstore.models.pytorch.precision import full_precision

        by_split = defaultdict(list)
        for seed in due:
            by_split[seed % len(self.design.splits)].append(seed)
        with full_precision():
            for number, seeds in by_split.items():
                started = now()
                for cohort in regime.cohorts(self.design.splits[number], seeds):
                    self._finish(regime, cohort, started)
                    started = now()

    def _finish(self, regime: Regime, cohort: Cohort, started: datetime) -> None:
        from actstore.training.checkpoints import save_seed

        about = {"fingerprint": self.design.fingerprint, "humans": self._humans(), "design": self.design.row}
        for seed, head, curves in zip(cohort.seeds, cohort.heads, cohort.curves, strict=True):
            tensors = {**cohort.own, **head.state_dict(prefix=f"{regime.architecture.head}.")}
            save_seed(self.study, seed, about | {"curves": curves.tolist()}, tensors, cohort.frozen)
            self._name(seed)
        self._enter(cohort.seeds, cohort.trunk, cohort.heads, regime.feed, started)

    def _name(self, seed: int) -> None:
        from actstore.training.checkpoints import name_network

        name_network(self.study, seed, Request(self.design.request.source, size=self.design.settings.size))

    def _restore(self, seed: int) -> None:
        """A finished seed's rows follow from its files, so it is never trained again."""
        from actstore.models.pytorch.precision import full_precision
        from actstore.training.checkpoints import load_network
        from actstore.training.networks import Feeder, behead, torch_device

        say(f"{self.study}: restoring seed {seed} from its weights.")
        self._name(seed)
        started, feed = now(), Feeder(self.design.settings.preprocessing, torch_device(self.device))
        trunk = feed.place(load_network(self.study, seed))
        head = behead(trunk, ARCHITECTURES[self.design.request.source].head)
        with full_precision():
            self._enter([seed], trunk, [head], feed, started)

    def _enter(
        self, seeds: Sequence[int], trunk: nn.Module, heads: Sequence[nn.Module], feed: Feeder, started: datetime
    ) -> None:
        """Files first and rows last, so that a seed that is in the tables is whole."""
        from actstore.training.gradcam import examine

        design, study, task = self.design, self.study, self.design.task
        split, pictures = design.split_of(seeds[0]), [example.picture for example in task.examples]
        examined = examine(trunk, heads, design.stage, pictures, task.targets, feed)
        rows: dict[str, list[tables.Result]] = defaultdict(list)
        for seed, answers, maps in zip(seeds, *examined, strict=True):
            design.keep_maps(seed, design.stage, maps := maps[split.validation])
            rows["finetune_epochs"] += tables.epoch_rows(seed, study.files.history(seed).get("curves", []))
            rows["finetune_predictions"] += tables.prediction_rows(seed, task, split, answers)
            rows["gradcam_regions"] += tables.region_rows(seed, design.stage, design.validation_of(seed), maps)

        humans, result = self._humans(), Result("finetune", study.key, of_set(record_of(task.stimuli), FACTORS))
        with publish(study.store) as update:
            update.put([result], seed=list(seeds))
            for table, new in rows.items():
                if new:
                    stage = {"layer": design.stage} if table == "gradcam_regions" else {}
                    tables.put(update, study, table, new, seed=list(seeds), **stage)
            tables.put(update, study, "finetune_studies", [design.row])
            tables.put(update, study, "finetune_confound", [it._asdict() for it in find_confounds(task)])
            tables.summarise(update, study, humans)
            for paper in published_trainings():
                values = [{"source": paper.source, **row} for row in paper.values()]
                update.replace("published", values, source=paper.source)
            details = {"pretrained": study.pretrained, "seeds": seeds, "device": feed.device}
            keys = {"model": study.model, "stimuli": study.stimuli, "fingerprint": design.fingerprint}
            update.log_run("finetune", started, details | {"torch": version("torch")}, **keys)
