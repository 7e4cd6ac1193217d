"""The language-model Learner, on tiny networks of each family."""

import math

import numpy as np
import pytest
import torch
import transformers
from conftest import make_reviews
from fastai.callback.core import Callback

import lowlm
from lowlm import Corpus, UserError, lm_learner
from lowlm.models.backbone import Backbone
from lowlm.recipes.evaluate import evaluate_language_model
from lowlm.storage.folders import shipped
from lowlm.training.blocks import IGNORE
from lowlm.training.lm_scores import measure_bits
from lowlm.vocab.tokenizers import spellings, train_tokenizer


@pytest.fixture(scope="module")
def corpus():
    return Corpus.read(shipped("data/raw.txt"), shares=(80, 10, 10))


def plain(folder, causal):
    head = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForMaskedLM
    return head.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("vocab", ["keep", "trim", "extend", "replace"])
def test_learns_and_loads_in_plain_transformers(corpus, any_base, vocab, tmp_path):
    lm = lm_learner(corpus, any_base, vocab=vocab, precision="fp32")
    before = lm.score()
    lm.fit_stlr(2, 1e-2)
    assert lm.score().bits_per_byte < before.bits_per_byte
    lm.save_pretrained(tmp_path / "lm")

    (network, tokenizer), ours, text = plain(tmp_path / "lm", lm.causal), lm.model.backbone, "Kamaré resik, WIFI 5G!"
    ids = torch.tensor([tokenizer.encode(text)])
    assert ids[0].tolist() == ours.chunks([text])[0][0].tolist()
    assert network.config.vocab_size == len(tokenizer) and network.config.pad_token_id == tokenizer.pad_token_id
    assert torch.allclose(network(ids).logits[0], lm.model(ids, torch.arange(ids.shape[1])[None])["tokens"], atol=1e-5)
    assert len(lm.show_results(max_n=3)) == 3 and len(lm.show_batch(2)) == 2


@pytest.mark.parametrize("init", ["mean", "pieces", "focus"])
@pytest.mark.parametrize("kind", ["wordpiece", "bpe", "unigram"])
def test_any_tokenizer_family_on_any_base(corpus, any_base, kind, init):
    old, new = (
        lm_learner(corpus, any_base, vocab=vocab, init=init)
        for vocab in ("keep", train_tokenizer(corpus, kind, size=900))
    )
    (was, now), ids = (lm.model.backbone for lm in (old, new)), []
    for backbone in (was, now):
        ids.append({spelling: i for i, spelling in spellings(backbone.tokenizer).items()})
    shared = sorted(set(ids[0]) & set(ids[1]))
    assert now.embeddings.weight[[ids[1][s] for s in shared]].equal(was.embeddings.weight[[ids[0][s] for s in shared]])
    assert len(shared) <= int(new.notes[0].split()[0]) < len(now.tokenizer) and now.max_length == was.max_length
    fresh = now.embeddings.weight[[i for s, i in ids[1].items() if s not in ids[0] and len(s[0]) > 2]]
    assert torch.allclose(fresh, was.embeddings.weight.mean(0), atol=1e-6) == (init == "mean")
    assert math.isfinite(new.score().loss)


def test_a_new_token_starts_from_its_pieces(corpus, bases):
    was, now = (lm_learner(corpus, bases("bert"), vocab=vocab).model.backbone for vocab in ("keep", "extend"))
    word = next(
        token
        for token in now.tokenizer.convert_ids_to_tokens(range(len(was.tokenizer), len(now.tokenizer)))
        if token.isalpha()
    )
    assert torch.allclose(
        now.embeddings.weight[now.tokenize([word])[0]],
        was.embeddings.weight[was.tokenize([word])[0]].mean(0),
        atol=1e-6,
    )


def test_an_encoder_without_a_head_starts_from_token_frequencies(corpus, bases, tmp_path):
    transformers.AutoModel.from_pretrained(bases("bert")).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(bases("bert")).save_pretrained(tmp_path)
    assert lm_learner(corpus, tmp_path).score().loss < lm_learner(corpus, bases("bert")).score().loss - 1


