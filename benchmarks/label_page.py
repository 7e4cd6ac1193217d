"""Milliseconds from a key press to the next text on the screen, in Chromium, while the model is at work.

python benchmarks/label_page.py TEXTS.txt --texts 20000 --answers 200

The texts are the sentences of TEXTS.txt. The first answers meet the base as it loads, and the later ones as it embeds.
Needs playwright, and Chromium on the path.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import lowlm
from lowlm.data.text import sentences

# Presses a key, and waits until the page has changed and the browser is about to paint it.
TIME_ONE_ANSWER = """(key) => new Promise((done) => {
  const text = document.querySelector("#text");
  const start = performance.now();
  new MutationObserver((_, observer) => {
    observer.disconnect();
    requestAnimationFrame(() => done(performance.now() - start));
  }).observe(text, { childList: true });
  text.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
})"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--texts", type=int, default=20_000)
    parser.add_argument("--answers", type=int, default=200)
    parser.add_argument("--pause", type=float, default=0.4, help="seconds between answers")
    parser.add_argument("--preset", default="quick")
    args = parser.parse_args()
    texts = list(dict.fromkeys(sentences(args.file.read_text("utf-8"))))[: args.texts]
    with (
        tempfile.TemporaryDirectory() as home,
        sync_playwright() as playwright,
        lowlm.label(texts, ["news", "story", "chat"], out=Path(home, "out.csv"), preset=args.preset) as server,
    ):
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(server.url)
        page.wait_for_selector("#labels button")
        times = []
        for i in range(args.answers):
            page.wait_for_timeout(1000 * args.pause)
            times.append(page.evaluate(TIME_ONE_ANSWER, "123"[i % 3]))
        print("At the end:", page.inner_text("#progress"), page.inner_text("#status"))
    median, high, most = np.percentile(times, [50, 95, 100])
    print(f"{len(texts):,} texts: median {median:.0f} ms, 95th percentile {high:.0f} ms, slowest {most:.0f} ms")


if __name__ == "__main__":
    main()
