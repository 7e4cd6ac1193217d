"""Size, speed and test macro-F1 of a model's ONNX export and of its student, beside the model itself.

lowlm train SET/train.csv --valid SET/valid.csv --test SET/test.csv --out full
python benchmarks/export.py full SET DATA/raw/javanese.txt.xz --out exports

SET is a folder such as DATA/nusax/javanese. The student also reads the texts of SET/train.csv, without their labels.
Exports that are already in --out are used again, so a second run only measures. A time is the best of --repeats
passes over the test rows that the model has not seen, through `Model.probabilities`, without loading.
"""

import argparse
import time
from pathlib import Path

from sklearn.metrics import f1_score

import lowlm
from lowlm.data.labelled.roles import for_scoring
from lowlm.predictors.decisions import decide
from lowlm.storage.folders import folder_size


def measure(model, rows, repeats):
    model.probabilities(rows.texts[:8])
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        probabilities = model.probabilities(rows.texts)
        seconds.append(time.perf_counter() - start)
    chosen = decide(probabilities, model.thresholds, model.multi_label)
    return min(seconds), 100 * f1_score(rows.targets, chosen, average="macro"), chosen


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("set", type=Path)
    parser.add_argument("raw", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()

    full, test = lowlm.load(args.model), lowlm.LabelledTexts.read(args.set / "test.csv")
    rows = for_scoring(test, full.labels, full.multi_label, full.seen, [])
    folders = {"full": args.model, "onnx": args.out / "onnx", "student": args.out / "student"}
    for name, sources in {"onnx": [args.raw], "student": [args.raw, args.set / "train.csv"]}.items():
        if not folders[name].exists():
            start, corpus = time.perf_counter(), lowlm.Corpus.read(*sources, exclude=test.texts)
            lowlm.export(full, corpus=corpus, student=name == "student", out=folders[name])
            print(f"Making the {name} export took {time.perf_counter() - start:.0f} s.")

    found = {name: measure(lowlm.load(folder), rows, args.repeats) for name, folder in folders.items()}
    print(f"{len(rows):,} rows")
    print(f"{'':8}{'MB':>9}{'smaller':>9}{'texts/s':>9}{'faster':>9}{'F1':>7}{'change':>8}{'agrees':>8}")
    full_seconds, full_score, full_answers = found["full"]
    for name, (seconds, score, answers) in found.items():
        size, same = folder_size(folders[name]), (answers == full_answers).all(1).mean()
        print(
            f"{name:8}{size / 1e6:9.1f}{folder_size(args.model) / size:8.1f}x{len(rows) / seconds:9.1f}"
            f"{full_seconds / seconds:8.1f}x{score:7.1f}{score - full_score:+8.1f}{same:8.1%}"
        )


if __name__ == "__main__":
    main()
