"""What `--metric` buys, on the validation rows of public data sets.

python benchmarks/metric.py DATA afrisenti/twi afrisenti/arq afrisenti/kin

DATA holds a folder for each set, with its train and valid (or dev) files. The decisions are tuned by cross-validation
on the training file, so the validation rows only score.
"""

import argparse
from itertools import product
from pathlib import Path

import pandas as pd

import lowlm

METRICS = ("auto", "macro-f1", "weighted-f1", "accuracy")
SCORES = ("macro_f1", "weighted_f1", "accuracy")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--preset", default="ngrams")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    args = parser.parse_args()
    rows = []
    for name, metric, seed in product(args.sets, METRICS, args.seeds):
        files = {file.stem: file for file in (args.data / name).iterdir()}
        train = files["train"]
        valid = files.get("valid") or files["dev"]
        scores = lowlm.train(train, test=valid, preset=args.preset, metric=metric, seed=seed).metrics["scores"]["model"]
        rows.append({"set": name, "metric": metric} | {key: 100 * scores[key]["value"] for key in SCORES})
    table = pd.DataFrame(rows).groupby(["set", "metric"], sort=False).mean()
    print(table.round(1), table.groupby("metric", sort=False).mean().round(1), sep="\n\nMeans:\n")


if __name__ == "__main__":
    main()
