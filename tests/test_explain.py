import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import BAD, GOOD, csv_rows, make_reviews, make_symptoms

import lowlm
from lowlm import UserError
from lowlm.data.words import without
from lowlm.predictors.model import Part


@pytest.fixture(scope="module")
def model():
    return lowlm.train(make_reviews(), preset="ngrams")


@pytest.fixture
def folder(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def fall_in_log_odds(model, evidence, word):
    texts = [evidence.text, without(evidence.text, [(word.start, word.end)])]
    before, after = model.probabilities(texts)[:, model.labels.index(evidence.label)]
    return np.log(before / (1 - before)) - np.log(after / (1 - after))


def test_a_weight_is_what_deleting_the_word_does(model):
    [evidence] = model.explain("Aku  seneng\nkaro warung iki, ora suwe!")[0].evidence
    assert [word.word for word in evidence.words] == ["Aku", "seneng", "karo", "warung", "iki", "ora", "suwe", "!"]
    assert np.allclose(evidence.weights, [fall_in_log_odds(model, evidence, word) for word in evidence.words])


@pytest.mark.parametrize("preset", ["bayes-counts", "quick", "forest", "standard", "fine-tuned"])
def test_every_kind_of_predictor_is_explained(preset, bases):
    options = {} if preset == "bayes-counts" else {"base": bases("bert"), "precision": "fp32"}
    if preset == "fine-tuned":
        options |= {"preset": "standard", "parts": "fine-tuned"}
    if preset in ("standard", "fine-tuned"):
        options |= {"epochs": 6, "lr": 5e-3, "lr_spread": 1}
    rows = make_reviews(140)
    model = lowlm.train(rows[:100], valid=rows[100:120], test=rows[120:], **{"preset": preset} | options)
    if preset in ("quick", "standard"):  # which could have given all the weight to the n-grams
        model = replace(model, parts=[replace(part, weight=1 / len(model.parts)) for part in model.parts])
    explanations = model.explain(rows.text[120:])
    strongest = [(each.evidence[0], word) for each in explanations for word in each.top(1)]
    assert len(strongest) > 10
    for evidence, word in strongest:
        assert word.weight == pytest.approx(fall_in_log_odds(model, evidence, word), abs=1e-3)
    if preset not in ("forest", "fine-tuned"):  # which learn little from so small an untrained base
        assert sum(word.word in GOOD + BAD for _, word in strongest) >= 16


def test_an_export_is_explained_as_its_parent_is(bases, tmp_path):
    rows = make_reviews(110)
    model = lowlm.train(rows[:100], test=rows[100:], preset="quick", base=bases("bert"))
    model = replace(model, parts=[replace(part, weight=float(part.name == "quick")) for part in model.parts])
    lowlm.export(model, corpus=lowlm.shipped("data/raw.txt"), out=tmp_path / "export")
    exported = lowlm.load(tmp_path / "export")
    assert exported.parts[0].runs_network
    for ours, theirs in zip(exported.explain(rows[100:]), model.explain(rows[100:])):
        assert ours.top(1)[0].word == theirs.top(1)[0].word


def test_a_network_reads_a_long_text_a_few_times_and_not_once_a_word(model):
    read = []

    class Counting:
        backbone = True

        def __call__(self, texts):
            read.extend(texts)
            return model.parts[0].predictor(texts)

    slow = replace(model, parts=[Part("network", 1, Counting()), replace(model.parts[0], weight=0)])
    text = " ".join("reged" if i == 700 else f"omah{i}" for i in range(1000))
    [explanation] = slow.explain(text, label="BAD")
    assert explanation.top(1)[0].word == "reged"
    assert len(" ".join(read)) < 10 * len(text)


@pytest.mark.parametrize(
    ("frame", "good", "bad"),
    [
        ("這家店的菜{}第{}次", "棒", "爛"),
        ("این غذا {} است {}", "خوش\u200cمزه", "بد"),
        ("यह खाना {} है {}", "अच्छा", "ख़राब"),
        ("oúnjẹ yìí {} gan {}", "dáńtọ́", "burú"),
        ("dina iki {} banget {}", "😍", "😡"),
    ],
)
def test_places_are_in_the_users_own_text_in_any_script(frame, good, bad):
    rows = [(frame.format(word, i), label) for i in range(12) for word, label in [(good, "good"), (bad, "bad")]]
    model = lowlm.train(pd.DataFrame(rows, columns=["text", "label"]), preset="ngrams")
    text = unicodedata.normalize("NFD", "  " + frame.format(good, 99))
    [word] = model.explain(text)[0].top(1)
    assert text[word.start : word.end] == unicodedata.normalize("NFD", good)


def test_texts_with_no_word_or_one(model):
    empty, signs, single = model.explain(["", "...", "reged"])
    assert (empty.evidence, empty.cell(), signs.cell(), single.cell()) == ([], "", "", "reged")
    assert model.explain([]) == [] and model.explain([""]).to_frame().empty


def test_several_labels_each_get_their_words():
    model = lowlm.train(make_symptoms(), preset="ngrams")
    both, neither = model.explain(["aku panas lan watuk", "aku ana ing omah"])
    assert {each.label: each.top(1)[0].word for each in both.evidence} == {"fever": "panas", "cough": "watuk"}
    assert "fever: panas" in both.cell() and neither.cell() == ""
    with pytest.raises(UserError, match="Did you mean 'fever'"):
        model.explain("panas", label="fevr")


def test_markup_in_a_text_stays_text(model, page):
    text = '<img src=x onerror="document.title=1"> $a$ enak &amp;'
    page.set_content(model.explain(text)._repr_html_())
    assert page.locator("[dir=ltr]").inner_text() == text and not page.locator("img").count()


def test_the_command_adds_a_column_and_its_file_can_be_trained_on(folder, reviews, cli, tmp_path):
    pd.read_csv(reviews)[["text"]].rename(columns={"text": "ulasan"}).to_csv(tmp_path / "new.csv", index=False)
    assert cli("predict", folder, tmp_path / "new.csv", "--explain", "--out", tmp_path / "out.csv")[0] == 0
    found = pd.read_csv(tmp_path / "out.csv")
    assert list(found) == ["ulasan", "prediction", "confidence", "explanation", "p_bad", "p_good"]
    assert found.explanation.str.split(", ").str[0].isin(GOOD + BAD).all()
    assert lowlm.LabelledTexts.read(tmp_path / "out.csv").layout.text == "ulasan"


def test_doubtful_rows_are_left_unanswered_and_counted(model, folder, cli, tmp_path):
    texts = ["warung iki enak", "zzz", ""]
    pd.DataFrame({"id": [1, 2, 3], "text": texts}).to_csv(tmp_path / "new.csv", index=False)
    _, out, err = cli("predict", folder, tmp_path / "new.csv", "--min-confidence", "0.8")
    assert [row["prediction"] for row in csv_rows(out)] == ["good", "", ""]
    assert 0.5 <= float(csv_rows(out)[1]["confidence"]) < 0.8 and "--min-confidence: 1." in err
    assert model.predict(texts, min_confidence=0.8).prediction.tolist() == ["good", "", ""]
    for wrong in ("80", "nan"):
        status, out, err = cli("predict", folder, tmp_path / "new.csv", "--min-confidence", wrong)
        assert (status, out) == (2, "") and "from 0 to 1" in err
