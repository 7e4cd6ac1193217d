"""Failures of the machine, inputs past the limits, and folders from strangers."""

import bz2
import json
import os
import shutil
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from conftest import make_reviews

import lowlm
from lowlm import UserError
from lowlm.storage.folders import new_folder, shipped

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits and signals")
CAPPED = """
import resource, signal, sys
from lowlm.cli.main import main
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(getattr(resource, sys.argv[1]), (int(sys.argv[2]),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
sys.exit(main(sys.argv[3:]))
"""


def capped(limit, amount, *arguments):
    command = [sys.executable, "-c", CAPPED, limit, str(amount), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def model(reviews, tmp_path):
    lowlm.train(reviews, preset="ngrams", out=tmp_path / "model")
    return tmp_path / "model"


@posix
@pytest.mark.parametrize("job", ["ngrams", "quick", "corpus", "csv", "xlsx", "parquet"])
def test_a_full_disk_is_named_and_spares_earlier_work(job, model, reviews, bases, tmp_path):
    if job in ("ngrams", "quick"):
        command = ["train", reviews, "--preset", job, "--base", bases("bert"), "--out", model]
    elif job == "corpus":
        command = ["corpus", shipped("data/raw.txt"), "--out", model]
    else:
        (tmp_path / f"earlier.{job}").write_text("earlier results")
        command = ["predict", model, shipped("data/reviews.csv"), "--out", tmp_path / f"earlier.{job}"]
    before, done = contents(tmp_path), capped("RLIMIT_FSIZE", 4000, *command, "--force")
    assert done.returncode == 2 and "Free some space" in done.stderr and "Traceback" not in done.stderr, done.stderr
    assert contents(tmp_path) == before


@posix
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("long.csv", lambda: "text,label\nenak,a\n" + "ora enak " * 300_000 + ",b\n", "row 3 has 2,700,000 characters"),
        (
            "many.csv",
            lambda: "text,label\n" + "".join(f"enak {i} lho,k{i % 1001}\n" for i in range(5000)),
            "1,001 labels",
        ),
        ("deep.jsonl", lambda: '{"text": "a", "label": ' + "[" * 200_000 + "]" * 200_000 + "}", "nested too deeply"),
    ],
)
def test_past_a_limit_comes_a_refusal_within_a_cap_on_memory(name, content, message, tmp_path):
    (tmp_path / name).write_text(content())
    done = capped("RLIMIT_DATA", 1_000_000_000, "train", tmp_path / name, "--preset", "ngrams", "--out", tmp_path / "m")
    assert done.returncode == 2 and message in done.stderr, done.stderr


@posix
def test_a_compressed_bomb_and_deep_markup_within_a_cap_on_memory(tmp_path):
    (tmp_path / "bomb.txt.bz2").write_bytes(bz2.compress(b"a" * 10_000_000) * 500)
    done = capped("RLIMIT_DATA", 1_000_000_000, "corpus", tmp_path / "bomb.txt.bz2", "--out", tmp_path / "c")
    assert done.returncode == 2 and "unpacks to over 500 times" in done.stderr, done.stderr

    page = "<page><title>{}</title><ns>0</ns><revision><text>{}</text></revision></page>"
    pages = page.format("A", "{{a|" * 200_000 + "}}" * 200_000) + page.format("B", "Gunung iku dhuwur banget lho.")
    (tmp_path / "dump.xml").write_text(
        f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">{pages}</mediawiki>'
    )
    done = capped("RLIMIT_DATA", 1_000_000_000, "corpus", tmp_path / "dump.xml", "--out", tmp_path / "c")
    assert done.returncode == 0 and list(lowlm.Corpus(tmp_path / "c").texts()) == ["Gunung iku dhuwur banget lho."]


def test_a_text_over_the_limit_is_not_predicted(model):
    with pytest.raises(UserError, match=r"starts 'ora enak .* over the limit"):
        lowlm.load(model).predict(["enak", "ora enak " * 300_000])


STOPPED = """
import importlib, signal, sys
from lowlm.cli.main import main
module, name = sys.argv[1].split(":")
setattr(importlib.import_module(module), name, lambda *a, **k: signal.raise_signal(int(sys.argv[2])))
sys.exit(main(sys.argv[3:]))
"""


@posix
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
@pytest.mark.parametrize("stage", ["lowlm.recipes.parts:fit_linear", "lowlm.predictors.model:write_manifest"])
def test_a_stopped_run_spares_the_model_that_it_would_replace(cli, model, reviews, stage, stop, tmp_path):
    command, before = ["train", reviews, "--preset", "bayes-counts", "--out", model, "--force"], contents(model)
    stopped = [sys.executable, "-c", STOPPED, stage, str(getattr(signal, stop).value), *command]
    done = subprocess.run(stopped, capture_output=True, text=True, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL))
    assert done.returncode == (130 if stop == "SIGINT" else -9) and "Traceback" not in done.stderr
    assert contents(model) == before and cli(*command)[0] == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "reviews.csv"]


def test_two_runs_cannot_share_a_folder(cli, reviews, tmp_path):
    with new_folder(tmp_path / "m") as draft:
        (draft / "mine").write_text("first")
        status, _, err = cli("train", reviews, "--preset", "ngrams", "--out", tmp_path / "m", "--force")
        assert status == 2 and "Another run" in err
    assert (tmp_path / "m/mine").read_text() == "first"


