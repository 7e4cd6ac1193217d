"""Every format of tagged words gives the same entities, and no sentence is lost."""

import json
import unicodedata

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowlm import TaggedTexts, UserError
from lowlm.tagging.schemes import entities_of, tags_of
from lowlm.tagging.splitting import Splitter
from lowlm.tagging.tasks import is_tagged

WORDS = [["Siti", "Aminah", "menyang", "Solo", "Jawa"], ["Udan", "deres", "#"], ["Budi", "teka"]]
BIO = [["B-PER", "I-PER", "O", "B-LOC", "B-LOC"], ["O", "O", "O"], ["B-PER", "O"]]
ENTITIES = [[(0, 2, "PER"), (3, 4, "LOC"), (4, 5, "LOC")], [], [(0, 1, "PER")]]
TEXTS = [" ".join(words) for words in WORDS]
SPANS = [[(0, 11, "PER"), (20, 24, "LOC"), (25, 29, "LOC")], [], [(0, 4, "PER")]]


def conll(line="{word} {tag}", tags=BIO, between="\n\n"):
    blocks = (
        "\n".join(line.format(word=word, tag=tag, i=i) for i, (word, tag) in enumerate(zip(*sentence), 1))
        for sentence in zip(WORDS, tags)
    )
    return between.join(blocks)


def lines(make):
    return "".join(json.dumps(make(text, spans)) + "\n" for text, spans in zip(TEXTS, SPANS))


def objects(spans, start="start", end="end"):
    return [{start: a, end: b, "label": label} for a, b, label in spans]


def task(text, spans):
    values = [{"start": a, "end": b, "text": text[a:b], "labels": [label]} for a, b, label in spans]
    return {"id": 1, "data": {"text": text}, "annotations": [{"result": [{"value": value} for value in values]}]}


IOB1 = [["I-PER", "I-PER", "O", "I-LOC", "B-LOC"], BIO[1], ["I-PER", "O"]]
BIOES = [["B-PER", "E-PER", "O", "S-LOC", "S-LOC"], BIO[1], ["S-PER", "O"]]
WORD_ROWS = pd.DataFrame({"sent_id": [1, 2, 3], "word": WORDS, "tag": BIO}).explode(["word", "tag"], ignore_index=True)
FILES = {
    "spaces.txt": conll(),
    "tabs.tsv": conll("{word}\t{tag}") + "\n",
    "windows.txt": "\ufeff" + conll(between="\n \n\n").replace("\n", "\r\n"),
    "2003.train": "-DOCSTART- -X- -X- O\n\n" + conll("{word} NN I-NP {tag}"),
    "numbered.tsv": "# from a newspaper\n" + conll("{i}\t{word}\t{tag}"),
    "header.tsv": "word\ttag\n" + conll("{word}\t{tag}"),
    "comments.conll": "# id = 1\n" + conll(between="\n\n# id = 2\n"),
    "tag-first.tsv": conll("{tag}\t{word}"),
    "tag-inside.tsv": "# Exported: 2019-10-12\n" + conll("{word}\t{tag}\tchecked"),
    "quoted.tsv": conll('"{word}"\t"{tag}"'),
    "iob1.txt": conll(tags=IOB1),
    "bioes.txt": conll(tags=BIOES),
    "doccano.jsonl": lines(lambda text, spans: {"id": 1, "text": text, "label": spans, "Comments": []}),
    "relations.jsonl": lines(
        lambda text, spans: {"text": text, "entities": objects(spans, "start_offset", "end_offset")}
    ),
    "prodigy.jsonl": lines(lambda text, spans: {"text": text, "spans": objects(spans), "answer": "accept"}),
    "spacy.json": json.dumps([[text, {"entities": spans}] for text, spans in zip(TEXTS, SPANS)]),
    "studio.json": json.dumps(list(map(task, TEXTS, SPANS, strict=True))),
    "studio.csv": pd.DataFrame({"text": TEXTS, "label": [json.dumps(objects(spans)) for spans in SPANS]}).to_csv(),
    "tokens.jsonl": "".join(json.dumps({"tokens": w, "ner_tags": t}) + "\n" for w, t in zip(WORDS, BIO)),
    "pandas-spans.csv": pd.DataFrame({"text": TEXTS, "label": SPANS}).to_csv(),
    "pandas-tokens.csv": pd.DataFrame({"tokens": WORDS, "ner_tags": BIO}).to_csv(),
    "json-tokens.csv": pd.DataFrame({"tokens": WORDS, "ner_tags": BIO}).map(json.dumps).to_csv(),
    "words.csv": "word,tag\n" + conll("{word},{tag}", between="\n,\n"),
    "no-header.csv": conll("{word};{tag}"),
    "javanese.csv": "tembung,jinis\n" + conll("{word},{tag}"),
    "blank-for-o.csv": "word,tag\n" + conll("{word},{tag}").replace(",O", ","),
    "titled.tsv": "Names in the news\n\nword\ttag\n" + conll("{word}\t{tag}"),
    "remarks.tsv": "word\ttag\tremarks\n" + conll("{word}\t{tag}\tchecked"),
    "reversed.tsv": "tag\tword\n" + conll("{tag}\t{word}"),
    "sentences.csv": WORD_ROWS.to_csv(index=False),
    "sentences.tsv": WORD_ROWS.to_csv(index=False, sep="\t"),
    "first-words.csv": WORD_ROWS.assign(
        sent_id=WORD_ROWS.sent_id.drop_duplicates().map("Sentence: {}".format)
    ).to_csv(),
}


