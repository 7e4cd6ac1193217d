"""Which columns are read, and what their cells mean."""

import json

import pandas as pd
import pytest
from conftest import csv_rows, make_reviews, make_symptoms

import lowlm
from lowlm import LabelledTexts, UserError


def with_labels(cells, **options):
    texts = [f"tulisan {i}" for i in range(3 * len(cells))]
    return LabelledTexts.read({"text": texts, "label": cells * 3}, **options)


@pytest.mark.parametrize(
    "cells",
    [
        ["Agree, fully", "Agree, in part", "Disagree"],
        ["Yes, always", "Yes", "No, never", "No"],
        ["Agree, strongly", "Disagree, strongly", "Neither"],
        ["Ya; mesthi", "Ya; kadhang", "Ora"],
        ["1,25", "2,5", "2,75", "5"],
        ["0,1", "0,2", "0,3"],
        ["Malang, Jawa Timur", "Kediri, Jawa Timur", "Solo, Jawa Tengah"],
    ],
)
def test_a_comma_inside_a_label_does_not_cut_it(cells):
    data = with_labels(cells)
    assert (data.task, sorted(data.labels)) == ("multi-class", sorted(cells))


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["fever, cough", "cough", "fever, rash", "rash, cough"], ["cough", "fever", "rash"]),
        (["fever;cough", "cough;fever"], ["cough", "fever"]),
        (["3,10,12", "10", "12", "3,12"], ["3", "10", "12"]),
        (["Arts, culture|Sport", "Sport", "Arts, culture"], ["Arts, culture", "Sport"]),
        (['["say \\"hi\\"", "caf\\u00e9"]', '["café"]'], ["café", 'say "hi"']),
    ],
)
def test_cells_are_cut_on_evidence(cells, labels):
    data = with_labels(cells)
    assert (data.task, data.labels) == ("multi-label", labels)


@pytest.mark.parametrize("cells", [["1,2", "2,3", "3"], ["Health, diet", "Arts, crafts", "Science, health"]])
def test_mixed_evidence_is_put_to_the_user(cells):
    with pytest.raises(UserError, match=r"one label or several.*--no-multi-label or --multi-label"):
        with_labels(cells)
    assert sorted(with_labels(cells, multi_label=False).labels) == sorted(cells)
    assert not any("," in label for label in with_labels(cells, multi_label=True).labels)


def test_a_test_file_never_cuts_a_label_that_training_kept_whole():
    train = with_labels(["Arts, culture|Sport", "Sport"])
    assert with_labels(["Arts, culture", "Sport"], like=train.layout).labels == ["Arts, culture", "Sport"]


def test_empty_lists_beside_single_labels_are_put_to_the_user():
    cells = [["neg"], ["pos"], []]
    with pytest.raises(UserError, match=r"row 3 has an empty list.*--multi-label.*--no-multi-label"):
        with_labels(cells)
    unfinished = with_labels(cells, multi_label=False)
    assert (unfinished.task, len(unfinished), len(unfinished.unlabelled)) == ("binary", 6, 3)
    assert with_labels(cells, multi_label=True).targets.sum(1).tolist() == [1, 1, 0] * 3


@pytest.mark.parametrize("cell", [[[0, 4, "PLACE"]], [{"value": "pos"}], {"choice": "pos"}])
def test_pieces_of_json_never_become_labels(cell):
    with pytest.raises(UserError, match=r"row 2: .* is not a label"):
        with_labels(["neg", cell])


def test_a_blank_is_unknown_only_where_noes_are_written():
    sheet = {"text": list("abcde"), "fever": [1, 0, None, 1, None], "cough": [1, None, 1, None, None]}
    data = LabelledTexts.read(sheet)
    assert data.labels == ["cough", "fever"] and data.unlabelled == ["e"]
    assert data.known.tolist() == [[True, True], [True, True], [True, False], [True, True]]
    assert "Blank cells under 'fever', which are neither learned nor scored: 1." in data.notes()
    again = LabelledTexts.read({"text": data.texts} | data.label_table())
    assert (again.known == data.known).all() and (again.targets == data.targets).all()


def test_a_label_that_a_test_file_has_no_column_for_is_unknown():
    rows = LabelledTexts.read({"text": ["a", "b"], "fever": [1, 0], "rash": [1, 0]})
    assert rows.aligned(["cough", "fever", "rash"], True).known.tolist() == [[False, True, True]] * 2


@pytest.mark.parametrize("other", [[True, False, False, True], ["no", "yes", "no", "no"], ["x", "", "", "x"]])
def test_a_flag_of_another_kind_is_no_label_unasked(other):
    sheet = {"text": list("abcd"), "abusive": [1, 0, 1, 0], "verified": other}
    with pytest.raises(UserError, match=r"'abusive', 'verified', which write yes and no in different ways.*--label"):
        LabelledTexts.read(sheet)
    assert LabelledTexts.read(sheet, label="abusive").task == "binary"
    assert LabelledTexts.read(sheet, label=["abusive", "verified"]).labels == ["abusive", "verified"]


@pytest.fixture
def news():
    """The label follows from the headline alone."""
    rows = make_reviews()
    return pd.DataFrame(
        {"headline": rows.text, "text": make_reviews(seed=5).text.sample(frac=1).values, "label": rows.label}
    )


