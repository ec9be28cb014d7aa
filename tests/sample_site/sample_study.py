"""A made-up study, so that the core's tests need no paper. `flips` fits the sets of `support.write_contrast`."""

from PIL import Image

from actstore import BuiltinSet, Contrast, Criterion, Design, Experiment, Property, Published, PublishedTable, Study


def noise(rng):
    return Image.fromarray(rng.integers(0, 256, (32, 32, 3), "uint8"))


def dots(rng, quick):
    design = Design()
    for item in range(3 if quick else 5):
        for condition in ("near", "far"):
            for side in "ab":
                design.add(f"{item}_{condition}_{side}", noise(rng), item=item, condition=condition)
    return design


def twins(rng, pairs=4):
    design = Design()
    for item in range(pairs):
        for label in ("first", "second"):
            design.add(f"{item}_{label}", noise(rng), item=item, label=label)
    return design


STUDY = Study(
    citation="the sample study",
    experiments=[
        Experiment(
            name="dots",
            question="Are far dots further apart than near ones?",
            stimuli=dots,
            statistic=Contrast(index=("far", "near")),
            brain=Published(0.5, "A guess"),
            caveat="Noise stands in for dots.",
        ),
        Experiment(
            name="flips",
            question="Does one flip change more than the other?",
            statistic=Contrast(index=("horizontal", "vertical")),
            brain=Published(0.25, "Another guess"),
        ),
        Experiment(name="sizes", question="Do large things differ more?", statistic=Contrast(index=("large", "small"))),
    ],
    properties=[Property("Dots", [Criterion("dots")]), Property("Flips", [Criterion("flips")], found_in=["net"])],
    sets=[BuiltinSet("twins", twins, size_option="pairs")],
    table=PublishedTable("Table 9", "The sample study, Table 9", ["net", "net random"], reference="net"),
)
