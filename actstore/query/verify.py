"""Reading every record, table and chunk of a store, to find those that are damaged."""

from actstore.console import progress
from actstore.engine import Engine, task
from actstore.store.arrays import by_shard
from actstore.store.damage import Damage, ToRead, to_verify
from actstore.store.root import Store

SHARDS_AT_ONCE = 256


def verify(store: Store, engine: Engine) -> list[Damage]:
    """Damaged files are marked, so that the command that wrote them redoes their bad rows and no others."""
    checks = list(to_verify(store.require()))
    found, arrays = [it for it in checks if isinstance(it, Damage)], [it for it in checks if isinstance(it, ToRead)]
    shards = [(array, *shard, remedy) for array, rows, remedy in arrays for shard in by_shard(rows).items()]
    with progress("Verifying", len(shards)) as advance:
        for start in range(0, len(shards), SHARDS_AT_ONCE):
            some = shards[start : start + SHARDS_AT_ONCE]
            faults = engine.compute([task(array.fault, shard, rows) for array, shard, rows, _ in some])
            for (array, shard, _, remedy), fault in zip(some, faults, strict=True):
                found += [Damage(array.path(shard), fault, remedy)] if fault else []
            advance(len(some))
    return found
