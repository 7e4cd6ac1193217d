"""Weights that stay on disk, and folders in fewer bits. The limits are lowered, so tiny networks count as large."""

import copy
import pickle

import numpy as np
import pytest
import torch
import transformers
from conftest import make_reviews
from safetensors.torch import load_file, save_file

import lowlm
from lowlm.fast import on_disk
from lowlm.fast.on_disk import OnDisk, open_weights
from lowlm.models import weights_file
from lowlm.models.backbone import Backbone
from lowlm.models.encoder import Encoder, backbones
from lowlm.models.hardware import Hardware
from lowlm.models.vocabulary import add_missing_letters
from lowlm.predictors.ensembles import ensemble_of
from lowlm.storage import manifest

CPU = {"device": "cpu", "precision": "fp32"}
TEXTS = list(make_reviews(20, seed=5).text)


@pytest.fixture(autouse=True)
def all_count_as_large(monkeypatch):
    monkeypatch.setattr(on_disk, "_LEAST_NUMBERS", 1)
    monkeypatch.setattr(on_disk, "_BLOCK_NUMBERS", 1000)
    monkeypatch.setattr(weights_file, "_LARGE_NETWORK", 1)
    monkeypatch.setattr(weights_file, "_LARGE_TABLE", 1)
    monkeypatch.setitem(weights_file._TOLERATED_ERROR, torch.float8_e4m3fn, 0.05)  # random weights are small


@pytest.fixture
def base(tmp_path):
    return lowlm.tiny_base(tmp_path / "base")


@pytest.fixture
def matrices(tmp_path):
    """A parameter on disk, and a plain one with the same numbers."""
    plain = torch.randn(50, 8)
    save_file({"matrix": plain}, tmp_path / "weights.safetensors")
    return torch.nn.Parameter(open_weights(tmp_path / "weights.safetensors")["matrix"]), torch.nn.Parameter(plain)


def is_on_disk(weight):
    return isinstance(weight, OnDisk) and weight.matrix.whole is None


def stored_types(folder):
    return {name: weight.dtype for name, weight in load_file(folder / "model.safetensors").items()}


def written_through_data(weight):
    weight.data[torch.tensor([3, 9])] = 7.0
    return weight.detach()[torch.tensor([[9, 2], [3, 3]])]


def changed_through_a_view(weight):
    alias = weight.detach()
    alias[4].zero_()
    return weight.detach()[torch.tensor([4, 5])]


def gradient(weight):
    torch.nn.functional.embedding(torch.tensor([1, 1, 6]), weight).square().sum().backward()
    return weight.grad


def copy_left_alone(weight):
    twin = copy.deepcopy(weight)
    written_through_data(weight)
    assert isinstance(twin, torch.nn.Parameter)
    return twin + 0


@pytest.mark.parametrize(
    "use",
    [
        written_through_data,
        changed_through_a_view,
        gradient,
        copy_left_alone,
        lambda weight: weight.detach()[torch.tensor([-1, 0])],
        lambda weight: weight.detach()[torch.zeros(0, dtype=torch.long)],
        lambda weight: weight.detach()[torch.arange(50) % 2 == 0],
        lambda weight: torch.cat([weight, weight]),
        lambda weight: torch.from_numpy(np.asarray(weight.detach())),
        lambda weight: weight.to(torch.float64),
        lambda weight: weight.T,
        lambda weight: pickle.loads(pickle.dumps(weight)),
    ],
)
def test_a_matrix_on_disk_acts_as_a_plain_one(matrices, use):
    lazy, plain = matrices
    assert use(lazy).equal(use(plain))
    assert lazy.equal(plain)
    assert type(lazy) is torch.nn.Parameter


def test_a_file_that_is_cut_while_in_use_is_named(matrices, tmp_path):
    (tmp_path / "weights.safetensors").write_bytes(b"")
    with pytest.raises(lowlm.UserError, match="cut short"):
        matrices[0].sum()


@pytest.mark.parametrize("architecture", ["bert", "roberta", "gpt2"])
def test_each_architecture_reads_and_saves_as_transformers_does(architecture, tmp_path):
    folder = lowlm.tiny_base(tmp_path / "base", architecture)
    backbone = Backbone.load(folder, hardware=Hardware.find(**CPU))
    ids = torch.tensor([[5, 40, 41, 6]])
    with backbone.inference():
        states = backbone(ids).last_hidden_state
    backbone.save(tmp_path / "compact")
    assert is_on_disk(backbone.embeddings.weight)
    for saved, tolerance in [(folder, 1e-6), (tmp_path / "compact", 0.04)]:
        plain = transformers.AutoModel.from_pretrained(saved)(ids).last_hidden_state
        assert (plain - states).norm() <= tolerance * states.norm()


def test_transformers_can_save_a_network_that_is_still_on_disk(base, tmp_path):
    Backbone.load(base, hardware=Hardware.find(**CPU)).network.save_pretrained(tmp_path / "saved")
    saved = load_file(tmp_path / "saved" / "model.safetensors")
    original = transformers.AutoModel.from_pretrained(base).state_dict()
    assert all(weight.equal(original[name]) for name, weight in saved.items() if "pooler" not in name)


