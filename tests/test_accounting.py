"""In every command, the rows of a file are the rows that are used and the rows that a note names."""

import csv
import json
import random
import re
from dataclasses import dataclass

import pandas as pd
import pytest
import xlsxwriter
from conftest import csv_rows

import lowlm
from lowlm.data.labelled.tables import open_table


@dataclass(frozen=True)
class Script:
    letters: str
    space: str
    names: tuple[str, str]  # of the text column and the label column
    labels: tuple[str, str]


SCRIPTS = [
    Script("abdegiklmnoprstu", " ", ("text", "label"), ("pos", "neg")),
    Script("abdegiklmnoprstu", " ", ("Panemu 2025:", "Biji:"), ("0", "1")),
    Script("абвгдеіїклмнорст", " ", ("відгук", "оцінка"), ("добре", "погано")),
    Script("ابتجدرسعفقلمنهوي", " ", ("نص", "تصنيف"), ("جيد", "سيء")),
    Script("कखगचजतदनपबमयरलवस", " ", ("पाठ", "वर्ग"), ("अच्छा", "बुरा")),
    Script("山水房间服务很好太差干净贵菜人大小", "", ("评论", "标签"), ("好评", "差评")),
    Script("กขคงจชดตทนบปมยรล", "", ("ข้อความ", "ป้าย"), ("ดี", "แย่")),
]


@dataclass(frozen=True)
class Sheet:
    "A generated file, and what it holds."

    path: object
    texts: list[str]  # one for each record; some are empty
    labels: list[str]
    titles: int
    header: str  # the right value for --header

    @property
    def labelled(self):
        return sum(bool(text and label) for text, label in zip(self.texts, self.labels))


def phrase(script, rng, words):
    return script.space.join("".join(rng.choices(script.letters, k=rng.randint(3, 6))) for _ in range(words))


def write_with_pandas(path, title, header, records, index):
    frame = pd.DataFrame(records, columns=header)
    if path.suffix == ".xlsx":
        with pd.ExcelWriter(path, engine="xlsxwriter") as book:
            frame.to_excel(book, index=index, header=bool(header), startrow=len(title))
            book.sheets["Sheet1"].write_column(0, 0, title)
        return
    table = frame.to_csv(index=index, header=bool(header), sep="\t" if path.suffix == ".tsv" else ",")
    path.write_text("".join(f"{line}\n" for line in title) + table, encoding="utf-8")


def write_by_hand(path, title, header, records, index):
    rows = [[i + 1, *record] if index else record for i, record in enumerate(records)]
    names = [["no", *header] if index else header] if header else []
    grid = [*([line] if line else [] for line in title), *names, *rows]
    if path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(grid):
                sheet.write_row(number, 0, row)
        return
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ";").writerows(grid)


def generate(folder, seed, script, part="train"):
    "A file whose layout follows from `seed`, and whose rows follow from `part` too."
    layout = random.Random(seed)
    rng = random.Random(f"{seed} {part}")
    size = rng.randint(24, 40)
    texts = [phrase(script, rng, rng.randint(4, 12)) for _ in range(size)]
    labels = [script.labels[i % 2] for i in range(size)]
    odd = rng.sample(range(size), 5)
    texts[odd[0]] += f', "{phrase(script, rng, 2)}"'
    texts[odd[1]] = rng.choice(["comment", "Like, comment, subscribe", phrase(script, rng, 2)])
    for row in odd[2 : rng.randint(2, 4)]:
        labels[row] = ""
    if rng.random() < 0.5:
        texts[odd[4]] = ""
    order = layout.choice([1, -1])
    header = list(script.names)[::order] if layout.random() < 0.6 else None
    title = rng.choice(
        [[], [], [phrase(script, rng, 3)], [phrase(script, rng, 1), f"{phrase(script, rng, 1)} 2025", ""]]
    )
    path = folder / f"{part}-{seed}.{rng.choice(['csv', 'tsv', 'xlsx'])}"
    write = rng.choice([write_with_pandas, write_by_hand])
    write(path, title, header, [[text, label][::order] for text, label in zip(texts, labels)], layout.random() < 0.5)
    return Sheet(path, texts, labels, sum(map(bool, title)), str(len(title) + 1) if header else "none")


def noted(notes, *kinds):
    "The number of rows that the notes of these `kinds` count."
    return sum(int(count) for kind in kinds for count in re.findall(rf"Rows {kind}[^:\n]*: (\d+)", notes))


def run(cli, sheet, *arguments):
    "The output and the messages of a command, which may first ask for the header."
    status, output, messages = cli(*arguments)
    if status:
        assert "--header" in messages
        status, output, messages = cli(*arguments, "--header", sheet.header)
    assert status == 0, messages
    return output, messages


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.names[0])
def test_the_reader_keeps_every_record_and_seldom_asks(tmp_path, script):
    asked = 0
    for seed in range(60):
        sheet = generate(tmp_path, seed, script)
        try:
            table = open_table(sheet.path)
        except lowlm.UserError as error:
            assert "--header" in str(error)
            table = open_table(sheet.path, header=sheet.header)
            asked += 1
        rows = [cells for _, cells in table.rows]
        assert table.has_header == (sheet.header != "none"), seed
        assert len(rows) + noted("\n".join(table.notes), "above") == sheet.titles + len(sheet.texts), seed
        records = rows[-len(sheet.texts) :]
        assert sheet.texts in map(list, zip(*records)) and sheet.labels in map(list, zip(*records)), seed
    assert asked <= 6


@pytest.mark.parametrize("seed", range(100, 114))
def test_every_command_accounts_for_every_row(tmp_path, cli, seed):
    script = SCRIPTS[seed % len(SCRIPTS)]
    sheet = generate(tmp_path, seed, script)
    other = generate(tmp_path, seed, script, "test")
    model = tmp_path / "model"
    left_out = ("above the header", "with no label", "with no text")

    found = json.loads(run(cli, sheet, "inspect", sheet.path, "--json")[0])
    assert found["rows"] == sheet.labelled and set(found["labels"]) == set(script.labels)
    assert found["rows"] + noted("\n".join(found["notes"]), *left_out) == sheet.titles + len(sheet.texts)

    told = "".join(run(cli, sheet, "train", sheet.path, "--preset", "ngrams", "--out", model))
    assert f"{sheet.labelled} labelled rows" in told
    assert sheet.labelled + noted(told, *left_out) == sheet.titles + len(sheet.texts)

    scores = json.loads(run(cli, other, "evaluate", model, other.path, "--json")[0])
    notes = "\n".join(scores["notes"])
    assert scores["rows"] + noted(notes, *left_out, "of .* not scored") == other.titles + len(other.texts)
    assert scores["rows"] + noted(notes, "of .* has seen") == other.labelled

    output, told = run(cli, other, "predict", model, other.path)
    answers = csv_rows(output)
    assert len(answers) + noted(told, "above") == other.titles + len(other.texts)
    assert [bool(row["prediction"]) for row in answers[-len(other.texts) :]] == list(map(bool, other.texts))

    told = run(cli, sheet, "corpus", sheet.path, "--out", tmp_path / "corpus")[1]
    corpus = lowlm.Corpus(tmp_path / "corpus")
    assert corpus.ledger["sources"][0]["read"]["documents"] + noted(told, "above") == sheet.titles + len(sheet.texts)
    assert {text for split in ("train", "valid", "test") for text in corpus.texts(split)} >= set(sheet.texts) - {""}
