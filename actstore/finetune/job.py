"""One `finetune`: check everything, then train the seeds that the store lacks, publishing each as it finishes."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from actstore.console import counted, say, size
from actstore.errors import ActstoreError
from actstore.extract import space
from actstore.extract.plan import record_of
from actstore.finetune import tables
from actstore.finetune.confound import find_confounds, warning
from actstore.finetune.design import Design
from actstore.finetune.published import HUMANS, PAPER, humans_for, published_rows
from actstore.finetune.settings import ARCHITECTURES, check_limit
from actstore.finetune.statistics import Humans
from actstore.models.request import Request
from actstore.store import catalogue
from actstore.store.files import clear_drafts
from actstore.store.results import now, publish

if TYPE_CHECKING:
    from actstore.finetune.regimes import Cohort, Regime


class Job:
    def __init__(self, design: Design, seeds: int, humans: Humans | None, device: str) -> None:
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
            clear_drafts(self.study.folder)
            self.design.keep_pictures()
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
        return sorted(set(range(self.seeds)) - set(self.study.seeds()))

    def _humans(self) -> Humans | None:
        """Those given now, or else earlier, or else the paper's if the task is its own."""
        rows = self.study.rows("finetune_summary", "human_accuracy, human_sd, human_n")
        earlier = [Humans(*row.values()) for row in rows if row["human_n"]]
        return self.humans or next(iter(earlier), None) or humans_for(self.design.task.classes)

    def _prepare(self, due: Sequence[int]) -> Regime:
        """Load the weights, and say all that the user should know before training."""
        from actstore.finetune.networks import Feeder, torch_device
        from actstore.finetune.regimes import Pretrained, Untrained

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
            say(f"The network sees a white ground, and the paper has white lines on black. {advice}")
        if self._humans() == HUMANS and not design.reference:
            say("People's accuracy is the paper's, which was measured on its own images. --human gives yours.")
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
        """Files first and rows last, so that a seed that is in the tables is whole."""
        from actstore.finetune.checkpoints import save_network
        from actstore.finetune.gradcam import examine

        design, study, task = self.design, self.study, self.design.task
        split, pictures = design.split_of(cohort.seeds[0]), [example.picture for example in task.examples]
        examined = examine(cohort.trunk, cohort.heads, design.stage, pictures, task.targets, regime.feed)
        request = Request(design.request.source, size=design.settings.size)
        rows: dict[str, list[tables.Result]] = defaultdict(list)
        for seed, head, curves, answers, maps in zip(cohort.seeds, cohort.heads, cohort.curves, *examined, strict=True):
            tensors = head.state_dict(prefix=f"{ARCHITECTURES[request.source].head}.")
            save_network(study, seed, request, {**cohort.own, **tensors}, cohort.frozen)
            design.keep_maps(seed, design.stage, maps := maps[split.validation])
            rows["finetune_epochs"] += tables.epoch_rows(seed, curves)
            rows["finetune_predictions"] += tables.prediction_rows(seed, task, split, answers)
            rows["gradcam_regions"] += tables.region_rows(seed, design.stage, design.validation_of(seed), maps)

        humans = self._humans()
        with publish(study.store) as update:
            for table, new in rows.items():
                tables.put(update, study, table, new, seed=list(cohort.seeds))
            tables.put(update, study, "finetune_studies", [design.row])
            tables.put(update, study, "finetune_confound", [it._asdict() for it in find_confounds(task)])
            tables.summarise(update, study, humans)
            update.replace("published", list(published_rows()), source=PAPER)
            details = {"pretrained": study.pretrained, "seeds": cohort.seeds, "device": regime.feed.device}
            keys = {"model": study.model, "stimuli": study.stimuli, "fingerprint": design.fingerprint}
            update.log_run("finetune", started, details | {"torch": version("torch")}, **keys)
