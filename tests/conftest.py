import csv
import io
import os
import random
import shutil

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings

from lowlm.cli.main import main

# Whatever the user has set: the Hub's client fails at once on a timeout of more than 24 days.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "300"

settings.register_profile(
    "fuzz", max_examples=2000, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "quick", settings.get_profile("fuzz"), max_examples=60, derandomize=True, phases=[Phase.generate]
)
settings.load_profile("quick")

GOOD, BAD = ["enak", "apik", "seneng", "resik"], ["larang", "reged", "suwe", "rusak"]
FILLER = ["ing", "karo", "sing", "lan", "aku", "iki", "wis", "ana", "saka", "dina", "warung", "omah"]


def make_reviews(count=120, seed=0):
    """Distinct texts whose label follows from one word, so that a tiny network can learn them."""
    rng, rows = random.Random(seed), {}
    while len(rows) < count:
        label = ["good", "bad"][len(rows) % 2]
        words = [*rng.choices(FILLER, k=rng.randint(3, 9)), rng.choice(GOOD if label == "good" else BAD)]
        rows[" ".join(rng.sample(words, len(words)))] = label
    return pd.DataFrame({"text": list(rows), "label": list(rows.values())})


def make_symptoms(count=200, seed=0):
    """A multi-label table with a common label and a rare one."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        fever, cough = rng.random() < 0.5, rng.random() < 0.15
        words = rng.choices(FILLER, k=6) + ["panas"] * fever + ["watuk"] * cough
        rows.append((" ".join(rng.sample(words, len(words))), int(fever), int(cough)))
    return pd.DataFrame(rows, columns=["text", "fever", "cough"])


@pytest.fixture
def reviews(tmp_path):
    make_reviews().to_csv(tmp_path / "reviews.csv", index=False)
    return tmp_path / "reviews.csv"


@pytest.fixture(scope="session")
def bases(tmp_path_factory):
    """A function from a family's name to the folder of a tiny model."""
    from lowlm.models.tiny import tiny_base

    home = tmp_path_factory.mktemp("bases")
    return lambda family: home / family if (home / family).exists() else tiny_base(home / family, family)


@pytest.fixture(params=["bert", "distilbert", "roberta", "xlm-roberta", "gpt2"])
def any_base(request, bases):
    return bases(request.param)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its status, output and messages."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def page():
    """A page in the Chromium that is on the path."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("needs Chromium on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program).new_page()
