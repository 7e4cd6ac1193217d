"""Exports of tiny models: the same answers, without torch, and without the training rows."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from conftest import FILLER, csv_rows, make_reviews, make_symptoms
from transformers import AutoModelForSequenceClassification

import lowlm
from lowlm.data.text import fingerprints
from lowlm.deploy.conversion import narrowed, to_graph
from lowlm.deploy.pruning import prunable
from lowlm.fast import on_disk
from lowlm.models.awd_lstm import AwdLstmConfig
from lowlm.models.backbone import Backbone
from lowlm.models.encoder import mean_over_chunks
from lowlm.models.fnet import FNetHybridConfig
from lowlm.models.hardware import Hardware, seeded
from lowlm.models.tiny import tiny_base
from lowlm.predictors.onnx import open_session
from lowlm.vocab.resize import language_tokenizer

NAME = "Zyxwaña"  # a token of the base. Its ñ keeps it from being one of the language's common ones.
RAW, NEW = list(make_reviews(400, seed=1).text), make_reviews(60, seed=2)
ODD = ["Qwxyz [SEP] <s> </s>", "\u200b", "enak lan resik " * 60]


@pytest.fixture(scope="module")
def rows():
    rows = make_reviews()
    rows.loc[:5, "text"] += f" {NAME}"
    return rows


@pytest.fixture(scope="module")
def full(rows, tmp_path_factory):
    """A blend of two networks."""
    home = tmp_path_factory.mktemp("export")
    base = tiny_base(home / "base", initializer_range=0.1)
    spec = json.loads((base / "tokenizer.json").read_text("utf-8"))
    vocabulary = spec["model"]["vocab"]
    vocabulary[NAME] = vocabulary.pop([token for token in vocabulary if token not in " ".join(RAW)][-1])
    (base / "tokenizer.json").write_text(json.dumps(spec), "utf-8")
    model = lowlm.train(rows, test=make_reviews(30, seed=3), base=base, lr=5e-3, epochs=6, precision="fp32")
    frozen = lowlm.train(rows, preset="quick", base=base, precision="fp32")
    parts = {part.name: part for part in (*model.parts, *frozen.parts)}
    weights = {"merged": 0.5, "quick": 0.5, "ngrams": 0}
    replace(model, parts=[replace(parts[name], weight=weight) for name, weight in weights.items()]).save(home / "full")
    return home / "full"


@pytest.fixture(scope="module", params=["onnx", "student"])
def exported(request, full, rows):
    folder, raw = full.with_name(request.param), [RAW, [f"Wingi udan. {text}" for text in rows.text], rows]
    lowlm.export(full, corpus=raw, out=folder, student=request.param == "student", test=NEW)
    return folder


def test_it_answers_like_the_full_model_whatever_the_batch(full, exported):
    small, texts = lowlm.load(exported), [*NEW.text, *ODD]
    ours, theirs = small.probabilities(texts), lowlm.load(full, precision="fp32").probabilities(texts)
    assert (ours.argmax(1) == theirs.argmax(1)).mean() > 0.85
    assert exported.name == "student" or np.abs(ours - theirs).mean() < 0.01
    assert np.allclose(ours, [small.probabilities([text])[0] for text in texts], rtol=0, atol=1e-9)


def test_predicting_imports_no_torch(exported):
    code = "import sys; from lowlm.cli.main import main; main(sys.argv[1:]); "
    code += "assert not {'torch', 'transformers'} & set(sys.modules)"
    command = [sys.executable, "-c", code, "predict", exported, "-"]
    done = subprocess.run(
        command, input="warung iki enak\nomah iki reged\n", capture_output=True, text=True, check=True
    )
    assert [row["prediction"] for row in csv_rows(done.stdout)] == ["good", "bad"]


def test_nothing_of_the_training_rows_or_of_this_machine_is_written(full, exported, rows):
    assert lowlm.load(full).parts[0].predictor.encoder.backbone.tokenizer.tokenize(NAME) == [NAME]
    written = b"".join(file.read_bytes() for file in exported.iterdir())
    for secret in (
        NAME[:5].encode(),
        fingerprints(rows.text[:1]).tobytes(),
        str(full.parent).encode(),
        b"site-packages",
    ):
        assert secret not in written


def test_the_scores_are_its_own(full, exported):
    metrics, unseen = lowlm.load(exported).metrics, NEW[~np.isin(fingerprints(NEW.text), lowlm.load(full).seen)]
    assert metrics["scores"]["model"] == lowlm.evaluate(exported, unseen)["scores"]["model"]
    assert metrics["scores"]["Full model"] == lowlm.evaluate(full, NEW)["scores"]["model"]


def test_without_test_rows_there_is_no_score(reviews, cli, tmp_path):
    lowlm.train(reviews, preset="ngrams", out=tmp_path / "full")
    (tmp_path / "raw.txt").write_text("\n".join(RAW))
    status, out, _ = cli("export", tmp_path / "full", "--corpus", tmp_path / "raw.txt", "--out", tmp_path / "small")
    assert status == 0 and "has no score" in out and "for 100.0% of" in out
    assert "scores" not in lowlm.load(tmp_path / "small").metrics
    assert "model-index" not in (tmp_path / "small" / "README.md").read_text("utf-8")


def test_without_a_corpus_the_whole_vocabulary_is_kept_in_8_bits(full, tmp_path):
    parent = lowlm.load(full, precision="fp32")
    texts = [*NEW.text, *ODD, NAME]
    before = parent.probabilities(texts)
    lowlm.export(parent, out=tmp_path / "whole")
    small = lowlm.load(tmp_path / "whole")
    graph = small.parts[0].predictor.encoder
    vocabulary = parent.parts[0].predictor.encoder.backbone.tokenizer.get_vocab()
    assert graph.tokenizer.get_vocab() == vocabulary
    model = onnx.load_from_string(graph.onnx).graph
    tensors = [*model.initializer, *(attribute.t for node in model.node for attribute in node.attribute)]
    assert [t.data_type for t in tensors if t.dims == [len(vocabulary), 32]] == [onnx.TensorProto.INT8]
    assert np.abs(small.probabilities(texts) - before).mean() < 0.01
    assert np.array_equal(parent.probabilities(texts), before)
    assert "rows of random words" in small.pages["README.md"]
    with pytest.raises(lowlm.UserError, match="--corpus"):
        lowlm.export(parent, student=True)


@pytest.mark.parametrize(
    "options",
    [{}, {"corpus": [RAW]}, {"corpus": [RAW], "student": True, "tokens": 2000}],
    ids=["whole", "cut", "student"],
)
def test_a_network_whose_weights_stay_on_disk_is_exported(rows, bases, monkeypatch, options):
    monkeypatch.setattr(on_disk, "_LEAST_NUMBERS", 1)
    parent = lowlm.train(rows, preset="quick", base=bases("bert"))
    assert isinstance(parent.parts[0].predictor.encoder.backbone.embeddings.weight, on_disk.OnDisk)
    assert lowlm.export(parent, test=NEW, **options).metrics["agreement"] > 0.9


def test_every_family_converts_and_spells_unseen_words(any_base):
    backbone = Backbone.load(any_base, AutoModelForSequenceClassification, hardware=Hardware.find("cpu", "fp32"))
    cut = language_tokenizer(backbone.tokenizer, RAW, fingerprints([]), common=0)
    assert len(cut) < len(backbone.tokenizer) and cut.unk_token_id not in cut.encode("Panganane Qwxyz 42!")
    small, texts = narrowed(backbone, cut), [*RAW[:20], *ODD]
    wanted = mean_over_chunks(small, texts, lambda ids: small(ids).logits)
    assert np.allclose(wanted[:20], mean_over_chunks(backbone, RAW[:20], lambda ids: backbone(ids).logits), atol=1e-5)
    assert prunable(backbone) == (any_base.name != "gpt2")
    graph = to_graph(small, lambda net: lambda ids: net(ids).logits, RAW)
    assert np.abs(graph(texts) - wanted).max() < 0.05 * np.abs(wanted).max()


@pytest.mark.parametrize(
    "finish",
    [lambda states: torch.fft.fft2(states).real.mean(1), lambda states: states.sum(1) / len(states[0].tolist())],
    ids=["an operation that ONNX lacks", "a length that tracing would fix"],
)
def test_what_onnx_cannot_express_points_to_the_student(bases, finish):
    with pytest.raises(lowlm.UserError, match="Use --student"):
        to_graph(Backbone.load(bases("bert")), lambda net: lambda ids: finish(net(ids)[0]), RAW[:2])


def untrained(bases, kind):
    plain = Backbone.load(bases("bert"), hardware=Hardware.find("cpu", "fp32"))
    config = kind(
        vocab_size=len(plain.tokenizer), hidden_size=24, intermediate_size=16, num_hidden_layers=3, pad_token_id=0
    )
    with seeded(0):
        network = AutoModelForSequenceClassification.from_config(config).eval()
    return Backbone(network, plain.tokenizer, plain.hardware)


def test_an_awd_lstm_converts_and_fnet_is_refused(bases):
    lstm, fnet = untrained(bases, AwdLstmConfig), untrained(bases, FNetHybridConfig)
    assert not prunable(lstm) and not prunable(fnet)
    wanted = mean_over_chunks(lstm, RAW[:20], lambda ids: lstm(ids).logits)
    graph = to_graph(narrowed(lstm, lstm.tokenizer), lambda net: lambda ids: net(ids).logits, RAW[:20])
    assert np.abs(graph(RAW[:20]) - wanted).max() < 0.05 * np.abs(wanted).max()
    with pytest.raises(lowlm.UserError, match="Use --student"):
        to_graph(fnet, lambda net: lambda ids: net(ids).logits, RAW[:2])


def test_a_network_that_cannot_be_pruned_gets_a_student_of_ngrams(bases):
    model, texts = lowlm.train(make_symptoms(), preset="quick", base=bases("gpt2")), list(make_symptoms(seed=2).text)
    student = lowlm.export(model, corpus=[list(make_symptoms(seed=1).text)], student=True)
    assert student.parts[0].predictor.encoder is None
    assert (student.predict(texts).prediction == model.predict(texts).prediction).mean() > 0.95


def test_mistakes(full, exported, cli, reviews, tmp_path, monkeypatch):
    (tmp_path / "little.txt").write_text(" ".join(FILLER))
    out, damaged = ["--out", tmp_path / "out"], shutil.copytree(exported, tmp_path / "damaged")
    assert "already an export" in cli("export", exported, "--corpus", reviews, *out)[2]
    assert "at least 50" in cli("export", full, "--corpus", tmp_path / "little.txt", *out)[2]
    assert "which this run reads" in cli("export", full, "--corpus", reviews, "--out", full, "--force")[2]
    graph = next(damaged.glob("*.onnx"))
    graph.write_bytes(bytes(graph.stat().st_size))
    assert "is damaged" in cli("predict", damaged, reviews)[2]
    graph.write_bytes(b"cut")
    assert f"{graph.name} is missing or cut" in cli("predict", damaged, reviews)[2]
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "lowlm[onnx]" in cli("predict", exported, reviews)[2]
    assert "lowlm[onnx]" in cli("export", full, "--corpus", reviews, *out)[2] and not (tmp_path / "out").exists()


def test_a_graph_cannot_take_its_weights_from_another_file(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(next(exported.glob("*.onnx"))), "graph.onnx", save_as_external_data=True, location="other.bin")
    for location in ("other.bin", "../other.bin", str(tmp_path / "other.bin")):
        graph = onnx.load("graph.onnx", load_external_data=False)
        for entry in (entry for weight in graph.graph.initializer for entry in weight.external_data):
            entry.value = location if entry.key == "location" else entry.value
        with pytest.raises(Exception, match=r"other\.bin|[Ee]xternal"):
            open_session(graph.SerializeToString())
