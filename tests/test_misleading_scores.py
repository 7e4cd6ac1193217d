"""Copies, related rows, rare classes and unknown cells do not make a model look better than it is."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import make_reviews, make_symptoms
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score
from test_honesty import noise

import lowlm
from lowlm import LabelledTexts, UserError
from lowlm.data.copies import Copies
from lowlm.data.corpus.filters import Exclusion
from lowlm.data.text import fingerprints
from lowlm.evaluation.assess import assess
from lowlm.evaluation.summary import summary_text, verdict
from lowlm.experiments import cells

FORMAT_1 = Path(__file__).parent / "format-1"
NEWS = "Kreteg ing pinggir desa ambruk keterak banjir, mula para warga kudu muter liwat dalan gunung sing adoh"


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    monkeypatch.setattr(cells, "TIMED_SECONDS", 0)


def accuracy(metrics, name="model"):
    return metrics["scores"][name]["accuracy"]["value"]


def posts(count, seed=0):
    """Long texts with random labels."""
    parts = [noise(count, 10 * seed + i) for i in range(4)]
    return parts[0].assign(text=[" ".join(words) for words in zip(*(part.text for part in parts))])


def dressed(rows, form, salt):
    return rows.assign(text=[form.format(text=text, n=1000 * salt + i) for i, text in enumerate(rows.text)])


def articles(count=50, seed=0, first=0):
    """Six rows for each article, which share some words and a random label."""
    rows = noise(count, seed).assign(article=range(first, first + count)).loc[np.repeat(range(count), 6)]
    return rows.assign(text=rows.text.to_numpy() + " " + noise(len(rows), seed + 100).text.to_numpy())


def note_with(notes, *words):
    return [note for note in notes if all(word in note for word in words)]


@pytest.mark.parametrize(
    "form",
    ["RT @user{n}: {text} https://example.org/{n}", "{text} #tag{n}", "{n} {text}", "RT @user{n}: {text:.100}…"],
)
def test_near_copies_with_random_labels_score_at_chance_and_are_left_out_later(form, tmp_path):
    rows, new = posts(100), posts(20, 1)
    model = lowlm.train(pd.concat([rows, dressed(rows, form, 1), dressed(rows, form, 2)]), preset="ngrams")
    assert accuracy(model.metrics) < 0.65 and (model.metrics["rows"], model.metrics["texts"]) == (300, 100)

    for learned, later in [(rows, dressed(rows, form, 3)), (dressed(rows, form, 3), rows)]:
        mixed = pd.concat([later, new])
        tested = lowlm.train(learned, valid=later[:7], test=mixed, preset="ngrams", out=tmp_path / "m", force=True)
        assert tested.metrics["rows"] == lowlm.evaluate(tmp_path / "m", mixed)["rows"] == 20
        assert note_with(tested.metrics["notes"], "Validation rows", ": 7.")


@pytest.mark.parametrize(
    "pair",
    [
        ("I give it 5 stars", "I give it 1 stars"),
        ("Dina iki #seneng", "Dina iki #susah"),
        ("@wati https://example.org/a", "@budi https://example.org/b"),
        ("via @wati", "via @budi"),
        (f"@wati {NEWS} 😀", f"@wati {NEWS} 😭"),
        (f"{NEWS} banget", f"{NEWS} sithik"),
        (f"RT @wati: {NEWS}", f"RT @wati: {NEWS.replace('kudu', 'ora kudu')}"),
    ],
)
def test_distinct_texts_are_not_joined(pair):
    first, second = Copies.of(pair).families()
    assert first != second and not Copies.of(pair[:1]).among(Copies.of(pair[1:]).to_remember())[0]


def test_a_plain_text_keeps_its_fingerprint_and_repeats_stay_together():
    data = LabelledTexts.read(make_reviews())
    assert (data.groups == fingerprints(data.texts)).all()
    assert len(set(Copies.of([f"#banjir {NEWS}", f"Banjir: {NEWS}"]).families())) == 1


@given(st.lists(st.text() | st.text(" \x00\x1c\xa0\u200c.!ßİ①ａ@#5"), max_size=5))
def test_the_fast_fingerprints_are_the_stored_ones(texts):
    copies = Copies.of(texts)
    assert copies.exact.tolist() == fingerprints(texts).tolist() and copies.among(copies.to_remember()).all()


def test_a_file_of_one_template_gives_a_model_and_no_score():
    rows = pd.DataFrame({"text": [f"{NEWS} {n}" for n in range(20)], "label": ["a", "b"] * 10})
    assert not LabelledTexts.read(rows).split()[1]
    metrics = lowlm.train(rows, preset="ngrams").metrics
    assert "scores" not in metrics and note_with(metrics["notes"], "number: 19.")


def test_a_format_1_model_knows_retweets_of_its_rows_and_has_a_commonest_answer():
    model, rows = lowlm.load(FORMAT_1 / "model"), make_reviews()
    metrics = lowlm.evaluate(model, pd.concat([dressed(rows, "RT @user{n}: {text}", 1), posts(9).assign(label="bad")]))
    assert metrics["rows"] == 9 and metrics["commonest"]["labels"] == ["bad"]
    assert f"of {model.metrics['rows']} unseen texts" in summary_text(model.metrics)


def test_a_near_copy_of_a_scored_text_leaves_the_corpus():
    assert Exclusion([f"RT @wati: {NEWS} https://example.org/a"])(f"Udan deres. {NEWS}.") == "Udan deres."


def test_a_column_of_small_groups_with_one_label_each_groups_the_split():
    metrics = lowlm.train(articles(), preset="ngrams").metrics
    assert accuracy(metrics) < 0.7 and note_with(metrics["notes"], "'article'", "--group none")
    assert accuracy(lowlm.train(articles(), preset="ngrams", group="none").metrics) > 0.9


@pytest.mark.parametrize(
    "column",
    [
        lambda rows: rows.label.map({"a": "first", "b": "second"}),
        lambda rows: rows.label + (rows.article % 3).astype(str),
        lambda rows: pd.Timestamp("2020-01-01") + pd.to_timedelta(rows.article, "D"),
        lambda rows: (rows.article + 0.5) / 100,
        lambda rows: np.arange(len(rows)) % 50,
        lambda rows: np.arange(len(rows)),
    ],
    ids=["the label", "a few kinds of each label", "a date", "a score", "unrelated", "an id"],
)
def test_other_columns_do_not_group_the_split(column):
    rows = articles()
    rows = rows.assign(other=column(rows)).drop(columns="article")
    assert LabelledTexts.read(rows, label="label").layout.group is None


def test_groups_that_agree_only_because_one_label_is_rare_are_no_evidence():
    rows = noise(300).assign(label=["b"] * 3 + ["a"] * 297, batch=np.arange(300) // 3)
    assert LabelledTexts.read(rows, label="label").layout.group is None


def test_named_groups_merge_with_copies_and_blank_cells_relate_nothing():
    texts = ["siji", "loro", "Loro!", "telu", "papat", "lima"]
    rows = pd.DataFrame({"text": texts, "label": list("ababab"), "who": ["x", "x", "y", "y", "", ""]})
    groups = LabelledTexts.read(rows, label="label", group="who").groups
    assert len(set(groups[:4])) == 1 and len(set(groups)) == 3


def test_few_or_uneven_groups():
    rows = noise(200).assign(who=[0] * 160 + list(range(1, 41)))
    data = LabelledTexts.read(rows, label="label", group="who")
    assert all(0 < len(data.split(seed=seed)[1]) < 20 for seed in range(20))
    metrics = lowlm.train(rows.assign(who=np.arange(200) % 2), label="label", group="who", preset="ngrams").metrics
    assert metrics["rows"] == 200 and note_with(metrics["notes"], "only 2 groups")
    for who in ("one", rows.label):
        with pytest.raises(UserError, match="no label occurs under two values of 'who'"):
            lowlm.train(rows.assign(who=who), label="label", group="who", preset="ngrams")


def test_rows_of_a_training_group_neither_choose_nor_score():
    rows, new = articles(), articles(5, seed=1, first=50)
    later = np.arange(len(rows)) % 6 == 0
    model = lowlm.train(rows[~later], valid=rows[later][:8], test=pd.concat([rows[later][8:], new]), preset="ngrams")
    assert model.metrics["rows"] == 30
    assert note_with(model.metrics["notes"], "choosing", "'article': 8.")
    assert note_with(model.metrics["notes"], "scored", "'article': 42.")
    assert lowlm.evaluate(model, pd.concat([rows[later], new]), group="article")["rows"] == 30
    with pytest.raises(UserError, match="--group none"):
        lowlm.evaluate(model, articles(5, seed=2), group="article")
    assert lowlm.evaluate(model, articles(5, seed=2), group="none")["rows"] == 30


def test_the_verdict_admits_that_the_commonest_answer_does_as_well():
    train, test = (noise(200, seed).assign(label=["<b>"] * 10 + ["ok"] * 190) for seed in (0, 1))
    model = lowlm.train(train, test=test, preset="ngrams")
    assert accuracy(model.metrics, "commonest") == pytest.approx(0.95)
    assert verdict(model.metrics)[-2:] == [
        "Always answering 'ok' does as well: it gets 95% right.",
        "The model never finds '<b>'.",
    ]
    for page in (summary_text(model.metrics), model.pages["report.html"], model.pages["README.md"]):
        assert "Always the commonest answer" in page and "never finds" in page
    assert "'<b>'" not in model.pages["README.md"]
    assert accuracy(lowlm.evaluate(model, test[:12]), "commonest") == pytest.approx(2 / 12)  # it is the training rows'
    good = " ".join(verdict(lowlm.train(make_reviews(), preset="ngrams").metrics))
    assert "Always" not in good and "never" not in good


def test_rows_whose_label_has_one_text_are_scored_too(bases):
    rows = pd.concat([make_reviews(60), noise(60).assign(label=[f"topic {i}" for i in range(60)])])
    model = lowlm.train(rows, preset="ngrams", multi_label=False)
    assert model.metrics["rows"] == 120 and 0.4 < accuracy(model.metrics) <= 0.5 and len(model.labels) == 62
    assert lowlm.compare(rows, ["ngrams"], baselines=False).accuracy["ngrams"] <= 50
    assert accuracy(lowlm.train(rows, base=bases("bert"), epochs=1).metrics) <= 0.5


def test_a_copy_without_fingerprints_does_not_claim_that_rows_are_unseen(tmp_path):
    whole = lowlm.train(make_reviews(), preset="ngrams", out=tmp_path / "m")
    shutil.copytree(tmp_path / "m", tmp_path / "copy", ignore=shutil.ignore_patterns("seen.*"))
    other = lowlm.train(make_reviews(30, seed=5), preset="ngrams")
    lowlm.ensemble([tmp_path / "copy", other], out=tmp_path / "both")
    for folder in ("copy", "both"):
        metrics = lowlm.evaluate(tmp_path / folder, make_reviews())
        assert metrics["unseen"] is False and "unseen" not in summary_text(metrics)
    assert "unseen texts" in summary_text(lowlm.evaluate(whole, make_reviews(30, seed=5)))


def test_a_text_that_is_repeated_counts_once():
    model = lowlm.train(make_reviews(), preset="ngrams")
    rows = pd.DataFrame({"text": ["enak pol"] * 97 + ["apik pol", "resik pol", "rusak pol"], "label": "good"})
    metrics = lowlm.evaluate(model, rows)
    assert accuracy(metrics) == pytest.approx(0.75) and "75% of 4 unseen texts" in verdict(metrics)[0]
    assert metrics["confusion"] == [[0, 0], [1, 3]] and metrics["classes"]["good"]["texts"] == 4
    assert sum(tenth["rows"] for tenth in metrics["calibration"]) == pytest.approx(4)


def test_unknown_cells_are_not_scored():
    train, test = make_symptoms(300), make_symptoms(80, seed=1)
    test["text"] += " mawon"
    test.loc[:3, "cough"] = 1 - test.cough[:4]
    blanked = test.assign(fever=test.fever.mask((test.fever == 1) & (test.index % 2 == 0)))
    model = lowlm.train(train, preset="ngrams")
    rows = LabelledTexts.read(blanked, like=model.layout)
    assessment = assess(model, rows)
    metrics, known = assessment.metrics(), blanked.fever.notna()
    chosen = assessment.chosen["model"]
    assert accuracy(metrics) == pytest.approx(76 / 80) and len(assessment.mistakes()) == 4
    assert metrics["scores"]["model"]["hamming_loss"]["value"] == pytest.approx(4 / (80 + known.sum()))
    expected = (f1_score(test.cough, chosen[:, 0]) + f1_score(test.fever[known], chosen[known, 1])) / 2
    assert metrics["scores"]["model"]["macro_f1"]["value"] == pytest.approx(expected)
    assert np.sum(metrics["confusion"], (1, 2)).tolist() == [80, known.sum()]
    assert sum(tenth["rows"] for tenth in metrics["calibration"]) == known.sum()
    halves = [assess(model, rows.take(np.arange(80) // 40 == half)) for half in (0, 1)]
    assert type(assessment).join(halves).metrics() == metrics
    assert replace(assessment, rows=replace(rows, blanks={})).metrics()["scores"] != metrics["scores"]

    assert lowlm.compare(train, ["ngrams"], test=blanked, baselines=False).accuracy["ngrams"] == pytest.approx(95)
    curve = lowlm.degrade(train, test=blanked, preset="ngrams", sizes=[100, 240], seeds=[0])
    assert curve.accuracy[240] == pytest.approx(95)


def test_an_ensemble_counts_the_test_rows_that_it_does_not_score():
    members = [lowlm.train(make_reviews(), preset=preset) for preset in ("ngrams", "bayes-counts")]
    test = pd.concat([make_reviews(4), posts(9).assign(label=["good"] * 6 + [None] * 3)])
    metrics = lowlm.ensemble(members, test=test).metrics
    assert metrics["rows"] == 6 and metrics["unseen"] and "commonest" in metrics["scores"]
    assert note_with(metrics["notes"], "near-copies: 4.") and note_with(metrics["notes"], "no label: 3.")


@pytest.mark.parametrize("command", ["train", "compare", "degrade"])
def test_every_row_of_a_validation_or_test_file_is_used_or_counted(cli, reviews, tmp_path, command):
    valid, test = posts(20).assign(label=["good", "bad"] * 10), posts(20, 1).assign(label=["good", "bad"] * 10)
    valid.loc[:0, "text"] = ""
    valid.loc[1:2, "label"] = None
    valid.loc[3:5, "label"] = "odd"
    test.loc[:3, "text"] = ""
    test.loc[4:8, "label"] = None
    valid.to_csv(tmp_path / "valid.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    preset = ["--presets" if command == "compare" else "--preset", "ngrams"]
    files = ["--valid", tmp_path / "valid.csv", "--test", tmp_path / "test.csv", "--out", tmp_path / "out"]
    status, _, err = cli(command, reviews, *preset, *files)
    assert status == 0, err
    for words in [
        ("valid.csv", "no text", ": 1."),
        ("valid.csv", "no label: 2."),
        ("the validation file", "such labels: 3."),
        ("test.csv", "no text", ": 4."),
        ("test.csv", "no label: 5."),
    ]:
        assert len(note_with(err.splitlines(), *words)) == 1
