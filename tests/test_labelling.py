"""From no labels to a model: first models, first batches, and the sessions behind the page."""

import json
import time
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pandas as pd
import pytest
from conftest import GOOD, csv_rows, make_reviews, make_symptoms

import lowlm
from lowlm import LabelledTexts, UserError


class Client:
    """Does what the page's script does."""

    def __init__(self, server):
        self.server = server
        self.view = self.call("view")

    def call(self, path, body=None, **headers):
        request = Request(self.server.url + path, body and json.dumps(body).encode(), headers)
        try:
            with build_opener(ProxyHandler({})).open(request) as response:
                return json.load(response)
        except HTTPError as refusal:
            return json.load(refusal) | {"status": refusal.code}

    def send(self, path, **body):
        result = self.call(path, {"turn": self.view["turn"]} | body)
        assert "error" not in result, result
        self.view = result

    def answer(self, *labels):
        self.send("answer", answer=list(labels))

    def label(self, count):
        for _ in range(count):
            self.answer("good" if set(self.view["item"]["text"].split()) & set(GOOD) else "bad")

    def wait_for(self, condition):
        deadline = time.monotonic() + 400
        while not condition(self.view):
            assert time.monotonic() < deadline, self.view
            time.sleep(0.1)
            self.view = self.call("view")


@pytest.fixture
def posts(tmp_path):
    table = make_reviews(160).drop(columns="label").rename(columns={"text": "message"})
    table.insert(0, "id", [f"00{i}" for i in range(len(table))])
    table.to_csv(tmp_path / "posts.csv", index=False)
    return tmp_path / "posts.csv"


@pytest.fixture
def start(tmp_path):
    """Opens a page with the n-grams' model, and gives its client."""
    servers = []

    def open_page(source, labels=None, out="out.csv", **options):
        servers.append(lowlm.label(source, labels, out=tmp_path / out, **{"preset": "ngrams"} | options))
        return Client(servers[-1])

    yield open_page
    for server in servers:
        server.stop()


def saved(path):
    return csv_rows(path.read_text("utf-8-sig"))


def test_keywords_give_a_first_model_that_says_it_has_no_score(cli, posts, reviews, tmp_path):
    labels = ["good: enak, apik, seneng, resik", "bad: larang, reged, suwe, rusak"]
    status, output, _ = cli("train", posts, "--labels", *labels, "--preset", "ngrams", "--out", tmp_path / "m")
    assert status == 0 and "no score" in output
    scores = lowlm.evaluate(tmp_path / "m", reviews)["scores"]
    assert scores["model"]["accuracy"]["value"] > 0.9 and "commonest" not in scores


def test_a_first_model_with_an_encoder_answers_alike_after_saving(posts, bases, tmp_path):
    model = lowlm.train(posts, labels={"good": "enak", "bad": "reged"}, base=bases("bert"), out=tmp_path / "m")
    texts = ["warung enak", "omah reged"]
    assert lowlm.load(tmp_path / "m").probabilities(texts) == pytest.approx(model.probabilities(texts), abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [(["good"], "at least two"), (["a", "A"], "twice"), (["a", "b", "--test", "x.csv"], "lowlm evaluate")],
)
def test_labels_that_cannot_work_are_refused(cli, posts, tmp_path, options, message):
    status, _, error = cli("train", posts, "--preset", "ngrams", "--out", tmp_path / "m", "--labels", *options)
    assert status == 2 and message in error and not (tmp_path / "m").exists()


def test_a_first_batch_is_a_sheet_that_train_reads(cli, posts, tmp_path):
    batch = pd.DataFrame(csv_rows(cli("worth-labelling", "--top", "40", posts)[1]))
    assert list(batch) == ["row", "id", "message", "label", "picked_by"]
    assert list(batch.id) == [f"00{int(row) - 2}" for row in batch.row]
    batch["label"] = make_reviews(160).set_index("text").label[batch.message].to_numpy()
    assert LabelledTexts.read(batch).scorable.sum() == 10


def test_conflicting_repeats_are_listed_first_with_their_rows(cli, tmp_path):
    data = make_reviews(100).assign(id=[f"p{i}" for i in range(100)])
    data.loc[100] = [data.text[4].upper(), "bad", "again"]
    data.loc[7, "label"] = "good"
    data.to_csv(tmp_path / "slips.csv", index=False)
    found = csv_rows(cli("mislabelled", tmp_path / "slips.csv", "--preset", "ngrams", "--top", "3")[1])
    assert [(row["row"], row["id"]) for row in found] == [("6", "p4"), ("102", "again"), ("9", "p7")]


def test_only_random_rows_are_scored_and_they_come_without_a_suggestion(start, posts, tmp_path):
    client = start(posts, ["good", "bad"])
    client.label(44)
    client.wait_for(lambda view: view["curve"] and view["curve"]["points"][-1]["labels"] == 33)
    assert client.view["curve"]["scored"] == 11
    suggested = []
    for _ in range(4):
        client.label(1)
        suggested.append(client.view["item"]["suggested"] is not None)
    assert suggested == [True, True, False, True]
    assert lowlm.train(tmp_path / "out.csv", preset="ngrams").metrics["rows"] == 12


def test_embeddings_are_used_and_kept(start, posts, bases, tmp_path):
    client = start(posts, ["good", "bad"], preset="quick", base=bases("bert"))
    client.label(1)  # before the base has loaded
    client.wait_for(lambda view: not view["busy"])
    client.label(1)
    assert client.view["status"] == "" and client.view["item"]["suggested"]
    assert next(tmp_path.glob(".out.csv.*.embeddings")).stat().st_size


