"""From a file to its columns and rows, and from rows back to a file."""

import csv
import io
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import datasets
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import lowlm
from lowlm import Corpus, LabelledTexts, Source, UserError
from lowlm.data.corpus.corpus import read_texts
from lowlm.data.labelled.tables import open_table
from lowlm.data.labelled.writing import deliver

PLACES = ["kamar", "warung", "pasar", "sekolah", "dalan", "kantor"]
TEXTS = [f"{place} iku {mood} banget dina iki" for place in PLACES for mood in ["resik", "reged"]]
LABELS = ["apik", "elek"] * 6
NAMES = ["Siti", "Budi", "Wati", "Joko", "Sri", "Agus", "Dewi", "Eko", "Rina", "Tono", "Yuli", "Bayu"]
SERIAL = [str(i) for i in range(12)]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        if not isinstance(content, str):
            buffer = io.StringIO()
            csv.writer(buffer).writerows(content)
            content = buffer.getvalue()
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return save


def read(path, **options):
    table = open_table(path, **options)
    return table.columns, [cells for _, cells in table.rows], table.notes


def rows_of(*columns):
    return [list(row) for row in zip(*columns)]


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        (["", "text"], [SERIAL, TEXTS]),
        (["", "ulasan"], [SERIAL, TEXTS]),
        (["", "0"], [SERIAL, TEXTS]),
        (["", "", "text"], [LABELS, SERIAL, TEXTS]),
        (["0", "1"], [TEXTS, ["0", "1"] * 6]),
        (["telpon", "Survey 2025"], [[f"0812{i:04}" for i in range(12)], TEXTS]),
        (["Jeneng:", "Panemu:"], [NAMES, TEXTS]),
        (["no", "jinis", "isi"], [SERIAL, ["photo", "link", "comment"] * 4, TEXTS]),
        (["jeneng", "isi"], [NAMES, [*TEXTS[:4], "comment", *TEXTS[5:]]]),
        (["Timestamp", "What did you think of the place?"], [[f"2025-03-{i + 1:02} 10:00" for i in range(12)], TEXTS]),
        (["text", "spam"], [TEXTS, ["spam", "ham"] * 6]),
        (["text", "1", "2"], [TEXTS, ["0", "1"] * 6, ["1", "1", "0"] * 4]),
        (["ulasan", "biji", ""], [TEXTS, LABELS, NAMES]),
        (["Nội dung", "Nhãn"], [TEXTS, LABELS]),
        (["评论", "标签"], [[f"房间{word}很干净服务也很好" for word in "一二三四五六七八九十百千"], ["好", "差"] * 6]),
        (["comment", "rasa"], [[*TEXTS[:4], "comment", *TEXTS[5:]], LABELS]),
        (["text"], [[*TEXTS[:3], "text", "comment", "", *TEXTS[3:]]]),
    ],
)
@pytest.mark.parametrize("title", [[], [["Panemu warga, Mei 2025"], []]])
def test_the_first_wide_row_is_the_header(saved, title, header, columns):
    path = saved([*title, header, *rows_of(*columns)])
    names, rows, notes = read(path)
    assert names == [name or str(i) for i, name in enumerate(header, 1)]
    assert rows == rows_of(*columns)
    assert ("Rows above the header, which were skipped: 1 (row 1)." in notes) == bool(title)


@pytest.mark.parametrize(
    "columns",
    [
        [SERIAL, TEXTS],
        [[f"r-{i}" for i in range(12)], TEXTS],
        [TEXTS, LABELS],
        [TEXTS, ["", "", *LABELS[2:]]],
        [["", *TEXTS[1:]], ["0", "1"] * 6],
        [SERIAL, ["comment", "link"] * 6, TEXTS],
        [TEXTS],
        [["Like, comment, subscribe", *TEXTS]],
        [[f"房间{word}很干净服务也很好" for word in "一二三四五六"], ["好", "差"] * 3],
        [[f"อาหารอร่อยมากบริการดี{word}" for word in "กขคงจฉ"]],
    ],
)
def test_a_file_without_a_header_keeps_every_row(saved, columns):
    names, rows, notes = read(saved(rows_of(*columns)))
    assert names == [str(i + 1) for i in range(len(columns))] and rows == rows_of(*columns)
    assert "no header" in notes[0]


