"""Scores come from unseen rows, agree with scikit-learn, and have intervals that cover the truth."""

import numpy as np
import pandas as pd
import pytest
from conftest import make_reviews
from sklearn import metrics

import lowlm
from lowlm import LabelledTexts, UserError
from lowlm.evaluation.metrics import interval, resample


def noise(count, seed=0):
    rng = np.random.default_rng(seed)
    texts = [" ".join("".join(rng.choice(list("abcdefghijkl"), 5)) for _ in range(5)) for _ in range(count)]
    return pd.DataFrame({"text": texts, "label": rng.choice(["a", "b"], count)})


@pytest.mark.parametrize("preset", ["ngrams", "quick", "standard"])
def test_repeats_of_random_labels_score_at_chance(bases, preset):
    rows = noise(150)
    data = pd.concat([rows, rows.assign(text=rows.text.str.upper() + "!"), rows])
    model = lowlm.train(data, preset=preset, base=bases("bert"), epochs=1)
    assert model.metrics["scores"]["model"]["accuracy"]["value"] < 0.7  # a leak would score near 1
    assert (model.predict(rows).prediction == rows.label).mean() > 0.9  # the saved model has learned every row


def test_seen_test_rows_are_left_out_and_test_labels_change_nothing():
    train, valid, test = noise(100), noise(30, 1), noise(40, 2)
    model = lowlm.train(train, valid=valid, test=pd.concat([test, train[:10], valid[:5]]), preset="ngrams")
    assert model.metrics["rows"] == 40 and any("15" in note for note in model.metrics["notes"])
    other = lowlm.train(train, valid=valid, test=test.assign(label=test.label[::-1].to_numpy()), preset="ngrams")
    assert other.predict(test).equals(model.predict(test))
    with pytest.raises(UserError, match="seen every text"):
        lowlm.evaluate(model, train)


def test_what_a_base_has_seen_is_inherited(bases, tmp_path):
    first, second = noise(40), noise(40, 1)
    lowlm.train(first, preset="quick", base=bases("bert"), out=tmp_path / "first")
    model = lowlm.train(pd.concat([first, second]), preset="quick", base=tmp_path / "first")
    assert model.metrics["rows"] == 40
    assert (
        lowlm.evaluate(lowlm.train(second, preset="quick", base=tmp_path / "first"), pd.concat([first, noise(7, 2)]))[
            "rows"
        ]
        == 7
    )


def test_splits_are_seeded_and_stratified():
    data = LabelledTexts.read(noise(200).assign(label=["a"] * 150 + ["b"] * 49 + ["c"]))
    assert data.split(seed=1)[1].texts == data.split(seed=1)[1].texts != data.split(seed=2)[1].texts
    assert data.split(0.2)[1].targets.sum(0).tolist() == [30, 10, 0]


def test_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth, chosen = rng.random((2, 300, 4)) < [0.5, 0.3, 0.1, 0.02]
    found = {name: draws[0] for name, draws in resample(truth, chosen, np.arange(300)).items()}
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(truth, chosen, average="macro"))
    assert found["micro_f1"] == pytest.approx(metrics.f1_score(truth, chosen, average="micro"))
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(truth, chosen))
    assert found["hamming_loss"] == pytest.approx(metrics.hamming_loss(truth, chosen))
    assert found["precision"] == pytest.approx(metrics.precision_score(truth, chosen, average=None))
    assert found["recall"] == pytest.approx(metrics.recall_score(truth, chosen, average=None))


@pytest.mark.parametrize(("texts", "copies"), [(200, 1), (60, 5)])
def test_intervals_cover_the_truth(texts, copies):
    rng = np.random.default_rng(0)

    def draw(count):
        truth = rng.choice(3, count, p=[0.55, 0.3, 0.15])
        return truth, np.where(rng.random(count) < 0.7, truth, rng.integers(3, size=count))

    true, covered = metrics.f1_score(*draw(200_000), average="macro"), []
    for _ in range(300):
        truth, guess = np.eye(3, dtype=bool)[np.repeat(draw(texts), copies, 1)]
        score = interval(resample(truth, guess, np.repeat(np.arange(texts), copies), 400)["macro_f1"])
        covered.append(score.low <= true <= score.high)
    assert 0.91 <= np.mean(covered) <= 0.98


def test_a_perfect_score_on_few_rows_is_not_certain():
    truth = np.eye(2, dtype=bool)[[0, 1] * 5]
    assert interval(resample(truth, truth, np.arange(10))["accuracy"]).low < 0.85


def test_a_given_recall_is_reached_on_new_rows():
    def blurred(count, seed):
        rows, rng = make_reviews(count, seed), np.random.default_rng(seed)
        return rows.assign(label=np.where(rng.random(count) < np.where(rows.label == "bad", 0.4, 0.1), "ill", "well"))

    usual, keen = (lowlm.train(blurred(600, 0), test=blurred(1500, 1), preset="ngrams", recall=r) for r in (None, 0.9))
    assert usual.metrics["classes"]["ill"]["recall"]["value"] < 0.8
    assert keen.metrics["classes"]["ill"]["recall"]["value"] == pytest.approx(0.9, abs=0.05)
