"""Every Python entry point takes texts in the same forms."""

import datasets
import numpy as np
import pandas as pd
import pytest
from conftest import make_reviews

import lowlm

TEXTS = ["warung iki enak", "omah sing reged", "dina iki seneng"]
FORMS = {
    "tuple": lambda home: tuple(TEXTS),
    "generator": lambda home: (text for text in TEXTS),
    "array": lambda home: np.array(TEXTS),
    "column of an array": lambda home: np.array(TEXTS)[:, None],
    "one-item lists": lambda home: [[text] for text in TEXTS],
    "series": lambda home: pd.Series(TEXTS, name="isi"),
    "frame": lambda home: pd.DataFrame({"id": [7, 8, 9], "isi": TEXTS}),
    "columns": lambda home: {"id": [7, 8, 9], "text": TEXTS},
    "records": lambda home: [{"id": 7, "text": text} for text in TEXTS],
    "generator of records": lambda home: ({"text": text} for text in TEXTS),
    "dataset": lambda home: datasets.Dataset.from_dict({"id": [7, 8, 9], "text": TEXTS}),
    "labelled": lambda home: lowlm.LabelledTexts.read({"text": TEXTS, "label": ["a", "b", "a"]}),
    "table file": lambda home: saved(home / "new.csv", "id,text\n" + "".join(f"7,{text}\n" for text in TEXTS)),
    "text file": lambda home: saved(home / "new.txt", "\n".join(TEXTS)),
}


def saved(path, content):
    path.write_text(content, encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def model():
    return lowlm.train(make_reviews(), preset="ngrams")


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_answers_of_a_list(model, bases, form, tmp_path):
    assert list(model.predict(form(tmp_path)).prediction) == ["good", "bad", "good"]
    assert np.array_equal(model.probabilities(form(tmp_path)), model.probabilities(TEXTS))
    answers = ["text", "prediction", "margin"]  # a table also keeps its own columns and row numbers
    assert lowlm.worth_labelling(model, form(tmp_path))[answers].equals(lowlm.worth_labelling(model, TEXTS)[answers])
    assert lowlm.embed(bases("bert"), form(tmp_path)).equals(lowlm.embed(bases("bert"), TEXTS))


@pytest.mark.parametrize("one", ["warung iki enak", {"id": 7, "text": "warung iki enak"}])
def test_one_text_gives_one_row(model, one):
    assert np.array_equal(model.probabilities(one), model.probabilities(["warung iki enak"]))


def test_a_table_keeps_its_index_and_columns(model, bases):
    frame = pd.DataFrame({"id": [7, 8, 9], "isi": [*TEXTS[:2], None]}, index=["x", "y", "z"])
    answers = model.predict(frame)
    assert answers[["id", "isi"]].equals(frame) and list(answers.prediction) == ["good", "bad", ""]
    assert list(lowlm.embed(bases("bert"), frame).index) == ["x", "y", "z"]


@pytest.mark.parametrize("name", ["new.csv", "data/My Reviews.XLSX", r"C:\data\new.txt"])
def test_a_string_never_opens_a_file(model, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "new.csv", "text\nwarung iki enak\n")
    saved(tmp_path / "enak", "text\nomah sing reged\nomah sing rusak\n")
    with pytest.raises(lowlm.UserError, match=r"pass Path\(.*put it in a list"):
        model.predict(name)
    assert list(model.predict([name]).text) == [name]
    assert list(model.predict("enak").prediction) == ["good"]
    assert len(model.predict("warung iki enak, deloken ing menu.txt")) == 1


@pytest.mark.parametrize("wrong", [None, 7, b"enak", [b"enak"], [["warung", "enak"]], ["enak", {"text": "reged"}]])
def test_what_is_no_text_is_refused(model, wrong):
    with pytest.raises(lowlm.UserError, match=r"Expected (a text|texts), but got"):
        model.predict(wrong)


def test_an_untouched_model_needs_a_corpus(cli, reviews):
    status, _, message = cli("compare", reviews, "--untouched", "some/model")
    assert status == 2 and "--untouched" in message and "--corpus" in message
