"""What only runs on an NVIDIA GPU: replayed steps, compiling, 16-bit precision."""

import numpy as np
import pytest
import torch
from conftest import make_reviews
from fastai.callback.core import Callback
from test_backends import BACKENDS, SMALL

import lowlm
from lowlm import Corpus, Stage, classifier_learner, lm_learner
from lowlm.storage.folders import shipped

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
STAGES = [Stage(1, 1e-3, [0, -1]), Stage(1, slice(1e-3), range(-4, 0), momentum=(0.8, 0.7))]


class Count(Callback):
    "Counts the steps that were replayed."

    replayed = 0

    def after_backward(self):
        self.replayed += self.learn.loss_grad is None


@pytest.fixture(scope="module")
def corpus():
    return Corpus.read(shipped("data/raw.txt"), shares=(80, 10, 10), workers=1)


def fitted(make, replay, *cbs):
    learn = make()
    learn.replay = replay
    learn.fit_stages(STAGES, cbs=[count := Count(), *cbs])
    return learn, np.array(learn.recorder.losses), count.replayed


def check(make, tolerance):
    (plain, expected, none), (fast, losses, replayed) = fitted(make, False), fitted(make, True)
    assert none == 0 and replayed > len(losses) / 2
    assert np.allclose(losses, expected, rtol=tolerance) and np.isfinite(losses).all()
    assert np.allclose(fast.validate(), plain.validate(), rtol=5 * tolerance, atol=0.05)
    return fast


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("name", [*BACKENDS, "gpt2", "xlm-roberta"])
def test_a_replayed_language_model_is_the_plain_one(corpus, bases, name, precision):
    options = SMALL | BACKENDS[name] if name in BACKENDS else {"base": bases(name), "block": 32}
    options |= {"precision": precision, "bs": 16} | ({"base": bases("bert")} if name == "distilbert" else {})
    lm = check(lambda: lm_learner(corpus, **options), 1e-3 if precision == "fp32" else 0.02)
    assert np.isfinite(lm.score().loss) and len(lm.show_results(max_n=2)) == 2


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("name", ["bert", "distilbert", "roberta", "gpt2", "both", "hybrid"])
def test_a_replayed_classifier_is_the_plain_one_and_opens_on_a_cpu(corpus, bases, name, precision, tmp_path):
    base = lm_learner(corpus, **SMALL | BACKENDS[name]) if name in ("both", "hybrid") else bases(name)
    data = make_reviews(400)
    learn = check(lambda: classifier_learner(data, base, precision=precision), 0.02)
    learn.save_pretrained(tmp_path)
    texts = [*data.text[:20], "enak " * 200]
    together, alone = learn.predict(texts).p_good, [learn.predict(text)[2][1] for text in texts]
    assert np.allclose(together, alone, atol=0.02)
    assert np.allclose(together, lowlm.load(tmp_path, device="cpu", precision="fp32").predict(texts).p_good, atol=0.03)


@pytest.mark.parametrize("name", ["bert", "hybrid", "ulmfit"])
def test_compiling_changes_nothing_but_rounding(corpus, name, monkeypatch):
    monkeypatch.setattr("lowlm.training.callbacks._should_compile", lambda *args: True)
    check(lambda: lm_learner(corpus, dropout_scale=0, **SMALL | BACKENDS[name] | {"precision": "bf16"}), 0.02)


def test_callbacks_and_hooks_that_reach_inside_still_work(bases):
    class Silence(Callback):
        def after_loss(self):
            if self.training:
                self.learn.loss_grad = self.loss_grad * 0

    def make():
        return classifier_learner(make_reviews(400), bases("bert"), wd=0)

    learn, _, replayed = fitted(make, True, Silence())
    assert not replayed and all(a.equal(b) for a, b in zip(learn.model.parameters(), make().model.parameters()))

    learn, calls = make(), []
    learn.model.network.classifier.register_forward_hook(lambda module, *_: calls.append(module.training))
    assert len(fitted(lambda: learn, True)[1]) == sum(calls)


def test_a_network_that_cannot_be_recorded_runs_the_plain_way(bases):
    def make():
        learn = classifier_learner(make_reviews(400), bases("bert"))
        learn.model.network.dropout.forward = lambda x: x * (float(x.detach().sum()) < 1e30)
        return learn

    (_, expected, _), (_, losses, replayed) = fitted(make, False), fitted(make, True)
    assert not replayed and np.allclose(losses, expected, rtol=0.01)


def test_a_replayed_fit_resumes(corpus, tmp_path):
    class Cut(Callback):
        def before_batch(self):
            if (self.epoch, self.iter) == (1, 6):
                raise KeyboardInterrupt

    unbroken, broken, resumed = (lm_learner(corpus, **SMALL | BACKENDS["ulmfit"] | {"bs": 8}) for _ in range(3))
    unbroken.replay = broken.replay = resumed.replay = True
    unbroken.fit_stages(STAGES)
    with pytest.raises(KeyboardInterrupt):
        broken.fit_stages(STAGES, checkpoint=tmp_path / "c", checkpoint_minutes=0, cbs=Cut())
    resumed.fit_stages(STAGES, checkpoint=tmp_path / "c")
    assert all(torch.allclose(a, b, atol=1e-4) for a, b in zip(unbroken.model.parameters(), resumed.model.parameters()))


def test_the_main_job_and_lr_find(bases, tmp_path):
    options = {"base": bases("bert"), "lr": 3e-3, "lr_spread": 1, "epochs": 12, "lm_stages": "all: 2 at 1e-3"}
    model = lowlm.train(
        data := make_reviews(), corpus=shipped("data/raw.txt"), out=tmp_path / "m", replay=True, **options
    )
    assert model.metrics["scores"]["model"]["accuracy"]["value"] > 0.8
    assert np.allclose(lowlm.load(tmp_path / "m").predict(data).p_good, model.predict(data).p_good, atol=1e-3)
    assert classifier_learner(data, bases("bert"), path=tmp_path).lr_find(num_it=30, show_plot=False).valley > 0
