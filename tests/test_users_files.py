"""lowlm replaces only what it wrote, never an input, and keeps permissions."""

import os
import shutil
import stat
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import make_reviews
from safetensors.numpy import save_file

import lowlm
from lowlm import Corpus, UserError
from lowlm.data.benchmark_layout import export_wikitext
from lowlm.data.corpus.corpus import read_texts
from lowlm.models.tiny import tiny_base
from lowlm.recipes.pretrain import Adaptation
from lowlm.recipes.push import pack
from lowlm.recipes.workspace import Runner, Workspace, work_key
from lowlm.storage.checkpoint_folder import checkpoint_folder
from lowlm.storage.folders import new_file, new_folder, shipped
from lowlm.storage.ownership import RECORD
from lowlm.storage.settings import Settings
from lowlm.vocab.ids import token_ids
from lowlm.vocab.tokenizers import train_tokenizer

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
RAW = shipped("data/raw.txt")
FORMAT_1 = Path(__file__).parent / "format-1"
KEY = "1" * 64
OTHER_KEY = "2" * 64


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def put(folder, name, text="mine"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    return folder / name


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def save(folder, **options):
    with new_folder(folder, **options) as draft:
        put(draft, "new.safetensors", "new")
        put(draft, "README.md", "A card.")
    return folder


def assert_replaceable(folder):
    with pytest.raises(UserError, match="--force"):
        save(folder)
    save(folder, force=True)
    assert sorted(path.name for path in folder.iterdir()) == [RECORD, "README.md", "new.safetensors"]


def assert_refused(folder, named):
    before = snapshot(folder.parent)
    for force in (False, True):
        with pytest.raises(UserError) as caught:
            save(folder, force=force)
        assert named in str(caught.value) and "--force" not in str(caught.value)
    assert snapshot(folder.parent) == before


@pytest.mark.parametrize("force", [[], ["--force"]])
@pytest.mark.parametrize("out", ["Documents", pytest.param("link", marks=posix)])
@pytest.mark.parametrize("job", ["train", "corpus", "compare", "degrade", "pretrain", "export"])
def test_no_command_replaces_a_users_folder(cli, job, out, force, reviews, bases, tmp_path):
    put(tmp_path, "Documents/thesis.docx")
    if out == "link":
        (tmp_path / "link").symlink_to(tmp_path / "Documents")
    arguments = {
        "train": [reviews, "--preset", "ngrams"],
        "corpus": [RAW],
        "compare": [reviews, "--presets", "ngrams"],
        "degrade": [reviews, "--preset", "ngrams"],
        "pretrain": [RAW, "--base", bases("bert")],
        "export": [FORMAT_1 / "merged", "--corpus", RAW],
    }
    before = snapshot(tmp_path)
    status, _, err = cli(job, *arguments[job], "--out", tmp_path / out, *force)
    assert status == 2 and "thesis.docx" in err and "--force" not in err
    assert snapshot(tmp_path) == before


def test_a_users_folder_named_like_the_language_model_is_kept(cli, reviews, bases, tmp_path):
    put(tmp_path, "m-lm/thesis.docx")
    before = snapshot(tmp_path)
    status, _, err = cli("train", reviews, "--corpus", RAW, "--base", bases("bert"), "--out", tmp_path / "m", "--force")
    assert status == 2 and "m-lm holds thesis.docx" in err and "--force" not in err
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "names",
    [
        ["README.md"],
        ["config.json", "model.safetensors"],
        ["lowlm.json", "metrics.json"],
        ["corpus.json", "train.jsonl"],
        ["results.csv", "results.md", "results.png", "results.svg", "results.tex"],
        ["wiki.train.raw"],
        [".git/HEAD"],
    ],
)
def test_a_file_is_not_lowlms_for_its_name(names, tmp_path):
    for name in names:
        put(tmp_path / "out", name, "{}")
    assert_refused(tmp_path / "out", Path(names[0]).name)


