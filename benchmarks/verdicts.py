"""Run the battery for the verdict tables in docs/results.md, and print them. It resumes if interrupted.

python benchmarks/verdicts.py STORE [FOLDER WITH THE PAPER'S SETS]
"""

import sys
from collections import defaultdict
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
BATTERIES = {"builtin": "Seed 0", "builtin:seed=1": "Seed 1", "builtin:seed=2": "Seed 2", "own": "Paper's stimuli"}
VERDICTS = """
    select property, paper, battery, verdict, value, ci_low <= 0 and ci_high >= 0 from verdicts
    where model = ? and coalesce(metric, 'euclidean') = 'euclidean' order by place
"""


def print_tables(lab):
    """Bold differs from the paper, and ~ has an interval that includes 0."""
    for (model,) in lab.sql("select model from models order by model").fetchall():
        rows = defaultdict(dict)
        with lab.cursor() as cursor:
            for name, paper, sets, verdict, value, spans_zero in cursor.execute(VERDICTS, [model]).fetchall():
                cell = f"{'?' if verdict == 'undetermined' else verdict} {value:+.3f}{' ~' if spans_zero else ''}"
                rows[name, paper][sets] = cell if verdict in (paper, "undetermined") else f"**{cell}**"
        print(f"### `{model}`\n\n| Property | Table 1 | {' | '.join(BATTERIES.values())} |\n" + "|---" * 6 + "|")
        for names, cells in rows.items():
            print(f"| {' | '.join([*names, *(cells.get(sets, '') for sets in BATTERIES)])} |")
        print()


def main(store, papers_sets=None):
    lab = actstore.open(store)
    own = sorted(table.parent for table in Path(papers_sets).glob("*/stimuli.csv")) if papers_sets else []
    for number, sets in enumerate(filter(None, [battery(seed=SEEDS[0]), own, *(battery(seed=s) for s in SEEDS[1:])])):
        for model, weights, through_depth, output in MODELS:
            done = lab.extract(model, sets, output if number else through_depth, weights=weights)
            lab.analyze(done.model, done.stimuli, metrics=["euclidean", "cosine"])
    print_tables(lab)


if __name__ == "__main__":
    main(*sys.argv[1:])
