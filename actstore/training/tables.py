"""The study's rows: those of each seed, and the summaries that follow from all the seeds so far."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from actstore.store.results import Update
from actstore.training.fine_tuning import FineTuning
from actstore.training.maps import enlarged
from actstore.training.splits import Split
from actstore.training.statistics import Humans, crawford_t, detection, paired_t, region_share
from actstore.training.task import Example, Task

Result = dict[str, object]


def epoch_rows(seed: int, curves: Sequence[Sequence[Sequence[float]]]) -> Iterator[Result]:
    for epoch, sides in enumerate(curves, 1):
        for split, (accuracy, loss) in zip(Split._fields, sides, strict=True):
            yield {"seed": seed, "epoch": epoch, "split": split, "accuracy": accuracy, "loss": loss}


def prediction_rows(seed: int, task: Task, split: Split, probabilities: np.ndarray) -> Iterator[Result]:
    for side, members in split._asdict().items():
        for position in members:
            example, answer = task.examples[position], probabilities[position]
            yield {
                "seed": seed,
                "file": example.file,
                "item": example.item,
                "split": side,
                "label": example.label,
                "predicted": task.classes[answer.argmax()],
                "probability": float(answer[task.targets[position]]),
            }


def region_rows(seed: int, layer: str, examples: Sequence[Example], maps: np.ndarray) -> Iterator[Result]:
    for example, cam in zip(examples, maps, strict=True):
        keys = {"layer": layer, "seed": seed, "file": example.file, "label": example.label}
        large = enlarged(cam, example.picture.image.width)
        for name, region in example.regions.items():
            yield keys | {"region": name, "share": region_share(large, region), "area": 100 * region.mean()}


def put(update: Update, study: FineTuning, table: str, rows: Iterable[Mapping[str, object]], **keys: object) -> None:
    """Replace the study's rows, or those of them that match `keys`. An infinite number becomes NULL."""
    frame = pd.DataFrame(list(rows)).assign(**study.key)
    numbers = frame.select_dtypes("float").columns
    frame[numbers] = frame[numbers].where(np.isfinite(frame[numbers]))
    update.replace(table, frame, **study.key, **keys)


def summarise(update: Update, study: FineTuning, humans: Humans | None) -> None:
    epochs = study.select(update.connection, "finetune_epochs").df()
    answers = study.select(update.connection, "finetune_predictions").df().query("split == 'validation'")
    classes = [_class_row(answers, label) for label in sorted(set(answers["label"]))]
    put(update, study, "finetune_classes", classes)
    put(update, study, "finetune_confusion", _confusion_rows(answers))

    last = epochs[epochs["epoch"] == epochs["epoch"].max()]
    # Seeds that were restored from their weights alone have no curves.
    summary = {"seeds": answers["seed"].nunique(), "epochs": last["epoch"].max() if len(last) else None}
    for split, rows in last.groupby("split"):
        for measure in ("accuracy", "loss"):
            summary |= {f"{split}_{measure}": rows[measure].mean(), f"{split}_{measure}_sd": rows[measure].std()}
    if len(classes) == 2:
        summary |= {index: classes[0][index] for index in ("d_prime", "criterion")}
    if humans:
        t, _, p = crawford_t(summary.get("validation_accuracy", np.nan), humans)
        summary |= {"human_accuracy": humans.mean, "human_sd": humans.sd, "human_n": humans.n, "t": t, "p": p}
    put(update, study, "finetune_summary", [summary])


def _confusion_rows(answers: pd.DataFrame) -> Iterator[Result]:
    classes = sorted(set(answers["label"]))
    counts = answers.value_counts(["label", "predicted"]).reindex(
        pd.MultiIndex.from_product([classes] * 2), fill_value=0
    )
    for (label, predicted), n in counts.items():
        yield {"label": label, "predicted": predicted, "n": n, "share": 100 * n / len(answers)}


def _class_row(answers: pd.DataFrame, label: str) -> Result:
    signal, called = answers["label"] == label, answers["predicted"] == label
    correct = 100 * (answers["label"] == answers["predicted"])
    own, others = (correct[side].groupby(answers["seed"]).mean() for side in (signal, ~signal))
    t, _, p = paired_t(own.to_numpy(), others.to_numpy())
    d_prime, criterion = detection(called[signal].sum(), signal.sum(), called[~signal].sum(), (~signal).sum())
    accuracies = {"accuracy": own.mean(), "accuracy_sd": own.std()}
    return {"label": label, **accuracies, "t": t, "p": p, "d_prime": d_prime, "criterion": criterion}
