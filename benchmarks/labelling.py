"""Simulated labelling on public data sets, whose own labels stand in for the person.

python benchmarks/labelling.py DATA sib200/ceb_Latn nusax/javanese --cache DIR --only names chosen flipped

DATA holds a folder for each set, with its train, valid (or dev) and test files. Embeddings are kept in DIR.

names    macro-F1 of `train --labels`, from the labels' English names alone
chosen   macro-F1 after labels that the page chose and after random ones, and how often its interval holds the truth
flipped  the share of flipped labels among the first 50 rows for review, when a tenth of the labels are
"""

import argparse
import json
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from lowlm import LabelledTexts
from lowlm.evaluation.metrics import Score, interval
from lowlm.experiments.active import RANDOM_EVERY, accuracy_draws, learn
from lowlm.experiments.adviser import Adviser, KeptEmbeddings, Question, open_embeddings
from lowlm.experiments.review import disputed, second_opinions
from lowlm.predictors.described import describe, fit_described
from lowlm.predictors.quick import fit_quick
from lowlm.recipes.context import EmbeddingCache
from lowlm.storage.settings import Settings

SETTINGS = Settings.resolve("quick")
CHOSEN = 100
RANDOM = (100, 150)
AT_ONCE = 5  # answers between refits. The page refits after each, but is a step or two behind a fast hand
SAMPLES = 200  # of random rows, for each model whose interval is checked
FLIPPED = 0.1
REVIEWED = 50


@dataclass
class Case:
    train: LabelledTexts
    test: LabelledTexts
    kept: KeptEmbeddings

    def f1(self, scores: np.ndarray) -> float:
        return 100 * f1_score(self.test.targets.argmax(1), scores.argmax(1), average="macro")

    def answers(self, places: list[int]) -> list[tuple[str, list[str]]]:
        return [(self.train.texts[i], list(compress(self.train.labels, self.train.targets[i]))) for i in places]

    def quick(self, places: list[int]) -> float:
        """The score of the preset `quick`, trained on some rows."""
        rows = self.train.take(np.isin(np.arange(len(self.train)), places))
        nothing = rows.take(np.zeros(len(rows), bool))
        return self.f1(fit_quick(rows, nothing, self.kept.encoder, SETTINGS.blend.encoder_share)[0](self.test.texts))


def names(case: Case, seed: int) -> dict:
    """Each seed gives the model another four fifths of the training texts, without their labels."""
    texts = case.train.split(0.2, seed=seed)[0].texts
    return {"names": case.f1(fit_described(texts, describe(case.train.labels), case.kept.encoder)(case.test.texts))}


@cache
def page_interval(right: int, size: int) -> Score:
    """The interval that the page shows when its model gets so many of the random rows right."""
    return interval(accuracy_draws(np.ones((size, 1), bool), (np.arange(size) < right)[:, None]))


def chosen(case: Case, seed: int) -> dict:
    """The page's own adviser, with a quarter of the texts set aside as the random sample."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(case.train)).tolist()
    aside, pool = order[: len(order) // RANDOM_EVERY], order[len(order) // RANDOM_EVERY :]
    places = {case.train.texts[i]: i for i in pool}
    loaded = Future()
    loaded.set_result(case.kept)
    adviser = Adviser(list(places), False, loaded)
    picked: list[int] = []
    while len(picked) < CHOSEN:
        advice = adviser(
            Question(labels=describe(case.train.labels), learned=case.answers(picked), scored=[], passed=[])
        )
        picked += [places[text] for text, _ in advice["next"][:AT_ONCE]]

    ground = adviser.ground
    test = ground.space(case.test.texts)

    def page(rows: list[int]) -> np.ndarray:
        return test.scores(learn(*ground.rows(case.answers(rows)), ground.guess, False))

    arms = {f"{CHOSEN} chosen": picked} | {f"{count} random": pool[:count] for count in RANDOM}
    found = {f"quick, {arm}": case.quick(rows) for arm, rows in arms.items()}
    found |= {f"page, {arm}": case.f1(page(rows)) for arm, rows in arms.items()}

    covered = []
    sample, targets = ground.rows(case.answers(aside))
    for count in (CHOSEN // 2, CHOSEN):
        weights = learn(*ground.rows(case.answers(picked[:count])), ground.guess, False)
        truth = (test.scores(weights).argmax(1) == case.test.targets.argmax(1)).mean()
        right = sample.scores(weights).argmax(1) == targets.argmax(1)
        size = count // (RANDOM_EVERY - 1)  # the random rows that the page has by then
        shown = [page_interval(rng.choice(right, size, replace=False).sum(), size) for _ in range(SAMPLES)]
        covered += [score.low <= truth <= score.high for score in shown]
    return found | {"covered": 100 * np.mean(covered)}


def found_in_review(rows: LabelledTexts, case: Case, seed: int) -> float:
    rng = np.random.default_rng(seed)
    labels = rows.targets.argmax(1)
    count = len(rows.labels)
    wrong = rng.choice(len(labels), round(FLIPPED * len(labels)), replace=False)
    labels[wrong] = (labels[wrong] + rng.integers(1, count, len(wrong))) % count
    data = replace(rows, targets=np.eye(count, dtype=bool)[labels])
    known = EmbeddingCache(by_encoder={(SETTINGS.base, SETTINGS.blend.encoder_depths): case.kept.encoder.known})
    first = disputed(data, *second_opinions(data, SETTINGS, known))[:REVIEWED]
    return 100 * np.isin(first, wrong).sum() / REVIEWED


def flipped(case: Case, seed: int) -> dict:
    """A review scores no model, so it can read the test rows too. A longer file has more flipped rows to find."""
    files = {"training rows": case.train, "with test rows": LabelledTexts.join([case.train, case.test])}
    return {f"flipped, {name}": found_in_review(rows, case, seed) for name, rows in files.items()}


SIMULATIONS = {"names": names, "chosen": chosen, "flipped": flipped}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--only", nargs="*", choices=SIMULATIONS, default=list(SIMULATIONS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--valid", action="store_true", help="score the validation rows, to choose a method on")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    rows = []
    kept = None
    for name in args.sets:
        files = ("train.*", "[vd][ae][lv]*" if args.valid else "test.*")
        train, test = (LabelledTexts.read(next((args.data / name).glob(file))) for file in files)
        kept = kept or open_embeddings(SETTINGS, train.texts, args.cache / "labelling")
        texts = train.texts + test.texts + [phrases[0] for phrases in describe(train.labels).values()]
        kept.embed(texts, len(texts))
        case = Case(train, test.aligned(train.labels, False), kept)
        for seed in args.seeds:
            rows.append({"set": name})
            for simulation in args.only:
                rows[-1] |= SIMULATIONS[simulation](case, seed)
            print(json.dumps(rows[-1]), flush=True)
    table = pd.DataFrame(rows).groupby("set", sort=False).mean()
    table.loc["mean"] = table.mean()
    print(table.round(1).T.to_string())


if __name__ == "__main__":
    main()
