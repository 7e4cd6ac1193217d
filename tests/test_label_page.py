"""The page for labelling, in a real browser and a real Jupyter kernel."""

import json
import re
import subprocess
import sys

import pytest
from conftest import GOOD, csv_rows, make_reviews
from jupyter_client.manager import run_kernel
from playwright.sync_api import expect

import lowlm
from lowlm.tagging.texts import TaggedTexts


@pytest.fixture
def posts(tmp_path):
    make_reviews(200)[["text"]].to_csv(tmp_path / "posts.csv", index=False)
    return tmp_path / "posts.csv"


def saved(path):
    return csv_rows(path.read_text("utf-8-sig"))


def press(page, key, progress):
    """Press a key, and wait until the page counts the answer."""
    page.locator("#text").press(key)
    expect(page.locator("#progress")).to_contain_text(re.compile(f"^{progress}"), timeout=30_000)


def label(page, first, last):
    expect(page.locator("#progress")).to_contain_text(f"{first} labelled", timeout=30_000)
    for count in range(first + 1, last + 1):
        is_good = set(page.locator("#text").inner_text().split()) & set(GOOD)
        press(page, "1" if is_good else "2", f"{count} labelled")


@pytest.fixture
def command(posts, tmp_path):
    """Starts `lowlm label`, and gives its process and its address."""
    processes = []

    def start():
        options = ["--labels", "good", "bad", "--preset", "ngrams", "--out", tmp_path / "out.csv"]
        processes.append(
            subprocess.Popen(
                [sys.executable, "-m", "lowlm", "label", posts, *options], stderr=subprocess.PIPE, text=True
            )
        )
        return processes[-1], next(found[0] for line in processes[-1].stderr if (found := re.search(r"http\S+", line)))

    yield start
    for process in processes:
        process.kill()


def test_label_kill_the_server_go_on_and_train(page, command, posts, cli, tmp_path):
    original = posts.read_bytes()
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    process, url = command()
    page.goto(url)
    label(page, 0, 30)
    assert all(address.startswith(url) for address in requested)
    assert cli("label", posts, "--labels", "good", "bad", "--out", tmp_path / "out.csv")[0] == 2  # it is in use

    process.kill()
    process.communicate(timeout=60)  # the model's process shares this pipe, so it has ended too
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_contain_text("lowlm has stopped")
    assert len(saved(tmp_path / "out.csv")) == 30

    page.goto(command()[1])
    label(page, 30, 48)
    expect(page.locator("#curve")).to_contain_text("of 12 random texts", timeout=300_000)
    expect(page.locator("#curve svg")).to_be_visible()
    truth = make_reviews(200)
    rows = saved(tmp_path / "out.csv")
    assert len({row["row"] for row in rows}) == 48
    assert all([row["text"], row["label"]] == list(truth.loc[int(row["row"]) - 2]) for row in rows)
    assert cli("train", tmp_path / "out.csv", "--preset", "ngrams", "--out", tmp_path / "m")[0] == 0
    assert (lowlm.load(tmp_path / "m").predict(truth.text).prediction == truth.label).mean() > 0.9
    assert posts.read_bytes() == original


def test_the_page_works_in_a_cell_of_a_jupyter_kernel(page, posts, tmp_path):
    cell = "import lowlm; lowlm.label('posts.csv', ['good', 'bad'], preset='ngrams')"
    with run_kernel(cwd=tmp_path) as kernel:
        for first in (0, 3):  # running the cell again goes on
            messages = []
            reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=240)
            assert reply["content"]["status"] == "ok", reply
            [result] = [message["content"]["data"] for message in messages if message["msg_type"] == "execute_result"]
            page.set_content(result["text/html"])
            label(page.frame_locator("iframe"), first, first + 3)
    assert len(saved(tmp_path / "posts-labelled.csv")) == 6


def test_several_labels_by_keyboard_on_a_phone(page, tmp_path):
    texts = [f"مرحبا <img src=x onerror=alert({word})> {word * 40}" for word in ("one", "two", "three", "four")]
    page.set_viewport_size({"width": 390, "height": 800})
    with lowlm.label(texts, ["fever", "<i>"], multi_label=True, out=tmp_path / "out.csv", preset="ngrams") as server:
        page.goto(server.url)
        expect(page.locator("#text")).to_contain_text("<img")
        assert page.evaluate("document.querySelector('#text').matches(':dir(rtl)')")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.keyboard.press("n")
        page.keyboard.type("sus 1\n")  # letters that are keys elsewhere
        expect(page.locator("#labels button")).to_have_count(3)
        expect(page.locator("#adding")).to_be_hidden()
        page.keyboard.type("1322")
        press(page, "Enter", "1 labelled")
        press(page, "s", "1 labelled, 1 skipped")
        press(page, "2", "1 labelled")
        press(page, "Enter", "2 labelled")
        press(page, "u", "1 labelled")
        expect(page.get_by_role("button", name="<i>")).to_have_attribute("aria-pressed", "true")
        page.get_by_role("button", name="<i>").click()
        page.keyboard.press("Enter")
        expect(page.locator("#progress")).to_contain_text("2 labelled")
        assert page.locator("img, i").count() == 0
    assert [row["label"] for row in saved(tmp_path / "out.csv")] == ["fever|sus 1", "", "[]"]


def test_spans_count_the_characters_of_the_users_text(page, tmp_path):
    text = "😀 Siti  Aminah lunga menyang Solo."
    with lowlm.label([text], ["PER", "LOC"], spans=True, out=tmp_path / "out.jsonl", preset="ngrams") as server:
        page.goto(server.url)
        page.get_by_text("Siti", exact=True).click()
        page.get_by_text("Aminah", exact=True).click()
        for key in ["1", "ArrowRight", "2", "Delete", "ArrowRight", "ArrowRight", "2"]:
            page.keyboard.press(key)
        press(page, "Enter", "1 labelled")
    record = json.loads((tmp_path / "out.jsonl").read_bytes())
    assert [(record["text"][start:end], name) for start, end, name in record["label"]] == [
        ("Siti  Aminah", "PER"),
        ("Solo", "LOC"),
    ]
    assert TaggedTexts.read(tmp_path / "out.jsonl").counts == {"LOC": 1, "PER": 1}