@posix
def test_a_place_that_cannot_be_written_is_refused_first(cli, reviews):
    status, _, err = cli("train", reviews, "--out", "/sys/model")  # read-only even for root
    assert status == 2 and "Cannot write /sys/model" in err and "Read" not in err.split("lowlm:")[0]


def edit(name, **values):
    return lambda folder: (folder / name).write_text(json.dumps(json.loads((folder / name).read_bytes()) | values))


def link_out(folder):
    (folder / "tokenizer.json").rename(folder.parent / "outside.json")
    (folder / "tokenizer.json").symlink_to(folder.parent / "outside.json")


def index_out(folder):
    (folder / "model.safetensors.index.json").write_text('{"weight_map": {"a": "../other.safetensors"}}')


def part_out(folder):
    manifest = json.loads((folder / "lowlm.json").read_bytes())
    edit("lowlm.json", parts=[manifest["parts"][0] | {"changes": "../other"}])(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (edit("config.json", auto_map={"AutoModel": "own.Model"}), "sets auto_map"),
        (edit("config.json", attn_implementation="someone/kernel"), "sets attn_implementation"),
        (edit("tokenizer_config.json", fast_tokenizer_files=["../tokenizer.json"]), "sets fast_tokenizer_files"),
        (lambda folder: (folder / "adapter_config.json").write_text("{}"), "asks for another model"),
        (lambda folder: (folder / "config.json").write_text("{"), "config.json is damaged"),
        pytest.param(link_out, "tokenizer.json is a link", marks=posix),
        (index_out, "names outside files"),
        (part_out, "not the name of a part"),
    ],
)
def test_a_strangers_folder_runs_no_code_and_leads_nowhere(change, message, bases, tmp_path):
    lowlm.train(make_reviews(20), preset="quick", base=bases("bert"), out=(folder := tmp_path / "m"))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    change(folder)
    with pytest.raises(UserError, match=message):
        lowlm.load(folder)
    if change is not part_out:
        with pytest.raises(UserError, match=message):
            lowlm.train(make_reviews(20), preset="quick", base=folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_what_a_base_says_of_other_files_and_code_is_not_saved(family, bases, tmp_path):
    base = shutil.copytree(bases(family), tmp_path / "base")
    code = {"AutoModel": "own.Model"}
    edit("config.json", auto_map=code, _attn_implementation_autoset=True, extra={"words_file": "/a/w.txt"})(base)
    edit("tokenizer_config.json", merges_file="/a/merges.txt", special_tokens_map_file="/a/map.json")(base)
    rows = make_reviews(20)
    model = lowlm.train(rows, preset="quick", base=base, out=tmp_path / "m")
    assert lowlm.load(tmp_path / "m").predict(rows).equals(model.predict(rows))
    saved = b"".join(file.read_bytes() for file in tmp_path.glob("m/*config.json"))
    assert b"own.Model" not in saved and b"/a/" not in saved


def test_a_saved_flag_or_a_macs_clutter_does_not_close_a_folder(bases, tmp_path):
    lowlm.train(make_reviews(20), preset="quick", base=bases("bert"), out=tmp_path / "m")
    edit("config.json", _attn_implementation_autoset=True)(tmp_path / "m")
    (tmp_path / "m/._config.json").write_bytes(b"\0\5\26\7")
    assert lowlm.load(tmp_path / "m").labels == ["bad", "good"]


def test_a_cached_base_needs_no_network(bases, reviews, tmp_path):
    home = tmp_path / "cache/models--some--model"
    (home / "refs").mkdir(parents=True)
    (home / "refs/main").write_text(commit := "a" * 40)
    shutil.copytree(bases("bert"), home / "snapshots" / commit)
    offline = {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
    command = [
        sys.executable,
        "-m",
        "lowlm",
        "train",
        reviews,
        "--preset",
        "quick",
        "--base",
        "some/model",
        "--out",
        tmp_path / "m",
    ]
    assert subprocess.run(command, env=os.environ | offline, capture_output=True).returncode == 0
    assert lowlm.load(tmp_path / "m").record["settings"]["base"] == "some/model"


def test_the_same_seed_writes_the_same_files(bases, reviews, tmp_path):
    options = {
        "corpus": shipped("data/raw.txt"),
        "preset": "ulmfit",
        "size": "tiny",
        "cpu_tokens": 5000,
        "task_epochs": 1,
    }
    for name, seed in [("a", 0), ("b", 0), ("c", 1)]:
        lowlm.train(reviews, out=tmp_path / name, seed=seed, stages="all: 6 at 5e-3", batch_size=8, **options)
    a, b, c = ((tmp_path / name / "model.safetensors").read_bytes() for name in "abc")
    assert a == b != c


def test_scoring_a_language_model_takes_flat_memory(bases):
    lm, peaks = lowlm.lm_learner(shipped("data/raw.txt"), bases("bert")), []
    for count in (300, 3000):
        tracemalloc.start()
        assert np.isfinite(lm.score(f"aku lan kowe {i} ana ing omah" for i in range(count)).loss)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]
