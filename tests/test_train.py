"""The presets, through `lowlm.train` and `lowlm.load`."""

import json
import shutil
import unicodedata

import numpy as np
import pandas as pd
import pytest
import transformers
from conftest import make_reviews, make_symptoms
from safetensors.numpy import load_file

import lowlm
from lowlm import UserError
from lowlm.models.encoder import backbones
from lowlm.storage.folders import shipped

TEXTS = ["warung iki enak", "aku lan omah sing wis rusak"]
FAST = {"lr": 3e-3, "lr_spread": 1, "epochs": 12}


@pytest.mark.parametrize("preset", ["ngrams", "quick", "standard"])
def test_a_moved_folder_predicts_exactly_as_before(bases, tmp_path, preset):
    base = shutil.copytree(bases("bert"), tmp_path / "base")
    model = lowlm.train(make_reviews(), preset=preset, base=base, out=tmp_path / "model", **FAST)
    before = model.predict(TEXTS)
    shutil.rmtree(base)
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    assert lowlm.load(moved).predict(TEXTS).equals(before) and list(before.prediction) == ["good", "bad"]
    assert {file.suffix for file in moved.iterdir()} == {".json", ".safetensors", ".html", ".md"}
    assert list(tmp_path.iterdir()) == [moved]


def test_a_blend_scores_each_part_and_its_network_works_alone(any_base, tmp_path):
    model = lowlm.train(make_reviews(), base=any_base, out=tmp_path / "model", **FAST)
    assert set(model.metrics["scores"]) == {"model", "merged", "fine-tuned", "quick", "ngrams", "commonest"}
    assert lowlm.load(tmp_path / "model").predict(TEXTS).equals(model.predict(TEXTS))
    assert transformers.pipeline("text-classification", str(tmp_path / "model"))(TEXTS[0])[0]["label"] == "good"


def test_the_default_model_holds_one_network_and_runs_it_once(bases, tmp_path):
    lowlm.train(make_reviews(), base=bases("bert"), out=tmp_path / "model", **FAST)
    model, calls = lowlm.load(tmp_path / "model"), []
    [backbone] = {backbone for part in model.parts for backbone in backbones(part.predictor)}
    backbone.network.register_forward_hook(lambda *_: calls.append(1))
    assert list(model.predict(TEXTS[:1]).prediction) == ["good"] and len(calls) == 1


def test_best_blends_two_bases_and_names_both(bases, tmp_path):
    options = {"preset": "best", "base": bases("bert"), "second_base": bases("roberta"), "out": tmp_path / "model"}
    model = lowlm.train(make_reviews(), **options, **FAST)
    assert {part.name for part in model.parts if part.weight} == {"merged", "second"}
    assert [link["name"] for link in model.record["lineage"]] == ["bert", "roberta"]
    assert str(bases("bert").parent) not in (tmp_path / "model/lowlm.json").read_text()
    assert lowlm.load(tmp_path / "model").predict(TEXTS).equals(model.predict(TEXTS))


def test_an_unmerged_blend_stores_the_table_once(bases, tmp_path):
    base = bases("bert")
    model = lowlm.train(make_reviews(), base=base, out=tmp_path / "model", merge=False, **FAST)
    assert {part.name for part in model.parts if part.weight} == {"fine-tuned", "quick"}
    assert "trained again on all 120" in model.metrics["method"]
    words = len(transformers.AutoTokenizer.from_pretrained(base))
    tables = [
        t
        for file in (tmp_path / "model").glob("*.safetensors")
        for t in load_file(file).values()
        if t.shape == (words, 32)
    ]
    assert len(tables) == 1
    assert lowlm.load(tmp_path / "model").predict(TEXTS).equals(model.predict(TEXTS))
    assert transformers.pipeline("text-classification", str(tmp_path / "model"))(TEXTS[0])[0]["label"] == "good"


def test_only_the_report_quotes_texts_and_it_escapes_them(bases, tmp_path):
    data = make_reviews().replace({"good": "<i>good</i>"})
    test = pd.DataFrame({"text": ["<script>Zyxwana</script> enak"] * 2, "label": ["bad", "<i>good</i>"]})
    lowlm.train(data.assign(text=data.text + " Zyxwana"), test=test, base=bases("bert"), out=tmp_path / "m", **FAST)
    assert [file.name for file in (tmp_path / "m").iterdir() if b"zyxwana" in file.read_bytes().lower()] == [
        "report.html"
    ]
    report, card = ((tmp_path / "m" / name).read_text(encoding="utf-8") for name in ("report.html", "README.md"))
    assert "&lt;script&gt;Zyxwana" in report and "<script" not in report and "<i>good" not in report + card
    assert str(bases("bert")) not in report + card + (tmp_path / "m" / "lowlm.json").read_text(encoding="utf-8")


def test_several_labels_with_no_options():
    model = lowlm.train(make_symptoms(), preset="ngrams")
    assert list(model.predict(["aku panas lan watuk ing omah", "aku ing omah iki wis"]).prediction) == [
        "cough|fever",
        "[]",
    ]