def write(folder, name, content):
    (folder / name).write_text(content, encoding="utf-8", newline="")
    return folder / name


@pytest.mark.parametrize("name", FILES)
def test_each_format_is_recognised_and_gives_the_same_entities(tmp_path, name):
    path = write(tmp_path, name, FILES[name])
    data = TaggedTexts.read(path)
    assert is_tagged(path)
    assert (data.words, data.entities) == (WORDS, ENTITIES)
    assert not any("does not allow" in note for note in data.notes())


def test_a_dataset_gives_its_tags_their_names(tmp_path):
    datasets = pytest.importorskip("datasets")
    names = ["O", "B-PER", "I-PER", "B-LOC"]
    table = {"tokens": WORDS, "ner_tags": [[names.index(tag) for tag in tags] for tags in BIO]}
    features = {
        "tokens": datasets.List(datasets.Value("string")),
        "ner_tags": datasets.List(datasets.ClassLabel(names=names)),
    }
    dataset = datasets.Dataset.from_dict(table, datasets.Features(features))
    dataset.to_parquet(tmp_path / "rows.parquet")
    for source in (dataset, tmp_path / "rows.parquet"):
        assert is_tagged(source) and TaggedTexts.read(source).entities == ENTITIES
    with pytest.raises(UserError, match="row 1: the tag 1 has no name"):
        TaggedTexts.read(pd.DataFrame(table))
    assert TaggedTexts.read(pd.DataFrame(table), names=names).entities == ENTITIES


