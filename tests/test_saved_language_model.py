"""A language model's folder, used without its corpus."""

import math
import subprocess
import sys
import unicodedata
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import csv_rows, make_reviews
from transformers import pipeline

import lowlm
from lowlm import UserError

RAW = list(make_reviews(200).text)
TEXTS = ["omah iki resik", "", "xq zvvk", "aku seneng karo warung iki lan " * 60, "enak"]


@pytest.fixture(scope="module")
def folders(bases, tmp_path_factory):
    home = tmp_path_factory.mktemp("language-models")
    for family in ("gpt2", "bert"):
        lm = lowlm.lm_learner(RAW, bases(family), block=32, precision="fp32")
        lm.fit_stlr(3, 1e-2)
        lm.save_pretrained(home / family)
    lowlm.lm_learner(RAW, preset="ulmfit", size="tiny", direction="both").save_pretrained(home / "lstm")
    return home


@pytest.mark.parametrize("family", ["gpt2", "bert", "lstm"])
def test_a_text_scores_the_same_alone_and_in_any_batch(folders, family):
    model = lowlm.load(folders / family, precision="fp32")
    together = model.score(TEXTS)
    alone = pd.concat([model.score([text]) for text in TEXTS])
    assert list(together.text) == TEXTS and list(together.bits_per_byte.isna()) == [False, True, False, False, False]
    assert np.allclose(together.log_probability, alone.log_probability, rtol=1e-4, equal_nan=True)
    usual = lowlm.load(folders / family).score(TEXTS)
    assert np.allclose(usual.bits_per_byte, together.bits_per_byte, rtol=0.02, equal_nan=True)


@pytest.mark.parametrize("family", ["gpt2", "bert", "lstm"])
def test_every_token_of_a_long_text_counts_once(folders, family):
    model = lowlm.load(folders / family, precision="fp32")
    output = model.backbone.network.get_output_embeddings()
    output.register_forward_hook(lambda module, inputs, logits: torch.zeros_like(logits))  # every token is as likely
    text = TEXTS[3].strip()
    tokens = len(model.backbone.tokenize([text])[0])
    bits = tokens * math.log2(output.out_features)
    assert tokens > 2 * model.block and model.score(text).bits_per_byte[0] == pytest.approx(bits / len(text), rel=1e-4)


def test_a_network_that_reads_both_ways_gets_the_mean_of_the_two(folders):
    model = lowlm.load(folders / "lstm", precision="fp32")
    end = model.backbone.tokenizer.eos_token_id
    ids = torch.tensor([end, *model.backbone.tokenize([TEXTS[0]])[0], end])
    backward, forward = model.backbone.network(ids[None]).logits.view(len(ids), 2, -1).log_softmax(-1).unbind(1)
    total = sum(forward[i - 1, ids[i]] + backward[i + 1, ids[i]] for i in range(1, len(ids) - 1))
    assert model.score(TEXTS[0]).log_probability[0] == pytest.approx(total.item() / 2, rel=1e-4)


@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_another_script_ranks_last_and_marks_do_not_depend_on_their_form(folders, family):
    composed = "omah iki résik"
    texts = [TEXTS[0], "ሰላም ለዓለም ሰላም ለዓለም", composed, unicodedata.normalize("NFD", composed)]
    bits = lowlm.load(folders / family).score(texts).bits_per_byte
    assert bits[1] > 2 * bits[0] and bits[2] == bits[3]


def test_texts_from_the_corpus_are_marked(folders):
    scores = lowlm.load(folders / "gpt2").score(pd.DataFrame({"text": [*RAW[:9], "bise telat"], "seen": "mine"}))
    assert scores.seen[:9].sum() >= 7 and not scores.seen[9] and set(scores.input_seen) == {"mine"}


def test_each_kind_does_its_own_job_and_names_the_other(folders):
    causal = lowlm.load(folders / "gpt2")
    masked = lowlm.load(folders / "bert", precision="fp32")
    assert causal.generate("aku", 8, seed=1) == causal.generate("aku", 8, seed=1) != causal.generate("aku", 8, seed=2)
    best = pipeline("fill-mask", str(folders / "bert"), device="cpu")("aku [MASK] enak", top_k=3)
    assert list(masked.fill_mask("aku [MASK] enak", top=3).token) == [guess["token_str"] for guess in best]
    with pytest.raises(UserError, match="Use `generate`"):
        causal.fill_mask("aku [MASK]")
    with pytest.raises(UserError, match="Use `fill_mask`"):
        masked.generate("aku")
    with pytest.raises(UserError, match="temperature of -1"):
        causal.generate("aku", temperature=-1)


def test_predict_keeps_every_row_and_gives_the_scores_of_python(folders, cli, tmp_path):
    file = tmp_path / "new.csv"
    pd.DataFrame({"id": range(len(TEXTS)), "text": TEXTS}).to_csv(file, index=False)
    expected = lowlm.load(folders / "gpt2").score(file).bits_per_byte
    status, output, _ = cli("predict", folders / "gpt2", file)
    rows = csv_rows(output)
    assert status == 0 and [row["id"] for row in rows] == list("01234") and rows[1]["perplexity"] == ""
    assert np.allclose([float(row["bits_per_byte"] or "nan") for row in rows], expected, atol=1e-4, equal_nan=True)
    for name, read in {"a.xlsx": partial(pd.read_excel, engine="openpyxl"), "a.parquet": pd.read_parquet}.items():
        assert cli("predict", folders / "gpt2", file, "--out", tmp_path / name)[0] == 0
        table = read(tmp_path / name)
        assert np.allclose(table.bits_per_byte, expected, atol=1e-4, equal_nan=True) and table.seen.dtype == bool
    status, _, messages = cli("predict", folders / "gpt2", file, "--explain")
    assert status == 2 and "language model" in messages


def test_scoring_loads_no_fastai(folders):
    score = f"lowlm.load({str(folders / 'gpt2')!r}).score('enak')"
    subprocess.run(
        [sys.executable, "-c", f"import lowlm, sys; {score}; assert 'fastai' not in sys.modules"], check=True
    )
