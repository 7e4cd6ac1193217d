"""Test macro-F1, wall time and peak memory of `lowlm train` on public data sets.

python benchmarks/quality.py DATA nusax/javanese aspects/indonesian --presets quick standard trainer setfit

DATA holds a folder for each set, with its train, valid (or dev) and test files. `trainer` and `setfit` are the peers in
peers.py. Each part of a blend gets a column too. Needs Linux or macOS.

With --alone, `train` gets no validation or test file, as most users run it, and only that command is timed. Its own
score is then the column `reported`, and `model` comes from `lowlm evaluate` on the test file. A preset that is a folder
stands for `standard` in that checkout of lowlm.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import lowlm

PEERS = ("trainer", "setfit")


def timed(command: list, checkout: str | None = None) -> dict:
    """The time and peak memory of a process of its own, imports and saving included."""
    start = time.monotonic()
    child = subprocess.Popen([sys.executable, *command], stdout=sys.stderr, cwd=checkout)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"Failed: {command}")
    peak = usage.ru_maxrss * (1e-9 if sys.platform == "darwin" else 1.024e-6)
    return {"seconds": time.monotonic() - start, "CPU seconds": usage.ru_utime + usage.ru_stime, "GB": peak}


def macro_f1s(metrics: dict) -> dict:
    scores = {name: 100 * found["macro_f1"]["value"] for name, found in metrics["scores"].items()}
    return scores | {"excess": [(t["expected"] - t["right"], t["rows"]) for t in metrics.get("calibration", [])] or 0}


def train_once(folder: Path, preset: str, seed: int, args: argparse.Namespace, options: list[str]) -> dict:
    """The scores and the cost of one whole run."""
    train, valid, test = (next(folder.glob(name)).resolve() for name in ("train.*", "[vd][ae][lv]*", "test.*"))
    checkout = preset if Path(preset).is_dir() else None
    with tempfile.TemporaryDirectory() as home:
        files = [] if args.alone else ["--valid", valid, "--test", test]
        if args.labels:  # so few labels leave none for a validation file
            data = lowlm.LabelledTexts.read(train)
            train = Path(home, "few.csv")
            data.split(1 - args.labels / len(data), seed=seed)[0].to_frame().to_csv(train, index=False)
            files = files[2:]
        out = (args.keep or Path(home)).resolve() / f"{Path(preset).name}-{folder.parent.name}-{folder.name}-{seed}"
        command = ["-m", "lowlm", "train", train, *files, "--preset", "standard" if checkout else preset, "--out", out]
        if preset in PEERS:
            command = [Path(__file__).with_name("peers.py"), preset, train, test, out]
        cost = timed([*command, "--seed", str(seed), *options], checkout)
        cost["MB"] = sum(file.stat().st_size for file in out.rglob("*")) / 1e6
        metrics = json.loads((out / "metrics.json").read_bytes())
        scores = macro_f1s(metrics)
        if args.alone and preset in PEERS:
            cost["seconds"] -= metrics["scoring_seconds"]
        elif args.alone:
            scores = macro_f1s(lowlm.evaluate(out, test)) | {"reported": scores["model"]}
    return scores | cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `lowlm train`.")
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--presets", nargs="+", default=["ngrams", "quick", "standard"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--labels", type=int, help="train on this many rows of each set")
    parser.add_argument("--alone", action="store_true", help="give `train` no other file")
    parser.add_argument("--keep", type=Path, help="a folder for the models")
    args, others = parser.parse_known_args()
    rows, pooled = [], {preset: np.zeros((10, 2)) for preset in args.presets}
    for preset in args.presets:
        for name in args.sets:
            for seed in args.seeds:
                found = train_once(args.data / name, preset, seed, args, others)
                pooled[preset] += np.array(found.pop("excess"))
                rows.append({"preset": preset, "set": name, "seed": seed} | found)
                print(json.dumps(rows[-1]), flush=True)
    table = pd.DataFrame(rows).set_index(["preset", "set", "seed"])
    print(table.round(1), table.groupby("preset", sort=False).mean().round(1), sep="\n\nMeans:\n")
    for preset, tenths in ((preset, pooled[preset]) for preset in pooled if preset not in PEERS):
        print(f"{preset}: expected calibration error {np.abs(tenths[:, 0]).sum() / tenths[:, 1].sum():.3f}")


if __name__ == "__main__":
    main()
