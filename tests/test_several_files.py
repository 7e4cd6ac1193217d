import json

import numpy as np
import pandas as pd
import pytest
from conftest import make_reviews, make_symptoms
from sklearn.metrics import f1_score

import lowlm
from lowlm import LabelledTexts, UserError
from lowlm.data.labelled.joining import join_files
from lowlm.data.labelled.roles import Roles, plan_trials
from lowlm.storage.settings import Settings


def noise(count=120, seed=0):
    """Texts that say nothing of their labels, so that only a leak could score well."""
    rng = np.random.default_rng(seed)
    texts = [" ".join("".join(rng.choice(list("abcdeghiklmnoprstu"), 7)) for _ in range(4)) for _ in range(count)]
    return pd.DataFrame({"text": texts, "label": rng.choice(["good", "bad"], count)})


def translation(rows):
    """The same rows in a related language, which shares most words."""
    return rows.assign(text="the " + rows.text.str[1:] + " too")


def accuracy(model):
    return model.metrics["scores"]["model"]["accuracy"]["value"]


def by_id(rows):
    rows = rows.assign(id=range(len(rows)))
    return rows, translation(rows).sample(frac=0.9, random_state=0)


def by_order(rows):
    return rows, translation(rows)


def by_original(rows):
    return rows, translation(rows).assign(original=rows.text, translated_by="a model").sample(frac=0.9, random_state=0)


def from_original(rows):
    return by_original(rows)[::-1]


@pytest.mark.parametrize("pair", [by_id, by_order, by_original, from_original])
def test_a_translation_does_not_give_a_scored_row_away(pair):
    first, second = pair(noise())
    model = lowlm.train([first, second], preset="ngrams")
    assert model.metrics["rows"] == len(first) and accuracy(model) < 0.68
    assert model.record["data"]["train"]["rows"] == len(first) + len(second)
    assert model.predict(noise(seed=1)).confidence.mean() < 0.75  # nor does it sway the calibration


def test_those_translations_would_leak_if_they_were_taken_as_unrelated():
    assert accuracy(lowlm.train(by_id(noise()), preset="ngrams", group="none")) > 0.85


@pytest.mark.parametrize("role", ["valid", "test"])
def test_copies_and_translations_of_a_held_file_leave_the_further_files(role):
    held, translated = by_id(noise(60, seed=1))
    further = pd.concat([translated, held[:3].assign(id=None), noise(20, seed=2)])
    model = lowlm.train([noise(), further], preset="ngrams", **{role: held})
    assert model.record["data"]["train"]["rows"] == 140
    assert model.metrics["rows"] == (60 if role == "test" else 120)
    notes = " ".join(model.metrics["notes"])
    assert "repeat a text of the DataFrame: 3." in notes and "their ids: 54." in notes


def test_a_translation_of_a_translation_is_followed():
    first, second = by_id(noise())
    third = by_original(second[["text", "label"]])[1]
    data = join_files(*(LabelledTexts.read(first), [LabelledTexts.read(third), LabelledTexts.read(second)]))
    [trial] = plan_trials(Roles.assign(data), Settings.resolve().scoring, 0, cross_validate=False)
    held = trial.score.texts + trial.choose.texts
    assert set(held) < set(first.text) and len(trial.fit) > 150
    assert not any(text[3:] in learned for text in held for learned in trial.fit.texts)


def test_further_files_teach_and_the_same_rows_are_scored(cli, tmp_path):
    reviews = make_reviews(214)
    reviews[:14].to_csv(tmp_path / "few.csv", index=False)
    more = reviews[14:].sample(frac=1, random_state=0).rename(columns={"text": "ulasan"})
    more.iloc[:2, 1] = "mixed"
    more.assign(label=more.label.str.upper()).to_excel(tmp_path / "more.xlsx", index=False)
    files = [tmp_path / "few.csv", tmp_path / "more.xlsx"]
    status, _, err = cli("train", *files, "--preset", "ngrams", "--out", tmp_path / "model")
    assert status == 0 and "never scored: 198 of more.xlsx" in err and "only such labels: 2" in err
    model = lowlm.load(tmp_path / "model")
    assert model.labels == ["bad", "good"] and model.metrics["rows"] == 14
    assert accuracy(model) == 1 > accuracy(lowlm.train(files[0], preset="ngrams"))
    with pytest.raises(UserError, match="has seen every text"):
        lowlm.evaluate(model, more[2:])


