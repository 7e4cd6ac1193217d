"""The classifier's Learner, on tiny networks of each family."""

import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from conftest import make_reviews, make_symptoms
from fastai.callback.core import Callback
from fastai.learner import Learner

import lowlm
from lowlm import classifier_learner
from lowlm.models.hardware import best_precision, has_fast_int8
from lowlm.models.tiny import tiny_base
from lowlm.predictors.decisions import choose_thresholds
from lowlm.training.callbacks import GraphReplay

TEXTS = ["warung iki enak", "aku lan omah sing ing dina iki wis rusak karo suwe", "reged"]


def learner(base, data=None, **options):
    return classifier_learner(make_reviews() if data is None else data, base, **{"precision": "fp32"} | options)


def snapshot(learn):
    return [[weight.detach().clone() for weight in group] for group in learn.model.backbone.groups()]


def changed(before, learn):
    return [any(not a.equal(b) for a, b in zip(*pair)) for pair in zip(before, snapshot(learn))]


def test_learns_saves_and_reloads_exactly(any_base, tmp_path):
    learn = learner(any_base)
    learn.fit_stlr(15, 3e-3)
    assert isinstance(learn, Learner) and learn.recorder.values[-1][-1] > 0.9

    learn.save_pretrained(tmp_path / "model")
    answers = learn.predict(TEXTS)
    assert lowlm.load(tmp_path / "model", precision="fp32").predict(TEXTS).equals(answers)
    piped = pd.DataFrame(transformers.pipeline("text-classification", str(tmp_path / "model"))(TEXTS))
    assert list(piped.label) == list(answers.prediction)
    assert np.allclose(piped.score, answers.confidence, atol=1e-5)


def test_freeze_to_changes_only_the_groups_above(any_base):
    learn = learner(any_base, precision="bf16", wd=0.5)
    everything = [weight for group in learn.model.backbone.groups() for weight in group]
    assert len(everything) == len(set(everything)) == len(list(learn.model.network.parameters()))
    for n in [0, -2, -1, 1]:  # after a full fit too, so that old momentum or decay would show
        learn.freeze_to(n)
        before = snapshot(learn)
        learn.fit_stlr(1, 1e-3)
        assert changed(before, learn) == [i >= n % 5 for i in range(5)]


class Watch(Callback):
    order = 99

    def before_fit(self):
        self.rates, self.trained = [], []

    def before_step(self):
        self.rates.append([hyper["lr"] for hyper in self.opt.param_groups])
        self.trained.append(tuple(any(weight.grad is not None for weight in group) for group in self.opt.param_lists))


def test_schedule_matches_howard_and_ruder(bases):
    learn = learner(bases("bert"))
    learn.fit_stlr(5, slice(1e-3), cbs=(watch := Watch()))
    steps, cut_frac, ratio = 30, 0.1, 32
    cut = math.floor(steps * cut_frac)
    p = [t / cut if t < cut else 1 - (t - cut) / (cut * (1 / cut_frac - 1)) for t in range(steps)]
    expected = [[1e-3 / 2.6**depth * (1 + x * (ratio - 1)) / ratio for depth in range(4, -1, -1)] for x in p]
    assert np.allclose(watch.rates, expected, rtol=1e-9, atol=0)


def test_short_schedule_and_last_batch_of_one(bases):
    learn = learner(bases("bert"), make_reviews(17), valid=0)
    learn.fit_stlr(1, 1e-3)
    assert len(learn.recorder.lrs) == 2 and min(learn.recorder.lrs) > 0 and np.isfinite(learn.recorder.losses).all()


def test_fit_gradual_unfreezes_from_the_top(bases):
    learn = learner(bases("bert"))
    learn.fit_gradual(cbs=(watch := Watch()))
    assert list(dict.fromkeys(watch.trained)) == [tuple(i >= 5 - n for i in range(5)) for n in range(1, 6)]


