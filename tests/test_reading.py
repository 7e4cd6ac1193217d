"""Labelled files as people really save them."""

import json

import datasets
import openpyxl
import pandas as pd
import pytest

from lowlm import LabelledTexts, UserError
from lowlm.data.text import garbled

ROWS = [
    ("Enak tenan, murah", "apik"),
    ('Jarene "anyar"; jebul rusak', "elek"),
    ("NA", "apik"),
    ("Смачно й дешево", "apik"),
    ("Kamaré reged", "elek"),
    ("null", "elek"),
]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])


def pairs(source, **options):
    return list(LabelledTexts.read(source, **options).to_frame().itertuples(index=False, name=None))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_delimiters_encodings_and_line_ends(saved, delimiter, encoding, newline):
    assert pairs(saved(FRAME.to_csv(index=False, sep=delimiter, lineterminator=newline), encoding=encoding)) == ROWS


@pytest.mark.parametrize("above", ["Reviews 2026\n\n", "Reviews,\n,\n", "sep=,\n", "Exported on,1 May\n"])
@pytest.mark.parametrize("header", ["text,label", " Text , Label ", "ulasan,biji"])
def test_titles_and_blank_rows(saved, above, header):
    lines = FRAME.to_csv(index=False, header=False).splitlines(keepends=True)
    assert pairs(saved(above + header + "\n" + "".join([*lines[:2], "\n,\n", *lines[2:]]))) == ROWS


def test_file_without_a_header_keeps_its_first_row(saved):
    assert pairs(saved(FRAME.to_csv(index=False, header=False))) == ROWS


@pytest.mark.parametrize("delimiter", ",\t")
def test_line_breaks_in_a_cell(saved, delimiter):
    broken = FRAME.assign(text=FRAME.text.str.replace(" ", "\r\n"))
    assert pairs(saved(broken.to_csv(index=False, sep=delimiter))) == ROWS


@pytest.mark.parametrize("order", [1, -1])
def test_stray_quotes_in_a_tsv_swallow_nothing(saved, order):
    rows = [('"Enak tenan', "apik"), ("Biasa wae", "elek"), ('Layare 5"', "apik"), ('"Apik" jarene', "elek")]
    lines = ["\t".join(row[::order]) for row in [("text", "label"), *rows]]
    assert pairs(saved("\n".join(lines), "data.tsv")) == rows


@pytest.mark.parametrize("columns", [["text", "label"], ["label", "text"]])
def test_a_tsv_cell_with_a_tab_and_a_line_break_never_becomes_a_label(saved, columns):
    text = "Enak\ttenan\nlan murah" if columns[0] == "text" else "Enak\ntenan\tlan murah"
    frame = pd.concat([FRAME, FRAME.head(1).assign(text=text), FRAME])[columns]
    with pytest.raises(UserError, match="a tab and a line break"):
        pairs(saved(frame.to_csv(index=False, sep="\t"), "data.tsv"))


def test_every_format_gives_the_same_rows(tmp_path):
    FRAME.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    FRAME.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    FRAME.to_json(tmp_path / "a.json", orient="records", indent=1)
    FRAME.to_csv(tmp_path / "a.txt", sep="\t", index=False, encoding="utf-16")
    FRAME.set_axis([9, 8, 1, 2, 4, 3]).to_parquet(tmp_path / "a.parquet")
    dataset = datasets.Dataset.from_pandas(FRAME).class_encode_column("label")
    for source in [*tmp_path.iterdir(), FRAME, dataset]:
        assert pairs(source) == ROWS, source


def test_folder_per_class(tmp_path):
    for i, (text, label) in enumerate(ROWS):
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / f"{i}.txt").write_text(text, encoding="utf-8")
    (tmp_path / "apik" / ".DS_Store").write_bytes(b"\0\1")
    assert sorted(pairs(tmp_path)) == sorted(ROWS)


def test_old_code_page_is_named_and_never_guessed(saved):
    file = saved("text,label\nenak,apik\nkamaré reged,elek\n", encoding="cp1252")
    with pytest.raises(UserError, match=r"line 3.*--encoding"):
        pairs(file)
    assert pairs(file, encoding="windows-1252")[1] == ("kamaré reged", "elek")


@pytest.mark.parametrize("labels", [["01", "02"], ["1.0", "-1"], ["NA", "None"], ["nan", "null"], ["1,5", "2,5"]])
def test_labels_stay_as_written(saved, labels):
    file = saved("text;label\n" + "".join(f"tulisan {i};{labels[i % 2]}\n" for i in range(6)))
    assert sorted(LabelledTexts.read(file).labels) == sorted(labels)


SEVERAL = ["cough|fever", "fever", "", "cough"]


