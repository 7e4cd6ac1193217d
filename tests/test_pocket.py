"""Pocket models and their page: what they learn, what they give away, and that a browser agrees with Python."""

import base64
import json
import re
import subprocess
import sys
import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import FILLER, csv_rows, make_reviews, make_symptoms
from scipy.special import logit

import lowlm
from lowlm.data.labelled.writing import guard_formula
from lowlm.data.text import fingerprints
from lowlm.deploy import pocket
from lowlm.deploy.lessons import vocabulary
from lowlm.models.backbone import Backbone
from lowlm.models.encoder import Encoder
from lowlm.predictors.calibration import Calibration
from lowlm.predictors.linear import Linear
from lowlm.predictors.model import Part
from lowlm.predictors.ngrams import TfIdf, count_ngrams, folded_words
from lowlm.predictors.pieces import Pieces, piece_keys
from lowlm.predictors.pocket import Pocket, PocketFeatures
from lowlm.storage.folders import folder_size

RAW, NEW = list(make_reviews(400, seed=1).text), make_reviews(60, seed=2)
SCRIPTS = [
    "Її край і м'яч, м’яч, ЙОГО",
    "Ẹ́kọ́ dára púpọ̀",
    unicodedata.normalize("NFD", "Ẹ́kọ́ її énak"),
    "यह हिन्दी में है।",
    "من می\u200cخواهم بروم",
    "ශ්\u200dරී ලංකාව",
    "อาหารอร่อยมากแต่ราคาแพงเกินไปสำหรับนักเรียน",
    "这家饭馆很好吃，可是太贵了。",
    "ꦲꦏꦸ ꦱꦼꦤꦼꦁ ᨅᨔ ᨕᨘᨁᨗ 𞤀𞤣𞤤𞤢𞤥 ሰላም ᏣᎳᎩ ꮳꮃꭹ",
    "Straße ΟΔΟΣ οδος İstanbul ﬁn ǅ",
    "enak👩🏽\u200d⚕️😀 :) 12,5% l'eau 'ora' [SEP] <b>x</b> constructor __proto__",
    "a\xa0b\u2003c\x1fd\x85e\ufefff\u200bg",
    "enak lan resik, ora larang. " * 200,
    "\u200b",
    "NA",
]


@pytest.fixture(scope="module")
def full(bases):
    rows = make_reviews()
    rows.loc[:5, "text"] += " Zyxwaña"
    return lowlm.train(rows, preset="quick", base=bases("bert"))


@pytest.fixture(scope="module")
def exported(full, tmp_path_factory):
    """The folder of a pocket model, beside which lies its page."""
    home = tmp_path_factory.mktemp("pocket")
    lowlm.export(full, pocket=True, corpus=[RAW], tokens=4000, test=NEW, out=home / "model")
    lowlm.export(home / "model", out=home / "page.html")
    return home / "model"


def test_it_answers_like_its_parent_whatever_the_batch(full, exported):
    small, texts = lowlm.load(exported), [*NEW.text, *SCRIPTS]
    assert (small.predict(NEW).prediction == full.predict(NEW).prediction).mean() > 0.95
    assert np.allclose(small.probabilities(texts), [small.probabilities([text])[0] for text in texts], atol=1e-6)


def test_its_ngrams_are_the_plain_ones_in_every_script():
    texts = [" ".join(unicodedata.normalize("NFC", text).split()) for text in SCRIPTS]
    tfidf = TfIdf.fit(count_ngrams(texts[::2]))
    ngrams, _ = PocketFeatures(tfidf, Pieces(np.zeros(0, np.uint32)))(texts)
    assert np.allclose(ngrams.toarray(), tfidf(count_ngrams(texts)).toarray(), atol=1e-6)


@pytest.mark.parametrize("corpus", [[RAW], None], ids=["with raw text", "without"])
def test_it_learns_words_that_no_row_and_no_lesson_has(full, bases, corpus):
    """The teacher reads one direction of the embeddings, and two foreign words lie far along it."""
    backbone = Backbone.load(bases("bert"))
    ids = vocabulary(backbone.tokenizer)
    strange = [word for word, starts in ids if starts and len(word) > 4 and word not in " ".join(RAW)][:2]
    direction = torch.tensor([1.0, -1.0] * 16)
    table = backbone.embeddings.weight.data
    table[[ids[word, True] for word in strange]] = torch.stack([direction, -direction]) * table.std()
    baseline = next(part for part in full.parts if part.name == "ngrams")
    tfidf = baseline.predictor.tfidf
    weights = np.zeros((len(tfidf.buckets) + 33, 2), np.float32)
    weights[-33:-1, 1] = direction / 2
    teacher = Linear(Calibration(False), tfidf, weights, Encoder(backbone, (0,)))
    parent = replace(full, parts=[Part("quick", 1, teacher), replace(baseline, weight=0)])
    towards, against = lowlm.export(parent, pocket=True, corpus=corpus, tokens=8000).probabilities(strange)[:, 1]
    assert towards > 0.5 > against and logit(towards) - logit(against) > 3
    assert abs(np.diff(logit(baseline.predictor(strange)[:, 1]))) < 1