def test_training_saving_and_predicting_leave_the_table_on_disk(base, tmp_path):
    model = lowlm.train(make_reviews(), base=base, out=tmp_path / "model", epochs=1, **CPU)
    opened = lowlm.load(tmp_path / "model", **CPU)
    assert np.allclose(opened.probabilities(TEXTS), model.probabilities(TEXTS), atol=0.02)
    networks = [backbone for part in model.parts + opened.parts for backbone in backbones(part.predictor)]
    assert networks and all(is_on_disk(backbone.embeddings.weight) for backbone in networks)


def test_a_learner_trains_the_same_weights_as_from_memory(base, tmp_path, monkeypatch):
    def trained():
        learn = lowlm.classifier_learner(make_reviews(), base, path=tmp_path, **CPU)
        learn.fit_stlr(1, 1e-3)
        learn.save("weights")
        return learn.load("weights").model.backbone

    lazy = trained()
    assert is_on_disk(lazy.embeddings.weight)
    monkeypatch.setattr(on_disk, "_LEAST_NUMBERS", np.inf)
    for mine, plain in zip(lazy.network.parameters(), trained().network.parameters(), strict=True):
        assert torch.allclose(mine, plain, atol=1e-6)


def test_a_compact_folder_works_in_a_pipeline_and_as_a_base(base, tmp_path):
    learn = lowlm.classifier_learner(make_reviews(), base, **CPU)
    learn.fit_stlr(2, 1e-3)
    learn.save_pretrained(tmp_path / "model")
    types = stored_types(tmp_path / "model")
    assert types["bert.embeddings.word_embeddings.weight"] == torch.float8_e4m3fn
    assert types["bert.encoder.layer.0.output.dense.weight"] == torch.float16

    model = lowlm.load(tmp_path / "model", **CPU)
    ours = model.predict(TEXTS)
    theirs = transformers.pipeline("text-classification", str(tmp_path / "model"), device="cpu")(TEXTS)
    assert [answer["label"] for answer in theirs] == list(ours.prediction)
    assert np.allclose([answer["score"] for answer in theirs], ours.confidence, atol=1e-5)

    model.save(tmp_path / "again")  # rounds nothing a second time
    assert np.array_equal(lowlm.load(tmp_path / "again", **CPU).probabilities(TEXTS), model.probabilities(TEXTS))
    further = lowlm.classifier_learner(make_reviews(), tmp_path / "model", **CPU)
    assert np.allclose(further.to_model().probabilities(TEXTS), model.probabilities(TEXTS), atol=1e-5)


def test_an_ensemble_of_a_rounded_and_an_exact_network_stores_one_table(base, tmp_path):
    exact = lowlm.train(make_reviews(), base=base, preset="quick", out=tmp_path / "quick", **CPU)
    both = ensemble_of([lowlm.load(tmp_path / "quick", **CPU), exact])
    both.save(tmp_path / "both")
    assert [load_file(file) for file in (tmp_path / "both").glob("*encoder.safetensors")] == [{}]
    assert np.allclose(lowlm.load(tmp_path / "both", **CPU).probabilities(TEXTS), both.probabilities(TEXTS), atol=0.02)


def test_a_language_models_tied_table_is_stored_once_in_16_bits(base, tmp_path):
    learn = lowlm.lm_learner(list(make_reviews(200).text), base, **CPU)
    learn.save_pretrained(tmp_path / "lm")
    types = stored_types(tmp_path / "lm")
    assert types["bert.embeddings.word_embeddings.weight"] == torch.float16
    assert "cls.predictions.decoder.weight" not in types
    again = lowlm.lm_learner(list(make_reviews(200).text), tmp_path / "lm", **CPU)
    assert again.score(TEXTS).bits_per_byte == pytest.approx(learn.score(TEXTS).bits_per_byte, rel=1e-3)


def test_new_letters_change_neither_a_shared_tokenizer_nor_where_the_table_is(base, tmp_path):
    first, second = (Backbone.load(base, hardware=Hardware.find(**CPU)) for _ in range(2))
    assert first.tokenizer is second.tokenizer
    texts = ["ߒߞߏ ߞߊ߲", "ߊ ߟߊ"]
    assert add_missing_letters(second, texts)
    assert len(first.tokenizer) == first.embeddings.num_embeddings < len(second.tokenizer)
    second.save(tmp_path / "grown")
    assert is_on_disk(second.embeddings.weight)
    again = Backbone.load(tmp_path / "grown", hardware=second.hardware)
    assert np.allclose(Encoder(again)(texts), Encoder(second)(texts), atol=0.1)


def test_a_large_file_is_read_through_once_and_again_when_it_changes(base, tmp_path, monkeypatch):
    monkeypatch.setenv("LOWLM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(manifest, "_WORTH_REMEMBERING", 1)
    lowlm.train(make_reviews(), base=base, preset="quick", out=tmp_path / "model", **CPU)
    manifest._checksum.cache_clear()  # as in a new process
    with monkeypatch.context() as patch:
        patch.setattr(manifest, "_read_through", lambda file: pytest.fail(f"{file} was read again"))
        manifest.check_weights(tmp_path / "model")

    with (tmp_path / "model" / "model.safetensors").open("r+b") as file:
        file.seek(-100, 2)
        file.write(b"damage")
    with pytest.raises(lowlm.UserError, match="is not as it was saved"):
        lowlm.load(tmp_path / "model")