@pytest.mark.parametrize(
    "rows",
    [
        rows_of(NAMES, TEXTS),
        rows_of(TEXTS, ["liya", *LABELS[1:]]),
        rows_of([f"房间{word}很干净服务也很好" for word in "一二三四五六七"], ["中", *["好", "差"] * 3]),
        rows_of(SERIAL, ["comment", *["link"] * 11], TEXTS),
        rows_of(SERIAL, ["review", *TEXTS[1:]]),
        rows_of(["comment", *TEXTS[1:]], LABELS),
        rows_of(["mantap", *TEXTS[:4], "oke", "sip", "apik"]),
        rows_of(["apik tenan", *TEXTS]),
    ],
)
def test_a_first_row_that_could_be_either_is_put_to_the_user(saved, rows):
    with pytest.raises(UserError, match=r"--header 1 .* --header none"):
        read(saved(rows))
    assert read(saved(rows), header="none")[1] == rows
    assert read(saved(rows), header="1")[:2] == (rows[0], rows[1:])


def test_a_plain_word_above_phrases_is_the_header_and_a_note_says_so(saved):
    rows = rows_of(["wangsulan", *TEXTS, "oke"])
    columns, found, notes = read(saved(rows))
    assert (columns, found) == (rows[0], rows[1:]) and "--header none" in notes[0]


@pytest.mark.parametrize("above", [["Author", "Siti"], ["Topic", "hotels"], [TEXTS[0], "apik"]])
def test_a_later_header_never_costs_the_rows_above_it_unasked(saved, above):
    path = saved([above, ["text", "label"], *rows_of(TEXTS, LABELS)])
    with pytest.raises(UserError, match=r"row 1 or row 2.*--header 2"):
        read(path)
    assert read(path, header=2)[:2] == (["text", "label"], rows_of(TEXTS, LABELS))


@pytest.mark.parametrize(("header", "message"), [(0, "counted from 1"), ("top", "or none"), (99, "nothing in row 99")])
def test_a_header_that_is_no_row_is_refused(saved, header, message):
    with pytest.raises(UserError, match=message):
        read(saved([["text"], *rows_of(TEXTS)]), header=header)


def test_no_text_is_saved_as_a_column_name(saved, tmp_path):
    texts = [f"房间{word}很{mood}服务也一样" for word in "一二三四五六" for mood in "好差"]
    lowlm.train(saved(rows_of(texts, ["好评", "差评"] * 6)), preset="ngrams", out=tmp_path / "model")
    manifest = json.dumps(json.loads((tmp_path / "model/lowlm.json").read_bytes()), ensure_ascii=False)
    assert "好评" in manifest and texts[0] not in manifest


def test_skipped_rows_are_counted_and_never_quoted(saved):
    _, rows, notes = read(saved("Rahasia\ntext,label\nenak,a\n,\n\ufefftext,label\nlarang,b\ntext,label\nresik,a\n"))
    assert rows == [["enak", "a"], ["larang", "b"], ["resik", "a"]]
    assert notes == [
        "Rows above the header, which were skipped: 1 (row 1).",
        "Rows that repeat the header, which were skipped: 2 (rows 5, 7).",
        "Blank rows, which were skipped: 1 (row 4).",
    ]


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ('text\nenak\n""\nlarang\n""\n', ["enak", "", "larang", ""]),
        ("text\nenak\n\nlarang\n\n\n", ["enak", "", "larang"]),
        ("text\r\r\nenak\r\r\nlarang\r\r\n", ["enak", "larang"]),
        (
            "ulasan\nenak tenan, murah banget\nlarang tenan, alon banget\n",
            ["enak tenan, murah banget", "larang tenan, alon banget"],
        ),
    ],
)
def test_one_column(saved, content, cells):
    assert read(saved(content))[1] == rows_of(cells)


