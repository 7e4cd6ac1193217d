"""How long the offline page takes to label a CSV file in Chromium, 390 px wide, and whether it agrees with Python.

python benchmarks/page.py POCKET DATA/raw/javanese.txt.xz

POCKET is the folder of a pocket model. The rows are distinct passages of the raw text. Needs playwright.
"""

import argparse
import shutil
import time
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from playwright.sync_api import sync_playwright

import lowlm
from lowlm.data.corpus.corpus import read_texts
from lowlm.data.text import passages, tidy

PASSAGE_CHARACTERS = 200


def label(page_file, rows_file):
    """Return the table that the page saves, and the seconds until it shows answers, by the clock and on the CPU."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.goto(page_file.as_uri())
        page.wait_for_selector("#pick:enabled")
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        start = time.perf_counter()
        page.set_input_files("#file", rows_file)
        page.wait_for_selector("#answers mark", timeout=120_000)
        seconds = time.perf_counter() - start
        metrics = {each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]}
        with page.expect_download() as download:
            page.click("#save")
        return pd.read_csv(download.value.path()), seconds, metrics["TaskDuration"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pocket", type=Path)
    parser.add_argument("raw", type=Path)
    parser.add_argument("--rows", type=int, default=10_000)
    args = parser.parse_args()

    pieces = (tidy(piece) for text in read_texts(args.raw) for piece in passages(text, PASSAGE_CHARACTERS))
    rows = pd.DataFrame({"text": list(islice(dict.fromkeys(filter(None, pieces)), args.rows))})
    with TemporaryDirectory() as home:
        page_file, rows_file = Path(home, "page.html"), Path(home, "rows.csv")
        wanted = lowlm.export(args.pocket, out=page_file).predict(rows)
        rows.to_csv(rows_file, index=False)
        saved, seconds, cpu_seconds = label(page_file, rows_file)
        print(f"A page of {page_file.stat().st_size / 1e6:.1f} MB")
    print(f"{len(saved):,} rows of {rows.text.str.len().mean():.0f} characters")
    print(f"{seconds:.1f} s by the clock, {cpu_seconds:.1f} s on the CPU")
    same = (saved.prediction == wanted.prediction).mean()
    print(f"{same:.2%} the same label; confidence within {(saved.confidence - wanted.confidence).abs().max():.1e}")


if __name__ == "__main__":
    main()