@pytest.mark.parametrize("preset", ["ngrams", "standard"])
def test_odd_classes_train_and_are_reported(bases, preset):
    data = pd.concat([make_reviews(40), pd.DataFrame({"text": ["lumayan"], "label": ["once"]})])
    valid = pd.concat([make_reviews(10, 5), pd.DataFrame({"text": ["embuh"], "label": ["stranger"]})])
    notes = " ".join(lowlm.train(data, valid=valid, preset=preset, base=bases("bert"), epochs=1).metrics["notes"])
    assert "only one text" in notes and "'once'" in notes and "'stranger'" in notes


@pytest.mark.parametrize("preset", ["ngrams", "standard"])
def test_one_row_a_class_trains_without_a_score(bases, preset):
    model = lowlm.train(make_reviews(2), preset=preset, base=bases("bert"))
    assert "scores" not in model.metrics and list(model.predict(make_reviews(2)).prediction) == ["good", "bad"]


@pytest.mark.parametrize("lr", [1e-12, 1e9])
def test_a_collapsed_network_is_never_shipped(bases, lr):
    model = lowlm.train(make_reviews(), base=bases("bert"), lr=lr, epochs=1)
    assert "fine-tuned" not in [part.name for part in model.parts]
    assert any("collapsed" in note for note in model.metrics["notes"])
    assert list(model.predict(TEXTS).prediction) == ["good", "bad"]


def test_an_unknown_script_without_spaces(bases, tmp_path):
    data = make_reviews()
    aksara = {ord(letter): 0xA98F + i for i, letter in enumerate("abcdefghijklmnopqrstuvwxyz")} | {32: None}
    model = lowlm.train(
        data.assign(text=data.text.str.translate(aksara)), base=bases("bert"), out=tmp_path / "m", **FAST
    )
    assert any("could not read 100%" in note for note in model.metrics["notes"])
    assert model.metrics["scores"]["model"]["accuracy"]["value"] > 0.9
    texts = [text.translate(aksara) for text in TEXTS]
    assert lowlm.load(tmp_path / "m").predict(texts).equals(model.predict(texts))
    assert "[UNK]" not in transformers.AutoTokenizer.from_pretrained(tmp_path / "m").tokenize(texts[0])


def test_composed_and_decomposed_letters_predict_alike(bases):
    data = make_reviews()
    model = lowlm.train(data.assign(text=data.text.str.replace("e", "é")), preset="quick", base=bases("bert"))
    composed, decomposed = (model.probabilities([unicodedata.normalize(form, "énak ẹ́")]) for form in ("NFC", "NFD"))
    assert np.array_equal(composed, decomposed)


def test_predict_keeps_a_frame_whole():
    frame = pd.DataFrame({"text": ["enak", None, "rusak"], "prediction": ["mine"] * 3}, index=[7, 7, 3])
    answers = lowlm.train(make_reviews(), preset="ngrams").predict(frame)
    assert list(answers.index) == [7, 7, 3] and list(answers.input_prediction) == ["mine"] * 3
    assert list(answers.prediction) == ["good", "", "bad"] and list(answers.confidence.isna()) == [False, True, False]


def zero_the_end(file):
    """As a copy that broke off leaves a file that was first made at its full size."""
    content = file.read_bytes()
    assert any(content[-1000:])
    file.write_bytes(content[:-1000] + bytes(1000))


def test_a_base_with_changed_weights_is_refused(bases, tmp_path):
    lowlm.train(make_reviews(20), preset="quick", base=bases("bert"), out=tmp_path / "model")
    lowlm.load(tmp_path / "model")
    zero_the_end(tmp_path / "model/model.safetensors")
    with pytest.raises(UserError, match="is not as it was saved"):
        lowlm.classifier_learner(make_reviews(20), tmp_path / "model")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: (m / "lowlm.json").unlink(), "not a model folder"),
        (lambda m: (m / "lowlm.json").write_text("{"), "damaged"),
        (lambda m: (m / "lowlm.json").write_text(json.dumps({"format": 2})), "format 2"),
        (lambda m: (m / "ngrams.safetensors").write_bytes(b"cut"), "ngrams.safetensors is missing or cut"),
        (lambda m: zero_the_end(m / "ngrams.safetensors"), "ngrams.safetensors is not as it was saved"),
        (
            lambda m: (m / "lowlm.json").write_text(
                (m / "lowlm.json").read_text().replace('"name": "ngrams"', '"name": "../x"')
            ),
            "damaged",
        ),
    ],
)
def test_a_damaged_folder_is_refused_by_name(tmp_path, damage, message):
    lowlm.train(make_reviews(20), preset="ngrams", out=tmp_path / "model")
    damage(tmp_path / "model")
    with pytest.raises(UserError, match=message):
        lowlm.load(tmp_path / "model")


def test_a_real_pretrained_model_end_to_end(tmp_path):
    data = pd.read_csv(shipped("data/reviews.csv"))
    base = "sentence-transformers/all-MiniLM-L6-v2"
    model = lowlm.train(data, base=base, out=tmp_path / "model", lr=6e-4, epochs=5)
    assert model.metrics["scores"]["fine-tuned"]["accuracy"]["low"] > data.label.value_counts(normalize=True).max()
    answers = lowlm.load(tmp_path / "model").predict(data)
    assert (answers.prediction == data.label).mean() > 0.9
    moved = abs(answers.filter(like="p_") - model.predict(data).filter(like="p_")).to_numpy()
    assert moved.mean() < 0.005 and moved.max() < 0.05  # a network of this size is saved in 16 bits