def test_a_header_that_nothing_confirms_is_noted(saved):
    note = "Row 1 is read as the header. If it is data, give --header none."
    assert read(saved(rows_of(["ulasan", *TEXTS]))) == (["ulasan"], rows_of(TEXTS), [note])


def test_a_column_with_no_name_is_kept_however_late_it_is_filled(saved):
    rows = [[f"{TEXTS[i % 12]} {i}", "priksa" if i == 290 else "", ""] for i in range(300)]
    assert read(saved([["text", "", ""], *rows]))[:2] == (["text", "2"], [row[:2] for row in rows])


@pytest.mark.parametrize(
    "lines",
    [
        ["Like, comment, subscribe", *TEXTS],
        ["like,comment,subscribe", *TEXTS],
        [*TEXTS[:2], "review; tweet; post", *TEXTS[2:]],
        [f"{text}, jarene" for text in TEXTS],
        [f"\t{text}" for text in TEXTS],
        [f"{TEXTS[0]}\tjarene", *TEXTS[1:]],
    ],
)
def test_a_txt_file_is_lines_of_text(saved, lines):
    path = saved("\n".join(lines), "data.txt")
    assert read(path)[:2] == (["text"], rows_of(lines))
    assert [text.rstrip("\n") for text in read_texts(path)] == lines


@pytest.mark.parametrize(
    ("header", "delimiter", "options"),
    [("text\tlabel\n", "\t", {}), ("", "\t", {}), ("text,label\n", ",", {}), ("isi,biji\n", ",", {"header": 1})],
)
def test_a_txt_file_that_is_plainly_a_table(saved, header, delimiter, options):
    path = saved(header + "\n".join(map(delimiter.join, zip(TEXTS, LABELS))), "data.txt")
    assert read(path, **options)[1] == rows_of(TEXTS, LABELS)
    assert list(read_texts(Source(path, **options))) == TEXTS


@pytest.mark.parametrize("name", ["data.txt", "data.train", "data.tsv"])
@pytest.mark.parametrize("line", ["__label__{1} {0}", "__label__{1}\t{0}", "__label__{1} , {0}", "{0} __label__{1}"])
def test_fasttext(saved, name, line):
    path = saved("\n".join(map(line.format, TEXTS, LABELS, strict=False)), name)
    assert read(path) == (["text", "label"], rows_of(TEXTS, LABELS), [])
    assert list(read_texts(Source(path, documents="auto"))) == TEXTS


def test_fasttext_with_several_labels_or_none_yet(saved):
    data = LabelledTexts.read(
        saved("__label__a __label__b,c enak\n__label__a murah\nanyar\n__label__b,c alon", "a.txt")
    )
    assert (data.labels, data.targets.tolist()) == (["a", "b,c"], [[True, True], [True, False], [False, True]])
    assert data.unlabelled == ["anyar"]


def test_an_empty_list_is_unfinished_in_doccano_alone(saved):
    records = [{"id": i, "text": TEXTS[i], "label": LABELS[i : i + 1] if i < 8 else []} for i in range(12)]
    data = LabelledTexts.read(saved(json_lines(record | {"Comments": []} for record in records), "doccano.jsonl"))
    assert (data.task, data.labels, data.unlabelled) == ("binary", ["apik", "elek"], TEXTS[8:])
    assert read(saved(json_lines(records), "other.jsonl"))[1][-1] == ["11", TEXTS[-1], "[]"]


def annotation(*choices, question="rasa", **more):
    return {"result": [{"from_name": question, "type": "choices", "value": {"choices": list(choices)}}]} | more


def label_studio(saved, annotations, **more):
    tasks = [{"id": i, "data": {"text": TEXTS[i]} | more, "annotations": each} for i, each in enumerate(annotations)]
    return saved(json.dumps(tasks, indent=1), "export.json")