def test_names_for_the_places_are_kept_for_later_files(cli, tmp_path):
    rows = make_symptoms()
    rows = pd.DataFrame({"text": rows.text, "label": [f"[{a}, {b}]" for a, b in zip(rows.fever, rows.cough)]})
    rows[:150].to_csv(tmp_path / "train.csv", index=False)
    train = ["train", tmp_path / "train.csv", "--preset", "ngrams", "--out", tmp_path / "model", "--names"]
    for names, message in [(["fever"], "2 places"), (["fever", "Fever"], "a different name")]:
        status, _, err = cli(*train, *names)
        assert status == 2 and message in err
    assert cli(*train, "fever", "cough")[0] == 0
    assert lowlm.load(tmp_path / "model").predict("aku watuk").prediction[0] == "cough"
    scores = lowlm.evaluate(tmp_path / "model", rows[150:])
    assert set(scores["classes"]) == {"fever", "cough"} and scores["scores"]["model"]["macro_f1"]["value"] > 0.9
    with pytest.raises(UserError, match="--names is for"):
        LabelledTexts.read(make_reviews(), names=["a", "b"])


def test_each_value_of_a_column_is_scored_apart(cli, tmp_path):
    reviews = make_reviews(160)
    model = lowlm.train(reviews[:120], preset="ngrams", out=tmp_path / "model")
    rows = pd.concat([reviews[110:].assign(language="jav"), noise(50).assign(language=["xx"] * 45 + [""] * 5)])
    rows.rename(columns={"label": "biji"}).to_csv(tmp_path / "test.csv", index=False)
    command = ["evaluate", tmp_path / "model", tmp_path / "test.csv", "--by"]
    found = json.loads(cli(*command, "Language", "--json")[1])["by"]["values"]
    assert {value: each["rows"] for value, each in found.items()} == {"": 5, "jav": 40, "xx": 45}
    other = rows[rows.language == "xx"]
    expected = f1_score(other.label, model.predict(other.text).prediction, average="weighted")
    assert found["xx"]["scores"]["model"]["weighted_f1"]["value"] == pytest.approx(expected)
    assert "(blank)" in cli(*command, "language")[1]
    status, _, err = cli(*command, "langauge")
    assert status == 2 and "Did you mean 'language'" in err


def test_two_models_are_paired_on_rows_that_neither_has_seen(cli, tmp_path):
    reviews = make_reviews(200)
    lowlm.train(reviews[:100], preset="ngrams", out=tmp_path / "good")
    odd = pd.concat([noise(40), reviews[100:104], noise(10, seed=1).assign(label="another")])
    poor = lowlm.train(odd.assign(label=odd.label.str.upper()), preset="ngrams", out=tmp_path / "poor")
    reviews.to_csv(tmp_path / "all.csv", index=False)
    scores = lowlm.evaluate(tmp_path / "good", reviews, against=poor, metric="accuracy")
    right = (poor.predict(reviews.text[104:]).prediction.str.lower() == reviews.label[104:]).sum()
    assert scores["rows"] == 96 and scores["scores"]["against"]["accuracy"]["value"] == pytest.approx(right / 96)
    assert scores["gain_over"]["against"]["value"] == pytest.approx(1 - right / 96)
    assert scores["against"]["only_model_right"] == 96 - right and scores["against"]["p"] < 0.01
    out = cli("evaluate", tmp_path / "poor", tmp_path / "all.csv", "--against", tmp_path / "good")[1]
    assert f"points below that of {tmp_path / 'good'}, too much to be chance" in out
    assert lowlm.evaluate(poor, reviews, against=poor)["against"]["p"] == 1
    with pytest.raises(UserError, match="the same task"):
        lowlm.evaluate(poor, reviews, against=lowlm.train(make_symptoms(), preset="ngrams"))


def test_spellings_of_one_value_are_scored_together():
    reviews = make_reviews(160)
    model = lowlm.train(reviews[:120], preset="ngrams")
    rows = reviews[120:].assign(source=["wéb"] * 20 + ["we\u0301b"] * 5 + ["Wéb"] * 5 + ["radio"] * 10)
    found = lowlm.evaluate(model, rows, by="source")["by"]["values"]
    assert {value: each["rows"] for value, each in found.items()} == {"radio": 10, "wéb": 30}
