"""Fine-tuning through adapters, on a network that is just wide enough to get them."""

import pytest
import torch
from conftest import make_reviews
from fastai.callback.core import Callback
from transformers import pipeline

import lowlm
from lowlm import classifier_learner, shipped
from lowlm.models.backbone import Backbone
from lowlm.recipes.workspace import Runner

CPU = {"device": "cpu"}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    shape = {"hidden_size": 384, "intermediate_size": 384, "num_hidden_layers": 1}
    return lowlm.tiny_base(tmp_path_factory.mktemp("wide") / "base", **shape)


def query(learn):
    return learn.model.network.base_model.encoder.layer[0].attention.self.query


def test_adapters_leave_an_ordinary_network_changed_by_their_rank(base):
    learn = classifier_learner(make_reviews(), base, **CPU)
    before = query(learn).weight.detach().clone()
    learn.fit_stlr(1, 2e-4, rank=4)
    assert type(query(learn)) is torch.nn.Linear
    assert torch.linalg.matrix_rank(query(learn).weight - before, rtol=1e-3) == 4
    learn.fit_stlr(1, 2e-4)
    assert torch.linalg.matrix_rank(query(learn).weight - before, rtol=1e-3) > 4


def test_eight_bit_adapters_learn_as_plain_ones_do(base):
    losses = []
    for precision in ("auto", "fp32"):
        learn = classifier_learner(make_reviews(), base, precision=precision, drop_mult=0, **CPU)
        learn.fit_stlr(2, 1e-4, rank=4)
        losses.append(torch.stack(learn.recorder.losses))
    assert torch.allclose(*losses, atol=0.02)


def test_a_fit_with_adapters_resumes_to_the_same_weights(base, tmp_path):
    class Cut(Callback):
        def before_batch(self):
            if self.iter == 3:
                raise KeyboardInterrupt

    unbroken, broken, resumed = (classifier_learner(make_reviews(), base, **CPU) for _ in range(3))
    unbroken.fit_stlr(1, 2e-4, rank=4)
    with pytest.raises(KeyboardInterrupt):
        broken.fit_stlr(1, 2e-4, rank=4, checkpoint=tmp_path / "c", checkpoint_minutes=0, cbs=Cut())
    assert type(query(broken)) is torch.nn.Linear
    resumed.fit_stlr(1, 2e-4, rank=4, checkpoint=tmp_path / "c")
    assert query(resumed).weight.equal(query(unbroken).weight)


@pytest.fixture
def fits(monkeypatch):
    """The rank and the training texts of each fit that a run makes."""
    fit, made = Runner.fit, []

    def noting(runner, learn, stages, title, rank=0):
        made.append((rank, set(learn.dls.data[0].texts)))
        return fit(runner, learn, stages, title, rank=rank)

    monkeypatch.setattr(Runner, "fit", noting)
    return made


def test_the_default_goes_on_from_the_scored_network_and_meets_every_row(base, fits, tmp_path):
    data = make_reviews(200)
    model = lowlm.train(data, base=base, out=tmp_path / "model", lr=5e-4, **CPU)
    (first_rank, first), (last_rank, last) = fits
    assert first_rank == last_rank > 0
    assert first | last == set(data.text) and len(last) < len(first)

    new = make_reviews(40, seed=3)
    assert lowlm.load(tmp_path / "model", **CPU).predict(new).p_good.equals(model.predict(new).p_good)
    answers = pipeline("text-classification", str(tmp_path / "model"), **CPU)(list(new.text))
    assert ([answer["label"] for answer in answers] == new.label).mean() > 0.9


def test_without_adapters_the_last_fit_starts_from_the_base(bases, fits):
    data = make_reviews()
    lowlm.train(data, base=bases("bert"), lr=3e-3, lr_spread=1, epochs=12, **CPU)  # too narrow for adapters
    assert fits[-1] == (0, set(data.text))


@pytest.mark.parametrize(("word", "trains_embeddings"), [("iki", False), ("ᮘᮞ", True)])
def test_the_embeddings_learn_only_if_the_base_lacked_letters(base, word, trains_embeddings, monkeypatch):
    fit, trained = Runner.fit, []

    def noting(runner, learn, stages, title, rank):
        trained.extend(stages[0].groups)
        return fit(runner, learn, stages, title, rank=rank)

    monkeypatch.setattr(Runner, "fit", noting)
    data = make_reviews(30)
    lowlm.train(data.assign(text=data.text + f" {word}"), base=base, epochs=1, **CPU)
    assert trained and (0 in trained) == trains_embeddings


@pytest.mark.parametrize(
    ("options", "adapted"), [({}, True), ({"vocab": "replace"}, False), ({"pretrained": False}, False)]
)
def test_a_corpus_is_learned_through_adapters_unless_the_network_starts_anew(base, tmp_path, options, adapted):
    scores = lowlm.pretrain(shipped("data/raw.txt"), base=base, out=tmp_path / "lm", cpu_tokens=4000, **options, **CPU)
    before, after = (Backbone.load(folder).network.encoder.layer[0].output.dense for folder in (base, tmp_path / "lm"))
    rank = torch.linalg.matrix_rank(after.weight - before.weight, rtol=1e-3)
    assert rank > 0 and (rank <= 16) == adapted
    assert scores["scores"]["model"]["bits_per_byte"] < scores["scores"]["base"]["bits_per_byte"]
