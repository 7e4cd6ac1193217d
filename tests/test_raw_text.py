"""`train --corpus`, time limits, resuming, and several processes."""

import itertools
import json
import subprocess
import sys

import pandas as pd
import pytest
import torch
from conftest import make_reviews
from fastai.callback.core import Callback
from safetensors.torch import load_file

import lowlm
from lowlm import Corpus, UserError, lm_learner
from lowlm.data.copies import is_seen
from lowlm.models.tiny import tiny_base
from lowlm.storage.folders import shipped
from lowlm.storage.manifest import read_seen

RAW = shipped("data/raw.txt")
SHORT = "embeddings + head: 0.5 at 1e-3 | all: 1.5 at 1e-3"


def test_a_corpus_is_used_reported_kept_and_never_leaks(bases, tmp_path, monkeypatch):
    data, read = make_reviews(), []
    test = make_reviews(30, seed=7)
    (tmp_path / "more.txt").write_text("\n".join(f"Wingi aku lunga {i}. {text}." for i, text in enumerate(test.text)))
    unlabelled = pd.DataFrame({"text": ["warung anyar durung dicoba", test.text[0].upper()], "label": None})
    real = Corpus.read.__func__
    monkeypatch.setattr(Corpus, "read", classmethod(lambda cls, *a, **k: read.append(real(cls, *a, **k)) or read[-1]))

    options = {
        "base": bases("bert"),
        "lr": 3e-3,
        "lr_spread": 1,
        "epochs": 12,
        "lm_stages": SHORT,
        "keep_adapted": "always",
        "out": tmp_path / "m",
    }
    model = lowlm.train(pd.concat([data, unlabelled]), test=test, corpus=[RAW, tmp_path / "more.txt"], **options)
    learned = "\n".join(text for corpus in read for split in ("train", "valid") for text in corpus.texts(split)).lower()
    assert "durung dicoba" in learned and "wingi aku lunga" in learned
    scored = test.text[~test.text.isin(data.text)]
    assert not any(f" {text}." in learned or f"\n{text}\n" in learned for text in scored)
    assert model.metrics["rows"] == len(scored)
    assert "without the corpus" in model.pages["report.html"] and "without-corpus" in model.metrics["gain_over"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "m-lm", "more.txt"]
    assert lowlm.load(tmp_path / "m").predict(test).equals(model.predict(test))
    assert not is_seen(list(data.text), read_seen(tmp_path / "m-lm")).any()

    sentences = [text.split(". ")[1] for text in itertools.islice(read[0].texts(), 6)]
    later = pd.concat([test, pd.DataFrame({"text": sentences, "label": "good"})])
    assert lowlm.train(data, test=later, base=tmp_path / "m-lm", preset="quick").metrics["rows"] == len(scored)


def test_a_corpus_that_hurts_is_left_out(bases, tmp_path):
    teacher = lowlm.classifier_learner(make_reviews(300, seed=5), bases("bert"))
    teacher.fit_stlr(8, 3e-3)
    teacher.model.backbone.save(tmp_path / "base")
    options = {"corpus": RAW, "base": tmp_path / "base", "preset": "quick"}
    options |= {"lm_stages": "all: 1 at 1e-1"}  # a rate that wipes out what the base knew
    model = lowlm.train(make_reviews(60), **options)
    assert "with-corpus" in model.metrics["scores"] and "corpus" not in model.record
    assert "does without it" in model.pages["report.html"]
    assert "corpus" in lowlm.train(make_reviews(60), keep_adapted="always", **options).record


def test_the_adapted_model_is_reused_and_never_replaced_unasked(bases, tmp_path):
    options = {"corpus": RAW, "base": bases("bert"), "preset": "quick", "out": tmp_path / "m"}
    lowlm.train(make_reviews(), lm_stages=SHORT, **options)
    (tmp_path / "m").rename(tmp_path / "first")
    made = (tmp_path / "m-lm" / "model.safetensors").stat().st_mtime_ns
    with pytest.raises(UserError, match="m-lm is not empty"):
        lowlm.train(make_reviews(), **options)
    lowlm.train(make_reviews(), lm_stages=SHORT, svm_cost=2, **options)
    assert (tmp_path / "m-lm" / "model.safetensors").stat().st_mtime_ns == made


def test_a_time_limit_squeezes_the_whole_schedule(bases, monkeypatch):
    lm = lm_learner(RAW, bases("bert"))
    monkeypatch.setattr("lowlm.training.schedules.time", type("Clock", (), {"monotonic": itertools.count().__next__}))
    lm.fit_stages([lowlm.Stage(100, 1e-2, [0, -1]), lowlm.Stage(300, 1e-3, range(5))], minutes=1)  # a second a step
    rates = lm.recorder.lrs
    assert 55 <= len(rates) <= 60 and max(rates[:15]) > 5e-3 and 9e-4 < max(rates[22:]) <= 1e-3 and rates[-1] < 1e-4


