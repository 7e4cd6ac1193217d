"""Long texts, many rows and many labels: memory, the size of the folder, and the time that is stated."""

import tracemalloc
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pytest
from conftest import make_reviews, make_symptoms

import lowlm
from lowlm.data.labelled.rows import LabelledTexts
from lowlm.predictors import linear, ngrams, predictor
from lowlm.predictors.linear import fit_linear
from lowlm.predictors.model import Model, Part
from lowlm.predictors.ngrams import TfIdf, count_ngrams
from lowlm.recipes.blending import fit_parts
from lowlm.recipes.budget import NgramSpeed
from lowlm.storage.messages import say


def make_topics(rows, words, labels, seed=0):
    """Texts of random words, two of which are their label's own."""
    rng = np.random.default_rng(0)
    vocabulary = np.array(["".join(word) for word in rng.choice(list(ascii_lowercase), (3000, 6))])
    rng = np.random.default_rng(seed + 1)
    classes = np.arange(rows) % labels
    chosen = np.c_[2 * classes, 2 * classes + 1, rng.integers(2 * labels, 3000, (rows, words))]
    return pd.DataFrame({"text": list(map(" ".join, vocabulary[chosen])), "label": [f"topic {i}" for i in classes]})


def peak_bytes(work):
    """The most memory that Python and NumPy hold at once for `work`."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_long_texts_are_counted_a_few_at_a_time():
    texts = list(make_topics(20, words=10_000, labels=2).text)
    assert peak_bytes(lambda: count_ngrams(texts)) < 30e6  # counted together, they take 250 MB


def test_many_rows_are_fitted_with_one_copy_of_their_features(monkeypatch):
    monkeypatch.setattr(linear, "MAX_ENTRIES", 100_000)
    monkeypatch.setattr(ngrams, "_BLOCK_ENTRIES", 50_000)
    monkeypatch.setattr(linear, "_MAX_PASSES", 1)
    data = LabelledTexts.read(make_topics(2500, words=60, labels=2))
    entries = count_ngrams(data.texts).nnz
    assert peak_bytes(lambda: fit_linear(data)) < 18 * entries  # 5 bytes for a count, and 8 for a feature


def test_long_texts_are_predicted_a_few_at_a_time(monkeypatch):
    model = lowlm.train(make_reviews(20), preset="ngrams")
    texts = list(make_topics(12, words=1000, labels=2).text)
    together = model.probabilities(texts)
    counted = []
    monkeypatch.setattr(predictor, "_BLOCK_CHARACTERS", 15_000)
    monkeypatch.setattr(linear, "count_ngrams", lambda block: counted.append(len(block)) or count_ngrams(block))
    assert np.array_equal(model.probabilities(texts), together) and counted == [2] * 6


def test_blocks_change_no_feature(monkeypatch):
    texts = [*make_reviews(30).text, "", "ha " * 70_000, "!"]
    rows = np.arange(len(texts)) % 3 > 0
    counts = count_ngrams(texts)
    plain = TfIdf.fit(counts[rows])(counts[rows])
    monkeypatch.setattr(ngrams, "_BLOCK_CHARACTERS", 50)
    monkeypatch.setattr(ngrams, "_BLOCK_ENTRIES", 200)
    counts = count_ngrams(texts)
    assert counts.max() == 70_000 and (TfIdf.fit(counts, rows)(counts, rows) != plain).nnz == 0


@pytest.mark.parametrize(
    "table",
    [
        make_reviews(200).iloc[[*range(0, 200, 2), *range(1, 40, 2)]],
        make_topics(200, words=8, labels=7),
        make_symptoms().assign(rash=0, fever=lambda table: table.fever.astype(str).where(table.index % 3 > 0, "")),
    ],
    ids=["unbalanced", "classes", "unknown cells and a constant label"],
)
def test_the_solver_for_large_tasks_finds_the_machines_of_scikit_learn(monkeypatch, table):
    data = LabelledTexts.read(table)
    theirs = fit_linear(data).predictor.scores(data.texts)
    monkeypatch.setattr(linear, "MAX_ENTRIES", 0)
    assert 0 < np.abs(fit_linear(data).predictor.scores(data.texts) - theirs).mean() < 0.03


def test_many_labels_make_a_small_folder_that_predicts_as_before(monkeypatch, tmp_path):
    monkeypatch.setattr(linear, "MAX_WEIGHTS", 400_000)
    predictor = fit_linear(data := LabelledTexts.read(make_topics(330, words=6, labels=110))).predictor
    model = Model(data.labels, False, [Part("ngrams", 1, predictor)], {}, data.groups)
    model.save(tmp_path / "model")
    assert predictor.weights.nbytes > 7e6 and (tmp_path / "model/ngrams.safetensors").stat().st_size < 1.6e6
    new = make_topics(220, words=6, labels=110, seed=1)
    answers = lowlm.load(tmp_path / "model").predict(new)
    assert answers.equals(model.predict(new)) and (answers.prediction == new.label).mean() > 0.98


def said_before_fitting(cli, monkeypatch, seconds_per_character, *arguments):
    """What `lowlm train` says before its first fit, on a machine of this speed."""
    monkeypatch.setattr(NgramSpeed, "measure", lambda texts: NgramSpeed(seconds_per_character, 3))
    monkeypatch.setattr("lowlm.recipes.train.fit_parts", lambda *args: say("FIT") or fit_parts(*args))
    status, _, messages = cli("train", *arguments)
    assert status == 0
    return messages[: messages.index("FIT")]


@pytest.mark.parametrize("preset", ["ngrams", "bayes-counts", "quick", "forest"])
def test_an_overrun_that_cannot_be_helped_is_stated_first(cli, monkeypatch, reviews, bases, tmp_path, preset):
    options = ["--preset", preset, "--base", bases("bert"), "--minutes", 2, "--set", "folds=2", "--out", tmp_path / "m"]
    assert "is over the limit of --minutes 2." in said_before_fitting(cli, monkeypatch, 0.01, reviews, *options)


@pytest.mark.parametrize(
    ("seconds_per_character", "options", "stated"),
    [(1e-3, [], True), (1e-7, [], False), (1e-7, ["--minutes", 60], False)],
)
def test_only_a_long_linear_run_states_its_time(
    cli, monkeypatch, reviews, tmp_path, seconds_per_character, options, stated
):
    arguments = [reviews, "--preset", "ngrams", "--out", tmp_path / "model", *options]
    messages = said_before_fitting(cli, monkeypatch, seconds_per_character, *arguments)
    assert ("Expected time: about" in messages) == stated and "over the limit" not in messages
