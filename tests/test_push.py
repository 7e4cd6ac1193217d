"""Cards, and pushing to a stand-in for the Hub on this machine."""

import hashlib
import json
import shutil
import threading

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
from conftest import csv_rows, make_reviews
from huggingface_hub import DatasetCard, ModelCard, constants
from local_hub import TOKEN, Hub, Repository

import lowlm
from lowlm.data.text import fingerprints
from lowlm.evaluation.cards import lm_card, model_card
from lowlm.evaluation.lineage import hub_licence, licence_flag, lineage
from lowlm.experiments.compare import ensemble
from lowlm.models.hub import fetch_base

NAME = "Zyxwana"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        settings = {"ENDPOINT": server.url, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_OFFLINE": False}
        settings |= {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_DISABLE_XET": True}
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        assert huggingface_hub.HfApi().endpoint == server.url
        yield server
        server.shutdown()


def everything(hub):
    return b"".join([*hub.received, *(file for each in hub.repositories.values() for file in each.files.values())])


@pytest.fixture(scope="module")
def rows():
    rows = make_reviews()
    rows.text += f" {NAME}"
    rows.loc[:10, "label"] = "good"  # mistakes, for the report to quote
    return rows


@pytest.fixture(scope="module")
def model(rows, bases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pushed") / "model"
    lowlm.train(rows, preset="quick", base=bases("bert"), out=folder)
    return folder


def test_a_model_goes_up_private_without_its_rows_and_comes_back(hub, model, rows, cli, tmp_path, monkeypatch):
    folder = shutil.copytree(model, tmp_path / "model")
    for own in ("notes.txt", "rows.json"):
        (folder / own).write_text(NAME)
    status, out, _ = cli("push", folder, "team/reviews", "--licence", "CC BY 4.0", "--language", "jv")
    repository = hub.repositories["model", "team/reviews"]
    assert status == 0 and "(private)" in out and repository.private

    fingerprint = fingerprints(rows.text[:1]).tobytes()
    assert (
        NAME in (model / "report.html").read_text("utf-8") and fingerprint in (model / "seen.safetensors").read_bytes()
    )
    assert NAME.lower().encode() not in everything(hub).lower() and fingerprint not in everything(hub)
    assert str(model.parent.parent).encode() not in everything(hub)
    card = ModelCard(repository.files["README.md"].decode()).data
    assert (card.license, card.language, card.pipeline_tag) == ("cc-by-4.0", ["jv"], "text-classification")
    assert card.eval_results[0].metric_value == round(
        lowlm.load(model).metrics["scores"]["model"]["macro_f1"]["value"], 4
    )

    expected = lowlm.load(model).predict(rows.text)
    rows.to_csv(tmp_path / "new.csv", index=False)
    status, out, said = cli("predict", "team/reviews", tmp_path / "new.csv")
    assert [row["prediction"] for row in csv_rows(out)] == list(expected.prediction) and "Downloading" in said
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert lowlm.load("team/reviews").predict(rows.text).equals(expected)
    assert "no fingerprints" in lowlm.evaluate("team/reviews", rows)["notes"][0]


@pytest.mark.parametrize(
    ("private", "flags", "message"),
    [
        (False, [], "is public"),
        (False, ["--force"], "is public"),
        (True, ["--public"], "is private"),
        (True, [], "holds"),
    ],
)
def test_an_existing_repository_is_left_alone(hub, model, cli, private, flags, message):
    hub.repositories["model", "me/taken"] = Repository(private, {"old.txt": b"old"})
    status, _, said = cli("push", model, "taken", *flags)
    assert status == 2 and message in said
    assert hub.repositories["model", "me/taken"] == Repository(private, {"old.txt": b"old"}) and not hub.large


def test_force_replaces_every_file_and_a_reader_gets_the_new_model(hub, model, rows, tmp_path):
    lowlm.push(model, "team/m", public=True)
    assert lowlm.load("team/m").parts[0].name == "quick"
    lowlm.train(rows, preset="ngrams", out=tmp_path / "small")
    lowlm.push(tmp_path / "small", "team/m", public=True, force=True)
    repository = hub.repositories["model", "team/m"]
    assert not repository.private and "model.safetensors" not in repository.files
    assert [part.name for part in lowlm.load("team/m").parts] == ["ngrams"]


def test_an_ensemble_of_unlike_networks_travels_whole_and_exports(hub, bases, rows, tmp_path):
    members = []
    for family in ("bert", "roberta"):
        lowlm.classifier_learner(rows, bases(family)).save_pretrained(tmp_path / family)
        members.append(tmp_path / family)
    expected = ensemble(members, out=tmp_path / "both").probabilities(rows.text)
    lowlm.push(tmp_path / "both", "team/both")
    files = hub.repositories["model", "team/both"].files
    assert "2-fine-tuned/model.safetensors" in files and b"| Base model | roberta |" in files["README.md"]
    assert np.allclose(lowlm.load("team/both").probabilities(rows.text), expected)
    small = lowlm.export("team/both", corpus=[list(make_reviews(seed=1).text)], out=tmp_path / "small")
    assert np.allclose(small.probabilities(rows.text), expected, atol=0.01)


def test_mistakes_send_nothing(hub, model, reviews, cli, monkeypatch):
    assert "lowlm.json" in cli("push", model, "team/m", "--dry-run")[1]
    assert "never your own labelled rows" in cli("push", reviews, "team/m")[2]
    assert "ISO 639" in cli("push", model, "team/m", "--language", "Javanese")[2]
    assert "not a model folder" in cli("push", reviews.parent, "team/m")[2]
    assert not hub.received
    assert "no lowlm model of that name" in cli("predict", "team/absent", reviews)[2]
    monkeypatch.setenv("HF_TOKEN", "an-expired-token")
    status, _, said = cli("push", model, "team/m")
    assert status == 2 and "hf auth login" in said and not hub.repositories


def as_dataset(repository, folder):
    from datasets import load_dataset

    folder.mkdir()
    for name, content in repository.files.items():
        (folder / name).write_bytes(content)
    return load_dataset(str(folder), cache_dir=str(folder.with_name("datasets")))


def test_a_corpus_goes_up_without_what_was_dropped(hub, tmp_path, capsys):
    texts = ["Ibu lara panas wis telung dina suwene lan durung digawa menyang puskesmas.", *make_reviews(40).text]
    secret = f"{NAME}: {texts[0]}"  # dropped as a near-duplicate
    sources = [lowlm.Source([*texts[:20], secret], licence="CC BY-NC 4.0"), lowlm.Source(texts[20:], name="<b>web")]
    corpus = lowlm.Corpus.read(*sources, shares=(8, 2, 0), out=tmp_path / "corpus", workers=1)
    (corpus.folder / ".tokens").mkdir()
    (corpus.folder / ".tokens" / "ids.bin").write_text(NAME)
    assert all(NAME in (corpus.folder / name).read_text("utf-8") for name in ("README.md", "dropped.jsonl"))
    lowlm.push(corpus, "team/text")

    repository = hub.repositories["dataset", "team/text"]
    card = DatasetCard(repository.files["README.md"].decode())
    assert repository.private and NAME.encode() not in everything(hub) and "commercially" in capsys.readouterr().err
    assert (
        card.data.license == "unknown" and "| CC BY-NC 4.0 | non-commercial |" in card.text and "<b>" not in card.text
    )
    assert list(as_dataset(repository, tmp_path / "copy")["train"]["text"]) == list(corpus.texts())
    assert lowlm.Corpus.read(tmp_path / "copy").checksum == corpus.checksum


def test_a_translated_set_goes_up_without_originals_or_other_rows(hub, tmp_path):
    rows = make_reviews(20).assign(original=NAME, translated_by="a/b", translated_to="jav", translator_licence="mit")
    own = pd.DataFrame({"text": [f"Pak {NAME} seneng"], "label": ["good"]})
    pd.concat([rows, own]).rename(columns={"translated_by": "Translated By"}).to_csv(
        tmp_path / "mixed.csv", index=False
    )
    lowlm.push(tmp_path / "mixed.csv", "team/set", licence="Our own terms")

    repository = hub.repositories["dataset", "team/set"]
    card = DatasetCard(repository.files["README.md"].decode()).data
    assert NAME.encode() not in everything(hub) and "machine-translated" in card.tags
    assert (card.license, card.license_name) == ("other", "our-own-terms")
    back = lowlm.LabelledTexts.read(as_dataset(repository, tmp_path / "copy")["train"])
    assert back.texts == list(rows.text) and back.translations()[0]["rows"] == 20


def test_licences_reach_the_last_card_through_a_language_model(hub, bases, model, tmp_path):
    base = shutil.copytree(bases("bert"), tmp_path / "base")
    (base / "README.md").write_text("---\nlicense: apache-2.0\n---\n")
    corpus = lowlm.Corpus.read(lowlm.Source(list(make_reviews().text), name="news", licence="CC BY-NC 4.0"), workers=1)
    (folder := tmp_path / "lm").mkdir()
    metrics = lowlm.lm_learner(corpus, base).write(folder, {"lineage": lineage(base)})
    card = ModelCard(lm_card(metrics, json.loads((folder / "lowlm.json").read_text("utf-8")), []))
    assert card.data.base_model is None and "| Base model | base | apache-2.0 |  |" in card.text

    classifier = lowlm.load(model)
    classifier.record["lineage"] = lineage(folder)
    text = model_card(classifier, classifier.metrics)
    assert "| Base model | base | apache-2.0 |  |" in text and "| news | CC BY-NC 4.0 | non-commercial |" in text

    lowlm.push(folder, "team/lm")
    assert "seen.safetensors" not in hub.repositories["model", "team/lm"].files
    learn = lowlm.classifier_learner(make_reviews(), "team/lm")
    assert np.isin(learn.seen, fingerprints(make_reviews().text)).all() and lineage("team/lm")[-1]["name"] == "news"


@pytest.mark.parametrize(
    ("licence", "name", "flag"),
    [
        ("cc by-sa 4.0 International", "cc-by-sa-4.0", ""),
        ("Apache 2", "apache-2.0", ""),
        ("Unlicense", "unlicense", ""),
        ("CC-BY-NC-SA-4.0", "cc-by-nc-sa-4.0", "non-commercial"),
        ("for research only", "other", "non-commercial"),
        ("CC BY-ND 4.0", "cc-by-nd-4.0", "no derivatives"),
        ("All rights reserved, News Inc", "other", "not a common open licence"),
        ("Вільна", "other", "not a common open licence"),
        ("", "unknown", "unknown"),
    ],
)
def test_licences_as_people_write_them(licence, name, flag):
    assert (hub_licence(licence), licence_flag(licence)) == (name, flag)


def share_blobs(cache):
    """Move each file of weights to where the Hub's client keeps a file that came by Xet, and link to it as it does."""
    for weights in cache.glob("models--*/snapshots/*/*.safetensors"):
        blob = weights.resolve()
        name = hashlib.sha256(blob.read_bytes()).hexdigest()
        shared = cache / "blobs" / name[:2] / name
        shared.parent.mkdir(parents=True, exist_ok=True)
        blob.rename(shared)
        blob.symlink_to(f"../../blobs/{name[:2]}/{name}")


def test_a_pushed_model_loads_from_shared_blobs(hub, model, rows, tmp_path):
    lowlm.push(model, "team/reviews")
    expected = lowlm.load("team/reviews").predict(rows)
    share_blobs(tmp_path / "cache")
    assert len(list(tmp_path.glob("cache/blobs/*/*"))) == 3
    assert lowlm.load("team/reviews").predict(rows).equals(expected)


@pytest.mark.parametrize(
    "place", [f"blobs/ab/{'ab' * 32}", "cache/token", "cache/blobs/ab/token", "cache/models--a--b/blobs/1"]
)
def test_a_cached_model_may_link_nowhere_else(hub, model, place, tmp_path):
    lowlm.push(model, "team/reviews")
    lowlm.load("team/reviews")
    [link] = tmp_path.glob("cache/models--team--reviews/snapshots/*/ngrams.safetensors")
    blob = link.resolve()
    (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
    blob.symlink_to(blob.rename(tmp_path / place))
    with pytest.raises(lowlm.UserError, match=r"ngrams\.safetensors is a link to somewhere else"):
        lowlm.load("team/reviews")


def test_a_hub_model_that_is_no_classifier_is_called_that(hub, bases, cli, reviews, monkeypatch):
    files = {file.name: file.read_bytes() for file in bases("bert").iterdir()}
    hub.repositories["model", "some/encoder"] = Repository(False, files)
    status, _, err = cli("predict", "some/encoder", reviews)
    assert status == 2 and "not a lowlm classifier" in err and "--base some/encoder" in err and "connection" not in err

    status, _, err = cli("predict", "some/absent", reviews)
    assert status == 2 and "Check the name" in err and "--base" not in err


@pytest.mark.parametrize(
    ("index", "shard"),
    [
        ("pytorch_model.bin.index.json", "pytorch_model-0000{}-of-00002.bin"),
        ("model.safetensors.index.json", "model-0000{}-of-00002.safetensors"),
    ],
)
def test_a_download_that_lacks_a_shard_is_finished(hub, index, shard, tmp_path):
    first, second = shard.format(1), shard.format(2)
    files = {"config.json": b"{}", "tokenizer.json": b"[]", first: b"first", second: b"second"}
    files[index] = json.dumps({"weight_map": {"a": first, "b": second}}).encode()
    hub.repositories["model", "some/shards"] = Repository(False, files)
    folder = fetch_base("some/shards")
    (folder / second).resolve().unlink()
    (folder / second).unlink()
    with pytest.raises(lowlm.UserError, match=f"has no {second}"):
        fetch_base(folder)
    assert (fetch_base("some/shards") / second).read_bytes() == b"second"

    (folder / index).unlink()
    with pytest.raises(lowlm.UserError, match="has no weights"):
        fetch_base(folder)


def test_a_tagger_goes_up_without_its_words_and_comes_back(hub, cli, tmp_path):
    text = lowlm.shipped("data/names.conll").read_text("utf-8").replace("Siti", NAME).replace("Solo", f"{NAME}.")
    (tmp_path / "names.conll").write_text(text, encoding="utf-8")
    tagger = lowlm.train(tmp_path / "names.conll", preset="ngrams", out=tmp_path / "tagger")
    assert cli("push", tmp_path / "tagger", "team/names")[0] == 0
    assert NAME.lower().encode() not in everything(hub).lower()
    card = ModelCard(hub.repositories["model", "team/names"].files["README.md"].decode()).data
    assert card.pipeline_tag == "token-classification"

    texts = [f"{NAME} Aminah lunga menyang {NAME}. numpak sepur.", "Udan deres."]
    assert lowlm.load("team/names").predict(texts).equals(tagger.predict(texts))
    assert "PER" in tagger.predict(texts).prediction.tolist()
    assert "no fingerprints" in " ".join(lowlm.evaluate("team/names", tmp_path / "names.conll")["notes"])
