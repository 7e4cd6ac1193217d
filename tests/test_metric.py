import numpy as np
import pandas as pd
import pytest
from conftest import FILLER, make_reviews

import lowlm
from lowlm.recipes.push import pack


def skewed(count, seed):
    """One text in six is ill. A word triples that chance, which still leaves it the less likely."""
    rng = np.random.default_rng(seed)
    marked = rng.random(count) < 0.25
    ill = rng.random(count) < np.where(marked, 0.4, 0.08)
    texts = [" ".join([*rng.choice(FILLER, 8), "panas" if has else "adhem"]) for has in marked]
    return pd.DataFrame({"text": texts, "label": np.where(ill, "ill", "well")})


@pytest.mark.parametrize("several", [False, True])
def test_each_metric_does_best_with_its_own_tuning(several):
    def read(rows):
        return rows.assign(label=rows.label.map({"ill": "ill|seen", "well": "seen"})) if several else rows

    options = {"test": read(skewed(1500, 1)), "preset": "ngrams", "svm_cost": 0.05}
    scores = {
        metric: lowlm.train(read(skewed(900, 0)), metric=metric, **options).metrics["scores"]["model"]
        for metric in ("macro-f1", "accuracy")
    }
    assert scores["accuracy"]["accuracy"]["value"] > scores["macro-f1"]["accuracy"]["value"] + 0.02
    assert scores["macro-f1"]["macro_f1"]["value"] > scores["accuracy"]["macro_f1"]["value"] + 0.02


def test_the_metric_leads_the_verdict_and_is_saved_with_the_model(cli, tmp_path):
    skewed(200, 0).to_csv(tmp_path / "train.csv", index=False)
    skewed(200, 1).to_csv(tmp_path / "test.csv", index=False)
    train = ["train", tmp_path / "train.csv", "--test", tmp_path / "test.csv", "--preset", "ngrams"]
    status, _, err = cli(*train, "--metric", "f1", "--out", tmp_path / "model")
    assert status == 2 and "weighted-f1" in err
    trained = cli(*train, "--metric", "weighted-f1", "--out", tmp_path / "model")[1].splitlines()
    evaluated = cli("evaluate", tmp_path / "model", tmp_path / "test.csv")[1].splitlines()
    assert trained[:6] == evaluated[:6]
    assert trained[0].strip().startswith("weighted F1") and trained[4].startswith("The model's weighted F1 is")


def test_a_refitted_network_keeps_its_tuning(bases):
    model = lowlm.train(skewed(150, 0), base=bases("bert"), metric="accuracy", epochs=3, lr=5e-3, lr_spread=1)
    assert all(len(part.predictor.calibration.shift) == 2 for part in model.parts)
    assert (model.predict(skewed(100, 1)).prediction == "well").mean() > 0.8


def test_the_reports_trade_is_what_min_confidence_gives():
    test = skewed(300, 1)
    model = lowlm.train(skewed(300, 0), test=test, preset="ngrams", metric="accuracy")
    assert len(model.metrics["coverage"]) > 2 and "Answering only when sure" in model.pages["report.html"]
    for point in model.metrics["coverage"]:
        answers = model.predict(test, min_confidence=point["min_confidence"])
        answered = answers[answers.prediction != ""]
        assert point["share"] == pytest.approx(len(answered) / 300)
        assert point["accuracy"]["value"] == pytest.approx((answered.prediction == answered.label).mean())


def test_telling_words_are_in_the_report_and_in_no_other_file(tmp_path):
    reviews = make_reviews()
    reviews["text"] = reviews.text.str.replace("reged", "sukartini")
    lowlm.train(reviews, preset="ngrams", out=tmp_path / "model")
    assert "<bdi>sukartini</bdi>" in (tmp_path / "model" / "report.html").read_text(encoding="utf-8")
    assert [file.name for file in (tmp_path / "model").iterdir() if b"sukartini" in file.read_bytes()] == [
        "report.html"
    ]

    lowlm.export(
        tmp_path / "model", pocket=True, test=reviews.assign(text=reviews.text + " maneh"), out=tmp_path / "small"
    )
    lowlm.export(tmp_path / "model", pocket=True, out=tmp_path / "page.html")
    shared = [*pack(tmp_path / "model").contents().values(), *(tmp_path / "small").iterdir(), tmp_path / "page.html"]
    assert len(shared) > 6
    assert not any(b"sukartini" in (each if isinstance(each, bytes) else each.read_bytes()) for each in shared)