def test_a_headline_is_read_with_its_text_and_remembered(news, tmp_path, cli):
    news["text"] = news.text.str.replace(r"enak|apik|seneng|resik|larang|reged|suwe|rusak", "kutha", regex=True)
    model = lowlm.train(news, preset="ngrams", out=tmp_path / "model")
    assert model.metrics["scores"]["model"]["accuracy"]["value"] > 0.9
    news[["text", "headline"]].to_csv(tmp_path / "new.csv", index=False)
    answers = csv_rows(cli("predict", tmp_path / "model", tmp_path / "new.csv")[1])
    assert [row["prediction"] for row in answers] == list(news.label)
    with pytest.raises(UserError, match=r"lacks the column 'headline'.*--text"):
        lowlm.load(tmp_path / "model").predict(news[["text", "label"]])


@pytest.mark.parametrize(
    "script",
    [{}, str.maketrans("abcdefghijklmnopqrstuvwxyz", "山水火木金土日月人口手目耳足天雨花草米竹糸虫犬貝石車", " ")],
)
def test_a_second_column_of_prose_is_put_to_the_user(news, script, tmp_path, cli):
    frame = news.rename(columns={"headline": "answer", "text": "question"})
    frame[["answer", "question"]] = frame[["answer", "question"]].map(lambda text: text.translate(script))
    frame.to_csv(file := tmp_path / "pairs.csv", index=False)
    status, _, message = cli("inspect", file)
    assert status == 2 and "'answer', 'question'" in message and "repeat --text" in message

    both = json.loads(cli("inspect", file, "--text", "question", "--text", "answer", "--json")[1])
    assert both["text_column"] == ["question", "answer"] and not any("prose" in note for note in both["notes"])
    texts = LabelledTexts.read(file, text=["question", "answer"]).texts
    assert texts == list(frame.question + " " + frame.answer)
    assert "Columns of prose that were not read: 'answer'" in cli("inspect", file, "--text", "question")[1]


def test_names_dates_links_and_rare_remarks_are_no_rival_to_the_text():
    rows = make_reviews(40)
    rows["author"] = [f"Warga {word} Tiga" for word in make_reviews(40, seed=1).text.str.replace(" ", "")]
    rows["sent"] = [f"Mon Jan {i % 28 + 1} 10:{i + 10}:00 +0000 2027" for i in range(40)]
    rows["link"] = [f"https://example.org/a/long/path/to/page/{i}" for i in range(40)]
    rows["remarks"] = ["Durung mesthi apa karepe sing nulis"] + [""] * 39
    data = LabelledTexts.read(rows)
    assert data.texts == list(rows.text)
    assert [note for note in data.notes() if "prose" in note] == [
        "Columns of prose that were not read: 'remarks'. Repeat --text to read several together."
    ]


@pytest.mark.parametrize("names", [["cough", "fever"], ["+ve", "Arts, culture"], ["a|b", "c"]])
@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl"])
def test_predictions_read_back_as_they_were_meant(names, suffix, tmp_path, cli):
    rows = make_symptoms()[["text", "cough", "fever"]].set_axis(["text", *names], axis=1)
    lowlm.train(rows, preset="ngrams", out=tmp_path / "model")
    pd.DataFrame({"id": range(201), "text": [*rows.text, ""]}).to_csv(tmp_path / "new.csv", index=False)
    out = tmp_path / f"out{suffix}"
    assert cli("predict", tmp_path / "model", tmp_path / "new.csv", "--out", out)[0] == 0
    again = LabelledTexts.read(out)
    assert (again.labels, again.unlabelled) == (names, [])
    assert (again.targets == rows[names].to_numpy()).all() and not again.targets.any(1).all()


def test_a_test_file_takes_the_header_row_that_training_was_given(tmp_path):
    for name, seed in [("train.csv", 0), ("test.csv", 1)]:
        rows = make_reviews(40, seed).set_axis(["isi", "biji"], axis=1).to_csv(index=False)
        (tmp_path / name).write_text(f"Survei,Warung\n{rows}", encoding="utf-8")
    model = lowlm.train(tmp_path / "train.csv", test=tmp_path / "test.csv", header=2, preset="ngrams")
    assert model.metrics["rows"] == 40 and list(model.metrics["classes"]) == ["bad", "good"]


def test_places_in_a_file_with_no_header_do_not_carry_to_another_layout(tmp_path):
    make_reviews().to_csv(tmp_path / "train.csv", index=False, header=False)
    make_reviews(40, seed=1).to_csv(tmp_path / "test.csv", header=False)
    model = lowlm.train(tmp_path / "train.csv", preset="ngrams")
    assert lowlm.evaluate(model, tmp_path / "test.csv")["scores"]["model"]["accuracy"]["value"] == 1


def test_raw_text_is_read_and_excluded_from_every_column_of_prose():
    pairs = pd.DataFrame({"question": make_reviews(30).text, "answer": make_reviews(30, seed=1).text})
    corpus = lowlm.Corpus.read(pairs, shares=(1, 0, 0), similarity=None, stubs=None)
    assert sorted(corpus.texts()) == sorted(pairs.question + "\n" + pairs.answer)
    raw = ["Wingi udan deres banget", *pairs.question, *pairs.answer]
    assert list(lowlm.Corpus.read(raw, exclude=pairs, shares=(1, 0, 0)).texts()) == raw[:1]
