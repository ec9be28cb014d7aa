"""The tables `likeness` and `differences`: for each study, battery and metric, the models ranked by their effects."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from duckdb import DuckDBPyConnection as Connection

from actstore.analysis.likeness import AtOutput, Results, rank
from actstore.analysis.outputs import OutputRow, output_rows
from actstore.analysis.properties import Criterion
from actstore.analysis.registry import source_of_study, studies
from actstore.identity import fingerprint
from actstore.store.results import Snapshot
from actstore.store.root import Store
from actstore.store.staleness import Input, Result, of_output, of_sources
from actstore.store.update import Dependencies, Update


@dataclass(frozen=True)
class _Contest:
    """The rows, of all models, that one ranking rests on."""

    study: str
    battery: str
    metric: str | None
    rows: Sequence[tuple[Criterion, OutputRow]]

    @property
    def results(self) -> tuple[Result, Result]:
        """Its likeness and its differences. A further model or set changes `ranked`, and so has them derived again."""
        inputs = of_sources(source_of_study(self.study))
        for _, row in self.rows:
            inputs |= row.result.inputs | of_output(row.model)
        inputs[Input("ranked", "")] = fingerprint(sorted({row.result.id for _, row in self.rows}))
        compared = {"analysis": "likeness", "data": self.study, "stimuli": self.battery, "metric": self.metric}
        return (
            Result("likeness", {"study": self.study, "battery": self.battery, "metric": self.metric}, inputs),
            Result("likeness difference", compared, inputs),
        )

    @property
    def by_model(self) -> Results:
        found: dict[str, dict[Criterion, AtOutput]] = defaultdict(dict)
        for test, row in self.rows:
            found[row.model.name][test] = AtOutput(row.cells["stimuli"], row.measured.value, row.leave_one_out)
        return found


def write_rankings(update: Update) -> None:
    contests = list(_contests(update.store, update.connection, update.known))
    wanted = {result.id for contest in contests for result in contest.results}
    earlier = update.known.of_kind("likeness") + update.known.of_kind("likeness difference")
    installed = [it for it in earlier if it.keys.get("study", it.keys.get("data")) in studies()]
    update.drop([result for result in installed if result.id not in wanted])
    for contest in contests:
        likeness, differences = contest.results
        if update.known.results.get(likeness.id) != likeness:
            ranking = rank(studies()[contest.study].properties, contest.by_model)
            shared = {**likeness.keys, "properties": len(ranking.properties), "property_names": ranking.properties}
            update.put([likeness], {"likeness": [shared | row._asdict() for row in ranking.likeness]})
            shared = {**differences.keys, "measure": "likeness"}
            update.put([differences], {"differences": [shared | row._asdict() for row in ranking.differences]})


def rankings_are_current(store: Store, stored: Snapshot) -> bool:
    known = stored.dependencies
    wanted = [result for contest in _contests(store, stored.connection, known) for result in contest.results]
    return all(known.results.get(result.id) == result for result in wanted)


def _contests(store: Store, connection: Connection, known: Dependencies) -> Iterator[_Contest]:
    rows = [row for row in output_rows(store, connection, known, store.model_names()) if not row.is_outdated]
    for name, study in studies().items():
        tests = [test for rule in study.properties for test in rule.tests]
        batteries = defaultdict(list)
        for test, row in ((test, row) for row in rows for test in tests if row.measures(test)):
            batteries[row.battery].append((test, row))
        for battery, found in batteries.items():
            # Where the user has several sets for one effect, the one that the most models have stands for it.
            sets = Counter(sorted((test.effect, row.cells["stimuli"]) for test, row in found)).most_common()
            chosen = dict(pair for pair, _ in reversed(sets))
            found = [(test, row) for test, row in found if chosen[test.effect] == row.cells["stimuli"]]
            for metric in {row.cells["metric"] for _, row in found} - {None} or {None}:
                yield _Contest(name, battery, metric, [it for it in found if it[1].cells["metric"] in (metric, None)])