def test_unused_embeddings_stay_pretrained_and_cost_nothing(bases):
    learn = learner(bases("bert"))
    table, used = learn.model.backbone.embeddings.weight, learn.model.working.ids
    before = table.detach().clone()
    learn.fit_stlr(1, 1e-2)
    assert (table != before).any(1).nonzero()[:, 0].tolist() == used.tolist()
    assert max(len(weight) for weight in learn.opt.param_lists[0]) < len(table) / 5


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.03)])
@pytest.mark.parametrize("max_tokens", [10_000, 70])
def test_fast_step_gives_the_plain_gradient(any_base, precision, tolerance, max_tokens):
    data = make_reviews(12)
    data.loc[0, "text"] *= 30  # several chunks
    learn = learner(any_base, data, valid=0, precision=precision)
    for module in learn.model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 1e-9
    network, rows = learn.model.network, learn.dls.train_ds
    rows.targets[:] = 0  # opposite classes would cancel, and leave little but rounding to compare
    with ExitStack() as stack:
        stack.callback(learn.model.working.whole[0].requires_grad_().requires_grad_, False)
        logits = [
            torch.cat([network(torch.tensor(chunk)[None]).logits for chunk in text]).mean(0) for text in rows.chunks
        ]
        plain = torch.autograd.grad(learn.loss_func(torch.stack(logits), rows.targets), list(network.parameters()))
    plain = [
        g[learn.model.working.ids] if w is learn.model.working.whole[0] else g
        for w, g in zip(network.parameters(), plain)
    ]

    class Keep(Callback):
        def before_step(self):
            swap = {self.model.working.whole[0]: self.model.working.rows[0]}
            self.found = torch.cat([swap.get(weight, weight).grad.flatten() for weight in network.parameters()])

    learn.model.max_tokens = max_tokens
    learn.fit_stlr(1, cbs=(keep := Keep()))
    plain = torch.cat([gradient.flatten() for gradient in plain])
    assert (keep.found - plain).norm() < tolerance * plain.norm()


def test_a_text_gets_the_same_answer_alone_and_in_any_batch(any_base):
    learn = learner(any_base)
    learn.fit_stlr(3, 3e-3)
    texts = [*make_reviews(40, seed=1).text, "enak <|endoftext|> [SEP] </s>", "enak " * 200]
    together = learn.predict(texts).p_good
    assert np.allclose(together, [learn.predict(text)[2][1] for text in texts], atol=1e-5)
    assert np.allclose(together, learn.get_preds(dl=learn.dls.test_dl(texts))[0][:, 1], atol=1e-5)


def test_the_end_of_a_long_text_counts(bases):
    data = make_reviews(160)
    learn = learner(bases("roberta"), data.assign(text="lan " * 70 + data.text))
    assert min(map(len, learn.dls.train_ds.chunks)) > 1
    learn.fit_stlr(25, 3e-3)
    assert learn.recorder.values[-1][-1] > 0.85


def test_fastai_methods_work(bases, tmp_path):
    learn = learner(bases("bert"), path=tmp_path)
    before = snapshot(learn)
    assert learn.lr_find(num_it=30, show_plot=False).valley > 0
    assert not any(changed(before, learn))
    learn.fit_one_cycle(1, slice(1e-4, 1e-3))
    probabilities, targets, losses = learn.get_preds(with_loss=True)
    assert targets.tolist() == learn.dls.data[1].targets.argmax(1).tolist() and losses.shape == targets.shape
    assert np.allclose(probabilities, learn.predict(learn.dls.data[1].texts)[["p_bad", "p_good"]], atol=1e-5)
    assert len(learn.show_batch(4)) == len(learn.show_results(max_n=4)) == 4


def test_several_labels(bases, tmp_path):
    learn = learner(bases("bert"), make_symptoms(600))
    learn.fit_stlr(25, 2e-3)
    learn.save_pretrained(tmp_path / "model", test=make_symptoms(60, seed=1))
    model = lowlm.load(tmp_path / "model")
    assert list(model.predict(["aku panas lan watuk ing omah iki wis", "aku ing omah iki wis ana"]).prediction) == [
        "cough|fever",
        "[]",
    ]
    assert model.metrics["scores"]["model"]["macro_f1"]["value"] > 0.9


def test_same_seed_same_model_and_the_global_seed_is_left_alone(bases):
    state, answers = torch.get_rng_state(), []
    for seed in [0, 0, 1]:
        learn = learner(bases("bert"), seed=seed)
        learn.fit_stlr(1, 1e-3)
        answers.append(learn.predict(TEXTS))
    assert answers[0].equals(answers[1]) and not answers[0].equals(answers[2])
    assert torch.get_rng_state().equal(state)


