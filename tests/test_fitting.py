"""Unknown cells, confidence in several labels, and fine-tuning that collapses."""

import json
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import FILLER, make_reviews, make_symptoms
from scipy import sparse
from sklearn.linear_model import Ridge

import lowlm
from lowlm.data.labelled.rows import LabelledTexts
from lowlm.predictors.baselines import fit_forest, fit_words
from lowlm.predictors.calibration import AnswerCalibration, Calibration
from lowlm.predictors.decisions import blend_weights, choose_thresholds, collapsed, decide
from lowlm.predictors.ensembles import ensemble_of
from lowlm.predictors.linear import fit_linear
from lowlm.predictors.network import choose_mix
from lowlm.predictors.quick import fit_quick, ngram_variances, ridge
from lowlm.recipes import fine_tuning
from lowlm.recipes.budget import Budget
from lowlm.recipes.fine_tuning import FIRST_FIT, REFIT
from lowlm.storage.folders import shipped

FAST = {"lr": 3e-3, "lr_spread": 1, "epochs": 12}


def half_answered():
    """A table in which three quarters of the feverish rows leave `fever` blank."""
    table = make_symptoms(240).astype(str)
    table.loc[(table.fever == "1") & (table.index % 4 > 0), "fever"] = ""
    return table


class Keywords:
    """An encoder that sees the two words that matter."""

    depths = (1,)

    def __call__(self, texts, remember=False):
        return np.array([["panas" in text, "watuk" in text] for text in texts], np.float32)


@pytest.mark.parametrize(
    "fit",
    [
        fit_linear,
        lambda train, valid: fit_words("logistic-counts", train, valid),
        lambda train, valid: fit_words("bayes-counts", train, valid),
        lambda train, valid: fit_quick(train, valid, Keywords(), (0.2, 2.5)),
        lambda train, valid: fit_forest(train, valid, Keywords()),
    ],
    ids=["ngrams", "logistic", "bayes", "quick", "forest"],
)
def test_no_part_learns_a_blank_as_a_zero(fit):
    predictor = fit(*LabelledTexts.read(half_answered()).split()).predictor
    new = make_symptoms(100, seed=1)
    fever, cough = predictor(list(new.text)).T[::-1]
    assert fever[new.fever == 1].mean() > 0.8 and fever[new.fever == 0].mean() < 0.1
    assert cough[new.cough == 1].mean() > 0.7 and cough[new.cough == 0].mean() < 0.1


@pytest.mark.parametrize("preset", ["ngrams", "standard"])
def test_a_model_of_a_half_answered_table_is_sure_and_right(bases, preset):
    model = lowlm.train(half_answered(), preset=preset, base=bases("bert"), **FAST)
    new = make_symptoms(100, seed=1)
    answers = model.predict(list(new.text))
    assert list(answers.prediction.str.contains("fever")) == list(new.fever == 1)
    assert answers.confidence[new.fever == 1].mean() > 0.85


@pytest.mark.parametrize("preset", ["ngrams", "quick", "forest"])
def test_a_label_answered_in_only_two_rows_trains(bases, preset):
    table = make_symptoms(40).astype(str).assign(rash=["1", "0"] + [""] * 38)
    model = lowlm.train(table, test=make_symptoms(9, seed=1), preset=preset, base=bases("bert"))
    assert np.isfinite(model.probabilities(list(table.text))).all()


def test_ridge_with_unknown_answers_is_ridge_without_their_rows():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 9)) / 3
    answers = rng.normal(size=(60, 2))
    known = rng.random((60, 2)) < 0.6
    ours = ridge(sparse.csr_array(features[:, :5]), features[:, 5:], answers, np.ones(60), 0.4, known)
    for label, rows in enumerate(known.T):
        theirs = Ridge(0.4, fit_intercept=False).fit(np.c_[features, np.ones(60)][rows], answers[rows, label])
        assert np.allclose(ours[:, label], theirs.coef_, atol=0.01)