@pytest.mark.parametrize(
    "columns",
    [
        {"fever": [1, 1, 0, 0], "cough": [1, 0, 0, 1]},
        {"fever": ["x", "X", "", ""], "cough": ["✓", "", "", "✓"]},
        {"fever": ["✓", "✓", "x", "x"], "cough": ["✓", "x", "x", "✓"]},
        {"fever": ["Yes", "yes", "no", "no"], "cough": ["Y", "N", "no", "yes"]},
        {"fever": [True, True, False, False], "cough": [True, False, False, True]},
        {"labels": ["fever|cough", "fever", "[]", "cough"]},
        {"labels": ["fever, cough", "Fever", "[]", "cough"]},
        {"labels": [["fever", "cough"], ["fever"], [], ["cough"]]},
        {"labels": ["['fever', 'cough']", "['fever']", "[]", "['cough']"]},
    ],
)
def test_ways_of_writing_several_labels(columns):
    data = LabelledTexts.read(pd.DataFrame({"id": [1, 2, 3, 4], "text": list("abcd"), **columns}))
    assert (data.task, list(data.to_frame().label)) == ("multi-label", SEVERAL)


def test_vectors_and_one_hot_columns():
    texts = {"text": list("abc")}
    assert pairs(pd.DataFrame(texts | {"y": ["[0, 1, 1]", "[0, 0, 0]", "[1, 0, 0]"]})) == [
        ("a", "1|2"),
        ("b", ""),
        ("c", "0"),
    ]
    assert (
        LabelledTexts.read(pd.DataFrame(texts | {"p": [1, 0, 0], "q": [0, 1, 0], "r": [0, 0, 1]})).task == "multi-class"
    )


def test_an_id_is_never_a_label_and_a_number_defers_to_its_name():
    frame = FRAME.set_axis(["isi", "biji"], axis=1).assign(user_id=[1, 1, 1, 2, 2, 2], code=[1, 0, 1, 1, 0, 0])
    assert pairs(frame) == ROWS


def test_real_ambiguity_names_the_choices_and_the_option(tmp_path):
    frame = FRAME.assign(topic=["food", "shop"] * 3)
    with pytest.raises(UserError, match=r"'label', 'topic'.*--label"):
        pairs(frame)
    assert pairs(frame, label="LABEL") == ROWS

    book = openpyxl.Workbook()
    for title in ["May", "June"]:
        sheet = book.create_sheet(title)
        for row in [("text", "label"), *ROWS]:
            sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(UserError, match=r"'May', 'June'.*--sheet"):
        pairs(tmp_path / "a.xlsx")
    assert pairs(tmp_path / "a.xlsx", sheet="June") == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "text\nenak\nlarang\n", "holds labels"),
        ("a.csv", "text,label\na,x\nb,y\nenak, murah,x\n", "row 4: 'x' lies beyond"),
        ("a.csv", "text,p,q\n" + "a,1,0\n" * 20 + "b,maybe,1\n", "row 22: column 'p' holds 'maybe'"),
        ("a.jsonl", '{"text": "a", "label": "x"}\n{"text": \n', "line 2: not valid JSON"),
        ("a.xlsx", "text,label\n", "not a readable workbook"),
        ("a.parquet", "text,label\n", "not a readable Parquet"),
    ],
)
def test_bad_files_name_the_cause(saved, name, content, message):
    with pytest.raises(UserError, match=message):
        pairs(saved(content, name))


def test_inspect_counts_unlabelled_rows_and_repeats(saved, cli):
    file = saved("id,text,label\n1,enak,Apik\n2,Enak!,elek\n3,larang,elek\n4,anyar,\n5,resik, apik\n6,,elek\n")
    found = json.loads(cli("inspect", file, "--json")[1])
    assert (found["rows"], found["text_column"], found["task"]) == (4, "text", "binary")
    assert (found["labels"], found["repeats"], found["unlabelled"]) == ({"Apik": 2, "elek": 2}, 1, 1)
    assert any("disagree" in note for note in found["notes"])


@pytest.mark.parametrize("damaged", ["Ã©nak tenan", "Ñ\x81Ð¼Ð°Ñ‡Ð½Ð¾", "\ufffdnak tenan", "???? ?????? ??"])
def test_garbled_text_is_never_read(damaged):
    sound = [f"énak {i} ćak, смачно?? Ya?" for i in range(15)] + ["Ã e ç", "énak", "¿Qué?", "naïve café", "opo??"]
    data = LabelledTexts.read(pd.DataFrame({"text": [*sound, damaged], "label": ["a", "b", "a"] * 7}))
    assert data.texts == sound and "wrong encoding (such as 21)" in data.notes()[0]
    with pytest.raises(UserError, match=r"4 texts are garbled.*row 21.*wrong encoding"):
        LabelledTexts.read(pd.DataFrame({"text": sound + [damaged] * 4, "label": ["a", "b"] * 12}))


@pytest.mark.parametrize(
    "sound",
    [
        "POIS É…",
        "É… pode ser",
        "minha IRMÃ…",
        "até AMANHÃ”",
        "NESCAFÉ® enak",
        "TÄNK PÅ…",
        "ich weiß…",
        "Úžas",
        "está…”",
    ],
)
def test_an_accent_before_a_sign_is_not_mojibake(sound):
    assert not garbled(sound)
    assert garbled(as_mojibake(sound))


@pytest.mark.parametrize(
    "sound", ["voilà", "à la", "Åke", "Óscar", "və", "ɔkɔ", "są", "Šta", "it’s", "20°", "好", "😀", "Я"]
)
def test_one_misread_character_is_mojibake(sound):
    assert garbled(as_mojibake(sound))


def as_mojibake(text):
    return "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in text.encode())
