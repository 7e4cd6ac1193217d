"""Rules that hold for any input. The examples are the same on every run, unless --hypothesis-profile=fuzz."""

import csv
import io
import json
import unicodedata
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import lowlm
from lowlm import Corpus, LabelledTexts, UserError
from lowlm.data.corpus.wikitext import prose
from lowlm.data.labelled.delimited import delimited_rows
from lowlm.data.labelled.splits import folds, held_out
from lowlm.data.text import clean, fingerprints, garbled, sentences, tidy
from lowlm.storage.folders import shipped
from lowlm.storage.settings import Settings

AWKWARD = [
    *",;\t|\"'\n =[]{}<>#:&",
    "NA",
    "й",
    "ẹ́",
    "कि",
    "ก",
    "\u200c",
    "😀",
    "enak",
    "ora",
    "1",
    "0",
    "text",
    "label",
]
awkward = st.lists(st.sampled_from(AWKWARD), max_size=12).map("".join)
anything = st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=30) | awkward
texts = anything.map(lambda middle: f"ana {middle} kono").filter(lambda text: not garbled(text))


@given(
    st.lists(texts, min_size=4, max_size=12),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_what_csv_writes_is_read_back(tmp_path, cells, delimiter, encoding, quoting, ending):
    # In a TSV, a cell with both a tab and a line break can look just like two rows with stray quote marks.
    assume(delimiter != "\t" or not any("\t" in cell and "\n" in cell for cell in cells))
    rows, buffer = [(text, "ab"[i % 2]) for i, text in enumerate(cells)], io.StringIO()
    csv.writer(buffer, delimiter=delimiter, quoting=quoting, lineterminator=ending).writerows(
        [("text", "label"), *rows]
    )
    (tmp_path / "t.csv").write_bytes(buffer.getvalue().encode(encoding))
    assert LabelledTexts.read(tmp_path / "t.csv").to_frame().to_numpy().tolist() == [[tidy(t), y] for t, y in rows]


@given(
    st.lists(awkward, max_size=8).map("\n".join),
    st.sampled_from(["csv", "tsv", "txt", "jsonl", "json", "xlsx", "parquet"]),
)
def test_any_file_is_read_or_refused_with_a_message(tmp_path, content, ending):
    (file := tmp_path / f"t.{ending}").write_text(content, encoding="utf-8")
    with suppress(UserError):
        data = LabelledTexts.read(file)
        assert data.targets.shape == (len(data.texts), len(data.labels)) and all(data.texts)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.floats() | awkward,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward, inner, max_size=2),
    max_leaves=4,
)


@given(st.lists(st.fixed_dictionaries({"text": texts | json_values, "label": json_values}), max_size=6))
def test_any_labels_are_read_or_refused_with_a_message(tmp_path, records):
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, records)))
    with suppress(UserError):
        data = LabelledTexts.read(tmp_path / "t.jsonl")
        assert len(set(data.labels)) == len(data.labels) and all(data.labels) and data.summary()["rows"] == len(data)


@given(
    st.lists(
        st.lists(awkward.map(lambda text: text.replace("\n", "").replace("\t", "")), min_size=2, max_size=2), max_size=6
    )
)
def test_a_tsv_without_quoting_loses_no_line(rows):
    lines = ["text\tlabel\n", *(f"x{a}\ty{b}\n" for a, b in rows)]
    assert [number for number, _ in delimited_rows(lines, "t", usual="\t", names={"text", "label"})] == list(
        range(1, len(lines) + 1)
    )


SETTING_PIECES = [
    "[standard]",
    "[common]",
    "[x]",
    "[bert.tiny]",
    "extends = ",
    "x",
    "bert",
    "size = ",
    "tiny",
    "epochs = ",
    "lm_stages = ",
    "all: 1 at 1",
    "recall = ",
    "parts = ",
    "=",
    "1",
    "-1",
    "nan",
    ",",
    "|",
    "\n",
    "\n",
    "%",
    "base = new:",
]


