"""`serve`: the answers of `predict` for many callers at once, clear refusals, and its page."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pandas as pd
import pytest
from conftest import make_reviews, make_symptoms

import lowlm
from lowlm import serve


def post(url, body, **headers):
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    try:
        with build_opener(ProxyHandler({})).open(Request(url, data, headers)) as reply:
            return reply.status, json.load(reply)
    except HTTPError as refusal:
        return refusal.code, json.load(refusal)


@pytest.fixture(scope="module")
def model(bases):
    return lowlm.train(make_reviews(), preset="quick", base=bases("bert"), precision="fp32")


@pytest.fixture(scope="module")
def server(model):
    with serve(model) as running:
        yield running


def test_sixteen_clients_get_the_answers_of_predict(model, server):
    texts = list(make_reviews(96, seed=1).text)
    wanted = model.predict(texts)
    with ThreadPoolExecutor(16) as clients:
        replies = clients.map(lambda i: post(server.url + "predict", {"texts": texts[i : i + 2]}), range(0, 96, 2))
        answers = [answer for _, reply in replies for answer in reply["answers"]]
    assert [answer["prediction"] for answer in answers] == list(wanted.prediction)
    assert np.allclose([answer["probabilities"]["good"] for answer in answers], wanted.p_good, atol=1e-5)
    assert post(server.url + "predict", {"texts": []}) == (200, {"answers": []})


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"{", 422, "JSON"),
        (b'{"texts": ["\xff"]}', 422, "JSON"),
        (b"[" * 5000, 422, "JSON"),
        (None, 405, "Method"),
        ({"text": "enak"}, 422, "texts: Field required"),
        ({"texts": "enak"}, 422, "texts"),
        ({"texts": ["enak", 7]}, 422, "texts.1"),
        ({"texts": ["a"] * 5001}, 422, "5000"),
        ({"texts": ["a"] * 101, "explain": True}, 400, "At most 100"),
        ({"texts": ["a" * 1_000_001]}, 413, "1,000,000 characters"),
        ({"texts": ["😀" * 1000] * 1001}, 413, "1,000,000 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_refused_in_words(server, body, status, words):
    found, reply = post(server.url + "predict", body)
    assert found == status and words in reply["error"]


def test_it_has_the_guards(server):
    assert server.url.startswith("http://127.0.0.1:")
    assert post(f"http://127.0.0.1:{server.port}/predict", {"texts": ["enak"]})[0] == 403
    assert post(server.url + "predict", {"texts": ["enak"]}, Origin="https://site.example")[0] == 403


def test_what_cannot_be_served(model):
    with pytest.raises(lowlm.UserError, match="Only a classifier"):
        serve(object())
    with pytest.raises(lowlm.UserError, match="12 or more"):
        serve(model, token="a/{b}")


def test_the_page_labels_and_marks_words(page, server):
    page.goto(server.url)
    page.fill("#texts", "😀 warung iki reged\n<i>aku</i> seneng")
    page.click("#label-texts")
    page.wait_for_selector("#answers li:nth-child(2) mark")
    assert page.locator(".answer").all_inner_texts() == ["bad", "good"]
    assert {"reged", "seneng"} <= set(page.locator("#answers mark").all_inner_texts())
    assert page.locator("i").count() == 0


def test_a_tagger_is_served_and_cannot_go_in_a_pocket(page, tmp_path):
    tagger = lowlm.train(lowlm.shipped("data/names.conll"), preset="ngrams")
    texts = ["  😀 Siti lunga menyang Solo karo Budi.", "udan deres"]
    wanted = tagger.predict(texts)
    with serve(tagger) as server:
        _, reply = post(server.url + "predict", {"texts": texts})
        assert post(server.url + "predict", {"texts": texts, "explain": True})[0] == 400
        page.goto(server.url)
        page.fill("#texts", "\n".join(texts))
        page.click("#label-texts")
        page.wait_for_selector("#answers mark")
        assert page.locator("mark small").all_inner_texts() == list(filter(None, wanted.prediction))
        with page.expect_download() as download:
            page.click("#save")
    assert [each["spans"] for each in reply["answers"]] == [[s._asdict() for s in each] for each in tagger.spans(texts)]
    saved = pd.read_csv(download.value.path())
    assert list(saved.columns) == list(wanted.columns) and len(saved) > len(texts)
    assert list(saved.start.fillna(-1)) == list(wanted.start.fillna(-1))
    for options in ({"pocket": True}, {"out": tmp_path / "page.html"}):
        with pytest.raises(lowlm.UserError, match="pocket"):
            lowlm.export(tagger, **options)


def test_the_command_prints_its_address(tmp_path):
    lowlm.train(make_symptoms(), preset="ngrams", out=tmp_path / "model")
    command = [sys.executable, "-m", "lowlm", "serve", tmp_path / "model"]
    environment = os.environ | {"LOWLM_TOKEN": "a-token-of-my-own"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            url = process.stdout.readline().strip()
            _, reply = post(url + "predict", {"texts": ["panas lan watuk", "warung iki"]})
            _, about = post(url + "model", None)
        finally:
            process.terminate()
    assert url.endswith("/a-token-of-my-own/") and about["multi_label"]
    assert [(each["prediction"], each["labels"]) for each in reply["answers"]] == [
        ("cough|fever", ["cough", "fever"]),
        ("[]", []),
    ]