def test_label_studio_counts_only_finished_annotations_that_agree(saved):
    annotations = [
        [annotation("apik"), annotation("apik")],
        [annotation("apik", was_cancelled=True), annotation("elek")],
        [annotation("apik"), annotation("elek", ground_truth=True)],
        [annotation("apik"), annotation("elek")],
        [annotation("apik", was_cancelled=True)],
        [{"result": []}],
        [],
    ]
    path = label_studio(saved, annotations, label="lawas")
    columns, rows, notes = read(path)
    assert columns == ["id", "text", "data.label", "label"]
    assert [row[-1] for row in rows] == ["apik", "elek", "elek", "", "", "", ""]
    assert notes == ["Rows whose annotators disagree, which count as unlabelled: 1 (row 4)."]
    assert LabelledTexts.read(path, label="rasa").labels == ["apik", "elek"]


def test_label_studio_with_several_choices_or_questions(saved):
    rows = read(
        label_studio(saved, [[annotation("a", "b"), annotation("b", "a")], [annotation("a")], [{"result": []}], []])
    )[1]
    assert [row[-1] for row in rows] == ['["a", "b"]', '["a"]', "[]", ""]
    both = {"result": annotation("apik")["result"] + annotation("pasar", question="papan")["result"]}
    assert read(label_studio(saved, [[both]]))[:2] == (
        ["id", "text", "rasa", "papan"],
        [["0", TEXTS[0], "apik", "pasar"]],
    )


@pytest.mark.parametrize("name", ["min.json", "export.csv"])
def test_label_studios_flat_exports(saved, name):
    choices = ["rega, murah", {"choices": ["rasa", "rega, murah"]}, "rasa", ""]
    records = [{"id": i, "text": TEXTS[i], "topic": each, "annotator": 1} for i, each in enumerate(choices)]
    cells = [[json.dumps(value) if isinstance(value, dict) else value for value in each.values()] for each in records]
    data = LabelledTexts.read(saved(json.dumps(records) if name == "min.json" else [list(records[0]), *cells], name))
    assert (data.labels, data.unlabelled) == (["rasa", "rega, murah"], [TEXTS[3]])
    assert data.targets.tolist() == [[False, True], [True, True], [True, False]]


@pytest.mark.parametrize("orient", ["columns", "index", "records", "table"])
@pytest.mark.parametrize("indent", [0, 2])
def test_json_as_pandas_writes_it(saved, orient, indent):
    frame = pd.DataFrame({"text": TEXTS, "label": LABELS})
    assert [row[-2:] for row in read(saved(frame.to_json(orient=orient, indent=indent), "a.json"))[1]] == rows_of(
        TEXTS, LABELS
    )


def test_a_datasets_parquet_file_reads_as_the_dataset_does(tmp_path):
    classes = datasets.ClassLabel(names=["elek", "apik"])
    features = datasets.Features(text=datasets.Value("string"), label=classes, tags=[classes])
    dataset = datasets.Dataset.from_dict({"text": TEXTS[:3], "label": [1, 0, -1], "tags": [[0, 1], [], [1]]}, features)
    dataset.to_parquet(tmp_path / "a.parquet")
    expected = rows_of(TEXTS, ["apik", "elek", ""], ['["elek", "apik"]', "[]", '["apik"]'])
    assert read(tmp_path / "a.parquet")[1] == read(dataset)[1] == expected
    assert read(copied(tmp_path / "a.parquet", tmp_path / "b.parquet"))[1] == expected


def test_a_merged_label_covers_its_rows_and_a_merged_title_is_no_header(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B1:C2", "Panemu warga")
        sheet.write_row("B3", ["biji", "isi"])
        sheet.merge_range("B4:B9", "apik")
        sheet.merge_range("B10:B14", "elek")
        sheet.write_column("C4", TEXTS)
    columns, rows, notes = read(tmp_path / "a.xlsx")
    assert (columns, rows) == (["biji", "isi"], rows_of(["apik"] * 6 + ["elek"] * 5 + [""], TEXTS))
    assert notes == ["Rows above the header, which were skipped: 1 (row 1)."]


def copied(source, out):
    table = open_table(source)
    deliver(out, lambda: (table.columns, ([cells] for _, cells in table.rows)))  # a block for each row
    return out


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_a_carriage_return_stays_in_its_cell(saved, tmp_path, name):
    out = copied(saved(json_lines([{"id": 1, "text": "enak\r=1+1"}]), "a.jsonl"), tmp_path / name)
    with out.open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file, delimiter="," if name == "out.csv" else "\t")) == [
            ["id", "text"],
            ["1", "enak\r=1+1"],
        ]