def test_ridge_with_variances_is_ridge_on_each_labels_scaled_ngrams():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 9)) / 3
    answers = rng.normal(size=(60, 2))
    variances = rng.uniform(0.1, 3, (5, 2))
    ours = ridge(sparse.csr_array(features[:, :5]), features[:, 5:], answers, np.ones(60), 4, variances=variances)
    for label, scales in enumerate(np.r_[variances**0.5, np.ones((5, 2))].T):
        theirs = Ridge(4, fit_intercept=False).fit(np.c_[features, np.ones(60)] * scales, answers[:, label])
        assert np.allclose(ours[:, label], theirs.coef_ * scales, atol=0.01)


def test_ngram_variances_ignore_blank_cells_and_allow_a_label_without_rows():
    ngrams = sparse.csr_array(np.array([[1, 0], [0, 1], [1, 0], [1, 0]], np.float32))
    targets = np.array([[1, 0], [0, 0], [0, 0], [0, 0]], bool)
    known = np.array([[1, 1], [1, 1], [0, 1], [0, 1]], bool)
    variances = ngram_variances(ngrams, targets, known)
    assert np.allclose(variances[:, 0], 1) and np.isfinite(variances).all()


def logits(probabilities):
    return np.log(probabilities / (1 - probabilities))


@pytest.mark.parametrize(
    "choose",
    [
        lambda p, targets, known: Calibration.fit(logits(p), targets, True, known=known).shift,
        lambda p, targets, known: list(choose_thresholds(p, targets, True, {0: 0.9}, known).values()),
        lambda p, targets, known: blend_weights({"a": p, "b": p**4}, targets, True, {"a": 1, "b": 1}, known)["a"],
        lambda p, targets, known: choose_mix(np.stack([logits(p), p, -p], 1), targets, True, known),
        lambda p, targets, known: AnswerCalibration.fit(p, p > 0.5, targets, known)(p[:9], p[:9] > 0.5),
    ],
    ids=["calibration", "thresholds", "blend", "merge", "confidence"],
)
def test_unknown_cells_change_no_choice(choose):
    rng = np.random.default_rng(0)
    probabilities = rng.uniform(0.02, 0.98, (400, 2))
    known = np.tile(np.arange(400)[:, None] < 200, 2)
    targets = (rng.random((400, 2)) < probabilities) & known
    expected = choose(probabilities[:200], targets[:200], known[:200])
    assert np.allclose(choose(probabilities, targets, known), expected, atol=1e-4)
    assert not np.allclose(choose(probabilities, targets, np.ones_like(known)), expected, atol=0.01)


def test_one_answer_is_no_collapse_where_the_known_cells_agree():
    probabilities = np.full((2, 1), 0.9)
    targets = np.array([[True], [False]])
    assert collapsed(probabilities, targets, True) and not collapsed(probabilities, targets, True, known=targets)


def make_syndrome(count, seed):
    """Three labels that always go together, and that one word foretells seven times in ten."""
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        ill = rng.random() < 0.5
        word = "panas" if ill == (rng.random() < 0.7) else "waras"
        rows.append([" ".join([word, *rng.choices(FILLER, k=6)])] + [int(ill)] * 3)
    return pd.DataFrame(rows, columns=["text", "ache", "chills", "fever"])


def calibration_gap(model):
    """The mean confidence on new rows, less the share of answers that are wholly right."""
    new = LabelledTexts.read(make_syndrome(2000, seed=9))
    chosen = decide(model.probabilities(new.texts), model.thresholds, multi_label=True)
    return model.predict(new.texts).confidence.mean() - (chosen == new.targets).all(1).mean()


@pytest.fixture(scope="module")
def syndrome():
    return lowlm.train(make_syndrome(600, seed=0), preset="ngrams")


def test_confidence_is_the_chance_that_labels_that_go_together_are_all_right(syndrome, tmp_path):
    syndrome.save(tmp_path / "model")
    assert abs(calibration_gap(lowlm.load(tmp_path / "model"))) < 0.06
    assert calibration_gap(replace(syndrome, answer_calibration=None)) < -0.2


