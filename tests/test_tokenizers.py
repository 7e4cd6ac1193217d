import unicodedata

import pytest
from transformers import AutoTokenizer, BertConfig, BertTokenizer, GPT2Tokenizer

from lowlm import Corpus, train_tokenizer
from lowlm.storage.folders import shipped
from lowlm.vocab import ids
from lowlm.vocab.ids import token_ids

KINDS = ["wordpiece", "bpe", "unigram"]
WORDS = ["край", "її", "ẹ\u0301kọ\u0301", "हिन्दी", "می\u200cخواهم", "ශ්\u200dරී", "м'яч", "ako’y"]
THAI = "วันนี้ฝนตกหนักมากที่บ้านของเรา"


@pytest.fixture(scope="module")
def corpus():
    lines = shipped("data/raw.txt").read_text(encoding="utf-8").splitlines()
    return Corpus.read([f"{line} {WORDS[i % 8]} {THAI[i % 9 :]} [MASK]" for i, line in enumerate(lines)])


@pytest.mark.parametrize("cased", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_every_script_survives_training_and_reloading(corpus, tmp_path, kind, cased):
    trained = train_tokenizer(corpus, kind, cased=cased, size=1200)
    trained.save_pretrained(tmp_path)
    BertConfig().save_pretrained(tmp_path)  # a model beside it must not bring its own normalizer
    for tokenizer in (trained, AutoTokenizer.from_pretrained(tmp_path)):
        for text in [*WORDS, THAI, "Banyu"]:
            encoded = tokenizer.encode(text, add_special_tokens=False)
            assert tokenizer.decode(encoded) == (text if cased else text.lower())
            assert tokenizer.encode(unicodedata.normalize("NFD", text), add_special_tokens=False) == encoded
        assert all(len(set(tokenizer(word, add_special_tokens=False).word_ids())) == 1 for word in WORDS)
        unspaced = tokenizer.encode(THAI * 10 + "ฆ" + THAI, add_special_tokens=False)
        assert unspaced.count(tokenizer.unk_token_id) == (kind != "bpe") and len(unspaced) > 10
        assert len(tokenizer.tokenize("ꦲꦸꦢꦤ꧀ꦢꦼꦉꦱ꧀")) >= 10


@pytest.mark.parametrize("kind", KINDS)
def test_training_twice_gives_the_same_tokenizer(corpus, kind):
    assert len({train_tokenizer(corpus, kind).backend_tokenizer.to_str() for _ in range(3)}) == 1


def test_like_uncased_bert_keeps_its_format_and_the_marks(corpus):
    base = BertTokenizer(
        {token: i for i, token in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "the"])}
    )
    tokenizer = train_tokenizer(corpus, like=base)
    encoded = tokenizer("КРАЙ", "a")
    assert tokenizer.decode(encoded["input_ids"]) == "[CLS] край [SEP] a [SEP]"
    assert encoded["token_type_ids"][-3:] == [0, 1, 1] and tokenizer.pad_token_id == 0


def test_like_gpt2_adds_no_special_tokens(corpus):
    base = GPT2Tokenizer({token: i for i, token in enumerate([*"aThteĠ", "<|endoftext|>"])}, [])
    tokenizer = train_tokenizer(corpus, like=base)
    assert tokenizer.decode(tokenizer.encode("Banyu\n kali")) == "Banyu\n kali"
    assert tokenizer.all_special_tokens == ["<|endoftext|>"]


def test_ids_are_plain_and_are_made_once_for_each_tokenizer(corpus, monkeypatch):
    tokenizer, other = train_tokenizer(corpus, "wordpiece"), train_tokenizer(corpus, "bpe")
    expected = tokenizer(list(corpus.texts()), add_special_tokens=False, split_special_tokens=True)["input_ids"]
    tokenizer("kali", truncation=True, padding="max_length", max_length=8)  # leaves these settings behind
    assert [document.tolist() for document in token_ids(corpus, tokenizer)] == expected
    assert other.decode(token_ids(corpus, other)[0]) == next(corpus.texts())
    monkeypatch.delattr(ids, "_write")
    again = token_ids(Corpus.read(corpus.folder), tokenizer)
    assert again[-1].tolist() == expected[-1] and tokenizer.mask_token_id not in again.ids
