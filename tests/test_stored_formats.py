"""Folders written in each stored format must open, whole, in every later release. Never regenerate them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import make_reviews

import lowlm

FORMAT_1 = Path(__file__).parent / "format-1"


def test_a_format_1_model_predicts_and_remembers():
    model, expected = lowlm.load(FORMAT_1 / "model", precision="fp32"), pd.read_csv(FORMAT_1 / "predictions.csv")
    answers = model.predict(expected.text)
    assert [part.name for part in model.parts] == ["fine-tuned", "quick", "ngrams"]
    assert list(answers.prediction) == list(expected.prediction)
    assert np.allclose(answers.iloc[:, 2:], expected.iloc[:, 2:], atol=1e-4)
    with pytest.raises(lowlm.UserError, match="seen every text"):
        lowlm.evaluate(model, make_reviews())


@pytest.mark.parametrize(
    ("folder", "parts"),
    [
        ("merged", ["merged", "fine-tuned", "ngrams"]),
        ("best", ["merged", "fine-tuned", "second", "ngrams"]),
        ("multi-label", ["quick", "ngrams"]),
        ("ensemble", ["3-merged", "1-forest", "2-bayes-tfidf", "ngrams"]),
        ("onnx", ["merged", "ngrams"]),
        ("student", ["student", "ngrams"]),
    ],
)
def test_each_kind_of_format_1_classifier_gives_its_answers(folder, parts, tmp_path):
    expected = pd.read_csv(FORMAT_1 / "answers" / f"{folder}.csv", keep_default_na=False)
    expected["prediction"] = expected.prediction.replace("", "[]")  # where no label applies
    tolerance = 0.02 if folder in ("onnx", "student") else 1e-4  # 8-bit products round differently on each processor
    model = lowlm.load(FORMAT_1 / folder, precision="fp32")
    model.save(tmp_path / "again")
    for opened in (model, lowlm.load(tmp_path / "again", precision="fp32")):
        answers = opened.predict(expected.text)
        assert [part.name for part in opened.parts] == parts
        assert list(answers.prediction) == list(expected.prediction)
        assert np.allclose(answers.iloc[:, 2:], expected.iloc[:, 2:], atol=tolerance)


def test_a_fresh_process_knows_every_kind_and_predicts_without_torch_or_scikit_learn(tmp_path):
    lowlm.train(make_reviews(), preset="ngrams").save(tmp_path / "ngrams")
    script = """
import sys
from lowlm.predictors.model import PREDICTOR_KINDS, Model
assert sorted(PREDICTOR_KINDS) == ["forest", "linear", "network", "onnx", "pocket", "words"]
for folder in sys.argv[1:]:
    Model.load(folder).predict("warung iki enak")
assert not {"torch", "sklearn"} & set(sys.modules)
"""
    folders = [tmp_path / "ngrams", FORMAT_1 / "onnx", FORMAT_1 / "student"]
    subprocess.run([sys.executable, "-c", script, *folders], check=True)


def test_a_format_1_language_model_fills_masks_and_remembers():
    raw = list(make_reviews(400, seed=1).text)
    expected = pd.read_csv(FORMAT_1 / "answers" / "language-model.csv")
    learn = lowlm.lm_learner(raw, base=FORMAT_1 / "language-model", precision="fp32")
    guesses = learn.fill_mask("warung iki [MASK] lan resik")
    assert list(guesses.token) == list(expected.token)
    assert np.allclose(guesses.probability, expected.probability, atol=1e-4)
    with pytest.raises(lowlm.UserError, match="seen all"):
        lowlm.evaluate(FORMAT_1 / "language-model", list(lowlm.Corpus.read(raw).texts("train")))


def test_a_format_1_corpus_opens():
    corpus = lowlm.Corpus.read(FORMAT_1 / "corpus")
    assert [len(list(corpus.texts(split))) for split in ("train", "valid", "test")] == [4, 1, 1]
