"""compare, degrade, ensembles, zero-shot and corpus scores, embeddings, and the lists for labelling."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from conftest import csv_rows, make_reviews, make_symptoms
from sklearn import metrics as reference

import lowlm
from lowlm import LabelledTexts, UserError
from lowlm.evaluation.metrics import interval, over_seeds, p_value
from lowlm.experiments import cells
from lowlm.models import encoder
from lowlm.storage.folders import shipped

FAST = {"lr": 3e-3, "lr_spread": 1, "epochs": 12, "precision": "fp32"}
SAMPLE, RAW = shipped("data/reviews.csv"), shipped("data/raw.txt")


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    monkeypatch.setattr(cells, "TIMED_SECONDS", 0)


def rows_of(targets, multi_label=False):
    names = list(map(str, range(targets.shape[1])))
    return LabelledTexts([f"text {i}" for i in range(len(targets))], targets, names, multi_label)


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_columns_are_scikit_learns_metrics_of_the_same_model(multi_label):
    data = make_symptoms(150) if multi_label else pd.read_csv(SAMPLE)
    if multi_label:
        data.loc[::7, "fever"] = 1 - data.fever[::7]
    train, test = LabelledTexts.read(data).split()
    row = lowlm.compare(train, ["ngrams", "bayes-tfidf"], test=test, baselines=False).loc["bayes-tfidf"]
    given = lowlm.train(train, preset="bayes-tfidf").predict(test.texts).prediction
    guess, truth = np.array([[label in each.split("|") for label in test.labels] for each in given]), test.targets
    guess, truth = (guess, truth) if multi_label else (guess.argmax(1), truth.argmax(1))
    assert row.accuracy == pytest.approx(100 * reference.accuracy_score(truth, guess)) and row.accuracy < 100
    assert row.hamming_loss == pytest.approx(100 * reference.hamming_loss(truth, guess))
    for average in ("macro", "micro"):
        assert row[f"{average}_f1"] == pytest.approx(100 * reference.f1_score(truth, guess, average=average))


def test_intervals_cover_and_the_paired_test_keeps_its_level():
    rng, shares, eye = np.random.default_rng(0), [0.6, 0.3, 0.1], np.eye(3, dtype=bool)

    def answer(truth, skill):
        return eye[np.where(rng.random(len(truth)) < skill, truth, rng.choice(3, len(truth), p=shares))]

    many = rng.choice(3, 400_000, p=shares)
    true_f1, covered, alarms, found = reference.f1_score(many, answer(many, 0.7).argmax(1), average="macro"), [], [], []
    for _ in range(200):
        truth = rng.choice(3, 150, p=shares)
        a, b, worse = (
            over_seeds(rows_of(eye[truth]), [answer(truth, skill)], i)["macro_f1"]
            for i, skill in enumerate([0.7, 0.7, 0.4])
        )
        covered.append(interval(a).low <= true_f1 <= interval(a).high)
        alarms.append(p_value(a - b) < 0.05)
        found.append(p_value(a - worse) < 0.05)
    assert 0.91 <= np.mean(covered) <= 0.99 and 0.01 <= np.mean(alarms) <= 0.09 and np.mean(found) > 0.8


def test_compare_writes_tables_and_an_ensemble_of_unlike_networks(cli, bases, reviews, tmp_path):
    values = [f"--set={key}={value}" for key, value in FAST.items()]
    status, out, err = cli(
        *("compare", reviews, "--presets", "quick", "standard", "--bases", bases("bert"), bases("gpt2")),
        *("--save-ensemble", "--out", tmp_path / "c", *values),
    )
    assert status == 0, err
    table = pd.read_csv(tmp_path / "c/results.csv", index_col="model")
    assert {"standard, gpt2", "forest, bert", "logistic-counts", "ensemble"} <= set(table.index) and len(table) == 11
    assert (table[["megabytes", "training_seconds", "seconds_per_1000"]] > 0).all().all() and "bayes-tfidf" in out
    assert {path.suffix for path in (tmp_path / "c").glob("results.*")} == {".csv", ".md", ".tex", ".png", ".svg"}
    score = lowlm.load(tmp_path / "c/ensemble").metrics["scores"]["model"]["macro_f1"]["value"]
    assert 100 * score == pytest.approx(table.macro_f1["ensemble"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c", "reviews.csv"]


def test_an_ensemble_reloads_as_the_mean_and_stores_a_table_once(bases, tmp_path):
    data, texts = make_reviews(), list(make_reviews(20, seed=4).text)
    recipes = [{"base": bases("bert"), "seed": 0}, {"base": bases("bert"), "seed": 1}, {"base": bases("roberta")}]
    members = [lowlm.train(data, **FAST | recipe) for recipe in recipes]
    members.append(lowlm.train(data, preset="forest", base=bases("roberta"), precision="fp32"))
    lowlm.ensemble(members, out=tmp_path / "e")
    expected = np.mean([member.probabilities(texts) for member in members], 0)
    assert np.allclose(lowlm.load(tmp_path / "e", precision="fp32").probabilities(texts), expected, atol=1e-5)
    assert len(list((tmp_path / "e").rglob("model.safetensors"))) == 2
    with pytest.raises(UserError, match="one task"):
        lowlm.ensemble([members[0], lowlm.train(SAMPLE, preset="ngrams")])


def test_an_interrupted_comparison_goes_on(tmp_path, monkeypatch):
    fits, real = [], cells.train_classifier

    def counted(context, rows, **options):
        fits.append((context.settings.preset, context.settings.seed))
        if len(fits) == 4:
            raise KeyboardInterrupt
        return real(context, rows, **options)

    monkeypatch.setattr(cells, "train_classifier", counted)
    options = {"models": ["ngrams", "bayes-counts"], "seeds": [0, 1], "baselines": False}
    with pytest.raises(KeyboardInterrupt):
        lowlm.compare(SAMPLE, out=tmp_path / "c", **options)
    assert not (tmp_path / "c").exists()
    resumed = lowlm.compare(SAMPLE, out=tmp_path / "c", **options)
    assert fits[3:] == [("bayes-counts", 1)] * 2 and resumed.macro_f1.equals(lowlm.compare(SAMPLE, **options).macro_f1)


def test_no_model_is_scored_on_what_another_models_base_has_seen(bases, tmp_path):
    train, test = make_reviews(), make_reviews(40, seed=8)
    test["text"] += " mawon"
    lowlm.lm_learner(
        lowlm.Corpus.read(list(test.text[:15]), shares=(1, 0, 0), stubs=None, similarity=None), bases("bert")
    ).save_pretrained(tmp_path / "lm")
    table = lowlm.compare(train, ["ngrams", "quick"], bases=[tmp_path / "lm"], test=test, baselines=False)
    assert "on 25 rows" in table.attrs["notes"][0]


def test_language_models_in_a_grid_and_untouched(cli, bases, tmp_path):
    grid = ["--presets", "ulmfit", "--grid", "width=32,64", "--set", "size=tiny", "--set", "cpu_tokens=4000"]
    assert cli("compare", "--corpus", RAW, *grid, "--out", tmp_path / "c")[0] == 0
    table, folder = pd.read_csv(tmp_path / "c/results.csv"), tmp_path / "c/models/ulmfit-width-64"
    assert list(table.width) == [32, 64] and table.parameters.is_monotonic_increasing
    status, out, _ = cli("evaluate", folder, RAW, "--json")
    assert status == 0 and json.loads(out)["scores"]["model"]["bits_per_byte"] == pytest.approx(table.bits_per_byte[1])
    assert "bits per byte" in cli("evaluate", folder, shipped("data/english.csv"))[1]

    assert cli("compare", "--corpus", RAW, "--untouched", folder, bases("gpt2"), "--out", tmp_path / "d")[0] == 0
    again = pd.read_csv(tmp_path / "d/results.csv").bits_per_byte
    assert again[0] == pytest.approx(table.bits_per_byte[1]) and again[1] > again[0]


def test_degrade_reads_each_text_once(bases, monkeypatch):
    read, plain = [], encoder.mean_over_chunks
    monkeypatch.setattr(encoder, "mean_over_chunks", lambda b, texts, run: read.extend(texts) or plain(b, texts, run))
    lowlm.degrade(make_reviews(), base=bases("bert"), sizes=[20, 40], seeds=[0, 1])
    assert 60 < len(read) < 1.5 * len(set(read))  # but for the few rows on which a subset scores itself


def test_degrade_says_whether_more_labels_would_help(cli, reviews, tmp_path):
    status, out, _ = cli("degrade", SAMPLE, "--preset", "ngrams", "--sizes", "15", "300", "--out", tmp_path / "d")
    table = pd.read_csv(tmp_path / "d/results.csv")
    assert status == 0 and "would probably help" in out and list(table.labels) == [15, 300]
    assert (table.low < table.macro_f1).all() and table.seed_spread[0] > 0 and table.own_macro_f1.notna().all()
    easy = lowlm.degrade(make_reviews(1500), preset="ngrams", sizes=[400, 900], seeds=[0])
    assert "unlikely to help" in easy.attrs["notes"][0]


def test_another_languages_file_is_scored_with_its_own_columns(cli, tmp_path):
    lowlm.train(SAMPLE, preset="ngrams", out=tmp_path / "m")
    english = pd.read_csv(shipped("data/english.csv"))
    pd.DataFrame({"Review": english.text, "Sentiment": english.label.str.title()}).to_csv(
        tmp_path / "en.csv", index=False
    )
    scores = json.loads(cli("evaluate", tmp_path / "m", tmp_path / "en.csv", "--json")[1])["scores"]
    right = lowlm.load(tmp_path / "m").predict(english.text).prediction == english.label
    assert scores["model"]["accuracy"]["value"] == pytest.approx(right.mean())


def test_embeddings_from_a_base_a_model_and_the_command_line(cli, bases, reviews, tmp_path):
    text, base = "warung iki enak", bases("bert")
    inputs = transformers.AutoTokenizer.from_pretrained(base)(text, return_tensors="pt")
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(base)(**inputs).last_hidden_state[0].mean(0)
    model = lowlm.train(reviews, preset="quick", base=base, precision="fp32", out=tmp_path / "m")
    for source in (base, model, tmp_path / "m", lowlm.lm_learner(RAW, base, precision="fp32")):
        assert np.allclose(lowlm.embed(source, [text], precision="fp32").iloc[0], expected, atol=1e-5)
    rows = csv_rows(cli("embed", base, reviews)[1])
    assert [row["text"] for row in rows] == list(make_reviews().text) and len(rows[0]) == 33
    with pytest.raises(UserError, match="no network"):
        lowlm.embed(lowlm.train(reviews, preset="ngrams"), [text])


def test_the_lists_for_labelling(cli, tmp_path):
    data = make_reviews(200)
    data.loc[[10, 51], "label"] = ["bad", "good"]
    data.to_csv(tmp_path / "slips.csv", index=False)
    found = csv_rows(cli("mislabelled", tmp_path / "slips.csv", "--preset", "ngrams", "--top", "2")[1])
    assert {row["text"] for row in found} == set(data.text[[10, 51]])

    lowlm.train(make_reviews(200), preset="ngrams", out=tmp_path / "m")
    texts = ["enak apik", "enak nanging rusak", "Enak nanging rusak!", "enak nanging rusak lho", "", data.text[0]]
    (tmp_path / "new.txt").write_text("\n".join(texts))
    assert cli("worth-labelling", tmp_path / "m", tmp_path / "new.txt", "--out", tmp_path / "next.xlsx")[0] == 0
    chosen = list(pd.read_excel(tmp_path / "next.xlsx", engine="calamine").text)
    assert len(chosen) == 2 and "nanging" in chosen[0] and chosen[1] == "enak apik"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare"], "not both"),
        (["compare", SAMPLE, "--presets", "ngrams", "--test", SAMPLE, "--folds", "3"], "not both"),
        (["compare", SAMPLE, "--grid", "epoch=1,2"], "Did you mean 'epochs'"),
        (["compare", SAMPLE, "--presets", "ngrams", "--save-ensemble"], "at least two"),
        (["degrade", SAMPLE, "--preset", "ngrams", "--sizes", "1", "50"], "two sizes from 3"),
    ],
)
def test_mistakes_are_named(cli, tmp_path, arguments, message):
    status, _, err = cli(*arguments, "--out", tmp_path / "out")
    assert status == 2 and message in err and not list(tmp_path.iterdir())