def test_every_family_of_tokenizer_gives_pieces(any_base):
    ids = vocabulary(Backbone.load(any_base).tokenizer)
    pieces = Pieces(np.unique(piece_keys(*zip(*ids))))
    lengths = pieces.count(["lan", "lanx"]).sum(1)
    assert lengths.tolist() == [1, 2]


def test_a_large_model_is_cut_to_size(full, monkeypatch):
    monkeypatch.setattr(pocket, "MAX_BYTES", 4000)
    small = lowlm.export(full, pocket=True, tokens=3000)
    assert 3000 < sum(array.nbytes for array in small.parts[0].predictor.arrays().values()) <= 4000
    assert (small.predict(NEW).prediction == NEW.label).mean() > 0.9


def test_an_ngram_model_is_exported_and_run_without_torch_or_onnx(reviews, exported, tmp_path):
    lowlm.train(reviews, preset="ngrams", out=tmp_path / "full")
    code = """import sys; from lowlm.cli.main import main
assert main(["predict", sys.argv[1], "-"]) == 0 and main(["export", sys.argv[2], "--out", sys.argv[3]]) == 0
assert not {"torch", "transformers", "onnxruntime", "onnx"} & set(sys.modules)"""
    command = [sys.executable, "-c", code, exported, tmp_path / "full", tmp_path / "page.html"]
    done = subprocess.run(command, input="warung enak\nomah reged\n", capture_output=True, text=True, check=True)
    assert [row["prediction"] for row in csv_rows(done.stdout)[:2]] == ["good", "bad"]
    assert "That is the parent's score" in done.stdout and "Page: " in done.stdout


def test_the_card_names_the_parents_score_as_such(full, exported):
    unscored = lowlm.export(full, pocket=True, corpus=[RAW], tokens=1000)
    card = unscored.pages["README.md"]
    assert f"macro-F1 of {100 * full.metrics['scores']['model']['macro_f1']['value']:.1f}" in card
    assert "the parent's score, and not this model's" in card and "model-index" not in card
    assert re.search(r"its parent's answer for [\d.]+% of \d+ held-out passages", card)
    metrics = lowlm.load(exported).metrics
    assert metrics["parent"]["scores"] == lowlm.evaluate(full, NEW)["scores"]["model"]


def test_no_training_text_is_written(exported):
    page = exported.with_name("page.html").read_text("utf-8")
    saved = json.loads(re.search(r'application/json">(.*)</script>', page)[1])
    arrays = [base64.b64decode(saved.pop(name)) for name in ("buckets", "idf", "keys", "weights")]
    written = b"".join([json.dumps(saved).encode(), *arrays, *(file.read_bytes() for file in exported.iterdir())])
    for secret in (b"yxwa", b"warung", b"seneng", fingerprints(make_reviews().text[-1:]).tobytes()):
        assert secret not in written and secret not in page.encode()
    assert folder_size(exported) < 200_000


def test_mistakes(full, exported, cli, reviews, tmp_path):
    assert "Leave one of them out" in cli("export", exported, "--student", "--out", tmp_path / "page.html")[2]
    assert "already an export" in cli("export", exported, "--pocket", "--out", tmp_path / "again")[2]
    assert "--force" in cli("export", exported, "--out", exported.with_name("page.html"))[2]
    with pytest.raises(lowlm.UserError, match="Only a classifier"):
        lowlm.export(object(), pocket=True)
    words = lowlm.train(reviews, preset="ngrams", parts="bayes-counts")
    words = replace(words, parts=[replace(part, weight=part.name != "ngrams") for part in words.parts])
    with pytest.raises(lowlm.UserError, match="--corpus"):
        lowlm.export(words, pocket=True)
    assert lowlm.export(words, pocket=True, corpus=[RAW]).metrics["agreement"] > 0.9


def pick(page, content, name="rows.csv"):
    page.wait_for_selector("#pick:enabled")
    page.set_input_files("#file", {"name": name, "mimeType": "text/csv", "buffer": content})
    page.wait_for_selector("#results:visible, #error:visible")


