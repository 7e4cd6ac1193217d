"""Test macro-F1, wall time and peak memory of `lowlm train` on public data sets.

python benchmarks/quality.py DATA nusax/javanese aspects/indonesian --presets ngrams quick standard

DATA holds a folder for each set, with its train, valid (or dev) and test files. Needs Linux or macOS.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd


def train_once(folder: Path, options: list[str]) -> dict[str, float]:
    """One whole run in a process of its own, imports and saving included."""
    train, valid, test = (str(next(folder.glob(name))) for name in ("train.*", "[vd][ae][lv]*", "test.*"))
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-m", "lowlm", "train", train, "--valid", valid, "--test", test]
        start = time.monotonic()
        child = subprocess.Popen([*command, "--out", f"{home}/model", *options], stdout=sys.stderr)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"lowlm failed on {folder}")
        seconds, metrics = time.monotonic() - start, json.loads(Path(home, "model/metrics.json").read_bytes())
    scores = {name: 100 * found["macro_f1"]["value"] for name, found in metrics["scores"].items()}
    return scores | {"seconds": seconds, "GB": usage.ru_maxrss * (1e-9 if sys.platform == "darwin" else 1.024e-6)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `lowlm train`.")
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--presets", nargs="+", default=["ngrams", "quick", "standard"])
    parser.add_argument("--seeds", nargs="+", default=["0"])
    args, others = parser.parse_known_args()
    rows = []
    for preset in args.presets:
        for name in args.sets:
            for seed in args.seeds:
                found = train_once(args.data / name, ["--preset", preset, "--seed", seed, *others])
                rows.append({"preset": preset, "set": name, "seed": seed} | found)
                print(json.dumps(rows[-1]), flush=True)
    table = pd.DataFrame(rows).set_index(["preset", "set", "seed"])
    print(table.round(1), table.groupby("preset", sort=False).mean().round(1), sep="\n\nMeans:\n")


if __name__ == "__main__":
    main()