@pytest.mark.parametrize(
    "kind", ["model", "merged", "best", "multi-label", "ensemble", "onnx", "student", "language-model", "corpus"]
)
def test_a_folder_of_the_first_release_is_replaced_unless_the_user_added_to_it(kind, tmp_path):
    folder = shutil.copytree(FORMAT_1 / kind, tmp_path / "out")
    added = put(folder, "rows.json")
    assert_refused(folder, "rows.json")
    added.unlink()
    assert_replaceable(folder)


def corpus_with_extras(out, base):
    corpus = Corpus.read(RAW, out=out)
    export_wikitext(corpus, out / "wikitext")
    token_ids(corpus, train_tokenizer(corpus))


def comparison(out, base):
    lowlm.compare(make_reviews(), ["ngrams", "bayes-counts"], test=make_reviews(30, 1), save_ensemble=True, out=out)


def comparison_of_language_models(out, base):
    lowlm.compare(corpus=RAW, base=base, lm_stages="all: 0.1 at 1e-3", out=out)


def degradation(out, base):
    lowlm.degrade(make_reviews(), preset="ngrams", sizes=[20, 40], seeds=[0], out=out)


@pytest.mark.parametrize("write", [corpus_with_extras, comparison, comparison_of_language_models, degradation])
def test_a_folder_with_others_inside_is_known_with_or_without_its_record(write, bases, tmp_path):
    write(tmp_path / "recorded", bases("bert"))
    assert [path.name for path in tmp_path.iterdir()] == ["recorded"]
    shutil.copytree(tmp_path / "recorded", tmp_path / "bare", ignore=shutil.ignore_patterns(RECORD))
    for folder in (tmp_path / "recorded", tmp_path / "bare"):
        for inner in [folder, *folder.glob("[!.]*/"), *folder.glob("models/*"), *folder.glob(".tokens")]:
            added = put(inner, "notes.txt")
            assert_refused(folder, "notes.txt")
            added.unlink()
        assert_replaceable(folder)


@pytest.mark.parametrize(
    ("add", "named"),
    [
        (lambda folder: put(folder, "notes/monday.txt"), "monday.txt"),
        (lambda folder: put(folder, ".env"), ".env"),
        (lambda folder: put(folder, "README.md", "A card, by our team."), "README.md"),
        (lambda folder: put(folder, ".ipynb_checkpoints/work-checkpoint.ipynb"), "work-checkpoint.ipynb"),
        (lambda folder: (folder / "to-sort").mkdir(), "to-sort"),
        (lambda folder: save(folder / "small"), "small"),
        pytest.param(lambda folder: (folder / "home").symlink_to(folder.parent / "absent"), "home", marks=posix),
    ],
)
def test_what_the_user_adds_to_a_result_is_kept(add, named, tmp_path):
    add(save(tmp_path / "out"))
    assert_refused(tmp_path / "out", named)


def test_clutter_and_damage_do_not_block_a_replacement(tmp_path):
    put(tmp_path, "out/.DS_Store")
    folder = save(tmp_path / "out")
    for name in (".DS_Store", "Thumbs.db", "desktop.ini", "._README.md", "new.safetensors"):
        put(folder, name)
    (folder / "README.md").unlink()
    (folder / ".ipynb_checkpoints").mkdir()
    assert_replaceable(folder)


def test_a_file_saved_during_the_run_is_kept_and_so_is_the_result(tmp_path):
    folder = save(tmp_path / "out")
    with pytest.raises(UserError, match="out-2"), new_folder(folder, force=True) as draft:
        put(draft, "result", "second")
        put(folder, "notes.txt")
    assert (folder / "notes.txt").read_text() == "mine" and (tmp_path / "out-2/result").read_text() == "second"


@pytest.mark.parametrize(
    "name", [".out.partial/a.txt", ".out.partial", ".out.replaced/a.txt", ".out.replaced", ".out.lock"]
)
def test_a_users_hidden_neighbour_is_kept(name, tmp_path):
    put(tmp_path, name)
    assert_refused(tmp_path / "out", name.partition("/")[0])