def saved_csv(page, **options):
    with page.expect_download() as download:
        page.click("#save")
    assert download.value.path().read_bytes().startswith(b"\xef\xbb\xbf")
    return pd.read_csv(download.value.path(), keep_default_na=False, dtype=str, **options)


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_browser_agrees_with_python_in_every_script(page, exported, tmp_path, multi_label):
    """Every n-gram of these texts, and many a piece, has a random weight, so that no slip goes unseen."""
    words = [word for text in SCRIPTS for word in folded_words(unicodedata.normalize("NFC", text))]
    pieces = [
        (word[start : start + size], not start)
        for word in words
        for start in range(0, len(word), 2)
        for size in (1, 3, 16)
    ]
    tfidf = TfIdf.fit(count_ngrams([unicodedata.normalize("NFC", text) for text in SCRIPTS]))
    features = PocketFeatures(tfidf, Pieces(np.unique(piece_keys(*zip(*pieces[::2])))))
    weights = np.random.default_rng(0).normal(size=(len(tfidf.buckets) + len(features.pieces) + 1, 2))
    parent = (
        lowlm.export(lowlm.train(make_symptoms(), preset="ngrams"), pocket=True)
        if multi_label
        else lowlm.load(exported)
    )
    parts = [Part("pocket", 1, Pocket.rounded(features, weights, multi_label))]
    model = replace(parent, parts=parts, labels=["</script><b>é", "=a|b"], thresholds={1: 0.3})
    lowlm.export(model, out=tmp_path / "page.html")
    rows = pd.DataFrame({"id": range(len(SCRIPTS) + 1), "text": [*SCRIPTS, " "]})

    page.goto((tmp_path / "page.html").as_uri())
    pick(page, rows.to_csv(index=False).encode())
    ours, theirs = saved_csv(page), model.predict(rows)
    assert list(ours.columns) == list(theirs.columns) and list(ours.text) == list(rows.text)
    assert list(ours.prediction) == list(map(guard_formula, theirs.prediction)) and ours.prediction.nunique() > 2
    numbers = ours.iloc[:, 3:].replace("", "nan").astype(float)
    assert np.allclose(numbers, theirs.iloc[:, 3:], atol=5e-6, rtol=0, equal_nan=True)
    assert page.locator("b").count() == 0


def test_the_page_fits_a_phone_marks_the_telling_words_and_sends_nothing(page, exported):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(exported.with_name("page.html").as_uri())
    text = "😀 warung iki reged lan larang"
    page.fill("#texts", f'{text}\n\n"{"x" * 300}\naku seneng"')
    page.click("#label-texts")
    page.wait_for_selector("#answers li:nth-child(3) mark")
    assert page.locator(".answer").all_inner_texts()[::2] == ["bad", "good"]
    marked = page.locator("#answers li").first.locator("mark").all_inner_texts()
    assert set(marked) == {word.word for word in lowlm.load(exported).explain([text])[0].top()} >= {"reged", "larang"}
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert "parent's score" in page.inner_text("#about")
    assert len(requests) == 1 and not errors
    assert page.evaluate("fetch('data:,x').then(() => 'sent', () => 'refused')") == "refused"


def test_the_page_reads_files_as_people_save_them_and_saves_text_as_text(page, exported):
    page.goto(exported.with_name("page.html").as_uri())
    texts = ["=1+1 enak", '@adi "reged";\nlarang', "-1", "+ apik, resik"]
    rows = pd.DataFrame({"prediction": list("abcd"), "ulasan": texts})
    semicolons = rows.to_csv(index=False, sep=";", lineterminator="\r\n")
    for content, separator in [
        (rows.to_csv(index=False).encode("utf-8-sig"), ","),
        (rows.to_csv(index=False, sep="\t").encode("utf-16"), ","),
        (f"Ulasan 2026;\r\n\r\n{semicolons};\r\n".encode(), ";"),
    ]:
        page.reload()
        pick(page, content)
        saved = saved_csv(page, sep=separator)
        assert list(saved.columns[:3]) == ["input_prediction", "ulasan", "prediction"]
        assert list(saved.ulasan) == list(map(guard_formula, texts))
    for name, content, count in [
        ("quotes.tsv", 'id\ttext\n1\t"enak\n2\treged\n3\tapik"\n', 3),
        ("lines.txt", "enak, apik\nreged, larang\n", 2),
        ("many.csv", "text\n" + "\n".join(f"{FILLER[i % 12]} enak {i}" for i in range(10_000)), 10_000),
    ]:
        page.reload()
        pick(page, content.encode(), name)
        assert len(saved_csv(page)) == count
    page.reload()
    pick(page, "text\nénak\n".encode("cp1252"))
    assert "CSV UTF-8" in page.inner_text("#error")
    page.reload()
    pick(page, b"one,two\nenak tenan,reged banget\n")
    assert "Tick the column" in page.inner_text("#error")
    page.get_by_label("two").check()
    assert page.inner_text(".answer") == "bad"
