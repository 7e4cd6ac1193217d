"""Apple's GPU, fp16 and Colab's Drive, each imitated on the CPU."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from conftest import make_reviews
from fastai.callback.core import Callback
from safetensors import safe_open
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

import lowlm
from lowlm import Corpus, UserError, classifier_learner, lm_learner
from lowlm.models.hardware import OVERFLOW_NOTE, Hardware
from lowlm.models.tiny import tiny_base
from lowlm.recipes.evaluate import evaluate_language_model
from lowlm.storage.folders import shipped
from lowlm.training import checkpoints

TEXTS = list(make_reviews(30, seed=1).text)
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
FULL = "MPS backend out of memory (MPS allocated: 8.89 GB, other allocations: 172.98 MB, max allowed: 9.07 GB)."


@pytest.fixture(scope="module")
def corpus():
    return Corpus.read(shipped("data/raw.txt"), shares=(80, 10, 10), workers=1)


def same_weights(one, other):
    return all(a.equal(b) for a, b in zip(one.model.parameters(), other.model.parameters(), strict=True))


class PowerCut(Callback):
    def before_batch(self):
        if self.training and (self.epoch, self.iter) == (1, 3):
            raise KeyboardInterrupt


def on_cpu(device):
    return torch.device("cpu") if device.type == "mps" else device


class Apple(TorchFunctionMode):
    """Keeps the tensors for MPS on the CPU, and fails where MPS does."""

    def __init__(self):
        super().__init__()
        self.room = 10**9  # the tokens that fit in one pass
        self.message = FULL
        self.largest = 0

    def __torch_function__(self, function, types, args=(), options=None):
        if function is torch._C._nn._parse_to:
            return function(*args)
        args, options = tree_map_only(torch.device, on_cpu, (args, options or {}))
        if function is F.scaled_dot_product_attention:
            needs_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in args[:3])
            if options.get("dropout_p") and not needs_gradient:
                raise NotImplementedError("scaled_dot_product_attention for MPS does not support dropout.")
        if function is F.embedding:
            self.largest = max(self.largest, args[0].numel())
            if args[0].numel() > self.room:
                raise RuntimeError(self.message)
        return function(*args, **options)


@pytest.fixture
def apple(monkeypatch):
    monkeypatch.setattr(Hardware, "find", lambda *args: Hardware(torch.device("mps"), "fp32"))
    with Apple() as device:
        yield device


def test_frozen_blocks_train_with_dropout_on_apple(any_base, apple):
    learn = classifier_learner(make_reviews(20), any_base)
    ids = learn.dls.one_batch()[0][:, 0]
    with pytest.raises(NotImplementedError), torch.no_grad():  # the plain network is refused
        learn.model.network.train()(ids.clamp(min=0))

    learn.freeze_to(-2)
    before = [group[0].clone() for group in learn.model.groups()]
    learn.fit_stlr(1, 1e-3)
    assert [not group[0].equal(was) for group, was in zip(learn.model.groups(), before)] == [False] * 3 + [True] * 2
    learn.fit_gradual()
    assert np.isfinite(learn.recorder.losses).all() and learn.model.network.config._attn_implementation == "sdpa"


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_apples_attention_masks_as_the_usual_one_does(bases, corpus, apple, family):
    lm = lm_learner(corpus, bases(family), block=16)
    ids = lm.dls.one_batch()[0]
    ids[0, 10:] = -1
    expected = lm.model.backbone(ids).logits[ids >= 0]
    lm.model.train().network.eval()
    found = lm.model.backbone(ids).logits[ids >= 0]
    expected = expected[:, lm.model.working.ids] if lm.model.working else expected
    assert lm.model.network.config._attn_implementation == "eager" and torch.allclose(found, expected, atol=1e-5)

    lm.freeze_to(-2)
    lm.fit_stlr(0.1, 1e-3)
    assert np.isfinite(lm.recorder.losses).all()


def test_apple_takes_long_texts_a_few_at_a_time(tmp_path, apple, monkeypatch):
    base = tiny_base(tmp_path, max_position_embeddings=512, num_hidden_layers=1)
    blocks_of_bert_base = torch.nn.Linear(8500, 10_000, device="meta")
    monkeypatch.setattr("lowlm.training.objective.find_blocks", lambda network: blocks_of_bert_base)
    data = make_reviews(16)
    data["text"] += " lan" * 480
    learn = classifier_learner(data, base, valid=0)
    learn.fit_stlr(1)
    assert apple.largest <= 2 * 512
    learn.predict(data)
    assert apple.largest <= 4 * 512


@pytest.mark.parametrize("message", [FULL, "Invalid buffer size: 9.75 GB"])
def test_a_full_apple_gives_the_same_answers_from_smaller_pieces(tmp_path, apple, message):
    base = tiny_base(tmp_path, **NO_DROPOUT)
    results = []
    for room in (10**9, 70):
        apple.room, apple.message = room, message
        learn = classifier_learner(make_reviews(60), base)
        learn.fit_stlr(1, 1e-3)
        fresh = classifier_learner(make_reviews(60), base)
        results.append([*learn.predict(TEXTS).p_good, *learn.recorder.values[-1], *fresh.get_preds()[0][:, 0]])
    assert np.allclose(*results, atol=1e-4)


def test_a_full_apple_scores_a_language_model_alike(bases, corpus, apple):
    lm = lm_learner(corpus, bases("bert"))
    roomy = lm.score()
    apple.room = 70
    assert lm.score().loss == pytest.approx(roomy.loss, rel=1e-5)


@pytest.mark.parametrize("work", [lambda learn: learn.fit_stlr(1), lambda learn: learn.predict(TEXTS)])
def test_no_room_for_one_text_is_explained_and_other_errors_pass(bases, apple, work):
    learn = classifier_learner(make_reviews(20), bases("bert"))
    apple.room = 2
    with pytest.raises(UserError, match="too little memory for one text"):
        work(learn)
    apple.message = "Placeholder storage has not been allocated"
    with pytest.raises(RuntimeError, match="Placeholder"):
        work(learn)


@pytest.fixture
def t4(monkeypatch):
    """Makes fp16 the default. The CPU's fp16 overflows where a GPU's does."""

    def find(device="auto", precision="auto"):
        return Hardware(torch.device("cpu"), "fp16" if precision == "auto" else precision)

    monkeypatch.setattr(Hardware, "find", find)
    monkeypatch.setattr("fastai.callback.fp16.GradScaler", lambda _, **options: torch.amp.GradScaler("cpu", **options))


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A sound base in which one activation is beyond fp16. In fp32, the GELU after it gives zero."""
    folder = tiny_base(tmp_path_factory.mktemp("wide"))
    network = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    network.bert.encoder.layer[1].intermediate.dense.bias.data[0] = -1e5
    network.save_pretrained(folder)
    return folder