def test_running_out_of_memory_falls_back_to_pieces(tmp_path):
    base = tiny_base(tmp_path, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    roomy, cramped = learner(base), learner(base)

    def small_device(module, inputs):
        if module.training and inputs[0].numel() > 60:
            raise torch.OutOfMemoryError

    cramped.model.register_forward_pre_hook(small_device)
    for learn in (roomy, cramped):
        learn.fit_stlr(1, 1e-3)
    assert cramped.model.max_tokens < 120
    assert np.allclose(roomy.predict(TEXTS).p_good, cramped.predict(TEXTS).p_good, atol=1e-4)


@pytest.mark.parametrize(("capability", "precision"), [((6, 0), "fp32"), ((7, 5), "fp16"), ((9, 0), "bf16")])
def test_precision_follows_the_gpu(monkeypatch, capability, precision):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert best_precision(torch.device("cuda")) == precision


def test_a_cpu_without_bf16_instructions_gets_fp32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    assert best_precision(torch.device("cpu")) == "fp32"


@pytest.mark.skipif(not has_fast_int8() or torch.cuda.is_available(), reason="needs a CPU with AVX2 instructions")
def test_eight_bit_reading_is_close_to_the_plain_one_and_follows_training(tmp_path):
    base = tiny_base(tmp_path / "base", hidden_size=256, intermediate_size=512, num_hidden_layers=2)
    learn, texts = learner(base, precision="auto"), [*make_reviews(30, seed=1).text, "enak " * 200]
    untrained = learn.predict(texts).p_good
    learn.fit_stlr(4, 5e-4)
    learn.save_pretrained(tmp_path / "model")
    fast, plain = learn.predict(texts).p_good, lowlm.load(tmp_path / "model", precision="fp32").predict(texts).p_good
    assert (
        len(learn.model.backbone._int8.made) == 12
        and (fast - plain).abs().max() < 0.02 < (fast - untrained).abs().max()
    )
    assert np.allclose(fast, [learn.predict(text)[2][1] for text in texts], atol=5e-3)
    assert lowlm.load(tmp_path / "model").predict(texts).p_good.equals(fast)


@pytest.mark.skipif(not has_fast_int8(), reason="needs a CPU with AVX2 instructions")
def test_a_processor_with_only_avx2_reads_in_eight_bits_without_overflow():
    script = """
import torch
from lowlm.fast.int8 import Int8Linear, LatestInput, _hadamard
from lowlm.models.hardware import Hardware

hardware = Hardware.find("cpu")
assert (hardware.precision, hardware.int8) == ("fp32", True)
largest = (torch.ones(64, 8, 32) @ _hadamard(torch.float32)).flatten(1)  # every level is the top one, once rotated
linear = torch.nn.Linear(256, 64, bias=False).requires_grad_(False)
linear.weight.copy_(largest)
for rows in (largest, largest[:1]):
    assert torch.allclose(Int8Linear(linear, torch.float32, LatestInput())(rows), linear(rows), rtol=1e-3)
"""
    limits = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | limits, check=True)


def test_threads_that_share_a_model_get_their_own_answers(tmp_path):
    base = tiny_base(tmp_path / "base", hidden_size=256, intermediate_size=512, num_hidden_layers=2)
    model, texts = learner(base, precision="auto").to_model(), list(make_reviews(60, seed=1).text)
    alone = [model.probabilities([text]) for text in texts]
    with ThreadPoolExecutor(4) as threads:
        assert np.array_equal(list(threads.map(lambda text: model.probabilities([text]), texts)), alone)


def table(learn):
    return learn.model.backbone.embeddings.weight


