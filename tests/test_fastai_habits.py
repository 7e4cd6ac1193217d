"""What someone who has learned fastai.text types, checked against scikit-learn and sums worked by hand."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from conftest import make_reviews, make_symptoms
from fastai.data.transforms import get_c
from fastai.text.all import ClassificationInterpretation, F1Score, Interpretation, Perplexity, accuracy
from sklearn.metrics import classification_report, confusion_matrix, f1_score
from torch.nn.functional import cross_entropy

from lowlm import UserError, classifier_learner, lm_learner
from lowlm.training import loaders

plt.switch_backend("agg")


@pytest.fixture(scope="module")
def learn(bases):
    """A network that has learned something, from rows of which some have a wrong or a third label."""
    rows = make_reviews(150)
    rows.loc[::7, "label"] = "mixed"
    rows.loc[1, "text"] *= 30  # a text of several chunks
    rows["text"] += " ☃"  # which the vocabulary lacks
    metrics = [accuracy, F1Score(average="macro")]
    learn = classifier_learner(rows, bases("bert"), valid_pct=0.3, metrics=metrics, precision="fp32", add_letters=False)
    learn.fit_stlr(6, 5e-3)
    return learn


@pytest.fixture
def tables(monkeypatch):
    shown = []
    monkeypatch.setattr(loaders, "show_table", shown.append)
    return shown


def answers(learn):
    return learn.predict(learn.dls.data[1].to_frame())


def test_the_confusion_matrix_and_report_are_those_of_the_predictions(learn, capsys):
    table = answers(learn)
    expected = confusion_matrix(table.label, table.prediction, labels=learn.dls.vocab)
    interp = ClassificationInterpretation.from_learner(learn)
    assert np.array_equal(interp.confusion_matrix(), expected)

    mistakes = table[table.label != table.prediction].groupby(["label", "prediction"]).size()
    assert len(mistakes) and {(a, b): n for a, b, n in interp.most_confused()} == mistakes.to_dict()

    interp.print_classification_report()
    assert classification_report(table.label, table.prediction) in capsys.readouterr().out

    interp.plot_confusion_matrix()
    assert [tick.get_text() for tick in plt.gca().get_xticklabels()] == ["bad", "good", "mixed"]
    assert [int(cell.get_text()) for cell in plt.gca().texts] == expected.ravel().tolist()
    plt.close()


def test_each_top_loss_stands_beside_its_own_text(learn, tables):
    table = answers(learn).set_index("text")
    interp = ClassificationInterpretation.from_learner(learn)
    losses, _, items = interp.top_losses(20, items=True)  # more than one batch
    interp.plot_top_losses(20)
    (shown,) = tables
    rows = table.loc[[item.text for item in items]]
    assert list(shown.input) == list(rows.index)
    assert list(shown.target) == list(rows.label) and list(shown.predicted) == list(rows.prediction)
    assert np.allclose(shown.probability, rows.confidence, atol=1e-4)
    weights = dict(zip(learn.dls.vocab, learn.loss_func.weights.tolist()))
    by_hand = [-weights[row.label] * np.log(row[f"p_{row.label}"]) for _, row in rows.iterrows()]
    assert np.allclose(shown.loss, by_hand, atol=1e-3) and np.allclose(losses, by_hand, atol=1e-3)


def test_chosen_rows_and_inputs_come_back_in_order(learn, tables):
    table = answers(learn)
    ClassificationInterpretation.from_learner(learn).show_results([5, 0])
    assert tables[0].values.tolist() == table.iloc[[5, 0]][["text", "label", "prediction"]].values.tolist()

    texts = ["enak", "omah reged " * 200, *table.text.str.replace(" ☃", "")]
    ids, *_ = learn.get_preds(dl=learn.dls.test_dl(texts), with_input=True)
    decode = learn.dls.backbone.tokenizer.decode
    assert [decode(row[row >= 0], skip_special_tokens=True) for row in ids] == [text.strip() for text in texts]


def test_a_labelled_test_file_can_be_interpreted(learn):
    rows = make_reviews(30, seed=3)
    rows = rows[rows.label == "good"]  # so its own first label is not the network's
    dl = learn.dls.test_dl(rows, with_labels=True)
    assert ClassificationInterpretation.from_learner(learn, dl=dl).confusion_matrix().sum(1).tolist() == [0, 15, 0]
    with pytest.raises(UserError, match="labels that the network lacks: 'odd'"):
        learn.dls.test_dl(rows.assign(label=["odd", "good", "bad"] * 5), with_labels=True)


def test_several_labels_get_top_losses_and_no_confusion_matrix(bases, tables):
    learn = classifier_learner(make_symptoms(60), bases("bert"))
    with pytest.raises(UserError, match="Use fastai's `Interpretation`"):
        ClassificationInterpretation.from_learner(learn)
    Interpretation.from_learner(learn).plot_top_losses(6)
    assert [("panas" in text) for text in tables[0].input] == [("fever" in label) for label in tables[0].target]


def test_fastais_metrics_sizes_and_share(learn):
    table = answers(learn)
    _, right, f1 = learn.validate()
    assert right == pytest.approx((table.label == table.prediction).mean())
    assert f1 == pytest.approx(f1_score(table.label, table.prediction, average="macro"))
    assert learn.dls.c == get_c(learn.dls) == 3
    assert abs(len(learn.dls.valid_ds) - 45) <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"valid_pct": 20}, "such as 0.2"),
        ({"valid_pct": 0.1, "valid": 0.1}, "only one"),
        ({"preset": "quick"}, "lowlm.train"),
        ({"preset": "ulmift"}, "Did you mean 'ulmfit'"),
    ],
)
def test_a_mistaken_option_names_its_remedy(bases, options, message):
    with pytest.raises(UserError, match=message):
        classifier_learner(make_reviews(20), bases("bert"), **options)


def test_export_points_to_save_pretrained(learn, tmp_path):
    with pytest.raises(UserError, match="save_pretrained"):
        learn.export(tmp_path / "export.pkl")
    assert not list(tmp_path.iterdir())


def test_a_preset_gives_its_numbers_and_keywords_override_them(bases):
    learn = classifier_learner(make_reviews(), bases("bert"), preset="gradual-transfer")
    (stage,) = learn.gradual_stages()
    assert (learn.dls.bs, learn.lr, learn.wd, stage.epochs, stage.warmup) == (8, 2e-5, 0, 5, 0)

    learn = classifier_learner(make_reviews(), bases("bert"), preset="gradual-transfer", epochs=2, lr=1e-3, bs=32)
    learn.fit_gradual()
    assert len(learn.recorder.lrs) == 2 * 3 and max(learn.recorder.lrs) == pytest.approx(1e-3)

    plain = classifier_learner(make_reviews(), bases("bert"))
    assert (plain.dls.bs, plain.lr, len(plain.gradual_stages())) == (16, 5e-5, len(plain.model.groups()))


def test_a_preset_without_a_pretrained_base_makes_its_network():
    learn = classifier_learner(make_reviews(200), preset="ulmfit", size="tiny", drop_mult=0.5, stages="all: 15 at 5e-3")
    assert learn.model.network.config.weight_dropout == pytest.approx(0.5 * 0.3 * 0.5)
    learn.fit_gradual()
    assert learn.validate()[1] > 0.8


def test_the_steps_of_fastais_text_tutorial(tmp_path):
    """A language model, its encoder handed over through a file, and gradual unfreezing."""
    raw = list(make_reviews(400, seed=1).text)
    options = {"preset": "ulmfit", "size": "tiny", "path": tmp_path, "precision": "fp32"}
    lm = lm_learner(raw, valid_pct=0.1, metrics=[accuracy, Perplexity()], wd=0.1, block=16, **options).to_fp16()
    documents = {split: size["documents"] for split, size in lm.corpus.ledger["splits"].items()}
    assert documents["valid"] / sum(documents.values()) == pytest.approx(0.1, abs=0.02)
    assert len(lm.dls.show_batch(max_n=2)) == 2
    assert lm.dls.vocab.index("omah") == lm.model.backbone.tokenizer.convert_tokens_to_ids("omah")
    assert "Total params" in lm.summary()
    assert 1e-7 <= lm.lr_find(num_it=20, show_plot=False).valley <= 10
    lm.fit_one_cycle(1, 1e-2)
    lm.save("1epoch")
    lm = lm.load("1epoch")
    lm.unfreeze()
    lm.fit_one_cycle(1, 1e-3)
    _, right, perplexity = lm.validate()
    logits, targets = lm.get_preds()
    assert right == pytest.approx(accuracy(logits, targets).item())
    assert perplexity == pytest.approx(cross_entropy(logits, targets).exp().item(), rel=1e-4)

    texts = [lm.predict("Zebra aku", 40, temperature=0.75) for _ in range(2)]
    assert texts[0] != texts[1]
    assert all(text.startswith("Zebra aku ") and len(text.split()) == 42 for text in texts)

    lm.save_encoder("finetuned")
    learn = classifier_learner(make_reviews(), drop_mult=0.5, metrics=accuracy, **options)
    learn = learn.load_encoder("finetuned")
    assert learn.dls.backbone.tokenizer.get_vocab() == lm.model.backbone.tokenizer.get_vocab()
    assert np.isin(lm.seen, learn.seen).all()  # so that no score comes from the corpus
    body = lm.model.network.base_model.state_dict()

    def body_has_moved():
        return not all(body[name].equal(weight) for name, weight in learn.model.network.base_model.state_dict().items())

    learn.fit_one_cycle(1, 2e-2)
    assert not body_has_moved()
    learn.freeze_to(-2)
    learn.fit_one_cycle(1, slice(1e-2 / 2.6**4, 1e-2))
    assert body_has_moved()
    learn.fine_tune(1, 1e-2)
    assert learn.predict("omah iki resik")[0] in learn.dls.vocab
    with pytest.raises(UserError, match="There is no encoder"):
        learn.load_encoder("missing")


def test_words_are_counted_whatever_their_tokens_and_only_a_causal_model_writes(bases):
    raw = list(make_reviews().text)
    assert len(lm_learner(raw, bases("gpt2")).predict("aku", n_words=30).split()) == 31
    masked = lm_learner(raw, bases("bert"))
    with pytest.raises(UserError, match="Use `fill_mask`"):
        masked.predict("aku", 3)
    with pytest.raises(UserError, match="save_pretrained"):
        masked.export()


def test_texts_that_the_network_cannot_tell_apart_are_not_shown_for_each_other(learn, tables):
    rows = make_reviews(2).assign(text=["enak ☃", "enak ☂"])
    ClassificationInterpretation.from_learner(learn, dl=learn.dls.test_dl(rows, with_labels=True)).plot_top_losses(2)
    assert ["enak [UNK]" in text for text in tables[0].input] == [True, True]
