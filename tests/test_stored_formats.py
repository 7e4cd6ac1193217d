"""Folders written in each stored format must open, whole, in every later release. Never regenerate them."""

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


def test_a_format_1_corpus_opens():
    corpus = lowlm.Corpus.read(FORMAT_1 / "corpus")
    assert [len(list(corpus.texts(split))) for split in ("train", "valid", "test")] == [4, 1, 1]
