"""One `repair`: the store's own files, then what can be computed again without a network, then fine-tuned seeds."""

from actstore.analysis.job import analyze
from actstore.analysis.matching import NothingToAnalyseError
from actstore.engine import Engine
from actstore.errors import ActstoreError
from actstore.query.metrics import METRICS
from actstore.store import database
from actstore.store.repair import repair
from actstore.store.root import Store
from actstore.training.recovery import restore_all


def recover(store: Store, engine: Engine) -> list[str]:
    lost = database.is_lost(store)
    report = [*repair(store), *restore_all(store)]
    if lost:
        try:
            metrics = {name: metric for name, metric in METRICS.items() if metric.follows_from_gram}
            analyze(store, [], [], [], [], metrics, None, engine, force=False)
        except NothingToAnalyseError:
            pass
        except ActstoreError as error:
            report.append(f"The effects could not be computed again: {error}")
        report.append(
            "The results had no sound backup. Run again any `compare`, and any `analyze` with other metrics or with "
            "your own contrasts or effects."
        )
    return report