def test_a_fit_that_overflows_is_the_fit_in_fp32(t4, wide, tmp_path, capsys):
    narrow, exact = (classifier_learner(make_reviews(60), wide, precision=each) for each in ("auto", "fp32"))
    for learn in (narrow, exact):
        learn.fit_stlr(2, 1e-3)
    assert np.allclose(narrow.recorder.losses, exact.recorder.losses, atol=1e-5)
    assert np.allclose(narrow.predict(TEXTS).p_good, exact.predict(TEXTS).p_good, atol=1e-5)
    assert capsys.readouterr().err.count(OVERFLOW_NOTE) == 1
    narrow.save_pretrained(tmp_path / "model")
    assert "too large for fp16" in (tmp_path / "model" / "report.html").read_text()


def test_fastais_own_loops_leave_fp16_too(t4, wide):
    def make(precision):
        return classifier_learner(make_reviews(40), wide, precision=precision)

    for read in (lambda learn: learn.validate(), lambda learn: learn.get_preds(dl=learn.dls.test_dl(TEXTS))[0]):
        assert np.allclose(read(make("auto")), read(make("fp32")))
    learn = make("auto")
    learn.fit_one_cycle(1, 1e-3)
    assert np.isfinite(learn.recorder.losses).all()


@pytest.mark.parametrize(("factor", "precision"), [(1e3, "fp16"), (1e9, "fp32")])
def test_gradients_that_overflow_cost_no_step(t4, bases, factor, precision):
    def loss(logits, targets):
        return factor * F.cross_entropy(logits, targets)

    learn = classifier_learner(make_reviews(60), bases("bert"), loss_func=loss)
    learn.fit_stlr(1, 1e-3)
    assert learn.opt.state[learn.model.network.classifier.weight]["step"] == len(learn.dls.train)
    assert learn.model.backbone.hardware.precision == precision


def test_a_base_that_fits_stays_in_fp16(t4, bases, capsys):
    learn = classifier_learner(make_reviews(40), bases("bert"))
    learn.fit_stlr(1, 1e-3)
    learn.predict(TEXTS)
    assert learn.model.backbone.hardware.precision == "fp16" and OVERFLOW_NOTE not in capsys.readouterr().err


@pytest.mark.parametrize("preset", ["quick", "standard"])
def test_train_and_predict_on_a_base_that_overflows(t4, wide, tmp_path, preset):
    options = {"base": wide, "preset": preset, "lr": 3e-3, "lr_spread": 1, "epochs": 12}
    model = lowlm.train(make_reviews(), out=tmp_path / "model", **options)
    assert "collapsed" not in (tmp_path / "model" / "report.html").read_text()
    assert preset == "quick" or "fine-tuned" in model.metrics["scores"]
    found, exact = (lowlm.load(tmp_path / "model", precision=each).predict(TEXTS) for each in ("auto", "fp32"))
    assert list(found.prediction) == list(exact.prediction) and np.allclose(found.p_good, exact.p_good, atol=0.01)