@pytest.mark.parametrize("change", ["split", "fewer rows", "other words"])
def test_saved_weights_load_after_the_rows_or_the_split_change(any_base, tmp_path, change):
    data = make_reviews(60)
    data.loc[::2, "text"] += [f" {letter}" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123"]
    saved = learner(any_base, data, path=tmp_path)
    saved.fit_stlr(1, 1e-2)
    saved.save("first")

    rows = {"split": data, "fewer rows": data[:20], "other words": make_reviews(40).replace("aku", "Q?!", regex=True)}
    loaded = learner(any_base, rows[change], path=tmp_path, seed=1)
    assert not loaded.model.working.ids.equal(saved.model.working.ids)
    loaded.fit_stlr(1, 1e-2)  # what it has learned must not outlast the load
    loaded.load("first")
    assert table(loaded).equal(table(saved)) and loaded.predict(data).equals(saved.predict(data))

    loaded.fit_stlr(1, 1e-2)
    loaded.save("second")  # with the loaded rows that it does not work on
    assert table(learner(any_base, data, path=tmp_path).load("second")).equal(table(loaded))


def test_moments_are_kept_only_for_the_same_tokens(bases, tmp_path):
    def make(letter):
        data = make_reviews(40)
        return learner(bases("bert"), data.assign(text=data.text + f" {letter}"), path=tmp_path)

    saved = make("X")
    saved.fit_stlr(1, 1e-2)
    saved.save("weights")
    same, other = make("X").load("weights"), make("Y").load("weights")
    assert other.model.working.rows[0].shape == saved.model.working.rows[0].shape and table(other).equal(table(saved))
    assert "mean" in same.opt.state[same.model.working.rows[0]] and not other.opt.state[other.model.working.rows[0]]
    assert "mean" in other.opt.state[other.model.network.classifier.weight]


def test_added_letters_load_by_token_and_not_by_id(bases, tmp_path):
    def make(word):
        data = make_reviews(40)
        return learner(bases("bert"), data.assign(text=data.text + f" {word}"), path=tmp_path)

    saved, loaded = make("юя яю"), make("бюя яюб")
    saved.fit_stlr(1, 1e-2)
    saved.save("weights")
    loaded.load("weights")
    was, now = (learn.model.backbone.tokenize(["юя яю"])[0] for learn in (saved, loaded))
    assert list(was) != list(now) and table(loaded)[now].equal(table(saved)[was])


def test_weights_saved_without_their_tokens_load_into_the_same_rows(bases, tmp_path):
    saved = learner(bases("bert"), path=tmp_path, model_dir=".")
    saved.fit_stlr(1, 1e-2)
    state = torch.load(file := saved.save("weights"), weights_only=False)
    del state["model"]["working.tokens"]
    torch.save(state, file)
    loaded = learner(bases("bert"), path=tmp_path, model_dir=".").load("weights")
    assert table(loaded).equal(table(saved)) and "mean" in loaded.opt.state[loaded.model.working.rows[0]]
    with pytest.raises(lowlm.UserError, match="same rows and split"):
        learner(bases("bert"), make_reviews(6), valid=0, path=tmp_path, model_dir=".").load("weights")


def test_an_unknown_cell_is_neither_learned_nor_scored(bases):
    data = make_symptoms(80).astype({"cough": object})
    data.loc[::2, "cough"] = None
    learn = learner(bases("bert"), data, valid=0.5)
    train, valid = learn.dls.data
    cough = train.labels.index("cough")
    filled = data.set_index("text").cough.dropna()
    share = filled[filled.index.isin(train.texts)].mean()
    assert learn.loss_func.weights[cough] == pytest.approx(math.sqrt((1 - share) / share))

    targets = learn.dls.valid_ds.targets
    logits = torch.tensor(np.where(valid.known & ~valid.targets, -1.0, 1.0)).float().requires_grad_()
    learn.loss_func(logits, targets).backward()
    assert not valid.known.all() and np.array_equal(logits.grad != 0, valid.known)
    assert learn.metrics[0].func(logits, targets) == 1 and learn.metrics[0].func(-logits, targets) == 0


def test_a_label_is_learned_though_most_of_its_cases_are_blank(bases):
    data = make_symptoms(500).astype({"fever": object})
    data.loc[(data.fever == 1) & (data.index % 4 > 0), "fever"] = None
    learn = learner(bases("bert"), data)
    learn.fit_stlr(12, 3e-3)
    fresh = make_symptoms(40, seed=1)
    assert np.mean((learn.predict(fresh.text).p_fever > 0.7) == fresh.fever) > 0.95


def test_the_learner_takes_texts_in_any_form(bases, tmp_path):
    learn = learner(bases("bert"), make_reviews().rename(columns={"text": "review"}))
    learn.fit_stlr(2, 3e-3)
    expected = learn.predict(TEXTS).p_good
    frame = pd.DataFrame({"id": [7, 8, 9], "review": TEXTS})
    frame.to_csv(tmp_path / "new.csv", index=False)
    for form in [frame, frame.to_dict("list"), frame.to_dict("records"), [[t] for t in TEXTS], tmp_path / "new.csv"]:
        assert learn.predict(form).p_good.equals(expected)
        assert np.allclose(learn.get_preds(dl=learn.dls.test_dl(form))[0][:, 1], expected, atol=1e-5)
    assert len(learn.dls.test_dl("warung iki enak").dataset) == 1
    for read in (learn.predict, learn.dls.test_dl):
        with pytest.raises(lowlm.UserError, match="Path"):
            read("new.csv")


def test_unknown_cells_do_not_move_a_threshold(bases):
    data = make_symptoms(120).astype({"fever": object})
    data.loc[::2, "fever"] = None
    learn = learner(bases("bert"), data, valid=0.5)
    learn.fit_stlr(3, 3e-3)
    valid = learn.dls.data[1]
    probabilities, thresholds = learn.predictor()(valid.texts), learn.to_model().thresholds
    assert thresholds == pytest.approx(choose_thresholds(probabilities, valid.targets, True, {}, known=valid.known))
    assert thresholds != pytest.approx(choose_thresholds(probabilities, valid.targets, True, {}))


class Trace(Callback):
    "Keeps the place of each training batch, and of the end of each epoch."

    def before_fit(self):
        self.places = []

    def after_batch(self):
        if self.training:
            self.places.append((self.epoch, self.n_epoch, self.iter, self.n_iter, self.dl.bs))

    def after_epoch(self):
        self.places.append(self.epoch)


def test_callbacks_of_a_resumed_fit_see_only_what_was_left(bases, tmp_path):
    class Cut(Callback):
        def before_batch(self):
            if (self.epoch, self.iter) == (1, 3):
                raise KeyboardInterrupt

    unbroken, broken, resumed = (learner(bases("bert")) for _ in range(3))
    unbroken.fit_stlr(2.5, 1e-3, cbs=(whole := Trace()))
    state = torch.get_rng_state()
    with pytest.raises(KeyboardInterrupt):
        broken.fit_stlr(2.5, 1e-3, checkpoint=tmp_path / "fit", checkpoint_minutes=0, cbs=Cut())
    assert torch.get_rng_state().equal(state) and not broken.model.training
    resumed.fit_stlr(2.5, 1e-3, checkpoint=tmp_path / "fit", cbs=(rest := Trace()))
    assert whole.places[-2:] == [(2, 3, 2, 6, 16), 2]
    assert rest.places == whole.places[whole.places.index((1, 3, 3, 6, 16)) :]
    assert resumed.recorder.values == unbroken.recorder.values and resumed.epochs_done == unbroken.epochs_done


def test_a_step_is_replayed_unless_a_callback_reaches_inside(bases, monkeypatch):
    replayed = []

    def graphs_on_cpu(step, batch):
        pred, loss, scaled_loss = step(*batch)
        scaled_loss.backward()
        replayed.append(loss.item())
        return pred, loss.detach()

    class Inside(Callback):
        def after_loss(self):
            pass

    monkeypatch.setattr("lowlm.training.callbacks.CudaGraphs", lambda model, fuse: graphs_on_cpu)
    plain, fast = learner(bases("bert")), learner(bases("bert"))
    plain.fit_stlr(1, 1e-3, cbs=[GraphReplay(), Inside()])
    assert not replayed
    fast.fit_stlr(1, 1e-3, cbs=GraphReplay())
    assert len(replayed) == len(fast.dls.train) and fast.predict(TEXTS).equals(plain.predict(TEXTS))


def test_divergence_is_told_in_plain_words(bases):
    learn = learner(bases("bert"))
    learn.model.network.classifier.bias.data[0] = torch.nan
    with pytest.raises(lowlm.UserError) as raised:
        learn.fit_stlr(1)
    assert str(raised.value) == "The loss became nan at step 1. Lower the learning rate."