def test_json_lines_keep_their_types(saved, tmp_path):
    content = json_lines(
        [
            {"text": "7", "n": 2**60, "x": 1.0, "ok": True, "label": [], "Comments": [], "more": {"p": [0.5, None]}},
            {"text": "", "n": None, "x": -2.5, "ok": False, "label": ["a"], "Comments": [], "more": "none"},
        ]
    )
    assert copied(saved(content, "a.jsonl"), tmp_path / "b.jsonl").read_text() == content
    assert read(copied(tmp_path / "a.jsonl", tmp_path / "b.parquet")) == read(tmp_path / "a.jsonl")
    assert read(copied(tmp_path / "a.jsonl", tmp_path / "b.xlsx"))[1][0][:2] == ["7", str(2**60)]


def test_parquet_keeps_its_types(tmp_path):
    table = pa.table(
        {
            "text": [None, "enak"],
            "n": pa.array([None, 7], pa.int16()),
            "ok": [True, None],
            "at": [datetime(2025, 5, 1, 9, tzinfo=UTC), None],
            "price": [Decimal("1.50"), None],
            "tags": [[], ["a"]],
            "more": [{"p": 0.5}, None],
        }
    )
    pq.write_table(table, tmp_path / "a.parquet")
    assert pq.read_table(copied(tmp_path / "a.parquet", tmp_path / "b.parquet")).equals(
        pq.read_table(tmp_path / "a.parquet")
    )
    first = json.loads(copied(tmp_path / "a.parquet", tmp_path / "b.jsonl").read_text().splitlines()[0])
    assert (first["n"], first["ok"], first["at"]) == (None, True, "2025-05-01 09:00:00+00:00")
    assert read(copied(tmp_path / "a.parquet", tmp_path / "b.xlsx"))[1] == read(tmp_path / "a.parquet")[1]


def test_a_workbook_keeps_its_types_through_predict(tmp_path, cli):
    lowlm.train(pd.DataFrame({"text": TEXTS, "label": LABELS}), preset="ngrams", out=tmp_path / "model")
    row = ("=enak", "007", 7, 0, 1.5, False, datetime(2025, 5, 1, 9, 30), time(9, 30), None)
    book = openpyxl.Workbook()
    book.active.append(["text", *"abcdefgh", "day"])
    book.active.append([*row, date(2025, 5, 2)])
    book.active["A2"].data_type = "s"
    book.save(tmp_path / "a.xlsx")
    assert cli("predict", tmp_path / "model", tmp_path / "a.xlsx", "--out", tmp_path / "b.xlsx")[0] == 0
    written = openpyxl.load_workbook(tmp_path / "b.xlsx").active[2]
    assert [cell.value for cell in written[:10]] == [*row, datetime(2025, 5, 2)]
    assert "".join(cell.data_type for cell in written[:8]) == "ssnnnbdd"


def test_a_corpus_reads_several_columns_and_tells_what_it_skipped(saved, capsys):
    path = saved([["Warta"], ["pitakon", "wangsulan"], *rows_of(TEXTS, TEXTS[::-1])])
    for both in (Source(path, header=2), Source(path, text=["pitakon", "wangsulan"])):
        assert list(read_texts(both)) == [f"{one}\n{other}" for one, other in zip(TEXTS, TEXTS[::-1])]
    assert "'pitakon', 'wangsulan' all hold prose, and were read together" in capsys.readouterr().err
    Corpus.read(Source(path, text="pitakon"))
    told = capsys.readouterr().err
    assert "Rows above the header, which were skipped: 1" in told and "not read: 'wangsulan'" in told