def test_embeddings_and_guesses_of_a_base_that_overflows(t4, wide, corpus):
    assert np.allclose(lowlm.embed(wide, TEXTS), lowlm.embed(wide, TEXTS, precision="fp32"))
    for read in (lambda lm: lm.score().loss, lambda lm: lm.fill_mask("ora [MASK]").probability):
        assert np.allclose(read(lm_learner(corpus, wide)), read(lm_learner(corpus, wide, precision="fp32")))
    assert evaluate_language_model(wide, TEXTS)["notes"] == [OVERFLOW_NOTE]


def test_pretrain_on_a_base_that_overflows(t4, wide, corpus, tmp_path):
    metrics = lowlm.pretrain(corpus, base=wide, out=tmp_path / "lm", lm_stages="all: 1 at 3e-3")
    assert metrics["scores"]["model"]["loss"] < metrics["scores"]["base"]["loss"] and OVERFLOW_NOTE in metrics["notes"]


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_weights_that_are_not_numbers_give_an_error_and_no_answers(t4, bases, precision):
    learn = classifier_learner(make_reviews(20), bases("bert"), precision=precision)
    learn.model.network.classifier.bias.data[0] = torch.nan
    with pytest.raises(UserError, match="not a number"):
        learn.predict(TEXTS)


def test_a_resumed_fit_keeps_its_loss_scale_and_stays_out_of_fp16(t4, bases, tmp_path):
    class OverflowOnce(Callback):
        def after_loss(self):
            if (self.epoch, self.iter) == (0, 1) and self.model.backbone.hardware.precision == "fp16":
                self.learn.loss = self.loss * torch.inf

    def loss(logits, targets):
        return 1e3 * F.cross_entropy(logits, targets)

    for name, cbs in [("scaled", []), ("overflowed", [OverflowOnce()])]:
        unbroken, broken, resumed = (classifier_learner(make_reviews(), bases("bert"), loss_func=loss) for _ in "abc")
        unbroken.fit_stlr(2, 1e-3, cbs=cbs)
        with pytest.raises(KeyboardInterrupt):
            broken.fit_stlr(2, 1e-3, checkpoint=tmp_path / name, checkpoint_minutes=0, cbs=[PowerCut(), *cbs])
        resumed.fit_stlr(2, 1e-3, checkpoint=tmp_path / name)
        assert same_weights(unbroken, resumed) and resumed.model.backbone.hardware.overflowed == bool(cbs)


@pytest.fixture
def drive(tmp_path, monkeypatch):
    """A Drive's folder, and the sizes of the files that reach its Trash by being deleted or replaced."""
    folder, trash = tmp_path / "drive" / "MyDrive", []
    folder.mkdir(parents=True)

    def watched(function, victim):
        def call(*paths, **options):
            path = Path(paths[victim])
            if path.suffix == ".safetensors" and folder in path.parents and path.exists():
                trash.append(path.stat().st_size)
            return function(*paths, **options)

        return call

    for name, victim in [("replace", 1), ("rename", 1), ("unlink", 0)]:
        monkeypatch.setattr(os, name, watched(getattr(os, name), victim))
    return folder, trash


@pytest.mark.parametrize("between_renames", [False, True])
def test_old_checkpoints_reach_drives_trash_empty(bases, drive, monkeypatch, between_renames):
    folder, trash = drive
    file = folder / "fit.safetensors"
    monkeypatch.setattr(checkpoints, "_DRIVE_BYTES_PER_HOUR", np.inf)
    unbroken, broken, resumed = (classifier_learner(make_reviews(), bases("bert")) for _ in range(3))
    unbroken.fit_stlr(2, 1e-3)
    with pytest.raises(KeyboardInterrupt):
        broken.fit_stlr(2, 1e-3, checkpoint=file, checkpoint_minutes=0, cbs=PowerCut())
    if between_renames:
        file.rename(checkpoints._previous(file))
    resumed.fit_stlr(2, 1e-3, checkpoint=file)
    assert same_weights(unbroken, resumed) and resumed.train_iter < unbroken.train_iter
    assert len(trash) > 5 and sum(trash) == 0 and list(folder.iterdir()) == [file]


def test_drive_gets_a_gigabyte_an_hour_at_most(bases, drive, tmp_path, monkeypatch):
    class Clock(Callback):
        """Each step takes a tenth of a second."""

        now = 0.0

        def after_step(self):
            self.now += 0.1

        def monotonic(self):
            return self.now

    def hourly_bytes(file):
        sizes, save = [], checkpoints.save_file
        with monkeypatch.context() as patch:
            patch.setattr(checkpoints, "time", clock := Clock())
            patch.setattr(checkpoints, "save_file", lambda *args: save(*args) or sizes.append(args[1].stat().st_size))
            learn = classifier_learner(make_reviews(), bases("bert"))
            learn.fit_stlr(6, 1e-3, checkpoint=file, checkpoint_minutes=0.001, cbs=clock)
        with safe_open(file, "pt") as saved:
            assert json.loads(saved.metadata()["lowlm"])["schedule"]["done"] == 36
        return sum(sizes[:-1]) * 3600 / clock.now  # the last is the finished fit

    assert 0 < hourly_bytes(drive[0] / "fit.safetensors") < 1.05e9 < hourly_bytes(tmp_path / "fit.safetensors") / 5
