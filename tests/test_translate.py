"""Translation with tiny untrained models: what they are asked, and what becomes of their answers."""

import json
from string import ascii_letters, digits, punctuation

import pandas as pd
import pytest
import sentencepiece
import transformers
from conftest import make_reviews

import lowlm
from lowlm.models.hardware import seeded
from lowlm.models.translator import Translator

SIZES = {"d_model": 16, "max_position_embeddings": 64} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 16}.items()
}


def save(folder, tokenizer, family, **config):
    ids = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), **ids, **config)
    with seeded(0):
        transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def marian(tmp_path_factory):
    home = tmp_path_factory.mktemp("marian")
    with (home / "pieces").open("wb") as file:
        lines = iter([ascii_letters + digits + punctuation])
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines, model_writer=file, model_type="char", minloglevel=2
        )
    tokens = ["</s>", "<unk>", ">>jav<<", ">>ceb<<", "▁", *ascii_letters, *digits, *punctuation, "<pad>"]
    (home / "vocab").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    tokenizer = transformers.MarianTokenizer(str(home / "pieces"), str(home / "pieces"), str(home / "vocab"))
    folder = save(home / "tiny-marian", tokenizer, "marian", decoder_start_token_id=tokenizer.pad_token_id, **SIZES)
    (folder / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    return folder


@pytest.fixture(scope="module")
def nllb(tmp_path_factory):
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "▁", *ascii_letters]
    tokenizer = transformers.NllbTokenizer(vocab={token: i for i, token in enumerate(tokens)})
    return save(tmp_path_factory.mktemp("nllb"), tokenizer, "m2m_100", **SIZES)


@pytest.fixture
def echo(monkeypatch):
    """Makes every model repeat its input in capitals, and lists the batches that it was given."""
    batches = []

    def generate(self, batch, beams):
        batches.append([self.tokenizer.convert_ids_to_tokens(ids) for ids in batch])
        return self.tokenizer.pad({"input_ids": [ids[1:] for ids in batch]}, return_tensors="np")["input_ids"]

    decode = Translator.decode
    monkeypatch.setattr(Translator, "generate", generate)
    monkeypatch.setattr(Translator, "decode", lambda self, ids: [text.upper() for text in decode(self, ids)])
    return batches


def test_marian_reads_its_target_token_before_each_sentence(marian, echo):
    long = " ".join(["word"] * 40)
    rows = pd.DataFrame(
        {"text": ["Good tea. Slow bus! :)", "Slow bus!", "No label", long], "label": ["a", "b", None, "a"]}
    )
    result = lowlm.translate(rows, model=marian, to="ceb", batch_size=2)
    assert list(result.text) == ["GOOD TEA. SLOW BUS! :)", "SLOW BUS!", long.upper(), "NO LABEL"]
    assert list(result.label) == ["a", "b", "a", ""] and result.original[0] == rows.text[0]
    read = [tokens for batch in echo for tokens in batch]
    assert {tokens[0] for tokens in read} == {">>ceb<<"} and max(map(len, read)) <= 32 and max(map(len, echo)) == 2
    assert ["".join(tokens) for tokens in read].count(">>ceb<<▁Slow▁bus!</s>") == 1


def test_nllb_reads_one_code_and_starts_with_the_other(nllb):
    translator = Translator.load(nllb, source="ind", to="jav_Latn")
    ids, tokens = translator.tokenize(["enak", "reged banget"]), translator.tokenizer.convert_ids_to_tokens
    made = translator.generate(ids, beams=2)
    assert tokens(ids[0])[0] == "ind_Latn" and tokens(made[:, 1].tolist()) == ["jav_Latn"] * 2
    assert "jav_Latn" not in "".join(translator.decode(made))


def test_mistakes(marian, nllb, bases, reviews, cli, tmp_path):
    for options, message in [
        (["--model", marian], "Choose with --to, from 'jav', 'ceb'"),
        (["--model", marian, "--to", "jv"], "Did you mean 'jav'?"),
        (["--model", nllb, "--to", "ace"], "'ace_Arab', 'ace_Latn'"),
        (["--model", nllb, "--to", "jav", "--from", "English"], "--from: there is no language"),
        (["--model", bases("bert")], "Marian, NLLB or T5"),
        (["--model", "./absent"], "Give --model a folder"),
        (["--model", marian, "--beams", "0"], "at least 1"),
        (["--model", marian, "--out", reviews, "--force"], "which this run reads"),
    ]:
        status, _, said = cli("translate", reviews, "--out", tmp_path / "out.csv", *options)
        assert status == 2 and message in said and list(tmp_path.iterdir()) == [reviews]


def test_a_script_that_the_model_cannot_read_is_refused(marian):
    with pytest.raises(lowlm.UserError, match="cannot read"):
        lowlm.translate(pd.DataFrame({"text": ["Дуже смачно", "Брудно"], "label": ["a", "b"]}), model=marian, to="jav")


def test_a_stopped_run_goes_on_and_ends_the_same(marian, tmp_path, monkeypatch):
    rows, out, calls, generate = make_reviews(6), tmp_path / "out.jsonl", [], Translator.generate
    options = {"model": marian, "to": "jav", "batch_size": 4, "beams": 1}

    def counted(self, batch, beams):
        calls.append(batch)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return generate(self, batch, beams)

    whole = lowlm.translate(rows, **options)
    monkeypatch.setattr(Translator, "generate", counted)
    with pytest.raises(KeyboardInterrupt):
        lowlm.translate(rows, out=out, **options)
    assert not out.exists()
    with pytest.raises(lowlm.UserError, match="unfinished run"):
        lowlm.translate(rows, out=out, **options | {"to": "ceb"})
    assert lowlm.translate(rows, out=out, **options).equals(whole)
    assert calls.count(calls[0]) == 1 and list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("labels", "several"),
    [(["+", "-1", "01"], False), (["food, good", "food, bad", "NA"], False), (["a|b", "[]", "b"], True)],
)
def test_labels_come_back_as_they_were(marian, echo, tmp_path, ending, labels, several):
    rows = pd.DataFrame({"review": ["=tea", "@adi hi", "- bus"], "verdict": labels})
    before = lowlm.LabelledTexts.read(rows, text="review", label="verdict", multi_label=several)
    lowlm.translate(before, model=marian, to="jav", out=tmp_path / f"out.{ending}")
    after = lowlm.LabelledTexts.read(tmp_path / f"out.{ending}")
    assert after.texts == ["=TEA", "@ADI HI", "- BUS"] and (after.labels, after.multi_label) == (before.labels, several)
    assert (after.targets == before.targets).all()
    assert ending != "csv" or "\n'=TEA," in (tmp_path / "out.csv").read_text("utf-8-sig")


def test_the_mark_and_the_licence_reach_the_card(marian, echo, reviews, cli, tmp_path):
    status, _, said = cli("translate", reviews, "--model", marian, "--to", "jav", "--out", tmp_path / "jav.csv")
    assert status == 0 and "non-commercial" in said
    assert cli("train", tmp_path / "jav.csv", "--preset", "ngrams", "--out", tmp_path / "m")[0] == 0
    card = (tmp_path / "m" / "README.md").read_text("utf-8")
    assert "- machine-translated\n" in card and "| Training | jav.csv | 120 | 120 |" in card
    assert (
        "| Translator | tiny-marian | cc-by-nc-4.0 | non-commercial |" in card and "scored rows include machine" in card
    )
