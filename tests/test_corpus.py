import argparse
import bz2
import gc
import gzip
import io
import json
import lzma
import random
import subprocess
import sys
import tarfile
import unicodedata
import zipfile

import pandas as pd
import pytest

from lowlm import Corpus, Source, UserError
from lowlm.cli.language import add_corpus_command
from lowlm.data.benchmark_layout import export_wikitext
from lowlm.data.corpus import filters, sources
from lowlm.data.corpus.sources import SPLITS
from lowlm.data.shingles import skeletons
from lowlm.data.text import fingerprints
from lowlm.storage.folders import shipped

LINES = shipped("data/raw.txt").read_text(encoding="utf-8").splitlines()
WORDS = " ".join(LINES).split()
TEXT = "\n".join(LINES).encode()
JSONL = "".join(json.dumps({"id": i, "text": line}) + "\n" for i, line in enumerate(LINES)).encode()


def everything(corpus):
    return sorted(text for split in SPLITS for text in corpus.texts(split))


def invented(count, words, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=words)) for _ in range(count)]


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def run(*arguments):
    add_corpus_command((parser := argparse.ArgumentParser()).add_subparsers())
    args = parser.parse_args(["corpus", *map(str, arguments)])
    args.run(args)


DOCUMENTS = {f"docs/{i}.txt": line.encode() for i, line in enumerate(LINES)}
PACKED = {
    "a.txt.gz": gzip.compress(TEXT),
    "a.txt.bz2": bz2.compress(TEXT),
    "a.jsonl.xz": lzma.compress(JSONL),
    "a.zip": zipped(DOCUMENTS | {"__MACOSX/._0.txt": b"\0", "README.md": b"About these"}),
    "a.tar.gz": gzip.compress(tarred(DOCUMENTS)),
    "a.tar": tarred(DOCUMENTS),
}
PLAIN = {
    "a.txt": TEXT,
    "windows.txt": "\r\n".join(LINES).encode("utf-16"),
    "blocks.txt": TEXT.replace(b"\n", b"\n\n"),
    "decomposed.txt": unicodedata.normalize("NFD", TEXT.decode()).encode(),
    "a.jsonl": JSONL,
    "a.csv": pd.DataFrame({"no": range(len(LINES)), "isi": LINES}).to_csv(sep=";", index=False).encode(),
}


@pytest.mark.parametrize("name", [*PLAIN, *PACKED])
def test_every_format_gives_the_same_documents(tmp_path, name):
    (tmp_path / name).write_bytes((PLAIN | PACKED)[name])
    assert everything(Corpus.read(tmp_path / name)) == sorted(LINES)