@pytest.mark.parametrize("out", ["out.csv", "out.tsv", "out.jsonl"])
def test_awkward_texts_survive_going_on(start, tmp_path, out):
    texts = ['=1+1 "sum"', "two\nlines,\tand a tab", "NA", "مرحبا بالعالم", "<b>bold</b>", "@someone hello"]
    client = start(texts, ["01", "None"], out)
    client.answer("01")
    client.send("answer", answer=None)
    client.send("add-label", label="new: baru")
    client.answer("new")
    client = start(texts[::-1], ["01", "None"], out)
    assert client.view["progress"] == "2 labelled, 1 skipped, 3 left"
    assert [label["name"] for label in client.view["labels"]] == ["01", "None", "new"]
    client.send("undo")
    assert client.view["item"]["given"] == ["new"]
    while client.view["item"]:
        client.answer("None")
    data = LabelledTexts.read(tmp_path / out)
    assert sorted(data.texts + data.unlabelled) == sorted(" ".join(text.split()) for text in texts)
    assert data.summary()["labels"] == {"01": 1, "None": 4}


def test_an_answer_that_cannot_be_saved_is_not_taken(start, posts, tmp_path):
    client = start(posts, ["good", "bad"])
    client.label(2)
    edited = (tmp_path / "out.csv").read_bytes() + b"9,9,my own row,good,given\n"
    (tmp_path / "out.csv").write_bytes(edited)
    assert "Another program" in client.call("answer", {"turn": client.view["turn"], "answer": ["good"]})["error"]
    assert client.call("view")["item"] == client.view["item"] and (tmp_path / "out.csv").read_bytes() == edited


def test_bad_requests_change_nothing(start, posts, tmp_path):
    client = start(posts, ["good", "bad"])
    turn = client.view["turn"]
    good = {"turn": turn, "answer": ["good"]}
    for answer in (["ugly"], ["good", "bad"], [], [[0, 1, "good"]]):
        assert client.call("answer", good | {"answer": answer})["status"] == 400
    assert client.call("answer", good | {"turn": turn - 1})["status"] == 400
    assert client.call("undo", {"turn": turn})["status"] == 400
    assert client.call("add-label", {"label": " GOOD"})["status"] == 400
    assert client.call("answer", good, Origin="https://site.example")["status"] == 403
    assert client.call("answer", good, Host="site.example")["status"] == 403
    client.server.url = f"http://127.0.0.1:{client.server.port}/"
    assert client.call("view")["status"] == 403
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(("out", "message"), [("posts.csv", "reads"), ("reviews.csv", "exists"), ("a.xlsx", ".csv")])
def test_no_file_of_the_users_is_written_over(start, posts, reviews, tmp_path, out, message):
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(UserError, match=message):
        start(posts, ["good", "bad"], out)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_labels_that_a_file_has_are_taken_over_and_never_scored(start, tmp_path):
    data = make_reviews(40)
    data.loc[10:, "label"] = ""
    data.loc[9, "label"] = "unsure"
    client = start(data, ["good", "bad"])
    assert client.view["progress"] == "10 labelled, 0 skipped, 30 left" and not client.view["can_undo"]
    client.label(1)
    assert [row["picked_by"] for row in saved(tmp_path / "out.csv")] == ["given"] * 10 + ["model"]


def test_a_review_mends_repeats_and_then_slips_in_a_copy(start, tmp_path):
    data = make_reviews(100).assign(id=[f"p{i}" for i in range(100)])
    data.loc[100] = [data.text[4] + "!", "bad", "again"]
    data.loc[7, "label"] = "good"
    client = start(data)
    assert "row 5, good; row 101, bad" in client.view["item"]["note"]
    client.answer("bad")
    client.send("undo")
    client.answer("good")
    client = start(data)
    client.wait_for(lambda view: view["item"])
    assert (client.view["item"]["row"], client.view["item"]["suggested"]) == ("8", ["bad"])
    client.answer("bad")
    rows = saved(tmp_path / "out.csv")
    assert {row["id"]: row["label_before"] for row in rows if row["reviewed"]} == {
        "p4": "",
        "p7": "good",
        "again": "bad",
    }
    assert list(LabelledTexts.read(tmp_path / "out.csv").to_frame().label) == [*make_reviews(100).label, "good"]


def test_a_review_keeps_a_column_for_each_label(start, tmp_path):
    data = make_symptoms(60)
    data.loc[60] = [data.text[0], 1 - data.fever[0], data.cough[0]]
    client = start(data)
    client.send("add-label", label="rash")
    client.answer("cough", "rash")
    rows = saved(tmp_path / "out.csv")
    assert [[rows[i][name] for name in ("fever", "cough", "rash")] for i in (0, 60)] == [["0", "1", "1"]] * 2
    assert len(start(data).view["labels"]) == 3


def test_spans_are_suggested_and_train_a_tagger(start, tmp_path):
    towns = ["Solo", "Malang", "Kediri", "Blitar", "Tegal", "Kudus", "Demak", "Jepara", "Pati", "Tuban", "Ngawi"]
    texts = [f"{who} lunga menyang {town}" for who in ("Aku", "Ibu", "Bapak", "Simbah", "Adhik") for town in towns]

    def mark(client, count):
        for _ in range(count):
            client.answer([*client.view["item"]["words"][-1], "PLACE"])

    mark(start(texts, ["PLACE"], "out.jsonl", spans=True), 20)
    client = start(texts, ["PLACE"], "out.jsonl", spans=True)
    client.send("answer", answer=None)
    client.wait_for(lambda view: not view["busy"])
    mark(client, 1)
    assert client.view["item"]["suggested"] == [[*client.view["item"]["words"][-1], "PLACE"]]
    mark(client, 20)
    tagger = lowlm.train(tmp_path / "out.jsonl", preset="ngrams")
    assert list(tagger.predict(["Paklik lunga menyang Madiun"]).span) == ["Madiun"]