def test_the_cut_step_is_the_plain_loss_over_the_working_tokens(corpus, bases):
    lm = lm_learner(corpus, bases("xlm-roberta"), precision="fp32")
    for module in lm.model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    ids, places, targets = next(iter(lm.dls.train))
    logits = lm.model.backbone(ids).logits.masked_fill(lm.model.working.slots < 0, -math.inf)
    chosen = logits[torch.arange(len(ids))[:, None], places]
    expected = torch.nn.functional.cross_entropy(chosen.flatten(0, 1), targets.flatten())
    cut = lm.model.train()(ids, places)
    assert cut["tokens"].shape == (*places.shape, len(lm.model.working.ids)) < (*places.shape, logits.shape[2])
    assert lm.model.loss(cut, targets).item() == pytest.approx(expected.item(), rel=1e-5)


def test_tokens_left_out_keep_their_embeddings_and_a_fair_chance(corpus, bases):
    lm = lm_learner(corpus, bases("bert"))
    outside, table = lm.model.working.slots < 0, lm.model.backbone.embeddings.weight
    before = table[outside]
    lm.fit_stlr(3, 1e-2)
    probabilities = lm.get_preds(act=lambda logits: logits.softmax(-1))[0]
    assert table[outside].equal(before) and probabilities.shape[1] == len(table)
    assert probabilities[:, outside].sum(1).mean() == pytest.approx(lm.settle_unseen.share, rel=0.3)


def test_masks_are_new_each_epoch_and_can_cover_whole_words(corpus, bases):
    lm = lm_learner(corpus, bases("bert"), whole_words=True)
    blocks, tokenizer = lm.dls.train_ds, lm.model.backbone.tokenizer
    ids = torch.tensor(blocks.framed(blocks.read(blocks.starts[:8], 1))[0])
    where, again = (
        torch.zeros_like(ids).bool().scatter(1, places, targets != IGNORE)
        for _, places, targets in (blocks.batch(range(8), seed=seed) for seed in (1, 2))
    )
    inside = torch.tensor(
        [[token.startswith("##") for token in tokenizer.convert_ids_to_tokens(row)] for row in ids.tolist()]
    )
    assert where[:, 2:][inside[:, 2:]].equal(where[:, 1:-1][inside[:, 2:]]) and where[inside].any()
    assert not where.equal(again)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_a_corpus_shorter_than_a_block_with_nothing_masked(bases, family, tmp_path):
    lm = lm_learner(["Sotone enak tenan."], bases(family), mask_share=1e-9)
    assert lm.causal or (next(iter(lm.dls.train))[2] == IGNORE).all()
    lm.fit_gradual()
    lm.save_pretrained(tmp_path / "lm")
    assert all(weight.isfinite().all() for weight in lm.model.parameters()) and lm.score() is None


def test_the_javanese_papers_stages(corpus, any_base, tmp_path, monkeypatch):
    seen = []

    class Watch(Callback):
        order = 99

        def before_step(self):
            trained = [
                i for i, group in enumerate(self.opt.param_lists) if any(weight.grad is not None for weight in group)
            ]
            seen.append((tuple(trained), self.opt.param_groups[0]["lr"]))

    monkeypatch.setattr("lowlm.training.callbacks.Bar", lambda title: Watch())
    lowlm.pretrain(corpus, base=any_base, preset="gradual-transfer", out=tmp_path / "lm")
    peaks = {groups: max(lr for other, lr in seen if other == groups) for groups, _ in seen}
    assert list(peaks.items()) == [((0, 4), 2e-3), ((0, 3, 4), 1e-3), ((0, 2, 3, 4), 5e-4), ((0, 1, 2, 3, 4), 5e-5)]

    model = lowlm.train(make_reviews(60), base=tmp_path / "lm", preset="gradual-transfer", lr=3e-3, epochs=12)
    assert [(part.name, part.weight) for part in model.parts] == [("fine-tuned", 1), ("ngrams", 0)]
    assert 2e-5 in [lr for _, lr in seen]  # the language model read the task's texts first