@pytest.mark.parametrize("name", [*PACKED, "a.jsonl"])
def test_a_truncated_source_is_named_and_leaves_nothing(tmp_path, name):
    whole = (PLAIN | PACKED)[name]
    (tmp_path / name).write_bytes(whole[: 4096 if name == "a.tar" else len(whole) // 2])
    with pytest.raises(UserError, match=name):
        Corpus.read(LINES, tmp_path / name, out=tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", [name for name in PACKED if name != "a.tar"])
def test_a_corrupt_source_is_named(tmp_path, name):
    damaged = bytearray(PACKED[name])
    damaged[100:110] = b"\xff" * 10
    (tmp_path / name).write_bytes(damaged)
    with pytest.raises(UserError, match=name):
        Corpus.read(tmp_path / name)


def test_expansion_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "ALWAYS_ALLOWED", 1000)
    (tmp_path / "a.txt.bz2").write_bytes(bz2.compress(b"a" * 1_000_000))
    with pytest.raises(UserError, match="500 times"):
        Corpus.read(tmp_path / "a.txt.bz2")


def test_files_in_a_folder_are_documents(tmp_path):
    body = '<d xmlns:w="w"><w:p><w:r><w:t>Udan </w:t></w:r><w:r><w:t>deres.</w:t></w:r></w:p></d>'
    (tmp_path / "a.docx").write_bytes(zipped({"word/document.xml": body}))
    (tmp_path / "b.txt").write_text("Siji loro.\n\nTelu papat.")
    (tmp_path / "c.pdf").write_bytes(b"%PDF")
    corpus = Corpus.read(tmp_path)
    assert everything(corpus) == ["Siji loro.\nTelu papat.", "Udan deres."]
    assert corpus.ledger["sources"][0]["skipped files"] == 1


def test_cleaning_is_safe_in_every_script():
    texts = [
        "її м'яч і край",
        "Ẹ\u0301 kú àárọ\u0300",
        "हिन्दी में",
        "می\u200cخواهم",
        "ශ්\u200dරී",
        "ฝนตก",
        "下雨了。",
        "ꦲꦸꦢꦤ꧀",
    ]
    corpus = Corpus.read(texts, [unicodedata.normalize("NFD", text) for text in texts])
    assert everything(corpus) == sorted(unicodedata.normalize("NFC", text) for text in texts)


@pytest.mark.parametrize("gap", [" ", ""])
def test_planted_near_duplicates_are_found_and_distinct_documents_kept(gap):
    rng, texts = random.Random(1), [text.split() for text in invented(1000, 60)]
    copies = [[rng.choice(WORDS) if i % 12 == 5 else word for i, word in enumerate(text)] for text in texts[:300]]
    sources = Corpus.read(*([gap.join(text) for text in part] for part in (texts, copies))).ledger["sources"]
    assert sources[0]["kept"]["documents"] == 1000 and sources[1]["kept"]["documents"] <= 3


def test_books_and_stories_with_one_footer_are_distinct():
    assert Corpus.read(invented(4, 5000)).ledger["sources"][0]["kept"]["documents"] == 4
    assert len(everything(Corpus.read([f"{text} {LINES[0]}" for text in invented(200, 60)]))) == 200


@pytest.mark.parametrize(
    ("pattern", "letters"),
    [
        ("Ang {0} usa ka lungsod sa {1}. Adunay {2} ka molupyo.", "abdeghiklmnoprstu"),
        ("{0} iku désa ing {1}, Jawa Tengah.", "abdeghiklmnoprstu"),
        ("{0} ไทยเป็นหมู่บ้านแห่งหนึ่งในจังหวัดทางภาคเหนือของประเทศ มีประชากรทั้งหมด {2} คน", "กขคงจชดตนบปมยรลวสห"),
    ],
)
def test_few_stubs_of_a_pattern_are_kept(pattern, letters):
    rng = random.Random(0)
    names = [["".join(rng.choices(letters, k=8)).title() for _ in range(2)] for _ in range(2000)]
    kept = everything(Corpus.read([pattern.format(*pair, rng.randrange(99999)) for pair in names] + LINES))
    assert set(LINES) < set(kept) and len(kept) <= len(LINES) + 10


def test_evaluation_texts_are_removed_from_a_built_corpus_too(tmp_path):
    built = Corpus.read(Source(LINES, licence="CC0"), out=tmp_path / "built")
    held_out, sentence = next(built.texts("valid")), next(built.texts()).split(". ")[1]
    corpus = Corpus.read(tmp_path / "built", exclude=[held_out.upper(), sentence.replace(" ", ", ")])
    saved = "".join(path.read_text(encoding="utf-8") for path in corpus.folder.iterdir())
    assert held_out[:50] not in saved and sentence not in saved and len(everything(corpus)) == len(LINES) - 1
    assert list(corpus.texts("test")) == list(built.texts("test")) and list(corpus.texts("valid"))
    assert corpus.ledger["sources"][0]["licence"] == "CC0" and corpus.checksum != built.checksum


def test_skeletons_ignore_what_fingerprints_ignore():
    texts = ["Enak, tenan!", "ENAK tenan", "ｅｎａｋ\u200btenan", "énak tenan", "enak + tenan", "enak tenan 2"]
    same = [(skeletons([text]).tolist() == skeletons(texts[:1]).tolist()) for text in texts]
    assert same == (fingerprints(texts) == fingerprints(texts[:1])).tolist() == [True] * 3 + [False] * 3


def test_splits_depend_on_the_seed_and_not_on_the_order():
    first, reordered, other = (Corpus.read(t, seed=s) for t, s in [(LINES, 0), (LINES[::-1], 0), (LINES, 1)])
    assert list(first.texts("test")) == list(reordered.texts("test")) != list(other.texts("test"))
    assert first.checksum == Corpus.read(LINES).checksum


def test_one_long_document_fills_all_splits():
    corpus = Corpus.read([" ".join(LINES)])
    [train], [valid], [test] = (list(corpus.texts(split)) for split in SPLITS)
    assert f"{train} {valid} {test}" == " ".join(LINES) and len(train) > 20 * len(valid + test)


def test_workers_give_the_same_corpus_from_a_plain_script(tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(invented(1100, 600)), encoding="utf-8")
    script = "import sys, lowlm, lowlm.cli.language\nprint(lowlm.Corpus.read('a.txt', workers=2).checksum)\n"
    (tmp_path / "script.py").write_text(script + "assert 'torch' not in sys.modules")
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert printed.strip() == Corpus.read(tmp_path / "a.txt", workers=1).checksum


def test_an_unsaved_corpus_leaves_no_text_behind(tmp_path):
    corpus = Corpus.read(LINES)
    folder, texts, saved = corpus.folder, corpus.texts(), corpus.save(tmp_path / "kept")
    del corpus
    assert list(texts) == list(saved.texts())
    gc.collect()
    assert not folder.exists()


def test_a_damaged_or_newer_corpus_is_refused(tmp_path):
    corpus = Corpus.read(LINES, out=tmp_path)
    (tmp_path / "train.jsonl").write_bytes(b"")
    with pytest.raises(UserError, match=r"train\.jsonl"):
        Corpus.read(tmp_path)
    (tmp_path / "corpus.json").write_text(json.dumps(corpus.ledger | {"format": 2}))
    with pytest.raises(UserError, match="format 2"):
        Corpus.read(tmp_path)


def test_the_command_keeps_a_ledger_and_a_card(tmp_path, capsys):
    foreign = "<script>x</script> The weather will be | wet throughout the whole of the next week, they say."
    (tmp_path / "a.txt").write_bytes(TEXT)
    (tmp_path / "b.txt").write_text(f"{LINES[0]}\n{foreign}\n", encoding="utf-8")
    (tmp_path / "test.csv").write_text(f'text,label\n"{LINES[1]}",x\n', encoding="utf-8")
    a, b, test, out = (tmp_path / name for name in ["a.txt", "b.txt", "test.csv", "out"])
    run(a, b, "--out", out, "--licence", "CC0", "--licence", "", "--like", a, "--exclude", test)
    first, second = Corpus(out).ledger["sources"]
    assert (first["licence"], first["kept"]["documents"], second["licence"]) == ("CC0", 69, "unknown")
    assert [(s["filter"], s["after"]["documents"]) for s in second["steps"][3:5]] == [
        ("other languages", 1),
        ("repeats", 0),
    ]
    card = (out / "README.md").read_text(encoding="utf-8")
    assert r"\<script\>x\</script\> The weather will be \| wet" in card
    assert "weather" not in (out / "corpus.json").read_text(encoding="utf-8")
    assert "| a.txt | unknown | text | unknown | CC0 | 70 | 69 |" in capsys.readouterr().out
    with pytest.raises(UserError, match="--force"):
        run(a, "--out", out)


def test_wikitext_layout_replaces_words_rare_in_training(tmp_path):
    export_wikitext(Corpus.read(LINES), tmp_path)
    train, raw, closed = (
        (tmp_path / f"wiki.{name}").read_text(encoding="utf-8").split()
        for name in ["train.raw", "test.raw", "test.tokens"]
    )
    assert closed == [word if train.count(word) >= 3 else "<unk>" for word in raw] and "." in closed


def test_a_huge_document_is_cut_between_sentences(monkeypatch):
    monkeypatch.setattr(filters, "MAX_TEXT", 4000)
    parts = everything(Corpus.read([" ".join(LINES)]))
    assert sorted(" ".join(parts).split()) == sorted(WORDS)
    assert all(len(part) < 2000 and part[-1] in '.!?"' for part in parts)


def test_file_names_are_not_taken_for_texts():
    names = [str(shipped("data/raw.txt"))]
    for texts, exclude in [(names, []), (LINES, names)]:
        with pytest.raises(UserError, match="name files"):
            Corpus.read(texts, exclude=exclude)
