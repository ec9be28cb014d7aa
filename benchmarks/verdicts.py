"""Run the battery with five seeds for docs/results.md, and print how the verdicts hold. It resumes if interrupted.

python benchmarks/verdicts.py STORE
"""

import sys

import actstore
from actstore.stimuli.builtin import battery

SEEDS = range(5)
MODELS = ["vgg16", "resnet50", "resnet18:random:0"]
MARKS = {"yes": "Y", "no": "N", "undetermined": "?"}
VERDICTS = """
    select model, property, place, verdict, value, (ci_high - ci_low) / 2 as half_width, battery from verdicts
    where coalesce(metric, 'euclidean') = 'euclidean' and model in ? order by place, battery
"""


def print_table(lab):
    with lab.cursor() as cursor:
        verdicts = cursor.execute(VERDICTS, [MODELS]).df()
    print(f"| Property | {' | '.join(f'`{model}`' for model in MODELS)} |\n" + "|---" * (1 + len(MODELS)) + "|")
    for name, rows in verdicts.groupby("property", sort=False):
        cells = []
        for own in (rows[rows["model"] == model] for model in MODELS):
            spread = f"{own['value'].min():+.2f} to {own['value'].max():+.2f}, ±{own['half_width'].mean():.2f}"
            cells.append(f"`{''.join(own['verdict'].map(MARKS))}` {spread}")
        print(f"| {name} | {' | '.join(cells)} |")
    open_ones = verdicts[verdicts["verdict"] == "undetermined"].groupby(["model", "battery"]).size()
    print(f"| Most undetermined on a seed | {' | '.join(str(open_ones[model].max()) for model in MODELS)} |")


def main(store):
    lab = actstore.open(store)
    for model in MODELS:
        for seed in SEEDS:
            lab.extract(model, battery(seed=seed), "output")
    lab.analyze(MODELS)
    print_table(lab)


if __name__ == "__main__":
    main(*sys.argv[1:])