def test_two_columns_of_tags_need_an_option():
    records = [{"tokens": words, "ner_tags": tags, "pos_tags": ["X"] * len(tags)} for words, tags in zip(WORDS, BIO)]
    with pytest.raises(UserError, match=r"'ner_tags', 'pos_tags' could each hold.*--label"):
        TaggedTexts.read(records)
    assert TaggedTexts.read(records, label="ner_tags").entities == ENTITIES


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("words.tsv", "enak\tgood\nreged\tbad\napik\tgood\nsuwe\tbad\n"),
        ("spaced.tsv", "enak\tgood\n\nreged\tbad\n\napik\tgood\n\nsuwe\tbad\n"),
        ("sorted.tsv", "enak\tgood\napik\tgood\n\nreged\tbad\nsuwe\tbad\n"),
        ("texts.tsv", "enak tenan\tO\nreged banget\tB-side\n"),
        ("doccano.jsonl", '{"text": "enak", "label": ["good"], "Comments": []}\n'),
        ("tweets.jsonl", '{"text": "Solo enak", "label": "good", "entities": [[0, 4, "LOC"]]}\n'),
        ("lexicon.csv", "word,tag\nenak,good\napik,good\n\nreged,bad\nsuwe,bad\n"),
        ("aspects.csv", "sentence,word,label\na b,a,good\na b,b,bad\nc d,c,good\nc d,d,bad\n"),
        ("blood.csv", "text,label\nenak tenan,O\nreged banget,B-neg\n"),
        ("hot.csv", 'text,label\nenak,"[[0, 1]]"\n'),
    ],
)
def test_a_classifiers_file_is_not_taken_for_tags(tmp_path, name, content):
    assert not is_tagged(write(tmp_path, name, content))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.conll", conll().replace("deres O", "deres"), "line 8: 'deres' has 1 of the 2 columns"),
        ("a.conll", conll().replace("deres O", "deres banget O"), "line 8: 'deres banget O' has 3 of the 2"),
        ("a.conll", "Siti\nteka\n", "has words but no tags"),
        ("a.csv", FILES["words.csv"].replace("deres,O", "deres,"), "row 9: 'deres' has no tag"),
        ("a.conll", "\n\n", "has no tagged sentence"),
        ("a.jsonl", '{"text": "Siti", "label": [[0, 9, "PER"]]}', "row 1: the span .* does not fit its text"),
        ("a.jsonl", '{"text": "Siti", "label": [[0, 4, "PER"], "x"]}', "row 1: 'x' is not a span"),
    ],
)
def test_a_broken_line_is_named(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        TaggedTexts.read(write(tmp_path, name, content))


def test_an_impossible_sequence_is_named_and_kept(cli, tmp_path):
    path = write(tmp_path, "a.txt", conll().replace("Budi B-PER", "Budi I-PER"))
    status, out, _ = cli("inspect", path)
    assert status == 0 and "3 sentences" in out and "1 (line 11). The first is 'I-PER' at the start" in out
    assert TaggedTexts.read(path).entities == ENTITIES


def test_texts_that_nobody_annotated_are_counted():
    disputed = task(TEXTS[0], SPANS[0])
    disputed["annotations"] += task(TEXTS[0], SPANS[0][:1])["annotations"]
    data = TaggedTexts.read([task(TEXTS[2], SPANS[2]), disputed, {"data": {"text": "Ora"}, "annotations": []}])
    assert data.texts == [TEXTS[2]] and "disagree: 2 (rows 2, 3)" in data.remarks[0]


def test_a_span_inside_a_word_teaches_the_splitter():
    data = TaggedTexts.read([{"text": "Ngiya eThekwini", "label": [[7, 15, "LOC"]]}])
    assert (data.words, data.entities) == ([["Ngiya", "e", "Thekwini"]], [[(2, 3, "LOC")]])
    assert data.splitter().words("eThekwini!") == [(0, 1), (1, 9), (9, 10)]


def test_a_file_with_no_blank_line_is_cut_into_sentences(tmp_path):
    content = "".join(f"Siti{i} B-PER\nteka O\n. O\n" for i in range(100))
    data = TaggedTexts.read(write(tmp_path, "a.txt", content))
    assert data.words[:2] == [["Siti0", "teka", "."], ["Siti1", "teka", "."]] and data.counts == {"PER": 100}


def test_copies_and_documents_stay_on_one_side(tmp_path):
    names = [first + second for first in "BDGKL" for second in ("ani", "udi", "ono", "ita", "eko", "ari")]
    documents = [f"-DOCSTART- O\n\n{name} B-PER\nteka O\n\n{name} B-PER\nlunga O\n\n" for name in names]
    train, valid = TaggedTexts.read(write(tmp_path, "a.txt", "".join(documents + documents[:3]))).split(0.5)
    assert len(train) + len(valid) == 66 and len(valid) > 20
    assert {words[0] for words in train.words}.isdisjoint(words[0] for words in valid.words)


@given(
    st.lists(st.sampled_from(["O", "B-X", "I-X", "B-Y", "I-Y", "E-X", "S-Y"])),
    st.sampled_from(["BIO", "IOB1", "BIOES"]),
)
def test_entities_survive_every_scheme(tags, scheme):
    entities = entities_of(tags)
    assert entities_of(tags_of(entities, len(tags), scheme)) == entities


def test_decomposed_text_is_cut_in_the_same_places():
    splitter = Splitter.learn(["Ọ̀ṣunné wá"], [[(0, 5), (5, 7), (8, 10)]])
    text = unicodedata.normalize("NFD", "Ọ̀ṣunné")
    assert [unicodedata.normalize("NFC", text[a:b]) for a, b in splitter.words(text)] == ["Ọ̀ṣun", "né"]


@pytest.mark.parametrize("annotated", ["NFC", "NFD"])
def test_spans_stay_on_their_words_when_a_text_is_saved_decomposed(annotated):
    text, name = (unicodedata.normalize(annotated, each) for each in ("Dhèwèké ketemu André ing Solo", "André"))
    start = text.index(name)
    data = TaggedTexts.read(
        [{"text": unicodedata.normalize("NFD", text), "label": [[start, start + len(name), "PER"]]}]
    )
    assert data.entities == [[(2, 3, "PER")]] and len(data.words[0]) == 5


def test_a_blank_row_inside_a_numbered_sentence_is_a_slip(tmp_path):
    content = "sentence,word,tag\n1,Siti,B-PER\n,,\n1,Aminah,I-PER\n1,teka,O\n,,\n2,Udan,O\n2,deres,O\n"
    data = TaggedTexts.read(write(tmp_path, "a.csv", content))
    assert data.words == [["Siti", "Aminah", "teka"], ["Udan", "deres"]]


@pytest.mark.parametrize("table", [WORD_ROWS, pd.DataFrame({"text": TEXTS, "label": list(map(json.dumps, SPANS))})])
def test_a_workbook_is_read_at_its_sheet(cli, tmp_path, table):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for sheet in ("draft", "final"):
            table.to_excel(book, sheet_name=sheet, index=False)
    assert TaggedTexts.read(tmp_path / "book.xlsx", sheet="final").entities == ENTITIES
    assert "3 sentences, 10 words, 4 entities" in cli("inspect", tmp_path / "book.xlsx", "--sheet", "final")[1]


def test_a_spreadsheet_of_parts_of_speech_counts_the_rows_that_it_cannot_use():
    rows = WORD_ROWS.assign(tag=["N", "N", "V", "N", "N", "N", "A", "X", "", ""])
    rows.loc[4, "word"] = ""
    data = TaggedTexts.read(rows)
    assert is_tagged(rows) and data.scheme == "words" and data.words == [WORDS[0][:4], WORDS[1]]
    assert [note.split(": ")[1] for note in data.remarks] == ["1 (row 5).", "2 (rows 9, 10)."]