def test_a_folder_that_a_stopped_run_moved_aside_is_put_back(tmp_path):
    save(tmp_path / "out").rename(tmp_path / ".out.replaced")
    assert_replaceable(tmp_path / "out")
    shutil.copytree(tmp_path / "out", tmp_path / ".out.replaced")
    save(tmp_path / "out", force=True)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_the_record_is_neither_pushed_nor_read_as_text(reviews, tmp_path):
    lowlm.train(reviews, preset="ngrams", out=tmp_path / "m")
    corpus = Corpus.read(RAW, out=tmp_path / "c")
    assert RECORD not in pack(tmp_path / "m").contents() | pack(corpus).contents()
    with new_folder(tmp_path / "texts") as draft:
        put(draft, "a.txt", "Udan deres.")
    assert list(read_texts(tmp_path / "texts")) == ["Udan deres."]


def test_a_corpus_in_memory_is_an_input_too(bases, tmp_path):
    corpus = Corpus.read(RAW, out=tmp_path / "c")
    with pytest.raises(UserError, match="which this run reads"):
        lowlm.pretrain(corpus, base=bases("bert"), out=tmp_path / "c", force=True)


def interrupt(out, key):
    """Leave the checkpoint folder of a run that was stopped."""
    with pytest.raises(KeyboardInterrupt), checkpoint_folder(out, key) as folder:
        save_file({"weight": np.zeros(2)}, folder / "fit.safetensors", {"lowlm": "{}"})
        raise KeyboardInterrupt
    return folder


@pytest.mark.parametrize("name", ["run.txt", "epoch-1.safetensors"])
def test_a_users_folder_of_checkpoints_is_kept(name, tmp_path):
    put(tmp_path / "m.checkpoints", name)
    before = snapshot(tmp_path)
    with pytest.raises(UserError, match="holds something else"), checkpoint_folder(tmp_path / "m", KEY, force=True):
        pass
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("key", [KEY, OTHER_KEY])
def test_a_users_files_outlast_the_checkpoints_beside_them(key, tmp_path):
    folder = interrupt(tmp_path / "m", KEY)
    put(folder, "notes.txt")
    save_file({"weight": np.ones(2)}, folder / "mine.safetensors")
    with checkpoint_folder(tmp_path / "m", key, force=True):
        assert (folder / "fit.safetensors").exists() == (key == KEY)
    with checkpoint_folder(tmp_path / "m", "3" * 64):
        pass
    assert sorted(path.name for path in folder.iterdir()) == ["mine.safetensors", "notes.txt", "run.txt"]


def test_checkpoints_go_with_their_drafts_and_clutter(tmp_path):
    folder = interrupt(tmp_path / "m", KEY)
    for name in (".DS_Store", ".fit.safetensors.partial", ".fit.safetensors.lock", ".tmpAb3xYz"):
        put(folder, name)
    with checkpoint_folder(tmp_path / "m", KEY):
        pass
    assert not list(tmp_path.iterdir())


@posix
@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("out", ["rows.xlsx", "m/../rows.xlsx", "symbolic.xlsx", "hard.xlsx", "m/README.md"])
def test_an_output_file_never_replaces_an_input(out, force, tmp_path):
    rows = put(tmp_path, "rows.xlsx")
    (tmp_path / "symbolic.xlsx").symlink_to(rows)
    (tmp_path / "hard.xlsx").hardlink_to(rows)
    inputs = [None, pd.DataFrame(), "-", "~ long text " * 500, "owner/name", save(tmp_path / "m"), str(rows)]
    before = snapshot(tmp_path)
    with (
        pytest.raises(UserError, match="this run reads") as caught,
        new_file(tmp_path / out, force=force, inputs=inputs),
    ):
        pass
    assert "--force" not in str(caught.value) and snapshot(tmp_path) == before


def test_results_can_be_saved_again_in_the_models_folder(tmp_path):
    model = save(tmp_path / "m")
    for text in ("first", "second"):
        with new_file(model / "answers.csv", force=True, inputs=[model]) as draft:
            draft.write_text(text)
    assert (model / "answers.csv").read_text() == "second"


