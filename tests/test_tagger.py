"""A tagger from the command line and from Python: its answers, its scores and its folder."""

import json
import random
import subprocess
import sys
import unicodedata
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from conftest import csv_rows
from hypothesis import example, given
from hypothesis import strategies as st

import lowlm
from lowlm import TaggedTexts, UserError, shipped
from lowlm.recipes.push import pack
from lowlm.tagging.schemes import entities_of, impossible, tags_of
from lowlm.tagging.scorers import Words
from lowlm.tagging.scores import TagAssessment

NAMES = shipped("data/names.conll")
DATA = TaggedTexts.read(NAMES)
TRAIN, TEST = DATA.split(0.25)
LEARNS = {"lr": 5e-3, "epochs": 8}  # for a tiny network with random weights


def write_conll(path, data, scheme="BIO"):
    tags = (tags_of(found, len(words), scheme) for words, found in zip(data.words, data.entities))
    blocks = ("".join(f"{word} {tag}\n" for word, tag in zip(*pair)) for pair in zip(data.words, tags))
    path.write_text("\n".join(blocks), encoding="utf-8")
    return path


def f1(metrics, name="model"):
    return metrics["scores"][name]["f1"]["value"]


@pytest.fixture(scope="module")
def ngrams(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ngrams") / "model"
    lowlm.train(TRAIN, test=TEST, preset="ngrams", out=folder)
    return folder


@pytest.fixture(scope="module")
def standard(tmp_path_factory, bases):
    folder = tmp_path_factory.mktemp("standard") / "model"
    return folder, lowlm.train(TRAIN, test=TEST, base=bases("bert"), out=folder, **LEARNS)


def test_scores_match_nervaluate():
    from nervaluate import Evaluator

    rng = random.Random(0)
    true = [sentence.tags for sentence in DATA.sentences]
    found = [entities_of([rng.choice(DATA.tags) if rng.random() < 0.15 else tag for tag in tags]) for tags in true]
    answers = [tags_of(entities, len(tags)) for entities, tags in zip(found, true)]
    ours = TagAssessment(DATA, {"model": found}, [], [DATA.seen_keys] * len(DATA)).metrics()
    theirs = Evaluator(true, answers, tags=DATA.labels, loader="list").evaluate()
    pairs = [(ours["scores"]["model"], theirs["overall"])]
    pairs += [(ours["types"][label], theirs["entities"][label]) for label in DATA.labels]
    for mine, other in pairs:
        for key in ("precision", "recall", "f1"):
            assert mine[key]["value"] == pytest.approx(getattr(other["strict"], key))
            assert mine[key]["low"] < mine[key]["value"] < mine[key]["high"]


PIECES = [
    "Pak",
    "Budi",
    "Solo",
    "ing",
    "e\u0301",
    "\u0301",
    "👩🏽‍⚕️",
    "🇮🇩",
    "กรุงเทพ",
    "北京",
    "ሰላም።",
    "ß",
    "İ",
    "ﬁ",
    ".",
    "'",
    "-",
]
SPACES = [" ", "  ", "\u00a0", "\u2009", "\u3000", "\u200b", "\t", "\r\n", "\u2028", "\ufeff", "\0"]
TEXTS = st.lists(st.sampled_from(PIECES + SPACES) | st.text(max_size=3), max_size=40).map("".join)


@given(text=TEXTS, times=st.sampled_from([1, 1, 12]))
@example(text="Pak\u00a0Budi 👩🏽‍⚕️ ing  Solo ", times=80)
@example(text="x" * 500 + "\ud83d", times=1)
def test_offsets_point_into_the_users_own_string(standard, text, times):
    text *= times
    tagger = standard[1]
    words = tagger.splitter.words(text)
    gaps = [text[end:start] for (_, end), (start, _) in pairwise([(0, 0), *words, (len(text), 0)])]
    assert all(c.isspace() or unicodedata.category(c) == "Cc" or c in "\u200b\ufeff" for c in "".join(gaps))
    assert all(start < end for start, end in words) and all(a[1] <= b[0] for a, b in pairwise(words))
    assert not any(
        a[1] == b[0] and unicodedata.combining(text[b[0]]) and text[a[0]].isalpha() for a, b in pairwise(words)
    )

    (spans,) = tagger.spans([text])
    assert all(text[span.start : span.end] == span.span and 0 <= span.confidence <= 1 + 1e-6 for span in spans)
    assert {span.start for span in spans} <= {start for start, _ in words}
    assert all(first.end <= second.start for first, second in pairwise(spans))


def test_a_name_is_found_at_the_end_of_a_text_longer_than_the_network(standard):
    text = "👩🏽‍⚕️ udan\u00a0deres banget " * 45 + "lunga menyang Solo numpak sepur"
    last = standard[1].spans([text])[0][-1]
    assert (last.start, last.span, last.prediction) == (text.index("Solo"), "Solo", "LOC")


def test_a_text_gets_the_same_answer_alone_in_a_batch_and_decomposed(standard):
    text = "Pak Méndhé lunga menyang Solo."
    alone = standard[1].predict([text])
    for other in (
        standard[1].predict([*TEST.texts, text]).loc[[len(TEST)]],
        standard[1].predict([unicodedata.normalize("NFD", text)]),
    ):
        assert other.prediction.tolist() == alone.prediction.tolist() != [""]
        assert np.allclose(other.confidence, alone.confidence, atol=0.01)


def test_no_answer_is_impossible_whatever_the_scores(ngrams):
    tagger = lowlm.load(ngrams)
    (part,) = tagger.parts
    noise = np.random.default_rng(0).normal(0, 30, part.scorer.weights.shape).astype(np.float32)
    wild = replace(tagger, parts=[part._replace(scorer=replace(part.scorer, weights=noise))])
    words = Words(DATA.words)
    best = np.split(np.array(wild.tags)[wild.chain(words).best()], words.lengths.cumsum()[:-1])
    assert any("I-LOC" in tags for tags in best) and not any(impossible(tags, "BIO") for tags in best)


def test_the_commands_on_a_conll_file_answer_in_its_scheme(cli, tmp_path):
    train = write_conll(tmp_path / "train.txt", TRAIN, "BIOES")
    test = write_conll(tmp_path / "test.txt", TEST, "BIOES")
    status, out, _ = cli("train", train, "--test", test, "--preset", "ngrams", "--out", tmp_path / "model")
    assert status == 0 and "F1 on new entities" in out

    lines = cli("predict", tmp_path / "model", test)[1].splitlines()
    assert [line.rpartition(" ")[0] for line in lines] == test.read_text().splitlines()
    rows = [line.split() for line in lines if line]
    assert np.mean([true == answer for _, true, answer in rows]) > 0.9 and any(row[2] == "S-LOC" for row in rows)

    everything = json.loads(cli("evaluate", tmp_path / "model", NAMES, "--json")[1])
    assert everything["sentences"] == len(TEST) and f"near-copies: {len(TRAIN)}." in everything["notes"][0]
    assert f1(everything) == f1(lowlm.load(tmp_path / "model").metrics)


def test_a_table_gets_a_row_for_each_span(cli, ngrams, tmp_path):
    texts = ["Udane deres.", "=ana Pak Budi lunga menyang Solo.", ""]
    pd.DataFrame({"start": [7, 8, 9], "text": texts}).to_csv(tmp_path / "new.csv", index=False)
    rows = csv_rows(cli("predict", ngrams, tmp_path / "new.csv")[1])
    assert list(rows[0]) == ["input_start", "text", "start", "end", "span", "prediction", "confidence"]
    assert [(row["input_start"], row["start"], row["span"]) for row in rows] == [
        ("7", "", ""),
        ("8", "9", "Budi"),
        ("8", "28", "Solo"),
        ("9", "", ""),
    ]
    assert rows[1]["text"].startswith("'=")
    assert cli("predict", ngrams, tmp_path / "new.csv", "--min-confidence", 1, "--out", tmp_path / "none.jsonl")[0] == 0
    assert [json.loads(line)["start"] for line in (tmp_path / "none.jsonl").read_text().splitlines()] == [None] * 3


def test_parts_of_speech_are_scored_by_accuracy(cli, tmp_path):
    def part(word):
        return "PROPN" if word.istitle() else "PUNCT" if not word[0].isalpha() else "X"

    rows = (
        "".join(f"{i}\t{w}\t_\t{part(w)}\t_\t_\t_\t_\t_\t_\n" for i, w in enumerate(words, 1)) for words in DATA.words
    )
    path = tmp_path / "words.conllu"
    path.write_text("# sent_id = 1\n1-2\tBukune" + "\t_" * 8 + "\n" + "\n".join(rows))
    status, out, _ = cli("train", path, "--preset", "ngrams", "--out", tmp_path / "model")
    scores = lowlm.load(tmp_path / "model").metrics["scores"]
    assert status == 0 and "Accuracy" in out
    assert scores["model"]["accuracy"]["value"] > 0.98 and 0.4 < scores["commonest"]["accuracy"]["value"] < 0.6
    lines = cli("predict", tmp_path / "model", path)[1].splitlines()
    assert [line.split("\t")[10:] for line in lines[:3]] == [[], ["_"], ["PROPN"]]


def test_standard_blends_three_parts_in_one_pass_and_survives_a_move(standard, tmp_path):
    folder, trained = standard
    loaded = lowlm.load(folder.copy(tmp_path / "moved"))
    assert [part.name for part in loaded.parts if part.weight] == ["fine-tuned", "ngrams", "quick"]
    assert len(loaded.readers) == 1 and f1(loaded.metrics, "fine-tuned") > 0.15 and f1(loaded.metrics) > 0.7
    assert loaded.tag(TEST.words) == trained.tag(TEST.words)
    assert f1(lowlm.evaluate(loaded, TEST)) == f1(trained.metrics)


def test_the_network_works_in_a_pipeline(standard):
    from transformers import pipeline

    folder, tagger = standard
    text = "Pak Budi lunga menyang Solo numpak sepur"
    theirs = pipeline("token-classification", folder, aggregation_strategy="first")(text)
    ours = tagger.alone("fine-tuned").spans([text])[0]
    assert (
        [(each["start"], each["end"], each["entity_group"]) for each in theirs]
        == [(span.start, span.end, span.prediction) for span in ours]
        != []
    )


def test_only_the_report_quotes_texts(tmp_path):
    secret = [
        {"text": f"<script>Dr. Wagiman-{i} {text}", "label": [[12, 19, "<b>"]]} for i, text in enumerate(DATA.texts)
    ]
    secret[0]["label"] = []
    lowlm.train(secret, preset="ngrams", out=tmp_path / "model")
    files = {file.name: file.read_bytes().lower() for file in (tmp_path / "model").iterdir()}
    assert [name for name, content in files.items() if b"wagiman" in content] == ["report.html"]
    assert b"<script" not in files["report.html"] and b"&lt;b&gt;" in files["report.html"]
    sent = pack(tmp_path / "model").contents()
    assert "splitter.json" in sent and {"report.html", "seen.safetensors"}.isdisjoint(sent)


def test_ngrams_and_an_export_load_no_torch(cli, standard, tmp_path):
    pytest.importorskip("onnxruntime")
    test = write_conll(tmp_path / "test.conll", TEST)
    status, out, _ = cli(
        "export", standard[0], "--corpus", shipped("data/raw.txt"), "--test", test, "--out", tmp_path / "small"
    )
    metrics = lowlm.load(tmp_path / "small").metrics
    assert status == 0 and "that of the full model" in out and abs(f1(metrics) - f1(metrics, "full")) < 0.1
    script = (
        "import sys, lowlm; lowlm.train(sys.argv[1], preset='ngrams');"
        "assert 'Solo' in lowlm.load(sys.argv[2]).predict(['Lunga menyang Solo.']).span.tolist();"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, test, tmp_path / "small"], check=True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compare {file} --presets ngrams", "tags words"),
        ("degrade {file}", "tags words"),
        ("mislabelled {file}", "tags words"),
        ("translate {file} --model none", "tags words"),
        ("worth-labelling {model} {table}", "holds a tagger"),
        ("predict {model} {table} --explain", "--explain is for classifiers"),
        ("predict {model} {file} --out a.csv", "tagged.conll"),
        ("export {model} --pocket", "--pocket is for classifiers"),
        ("evaluate {model} {file} --by source", "--by is for classifiers"),
        ("evaluate {model} {table}", "no column holds the spans or tags"),
        ("train {file} --preset forest", "Use the preset ngrams, quick or standard"),
        ("train {file} --preset ngrams --recall 0.9", "--recall is for classifiers"),
    ],
)
def test_what_cannot_take_a_tagger_says_so(cli, ngrams, reviews, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    status, _, error = cli(*(word.format(file=NAMES, model=ngrams, table=reviews) for word in command.split()))
    assert status == 2 and message in error


def test_sentences_that_were_picked_are_learned_from_and_never_scored():
    records = [
        {"tokens": sentence.words, "tags": sentence.tags, "picked_by": "random" if i % 3 == 0 else "doubt"}
        for i, sentence in enumerate(DATA.sentences)
    ]
    tagger = lowlm.train(records, preset="ngrams")
    assert (tagger.metrics["sentences"], tagger.record["data"]["train"]["sentences"]) == (40, 120)


def test_a_network_that_learns_nothing_is_left_out(bases):
    tagger = lowlm.train(TRAIN, test=TEST, base=bases("bert"), lr=1e6, epochs=1)
    assert [part.name for part in tagger.parts] == ["ngrams", "quick"]
    assert any("learned nothing" in note for note in tagger.metrics["notes"])


def test_a_corpus_is_compared_with_doing_without(bases, tmp_path):
    options = {"preset": "quick", "base": bases("bert"), "lm_stages": "all: 1 at 1e-3", "out": tmp_path / "model"}
    metrics = lowlm.train(NAMES, corpus=shipped("data/raw.txt"), **options).metrics
    assert {"with-corpus", "without-corpus"} & metrics["scores"].keys() and (tmp_path / "model-lm").is_dir()
    assert lowlm.load(tmp_path / "model").record["data"]["train"]["sentences"] == len(DATA) > metrics["sentences"]


@pytest.mark.parametrize("base", ["roberta", "xlm-roberta", "gpt2", "ulmfit", "fnet-hybrid"])
def test_other_networks_learn_and_reload(bases, tmp_path, base):
    options = {"preset": base, "size": "tiny"} if base in ("ulmfit", "fnet-hybrid") else {"base": bases(base)}
    learn = lowlm.tagger_learner(TEST, valid=TEST.take(np.zeros(len(TEST), bool)), bs=10, **options)
    before = learn.validate(0)[0]
    learn.fit_stlr(3, 3e-3)
    assert learn.validate(0)[0] < 0.8 * before
    learn.save_pretrained(tmp_path / "model")
    assert lowlm.load(tmp_path / "model").tag(TEST.words) == learn.to_model().tag(TEST.words)


def test_the_learner_freezes_gathers_and_resumes(bases, tmp_path):
    from fastai.callback.core import Callback

    class Stop(Callback):
        def after_batch(self):
            if self.training and self.schedule.done == 7:
                raise KeyboardInterrupt

    first, stopped, resumed = (lowlm.tagger_learner(TEST, bases("bert")) for _ in range(3))
    first.freeze_to(-1)
    assert {name.split(".")[1] for name, weight in first.model.named_parameters() if weight.requires_grad} >= {
        "classifier"
    }
    assert not any(weight.requires_grad for weight in first.model.groups()[1])
    first.fit_gradual()
    saving = {"checkpoint": tmp_path / "fit.safetensors", "checkpoint_minutes": 0}
    with pytest.raises(KeyboardInterrupt):
        stopped.fit_gradual(cbs=Stop(), **saving)
    resumed.fit_gradual(**saving)
    probabilities, (targets, firsts) = first.get_preds(0)
    assert firsts.sum() == sum(map(len, first.dls.data[0].words)) and (targets[firsts] >= 0).all()
    assert np.allclose(resumed.get_preds(0)[0], probabilities, atol=1e-5)


def test_a_test_file_of_another_task_is_refused():
    with pytest.raises(UserError, match="has the labels 'NOUN', 'VERB', but the model has 'LOC'"):
        lowlm.train(TRAIN, test=[{"tokens": ["Udan", "teka"], "tags": ["NOUN", "VERB"]}], preset="ngrams")


@pytest.mark.parametrize("tagged", [True, False])
def test_a_spreadsheet_of_words_gets_a_tag_in_each_row(cli, ngrams, tmp_path, tagged):
    lines = [[f'"{word}",{tag * tagged}' for word, tag in zip(each.words, each.tags)] for each in TEST.sentences]
    (tmp_path / "words.csv").write_text("word,tag\n" + "\n\n".join(map("\n".join, lines)), encoding="utf-8")
    assert cli("predict", ngrams, tmp_path / "words.csv", "--out", tmp_path / "out.csv")[0] == 0
    answered = TaggedTexts.read(tmp_path / "out.csv", label="prediction")
    assert answered.words == TEST.words
    assert [sentence.tags for sentence in answered.sentences] == lowlm.load(ngrams).tag(TEST.words)


def test_a_list_of_tokens_gets_a_list_of_tags(cli, ngrams, tmp_path):
    pd.DataFrame({"tokens": TEST.words}).to_json(tmp_path / "tokens.jsonl", orient="records", lines=True)
    assert cli("predict", ngrams, tmp_path / "tokens.jsonl", "--out", tmp_path / "out.jsonl")[0] == 0
    assert pd.read_json(tmp_path / "out.jsonl", lines=True).prediction.tolist() == lowlm.load(ngrams).tag(TEST.words)


def test_a_review_refuses_tagged_words_in_any_encoding(tmp_path):
    (tmp_path / "names.txt").write_text(NAMES.read_text("utf-8").replace("Siti", "Sité"), encoding="windows-1252")
    with pytest.raises(UserError, match="tags words"):
        lowlm.mislabelled(tmp_path / "names.txt", preset="ngrams", encoding="windows-1252")


def test_an_adapted_base_is_kept_when_the_settings_say_always(bases, monkeypatch):
    monkeypatch.setattr("lowlm.recipes.tagging.clearly_lower", lambda *losses: True)  # as if the corpus did harm
    options = {"preset": "quick", "base": bases("bert"), "lm_stages": "all: 0.1 at 1e-3", "test": TRAIN}
    for keep, has_corpus in {"always": True, "if-better": False}.items():
        tagger = lowlm.train(TEST, corpus=shipped("data/raw.txt"), keep_adapted=keep, **options)
        assert ("corpus" in tagger.record) == has_corpus
