"""Run the battery for the verdict tables in docs/results.md, and print them. It resumes if interrupted.

python benchmarks/verdicts.py STORE [FOLDER WITH THE PAPER'S SETS]
"""

import sys
from pathlib import Path

import actstore
from actstore.stimuli.builtin import battery

SEEDS = (0, 1, 2)
# Each model, with the layers to follow through depth for the first seed. A verdict needs only the output.
MODELS = [
    ("vgg16", None, "default", "fc8"),
    ("resnet50", None, "default", "fc"),
    ("vgg16", "random:0", ["input", "pool*", "conv5_*", "classifier.*"], "fc8"),
]
TABLE = """
    pivot (
        select place, property, paper, battery, printf('%s %+.2f', verdict, value) as cell
        from verdicts where model = '{model}' and coalesce(metric, 'euclidean') = 'euclidean'
    ) on battery using any_value(cell) order by place
"""


def main(store, papers_sets=None):
    lab = actstore.open(store)
    own = sorted(table.parent for table in Path(papers_sets).glob("*/stimuli.csv")) if papers_sets else []
    for number, sets in enumerate(filter(None, [battery(seed=SEEDS[0]), own, *(battery(seed=s) for s in SEEDS[1:])])):
        for model, weights, through_depth, output in MODELS:
            done = lab.extract(model, sets, output if number else through_depth, weights=weights)
            lab.analyze(done.model, done.stimuli, metrics=["euclidean", "cosine"])
    for (model,) in lab.sql("select model from models order by model").fetchall():
        print(model, lab.sql(TABLE.format(model=model)).df().to_string(index=False), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
