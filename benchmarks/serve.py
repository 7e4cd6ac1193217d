"""The speed of `serve` under many clients at once, beside that of `predict` on all the texts, and whether they agree.

python benchmarks/serve.py MODEL DATA/nusax/javanese/test.csv --per-request 1 8

Each client sends its next request when it has an answer. The clients are threads of this process, so the clock includes
their work, and the CPU time leaves it out. Neither side's time includes loading.
"""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np

import lowlm
from lowlm.data.labelled.inputs import as_texts


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def served(server, texts, clients, per_request):
    """Return the server's answers to `texts`, and the seconds that they took by the clock and on the CPU."""
    opener = build_opener(ProxyHandler({}))

    def ask(some):
        start = time.thread_time()
        with opener.open(server.url + "predict", json.dumps({"texts": some}).encode()) as reply:
            return json.load(reply)["answers"], time.thread_time() - start

    start = clocks()
    with ThreadPoolExecutor(clients) as threads:
        replies, client_seconds = zip(*threads.map(ask, batched(texts, per_request, strict=False)))
    return [answer for reply in replies for answer in reply], clocks() - start - [0, sum(client_seconds)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("file", type=Path)
    parser.add_argument("--rows", type=int, help="of the file (default: all)")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--per-request", type=int, nargs="+", default=[1], help="texts in a request")
    args = parser.parse_args()

    model = lowlm.load(args.model)
    texts = as_texts(args.file)[: args.rows]
    model.predict(texts[:16])
    start = clocks()
    wanted = model.predict(texts)
    alone = clocks() - start
    print("predict: {:,.1f} texts/s by the clock, {:,.1f} on the CPU".format(*len(texts) / alone))
    with lowlm.serve(model) as server:
        for per_request in args.per_request:
            answers, seconds = served(server, texts, args.clients, per_request)
            same = np.mean(wanted.prediction == [answer["prediction"] for answer in answers])
            gap = np.abs(wanted.confidence - [answer["confidence"] for answer in answers]).max()
            by_clock, by_cpu = alone / seconds
            print(
                f"serve, {per_request} to a request: {by_clock:.0%} of that by the clock, {by_cpu:.0%} on the CPU; "
                f"{same:.1%} the same label; confidence within {gap:.1e}"
            )


if __name__ == "__main__":
    main()
