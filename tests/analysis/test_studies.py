"""What a study may declare."""

import pytest

from actstore import ActstoreError, BuiltinSet, Contrast, Criterion, Experiment, Property, Study

FIRST, SECOND, GIVEN = Criterion("a"), Criterion("b", "slope", lambda slope: 1 - slope), Criterion("a", "accuracy")


def experiment(name):
    return Experiment(name=name, question="", statistic=Contrast(index=("x", "y")))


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