@given(st.lists(st.sampled_from(SETTING_PIECES), max_size=14).map("".join), st.sampled_from(["standard", "x", "bert"]))
def test_any_settings_file_is_read_or_refused_with_a_message(tmp_path, content, preset):
    (tmp_path / "s.ini").write_text(content)
    with suppress(UserError):
        found = Settings.resolve(preset, tmp_path / "s.ini")
        assert found.changed() == found


MARKUP = [
    "{{",
    "}}",
    "[[",
    "]]",
    "{|",
    "|}",
    "|",
    "<ref>",
    "</ref>",
    "<!--",
    "-->",
    "'''",
    "==",
    "\n",
    "\n*",
    "[",
    "]",
    "File:",
    "http://a.b ",
    "<nowiki>",
    "<",
    ">",
    "&amp;",
    " ",
    "Kali iku dawa. ",
]


@given(st.lists(st.sampled_from(MARKUP), max_size=30).map("".join))
def test_wiki_markup_never_costs_the_paragraph_before_it(markup):
    assert prose(f"Gunung iku dhuwur banget.\n\n{markup}").startswith("Gunung iku dhuwur banget.")


@given(anything)
def test_cleaning_and_cutting_keep_the_text(text):
    assert "".join(sentences(text)) == text and tidy(tidy(text)) == tidy(text)
    assert fingerprints([unicodedata.normalize("NFD", text)]) == fingerprints([text])
    assert unicodedata.is_normalized("NFC", clean(text))


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 3)), min_size=1, max_size=60), st.integers(0, 99))
def test_splits_keep_repeats_together_and_folds_do_not_overlap(rows, seed):
    groups, classes = np.array(rows).T
    targets, groups = np.eye(4, dtype=bool)[classes], groups.astype(np.uint64)
    parts = folds(targets, groups, 5, seed, enough=10**6)
    assert np.max(sum(parts)) <= 1
    for out in [*parts, held_out(targets, groups, 0.2, seed)]:
        assert not set(groups[out]) & set(groups[~out])


@pytest.fixture(scope="module")
def tokenizers():
    corpus = Corpus.read(shipped("data/raw.txt"), ["й ẹ́ कि ก ana\u200ckono 😀 \"'=[]{}<>#:&;|10"], shares=(1, 0, 0))
    return {kind: lowlm.train_tokenizer(corpus, kind) for kind in ("bpe", "unigram", "wordpiece")}


@given(anything, awkward)
def test_tokenizers_give_the_text_back(tokenizers, text, known):
    def round_trip(kind, text):
        return tokenizers[kind].decode(
            tokenizers[kind].encode(text, add_special_tokens=False, split_special_tokens=True)
        )

    assert unicodedata.normalize("NFC", round_trip("bpe", tidy(text))) == tidy(text)
    known = tidy(known.replace("NA", "").replace("x", ""))
    assert round_trip("unigram", known) == known
    assert round_trip("wordpiece", known).replace(" ", "").replace("#", "") == known.replace(" ", "").replace("#", "")


@settings(max_examples=12)
@given(
    st.lists(texts, min_size=6, max_size=20),
    st.lists(
        st.text("ab=-$<й1 ", min_size=1, max_size=4).map(lambda x: x + "z"), min_size=2, max_size=3, unique_by=tidy
    ),
    st.sampled_from(["ngrams", "bayes-tfidf"]),
)
def test_a_saved_model_predicts_the_same(tmp_path, cells, labels, preset):
    data = pd.DataFrame({"text": cells, "label": [labels[i % len(labels)] for i in range(len(cells))]})
    model = lowlm.train(data, preset=preset, out=tmp_path / "m", force=True)
    assert lowlm.load(tmp_path / "m").predict(cells).equals(model.predict(cells))
    assert set(model.predict(cells).prediction) <= set(map(tidy, labels))
