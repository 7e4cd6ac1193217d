"""The commands: their output, their refusals, and what they import."""

import json
import os
import subprocess
import sys

import openpyxl
import pytest
from conftest import csv_rows, make_reviews

import lowlm
from lowlm.storage.folders import new_folder


@pytest.fixture
def model(tmp_path):
    lowlm.train(make_reviews().replace({"bad": "-1", "good": "=good"}), preset="ngrams", out=tmp_path / "model")
    return tmp_path / "model"


def test_train_predict_evaluate(cli, reviews, tmp_path):
    status, out, _ = cli("train", reviews, "--preset", "ngrams", "--out", tmp_path / "m", "--set", "folds=3")
    assert status == 0 and "3 rounds" in out and "report.html" in out

    new = make_reviews(30, seed=9).assign(id=[f"{i:03}" for i in range(30)])
    new.to_csv(tmp_path / "new.csv", index=False)
    rows = csv_rows(cli("predict", tmp_path / "m", tmp_path / "new.csv")[1])
    assert list(rows[0]) == ["text", "label", "id", "prediction", "confidence", "p_bad", "p_good"]
    assert [(row["id"], row["prediction"]) for row in rows] == list(zip(new.id, new.label))
    assert (
        json.loads(cli("evaluate", tmp_path / "m", tmp_path / "new.csv", "--json")[1])["scores"]["model"]["accuracy"][
            "value"
        ]
        == 1
    )


def test_demo_twice_keeps_both_results(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "no evidence" in cli("demo", "--preset", "ngrams")[1]
    assert os.path.join("lowlm-demo-2", "report.html") in cli("demo", "--preset", "ngrams")[1]  # noqa: PTH118


def test_standard_input_on_a_legacy_console_without_torch(model, reviews, tmp_path):
    script = f"""
import sys
from lowlm.cli.main import main
main(["train", {str(reviews)!r}, "--preset", "ngrams", "--out", {str(tmp_path / "other")!r}])
main(["inspect", {str(reviews)!r}])
print("---")
main(["predict", {str(model)!r}, "-"])
assert "torch" not in sys.modules and "matplotlib" not in sys.modules
"""
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(
        [sys.executable, "-c", script], input="так, rusak\r\n\r\nenak".encode(), capture_output=True, env=environment
    )
    assert done.returncode == 0, done.stderr
    rows = csv_rows(done.stdout.decode().partition("---")[2].lstrip())
    assert [(row["text"], row["prediction"]) for row in rows] == [("так, rusak", "-1"), ("", ""), ("enak", "'=good")]


def test_prediction_imports_no_fastai(bases, tmp_path):
    lowlm.train(make_reviews(), base=bases("bert"), out=tmp_path / "m", lr=3e-3)
    script = f"import lowlm, sys; lowlm.load({str(tmp_path / 'm')!r}).predict(['enak']); print('fastai' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize("header", ["", "ulasan\n", "Text\n"])
def test_one_typed_column_loses_no_row(cli, model, tmp_path, header):
    texts = ["enak tenan", "resik, murah", "rusak", "suwe banget"]
    (tmp_path / "new.csv").write_text(header + "\n".join(texts))
    assert [next(iter(row.values())) for row in csv_rows(cli("predict", model, tmp_path / "new.csv")[1])] == texts


def test_formulas_stay_text_in_every_output(cli, model, tmp_path):
    (tmp_path / "new.csv").write_text("text\n=1+1 enak, так\n", encoding="utf-8")
    for ending in ["csv", "xlsx", "jsonl"]:
        assert cli("predict", model, tmp_path / "new.csv", "--out", tmp_path / f"out.{ending}")[0] == 0
    assert (tmp_path / "out.csv").read_text(encoding="utf-8").startswith("\ufefftext,")
    assert csv_rows((tmp_path / "out.csv").read_text(encoding="utf-8-sig"))[0]["text"] == "'=1+1 enak, так"
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1 enak, так", "s")
    assert json.loads((tmp_path / "out.jsonl").read_text(encoding="utf-8"))["prediction"] == "=good"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--preset", "qiuck"], "Did you mean 'quick'"),
        (["--set", "epoch=3"], "Did you mean 'epochs'"),
        (["--set", "epochs"], "KEY=VALUE"),
        (["--set", "out=x"], "no setting 'out'"),
        (["--set", "lr=fast"], "lr cannot be 'fast'"),
        (["--seed", "-1"], "seed cannot be '-1'"),
        (["--recall", "90"], "at most 1"),
        (["--recall", "0.9"], "which class"),
        (["--recall", "god=0.9"], "Did you mean 'good'"),
        (["--label", "lable"], "Did you mean 'label'"),
        (["--test", "absent.csv"], "no file absent.csv"),
        (["--settings", "absent.ini"], "Cannot read absent.ini"),
        ([], "no model folder ./absent"),
    ],
)
def test_a_mistake_is_refused_before_any_work_and_loses_nothing(cli, reviews, model, options, message):
    before = {file: file.read_bytes() for file in model.parent.rglob("*") if file.is_file()}
    status, out, err = cli("train", reviews, "--base", "./absent", "--out", model, "--force", *options)
    assert (status, out) == (2, "") and message in err
    assert before == {file: file.read_bytes() for file in model.parent.rglob("*") if file.is_file()}


def test_a_single_class_is_refused(cli, tmp_path):
    make_reviews().assign(label="good").to_csv(tmp_path / "a.csv", index=False)
    status, _, err = cli("train", tmp_path / "a.csv", "--out", tmp_path / "m")
    assert status == 2 and "at least two classes" in err


def test_nothing_is_replaced_without_force(cli, reviews, model, tmp_path):
    train = ["train", reviews, "--preset", "ngrams", "--out"]
    assert "--force" in cli(*train, model)[2]
    assert "which this run reads" in cli(*train, tmp_path, "--force")[2]
    (tmp_path / "old.csv").write_text("kept")
    assert "--force" in cli("predict", model, reviews, "--out", tmp_path / "old.csv")[2]
    assert "which this run reads" in cli("predict", model, reviews, "--out", reviews, "--force")[2]
    with new_folder(tmp_path / "busy"):
        assert "Another run" in cli(*train, tmp_path / "busy")[2]
    assert cli(*train, model, "--force")[0] == 0 and lowlm.load(model).labels == ["bad", "good"]


def test_a_locked_results_file_is_refused_first(cli, reviews, tmp_path, monkeypatch):
    def locked(path, mode="r", **options):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "old.csv").write_text("kept")
    monkeypatch.setattr("pathlib.Path.open", locked)
    assert "open in Excel" in cli("predict", tmp_path / "absent", reviews, "--out", tmp_path / "old.csv", "--force")[2]


def test_a_settings_file_as_notepad_saves_it(cli, reviews, tmp_path):
    (tmp_path / "mine.ini").write_text("[Mine]\r\n  extends = ngrams\r\nFolds: 4  # enough\r\n", encoding="utf-16")
    cli("train", reviews, "--preset", "mine", "--settings", tmp_path / "mine.ini", "--out", tmp_path / "m")
    assert lowlm.load(tmp_path / "m").record["settings"]["folds"] == 4
