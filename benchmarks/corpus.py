"""Speed, memory and accuracy of corpus building, beside its peers.

    python benchmarks/corpus.py DATA [dump] [repeats] [language] [scale]

DATA holds wikipedia/enwiki-pages-articles.xml.bz2, raw/, tweets/ and nusax/, as LOWLM_DATA does.
"""

import argparse
import bz2
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import mwparserfromhell
import numpy as np
import psutil

from lowlm.data.corpus.corpus import Corpus, read_texts
from lowlm.data.corpus.filters import LanguageFilter
from lowlm.data.corpus.sources import SPLITS, Source


def watched(*command: object) -> tuple[float, float]:
    """The seconds that a Python command takes, and the peak memory of all its processes together, in MB."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, peak / 1e6


def built(source: Path) -> tuple[float, float]:
    return watched("-c", "import sys, lowlm; print(lowlm.Corpus.read(sys.argv[1]))", source)


def strip_code_loop(path: Path) -> list[str]:
    with bz2.open(path) as stream:
        pages = (page for _, page in ElementTree.iterparse(stream) if page.tag.endswith("}page"))
        articles = (page for page in pages if page.findtext("{*}ns") == "0" and page.find("{*}redirect") is None)
        return [mwparserfromhell.parse(page.findtext(".//{*}text")).strip_code() for page in articles]


def dump(data: Path, scratch: Path) -> None:
    path = data / "wikipedia/enwiki-pages-articles.xml.bz2"
    in_process = {
        "lowlm, dump to text": lambda: list(read_texts(path)),
        "mwparserfromhell": lambda: strip_code_loop(path),
    }
    for name, convert in in_process.items():
        start = time.perf_counter()
        articles = len(convert())
        print(f"{name}: {time.perf_counter() - start:.2f} s, {articles} articles")
    code = "import sys; from lowlm.data.corpus.corpus import read_texts; print(*map(ascii, read_texts(sys.argv[1])))"
    print(f"lowlm, dump to text as a command: {watched('-c', code, path)[0]:.2f} s")
    print(f"lowlm, whole build as a command: {built(path)[0]:.2f} s")
    seconds, _ = watched("-m", "wikiextractor.WikiExtractor", "-q", "--no-templates", "-o", scratch / "peer", path)
    print(f"wikiextractor as a command: {seconds:.2f} s")


def edited(text: str, share: float, words: list[str], rng: random.Random) -> str:
    """`text` with `share` of its words, and at least one, replaced, deleted or added to."""
    tokens = text.split()
    for place in rng.sample(range(len(tokens)), max(1, round(share * len(tokens)))):
        tokens[place] = rng.choice(["", rng.choice(words), f"{tokens[place]} {rng.choice(words)}"])
    return " ".join(tokens)


def repeats(data: Path, _: Path) -> None:
    rng = random.Random(0)
    for name in ["raw/javanese.txt.xz", "raw/ukrainian.jsonl.xz", "raw/russian.txt.xz", "tweets/javanese/train.csv"]:
        corpus = Corpus.read(data / name)
        steps = {step["filter"]: step["after"]["documents"] for step in corpus.ledger["sources"][0]["steps"]}
        texts = [text for split in SPLITS for text in corpus.texts(split)]
        words = " ".join(texts[:300]).split()
        copies = {share: [edited(text, share, words, rng) for text in rng.sample(texts, 300)] for share in (0.05, 0.1)}
        planted = Corpus.read(texts, *map(Source, copies.values())).ledger["sources"][1:]
        found = [f"{1 - s['kept']['documents'] / 300:.1%} at {share:.0%} edits" for s, share in zip(planted, copies)]
        lost = steps["repeats"] - steps["near-duplicates"]
        print(f"{name}: found {', '.join(found)}; {lost} of {steps['repeats']} distinct documents dropped")


def language(data: Path, _: Path) -> None:
    names = ["javanese", "sundanese", "madurese", "buginese"]
    texts = {name: list(read_texts(data / f"raw/{name}.txt.xz"))[:500] for name in names}
    texts["english"] = list(read_texts(data / "nusax/english/valid.csv"))
    for wanted in names:
        like = LanguageFilter(read_texts(data / f"nusax/{wanted}/train.csv"))
        print(f"like {wanted} reviews, kept:", ", ".join(f"{name} {like(t).mean():.0%}" for name, t in texts.items()))


def scale(data: Path, scratch: Path) -> None:
    """Distinct documents of about 700 bytes, drawn from the words of the Javanese text."""
    words, rng = np.array(" ".join(read_texts(data / "raw/javanese.txt.xz")).split(), object), np.random.default_rng(0)
    with (scratch / "big.txt").open("wb") as file:
        for megabytes in (50, 500):
            while file.tell() < megabytes * 1e6:
                file.writelines(f"{' '.join(row)}\n".encode() for row in rng.choice(words, (1000, 110)).tolist())
            file.flush()
            seconds, peak = built(scratch / "big.txt")
            print(f"{megabytes} MB: {seconds:.1f} s, {peak:.0f} MB of memory", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (dump, repeats, language, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    args = parser.parse_args()
    for chosen in args.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[chosen](args.data, Path(folder))