def test_a_cpu_run_is_capped_and_says_its_time(cli, bases, tmp_path):
    status, out, err = cli(
        "pretrain", RAW, "--base", bases("bert"), "--out", tmp_path / "lm", "--set", "cpu_tokens=2000"
    )
    assert status == 0 and "bits per byte" in out and "Expected time" in err and "stops after 2,000 tokens" in err


def test_colab_is_told_before_training(cli, bases, tmp_path, monkeypatch):
    monkeypatch.setenv("COLAB_RELEASE_TAG", "1")
    command = ["pretrain", RAW, "--base", bases("bert"), "--set", "cpu_tokens=500", "--out"]
    err = cli(*command, tmp_path / "lm")[2]
    assert err.index("Colab wipes") < err.index("Learning from the corpus")
    assert "Colab wipes" not in cli(*command, tmp_path / "drive" / "MyDrive" / "lm")[2]


def test_a_nan_stops_the_run_and_spares_the_checkpoint(bases, tmp_path):
    class Poison(Callback):
        def before_step(self):
            if self.iter == 3:
                self.model.working.rows[0].grad.fill_(torch.nan)

    with pytest.raises(UserError, match="loss became nan at step 5"):
        lm_learner(RAW, bases("bert")).fit_stlr(1, checkpoint=tmp_path / "c", checkpoint_minutes=0, cbs=Poison())
    saved = load_file(tmp_path / "c")
    assert all(tensor.isfinite().all() for tensor in saved.values()) and saved["working.rows.0:step"] == 3
    assert not any("word_embeddings" in name for name in saved)
    with pytest.raises(UserError, match="other data or settings"):
        lm_learner(RAW, bases("bert")).fit_stlr(2, checkpoint=tmp_path / "c")


KILLED = """
import os, signal, sys
from lowlm.cli.main import main
from lowlm.training.callbacks import Bar
def after_step(self):
    if self.title == sys.argv[1] and self.schedule.done == 25:
        os.kill(os.getpid(), signal.SIGKILL)
Bar.after_step = after_step
main(sys.argv[2:])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(cli, bases, reviews, tmp_path):
    values = [f"lm_stages={SHORT}", "checkpoint_minutes=0", "lr=3e-3", "lr_spread=1", "epochs=12", "holdout=0.1"]
    command = [
        "train",
        reviews,
        "--corpus",
        RAW,
        "--base",
        bases("bert"),
        *(f"--set={value}" for value in values),
        "--out",
    ]
    for fit in ["Learning from the corpus", "Fine-tuning on every label"]:
        killed = subprocess.run([sys.executable, "-c", KILLED, fit, *command, tmp_path / "a"], capture_output=True)
        assert killed.returncode == -9 and not (tmp_path / "a").exists(), killed.stderr
    assert "other data or settings" in cli(*command, tmp_path / "a", "--set", "epochs=9")[2]
    assert "Resuming" in cli(*command, tmp_path / "a")[2]
    assert cli(*command, tmp_path / "b")[0] == 0
    for name in ["{}-lm/model.safetensors", "{}/model.safetensors", "{}/metrics.json"]:
        assert (tmp_path / name.format("a")).read_bytes() == (tmp_path / name.format("b")).read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "a-lm", "b", "b-lm", "reviews.csv"]


def test_two_processes_match_one(cli, reviews, tmp_path):
    base = tiny_base(tmp_path / "base", hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    values = [
        f"lm_stages={SHORT}",
        "precision=fp32",
        "lr=3e-3",
        "lr_spread=1",
        "epochs=15",
        "batch_size=17",
    ]  # a last batch of one
    command = ["train", reviews, "--corpus", RAW, "--base", base, *(f"--set={value}" for value in values), "--out"]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "-m",
        "lowlm",
    ]
    done = subprocess.run([*torchrun, *command, tmp_path / "two"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and done.stdout.count("Report:") == 1, done.stderr
    cli(*command, tmp_path / "one")
    start, one, two = (load_file(tmp_path / name / "model.safetensors") for name in ("base", "one-lm", "two-lm"))
    weights = [name for name in one if one[name].ndim > 1]
    assert (
        max((one[name] - two[name]).abs().max() for name in weights)
        < 1e-5
        < 1e-3
        < min((one[n] - start[n]).abs().max() for n in weights)
    )
    scores = [json.loads((tmp_path / name / "metrics.json").read_bytes())["scores"] for name in ("one", "two")]
    assert scores[0]["fine-tuned"] == scores[1]["fine-tuned"]
