"""`TextClassifier` under scikit-learn's own checks and tools."""

import pickle
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from conftest import make_reviews, make_symptoms
from scipy.sparse import csr_array
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import validate_data

import lowlm
from lowlm import TextClassifier, UserError

ROWS = make_reviews(60)
NEW = ["omah iki resik", "warung iki reged"]


class Spelled(TextClassifier):
    """scikit-learn's checks feed numbers, and skip an estimator of texts. This spells each number as a word."""

    def _read(self, X, *, reset):
        numbers = validate_data(self, X, reset=reset)
        letter = "abcdefghijklmnopqrstuvwxyz"

        def words(column, value):
            return [f"{letter[column % 26]}{letter[int(value * scale // 1) % 26]}{end}" for scale, end in SCALES]

        texts = [" ".join(word for cell in enumerate(row) for word in words(*cell)) for row in numbers]
        return texts

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = False
        tags.input_tags.two_d_array = True
        return tags


SCALES = [(1, "ka"), (3, "lu")]


@parametrize_with_checks([Spelled("ngrams")])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "names",
    [(-1, 10), (True, False), (2.0, 1.0), ("Good", "good"), ("1", "01"), ("a|b", "[]"), ("NA", "nan")],
    ids=str,
)
def test_labels_come_back_as_they_were_given(names):
    y = ROWS.label.map(dict(zip(["good", "bad"], names)))
    fitted = TextClassifier("ngrams").fit(ROWS.text, y)
    answers = fitted.predict(NEW).tolist()
    assert answers == list(names) and type(answers[0]) is type(names[0])
    assert fitted.classes_.tolist() == sorted(names)
    assert fitted.classes_[fitted.predict_proba(NEW).argmax(1)].tolist() == answers


def test_it_fits_the_model_that_train_does_and_can_save_it(tmp_path):
    fitted = TextClassifier("ngrams", svm_cost=0.3, random_state=4).fit(list(ROWS.text), ROWS.label.astype("category"))
    trained = lowlm.train(ROWS, preset="ngrams", svm_cost=0.3, seed=4)
    assert np.allclose(fitted.predict_proba(NEW), trained.probabilities(NEW))
    fitted.model_.save(tmp_path / "model")
    assert list(lowlm.load(tmp_path / "model").predict(NEW).prediction) == ["good", "bad"]
    with pytest.raises(UserError, match="has seen every text"):
        lowlm.evaluate(tmp_path / "model", ROWS)


def test_a_pipeline_is_searched_scored_and_calibrated():
    pipeline = make_pipeline(FunctionTransformer(lambda table: table["text"].str.lower()), TextClassifier("ngrams"))
    grid = {"textclassifier__svm_cost": [1e-4, 1], "textclassifier__preset": ["ngrams", "bayes-counts"]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss", error_score="raise").fit(ROWS, ROWS.label)
    assert len(set(search.cv_results_["mean_test_score"])) == 3  # Bayes has no cost
    assert list(search.predict(pd.DataFrame({"text": NEW}))) == ["good", "bad"]
    assert cross_val_score(pipeline, ROWS, ROWS.label, cv=2, scoring="roc_auc").mean() > 0.95
    calibrated = CalibratedClassifierCV(TextClassifier("ngrams"), cv=2).fit(ROWS.text, ROWS.label)
    assert list(calibrated.predict(NEW)) == ["good", "bad"]


@pytest.mark.parametrize("form", [lambda y: y, np.asarray, lambda y: csr_array(y.to_numpy())])
def test_several_labels_as_a_table_of_zeros_and_ones(form):
    rows = make_symptoms(120)
    fitted = TextClassifier("ngrams").fit(rows.text, form(rows[["fever", "cough"]]))
    texts = ["aku iki panas lan watuk", "aku ing omah karo sing panas", "aku ing omah dina iki"]
    assert fitted.predict(texts).tolist() == [[1, 1], [1, 0], [0, 0]]


def test_columns_are_read_together_and_must_stay_the_same():
    table = pd.DataFrame({"title": "warta", "body": ROWS.text})
    fitted = TextClassifier("ngrams").fit(table, ROWS.label)
    assert list(fitted.predict(pd.DataFrame({"title": NEW, "body": None}))) == ["good", "bad"]
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(table[["title"]])


def test_an_empty_text_is_counted_and_then_gets_the_commonest_class(capsys):
    texts = ROWS.text.where(ROWS.index > 8, None)  # five good rows and four bad ones
    fitted = TextClassifier("ngrams").fit(texts, ROWS.label)
    assert "no text, which were left out: 9." in capsys.readouterr().err
    assert list(fitted.predict(["", None, NEW[0]])) == ["bad", "bad", "good"]
    assert np.allclose(fitted.predict_proba([" "]), [[26 / 51, 25 / 51]])


def test_mistakes_name_their_remedy():
    with pytest.raises(UserError, match="no vectorizer"):
        make_pipeline(TfidfVectorizer(), TextClassifier("ngrams")).fit(ROWS.text, ROWS.label)
    with pytest.raises(UserError, match="Column 0 of X holds '0', '1'"):
        TextClassifier("ngrams").fit(ROWS.reset_index()[["index", "text"]], ROWS.label)
    with pytest.raises(UserError, match="no row for each text"):
        TextClassifier("ngrams").fit("reviews.csv", ROWS.label)
    with pytest.raises(UserError, match="rows '3'"):
        TextClassifier("ngrams").fit(ROWS.text, ROWS.label.where(ROWS.index != 3))
    with pytest.raises(UserError, match="Did you mean 'svm_cost'"):
        TextClassifier().set_params(svm_cots=1).fit(ROWS.text, ROWS.label)


def test_a_search_reads_each_text_about_once(bases, monkeypatch):
    from lowlm.models import encoder

    read = Mock(wraps=encoder.mean_over_chunks)
    monkeypatch.setattr(encoder, "mean_over_chunks", read)
    estimator = TextClassifier("quick", base=bases("bert"), precision="fp32")
    search = GridSearchCV(estimator, {"svm_cost": [0.5, 1]}, cv=2, error_score="raise").fit(ROWS.text, ROWS.label)
    texts_read = sum(len(call.args[1]) for call in read.call_args_list)
    assert texts_read <= 1.5 * len(ROWS) + len(search.classes_)  # five fits; the labels' names are read too
    alone = TextClassifier("quick", base=bases("bert"), precision="fp32", **search.best_params_)
    assert np.allclose(search.predict_proba(NEW), alone.fit(ROWS.text, ROWS.label).predict_proba(NEW), atol=1e-3)


def test_a_fine_tuned_estimator_can_pass_between_processes(bases):
    fitted = TextClassifier(base=bases("bert"), lr=5e-3).fit(ROWS.text, ROWS.label)
    assert list(fitted.predict(NEW)) == ["good", "bad"]
    assert np.allclose(pickle.loads(pickle.dumps(fitted)).predict_proba(NEW), fitted.predict_proba(NEW), atol=0.01)


def test_ngrams_load_no_torch():
    fit = f"lowlm.TextClassifier('ngrams').fit({list(ROWS.text)}, {list(ROWS.label)})"
    subprocess.run([sys.executable, "-c", f"import lowlm, sys; {fit}; assert 'torch' not in sys.modules"], check=True)