def test_fill_mask_and_generate_show_what_was_learned(bases):
    words = ["enak", "ora", "lan"]
    corpus = Corpus.read([f"{word} " * n for word in words for n in range(60, 66)], similarity=None, stubs=None)
    masked, causal = (lm_learner(corpus, bases(family), block=16) for family in ("bert", "gpt2"))
    for lm in (masked, causal):
        lm.fit_stlr(15, 5e-3)
    for word in words:
        assert masked.fill_mask(f"{word} {word} [MASK] {word} {word}").token[0] == word
        assert causal.generate(f"{word} {word}", 2, temperature=0) == " ".join([word] * 4)
    with pytest.raises(UserError, match="fill_mask"):
        masked.generate("warung")


def test_a_classifier_starts_from_the_learner(corpus, bases):
    lm = lm_learner(corpus, bases("roberta"), vocab="extend")
    lm.fit_stlr(1, 1e-2)
    learn = lowlm.classifier_learner(make_reviews(), lm)
    assert learn.model.backbone.embeddings.weight.equal(lm.model.backbone.embeddings.weight)
    assert np.isin(lm.seen, learn.seen).all()


def test_saved_weights_load_on_another_corpus(corpus, bases, tmp_path):
    texts = list(make_reviews(30).text)
    saved = lm_learner(corpus, bases("bert"), path=tmp_path, precision="fp32")
    saved.fit_stlr(1, 1e-2)
    saved.save("weights")
    same, other = (
        lm_learner(each, bases("bert"), path=tmp_path, precision="fp32").load("weights") for each in (corpus, texts)
    )
    assert same.score().loss == pytest.approx(saved.score().loss, rel=1e-6)
    assert other.model.backbone.embeddings.weight.equal(saved.model.backbone.embeddings.weight)
    other.fit_stlr(1, 1e-3)
    assert np.isfinite(other.recorder.losses).all()


def decoder(folder, bases, family, **config):
    tokenizer = transformers.AutoTokenizer.from_pretrained(bases("gpt2"))
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 16}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": len(tokenizer)}
    settings = transformers.AutoConfig.for_model(family, **sizes, **config)
    transformers.AutoModelForCausalLM.from_config(settings).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("family", ["gemma", "gemma3_text"])
def test_a_decoder_that_sees_its_answers_is_neither_trained_nor_scored(corpus, bases, tmp_path, family):
    base = decoder(tmp_path / "base", bases, family, use_bidirectional_attention=True)
    jobs = [
        lambda: lm_learner(corpus, base),
        lambda: lowlm.pretrain(corpus, base=base, out=tmp_path / "lm"),
        lambda: evaluate_language_model(base, list(make_reviews(30).text)),
        lambda: measure_bits(Backbone.load(base, transformers.AutoModelForCausalLM), ["ora enak"]),
    ]
    for job in jobs:
        with pytest.raises(UserError, match="read its own answers"):
            job()
    assert len(lowlm.classifier_learner(make_reviews(20), base).predict(["ora enak"])) == 1


@pytest.mark.parametrize("family", ["gemma", "gemma3_text", "llama", "mixtral"])
def test_a_causal_decoder_is_scored(corpus, bases, tmp_path, family):
    lm = lm_learner(corpus, decoder(tmp_path, bases, family))
    assert lm.causal and lm.score().loss == pytest.approx(math.log(700), rel=0.1)


def test_score_takes_texts_in_any_form(corpus, bases, tmp_path):
    lm, frame = lm_learner(corpus, bases("gpt2"), precision="fp32"), make_reviews(10)
    texts = list(frame.text)
    (tmp_path / "new.txt").write_text("\n".join(texts))
    for form in [frame, {"text": texts}, iter(texts), tmp_path / "new.txt"]:
        assert lm.score(form) == lm.score(texts)
    assert lm.score(texts[0]).bytes == len(texts[0])