def test_an_ensemble_and_an_export_keep_a_calibrated_confidence(syndrome, tmp_path):
    other = lowlm.train(make_syndrome(600, seed=1), preset="bayes-counts")
    assert abs(calibration_gap(ensemble_of([other, syndrome]))) < 0.06
    lowlm.export(syndrome, corpus=shipped("data/raw.txt"), student=True, out=tmp_path / "small")
    assert abs(calibration_gap(lowlm.load(tmp_path / "small"))) < 0.06


def test_a_folder_with_no_answer_calibration_multiplies_its_labels(syndrome, tmp_path):
    replace(syndrome, answer_calibration=None).save(tmp_path / "model")
    assert "answer_calibration" not in json.loads((tmp_path / "model/lowlm.json").read_text())
    [answer] = lowlm.load(tmp_path / "model").predict(["panas ing omah"]).itertuples()
    assert answer.confidence == pytest.approx(answer.p_ache * answer.p_chills * answer.p_fever)


def collapse_in(monkeypatch, titles):
    """Have the fits with these `titles` end in a collapse. Return the networks of the others, by title."""
    attempt, networks = fine_tuning._attempt, {}

    def failing(context, learn, schedule, train, title, rate_factor):
        network = attempt(context, learn, schedule, train, title, rate_factor)
        return None if title in titles else networks.setdefault(title, network)

    monkeypatch.setattr(fine_tuning, "_attempt", failing)
    return networks


def test_a_comparison_keeps_its_table_when_no_member_of_the_ensemble_learns(bases, monkeypatch, tmp_path, capsys):
    collapse_in(monkeypatch, [FIRST_FIT, f"{FIRST_FIT}, second try"])
    models = {family: {"base": bases(family), "parts": "fine-tuned", "epochs": 1} for family in ("bert", "gpt2")}
    table = lowlm.compare(make_reviews(), models, baselines=False, save_ensemble=True, out=tmp_path / "out")
    assert sum("collapsed" in note for note in table.attrs["notes"]) == 2
    assert (tmp_path / "out/results.csv").exists() and not (tmp_path / "out/ensemble").exists()
    assert "because they collapsed: 2" in capsys.readouterr().err


def test_a_second_try_gets_as_large_a_share_of_the_time_as_the_first(bases, monkeypatch):
    allot, minutes = Budget.allot, {}
    monkeypatch.setattr(Budget, "left", lambda budget: 600)  # a clock that stands still
    monkeypatch.setattr(Budget, "allot", lambda budget, name: minutes.setdefault(name, allot(budget, name)))
    collapse_in(monkeypatch, [FIRST_FIT])
    lowlm.train(make_reviews(), base=bases("bert"), minutes=10, **FAST)
    assert 3 < minutes[FIRST_FIT] == pytest.approx(minutes[f"{FIRST_FIT}, second try"])


@pytest.mark.parametrize("options", [{}, {"parts": "fine-tuned"}, {"test": make_reviews(40, seed=5)}])
def test_a_refit_that_collapses_leaves_the_scored_model(bases, monkeypatch, tmp_path, options):
    networks = collapse_in(monkeypatch, [REFIT, f"{REFIT}, second try"])
    model = lowlm.train(make_reviews(), base=bases("bert"), out=tmp_path / "model", **options, **FAST)
    [network] = [part.predictor for part in model.parts if part.name == "fine-tuned"]
    assert network.backbone is networks[FIRST_FIT].backbone
    [note] = [note for note in model.metrics["notes"] if "collapsed" in note]
    assert "the one that was scored" in note and "trained again" not in model.metrics["method"]
    answers = lowlm.load(tmp_path / "model").predict(["warung iki enak", "aku lan omah sing wis rusak"])
    assert list(answers.prediction) == ["good", "bad"]