@posix
@pytest.mark.parametrize("wanted", [0o700, 0o750, 0o775])
@pytest.mark.parametrize("empty", [True, False])
def test_a_folder_keeps_its_mode_and_its_draft_is_no_more_open(wanted, empty, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    if not empty:
        (save(folder) / "README.md").chmod(0o600)
    folder.chmod(wanted)
    with new_folder(folder, force=True) as draft:
        put(draft, "README.md")
        assert mode(draft) & ~wanted == 0
    assert mode(folder) == wanted
    assert empty or mode(folder / "README.md") == 0o600


@posix
@pytest.mark.parametrize("wanted", [0o600, 0o664])
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "parquet"])
def test_a_file_keeps_its_mode_and_its_draft_is_no_more_open(wanted, suffix, cli, reviews, tmp_path):
    out = put(tmp_path, f"answers.{suffix}")
    out.chmod(wanted)
    with new_file(out, force=True) as draft:
        draft.write_text("first")
        assert mode(draft) & ~wanted == 0
    assert cli("predict", FORMAT_1 / "onnx", reviews, "--out", out, "--force")[0] == 0
    assert mode(out) == wanted and out.stat().st_size > 1000


@posix
def test_a_group_that_cannot_be_kept_opens_nothing_to_another(tmp_path, monkeypatch):
    def forbidden(*arguments):
        raise PermissionError

    folder = save(tmp_path / "out")
    others = set(os.getgroups() if os.getuid() else [12345]) - {folder.stat().st_gid}
    if not others:
        pytest.skip("needs a second group")
    os.chown(folder, -1, group := others.pop())
    folder.chmod(0o750)
    save(folder, force=True)
    assert (folder.stat().st_gid, mode(folder)) == (group, 0o750)
    monkeypatch.setattr(os, "chown", forbidden)
    assert mode(save(folder, force=True)) == 0o700


@posix
def test_what_is_saved_beside_a_private_folder_is_private(bases, tmp_path):
    (tmp_path / "m").mkdir(0o700)
    settings = Settings.resolve(base=bases("bert"), lm_stages="all: 0.1 at 1e-3")
    with Workspace(tmp_path / "m") as workspace:
        workspace.keep_checkpoints(work_key(settings, []))
        Adaptation(settings, workspace, [RAW], [], "utf-8").train(Runner.start(settings, workspace))
        assert mode(tmp_path / "m.checkpoints") == mode(tmp_path / "m-lm") == 0o700


def test_an_adapted_model_is_reused_only_for_a_base_with_the_same_content(tmp_path):
    def adapted(base):
        settings = Settings.resolve(base=base, lm_stages="all: 0.1 at 1e-3")
        with Workspace(tmp_path / "m", force=True) as workspace:
            adaptation = Adaptation(settings, workspace, [RAW], [], "utf-8")
            adaptation.train(Runner.start(settings, workspace))
        return adaptation.done, (tmp_path / "m-lm/model.safetensors").read_bytes()

    _, first = adapted(tiny_base(tmp_path / "a/lm", seed=0))
    assert adapted(shutil.copytree(tmp_path / "a/lm", tmp_path / "copy")) == (True, first)
    reused, second = adapted(tiny_base(tmp_path / "b/lm", seed=1))
    assert not reused and second != first


@pytest.mark.parametrize("setting", ["base", "second_base"])
@pytest.mark.parametrize(
    ("name", "matters"),
    [("model.safetensors", True), ("tokenizer.json", True), ("config.json", True), ("README.md", False)],
)
def test_a_base_that_changes_in_place_is_another_base(setting, name, matters, bases, tmp_path):
    base = shutil.copytree(bases("bert"), tmp_path / "lm")
    put(base, "README.md")
    settings = Settings.resolve("best", **{setting: str(base)})
    before = work_key(settings, [])
    (base / name).write_bytes((base / name).read_bytes()[:-1] + b"?")
    assert (work_key(settings, []) != before) == matters
