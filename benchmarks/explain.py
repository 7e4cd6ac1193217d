"""How far deleting the three words that `explain` ranks first moves a prediction, and what explaining costs.

python benchmarks/explain.py nusax/javanese/test.csv ngrams-model quick-model standard-model --rows 100

Each model is a folder that `lowlm train` wrote. The change is in the probability of the predicted label, in points, up
or down. It is set beside that from deleting three words at random and, with --full, from the three that a pass through
the model for every word would choose. Times are CPU seconds.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import lowlm
from lowlm.data.labelled.inputs import as_texts
from lowlm.data.words import Span, without, word_spans
from lowlm.predictors.word_weights import word_weights

WORDS = 3
FEWEST_WORDS = 2 * WORDS  # in a text, or there is little to choose
RANDOM_DRAWS = 3  # for each text


def timed(function):
    start = time.process_time()
    return function(), time.process_time() - start


def random_words(text: str, rng: np.random.Generator) -> list[Span]:
    """Three words with letters in them, since a sign would be an easy rival."""
    spans = [(start, end) for start, end in word_spans(text) if any(map(str.isalpha, text[start:end]))]
    return [spans[i] for i in rng.permutation(len(spans))[:WORDS]]


def measure(model: lowlm.Model, texts: list[str], full: bool) -> dict[str, float]:
    model.probabilities(texts[:2])  # the first call packs the weights
    before, predicting = timed(partial(model.probabilities, texts))
    explanations, explaining = timed(partial(model.explain, texts))
    labels = np.eye(len(model.labels), dtype=bool)[[model.labels.index(e.evidence[0].label) for e in explanations]]

    def change(deleted: list[list[Span]]) -> float:
        after = model.probabilities([without(text, spans) for text, spans in zip(texts, deleted)])
        return 100 * np.abs(after - before)[labels].mean()

    rng = np.random.default_rng(0)
    top = change([[(word.start, word.end) for word in each.top(WORDS)] for each in explanations])
    chance = np.mean([change([random_words(text, rng) for text in texts]) for _ in range(RANDOM_DRAWS)])
    found = {"top three": top, "random three": chance, "ratio": top / chance}
    found |= {"ms a text": 1000 * explaining / len(texts), "× predict": explaining / predicting}
    if full:
        weights, seconds = timed(partial(word_weights, model.probabilities, texts, labels))
        best = [np.argsort(-weight[:, label][:, 0])[:WORDS] for weight, label in zip(weights, labels)]
        found["full test: top three"] = change([[word_spans(t)[i] for i in places] for t, places in zip(texts, best)])
        found["full test: × predict"] = seconds / predicting
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--rows", type=int, default=100, help="the first so many texts of six words or more")
    parser.add_argument("--full", action="store_true", help="also delete every word in turn, which is slow")
    args = parser.parse_args()
    texts = [text for text in as_texts(args.file) if len(word_spans(text)) >= FEWEST_WORDS][: args.rows]
    table = pd.DataFrame({folder.name: measure(lowlm.load(folder), texts, args.full) for folder in args.models})
    print(table.T.round(1).to_string())


if __name__ == "__main__":
    main()
