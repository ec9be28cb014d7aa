"""What a study may declare, and the rule of a verdict."""

import math

import pytest

from actstore import ActstoreError, BuiltinSet, Contrast, Criterion, Experiment, Property, Study

FIRST, SECOND, GIVEN = Criterion("a"), Criterion("b", "slope", lambda slope: 1 - slope), Criterion("a", "accuracy")


def experiment(name):
    return Experiment(name=name, question="", statistic=Contrast(index=("x", "y")))


@pytest.mark.parametrize(
    ("first", "second", "verdict", "deciding"),
    [
        (0.2, 0.9, "yes", SECOND),
        (1e-12, 0.9, "yes", FIRST),
        (0.0, 0.9, "no", FIRST),
        (-0.1, 1.5, "no", SECOND),
        (None, 1.5, "no", SECOND),
        (0.2, math.nan, "undetermined", FIRST),
        (None, None, "undetermined", FIRST),
    ],
)
def test_a_verdict_needs_every_criterion_and_is_decided_by_the_weakest(first, second, verdict, deciding):
    rule, values = Property("Both", [FIRST, SECOND]), {FIRST: first, SECOND: second}
    assert (rule.verdict(values), rule.deciding(values)) == (verdict, deciding)


@pytest.mark.parametrize(
    ("given", "verdict"), [({GIVEN: 0.1}, "no"), ({GIVEN: 0}, "undetermined"), ({}, "undetermined")]
)
def test_there_is_no_verdict_unless_what_is_given_holds(given, verdict):
    assert Property("One", [FIRST], given=GIVEN).verdict({FIRST: -1} | given) == verdict


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"experiments": [experiment("a")], "sets": [BuiltinSet("a", print)]}, "the name a twice"),
        ({"experiments": [experiment("A:b")]}, "lower-case letters"),
        ({"experiments": [experiment("a")], "properties": [Property("Both", [FIRST, SECOND])]}, "own experiments: a"),
        ({"properties": [Property("Nothing", [])]}, "needs criteria"),
        ({"experiments": [Contrast(index=("x", "y"))]}, "actstore.Experiment"),
    ],
)
def test_a_mistake_in_a_study_is_named(fields, message):
    with pytest.raises(ActstoreError, match=message):
        Study(citation="ours", **fields)
