"""Size, speed and test macro-F1 of a pocket model, beside its parent, the n-grams, fastText and model2vec.

python benchmarks/pocket.py DATA --out pockets

DATA holds nusax/LANGUAGE/ and raw/LANGUAGE.txt.xz. The peers need
`pip install fasttext-community model2vec skeletoken`.

Every model learns from train.csv, and the peers also choose their settings on valid.csv. Models that are already in
--out are used again, so a second run only measures. Speed is test texts for each second of CPU time, without loading.
"""

import argparse
import time
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import fasttext
import numpy as np
import pandas as pd
from model2vec import StaticModel
from model2vec.distill import distill_from_model
from model2vec.distill.inference import compute_weights
from model2vec.inference import StaticModelPipeline
from model2vec.train import StaticModelForClassification
from sklearn.metrics import f1_score

import lowlm
from lowlm.deploy.conversion import narrowed
from lowlm.models.backbone import Backbone
from lowlm.predictors.ngrams import folded_words
from lowlm.storage.folders import folder_size
from lowlm.storage.settings import Settings
from lowlm.vocab.resize import trimmed

LANGUAGES = ("javanese", "sundanese", "buginese", "madurese")
SPLITS = ("train", "valid", "test")
TIMED_SECONDS = 1  # a model that is quicker than this reads the test texts again, and its best time counts


def macro_f1(rows, answers):
    return 100 * f1_score(rows.label, list(answers), average="macro")


def our_answers(model, texts):
    return model.answers(texts)["prediction"]


def our_models(args, language, rows):
    """Return the folder of each of lowlm's models, making those that are missing."""
    folders = {name: args.out / language / name for name in ("quick", "ngrams")}
    for preset in ("quick", "ngrams"):
        if not folders[preset].exists():
            lowlm.train(rows["train"], preset=preset, out=folders[preset])
    pockets = {"pocket": [args.data / "raw" / f"{language}.txt.xz"]}
    if args.also_without_corpus:
        pockets["pocket, no corpus"] = []
    for name, sources in pockets.items():
        folders[name] = args.out / language / name
        if not folders[name].exists():
            start = time.process_time()
            corpus = lowlm.Corpus.read(*sources, exclude=list(rows["test"].text), workers=1) if sources else None
            lowlm.export(folders["quick"], pocket=True, corpus=corpus, tokens=args.tokens, out=folders[name])
            print(f"Teaching {language} {name} took {time.process_time() - start:.0f} s.", flush=True)
    return folders


def fasttext_answers(model, texts):
    labels, _ = model.predict([" ".join(folded_words(text)) for text in texts])
    return [label.removeprefix("__label__") for (label,) in labels]


def make_fasttext(rows, folder):
    """Save the best of eight fastText models, quantized."""
    lines = (f"__label__{row.label} {' '.join(folded_words(row.text))}\n" for row in rows["train"].itertuples())
    with TemporaryDirectory() as home:
        file = Path(home, "train.txt")
        file.write_text("".join(lines), encoding="utf-8")
        fit = partial(fasttext.train_supervised, str(file), dim=16, lr=1, bucket=200_000, thread=1, verbose=0)
        grid = product((25, 100), (1, 2), ((0, 0), (3, 5)))
        models = (fit(epoch=epochs, wordNgrams=words, minn=low, maxn=high) for epochs, words, (low, high) in grid)
        best = max(models, key=lambda model: macro_f1(rows["valid"], fasttext_answers(model, rows["valid"].text)))
        best.quantize(qnorm=True)
    folder.mkdir()
    best.save_model(str(folder / "model.ftz"))


def distil_static(texts, folder):
    """Save model2vec's table for the default base, with only the tokens of `texts`.

    All of LaBSE's tokens would take an hour and 500 MB. Each token keeps the Zipf weight of its place among them.
    """
    whole = Backbone.load(Settings.resolve().base)
    cut = narrowed(whole, trimmed(whole.tokenizer, set(np.concatenate(whole.tokenize(texts)).tolist())))
    static = distill_from_model(cut.network, cut.tokenizer, device="cpu", sif_coefficient=None)
    places = whole.tokenizer.convert_tokens_to_ids(
        [token for token, _ in sorted(static.tokenizer.get_vocab().items(), key=lambda pair: pair[1])]
    )
    weights = compute_weights(len(whole.tokenizer), 1e-4)[places]
    vectors = (static.embedding * weights[:, None]).astype(np.float32)
    StaticModel(vectors, static.tokenizer, config=static.config, normalize=True).save_pretrained(folder)


def make_model2vec(rows, static, folder):
    """Save the better of two classifiers from model2vec's own trainer: with the table frozen, and with it trained."""
    train, valid = rows["train"], rows["valid"]
    fitted = []
    for freeze in (True, False):
        model = StaticModelForClassification.from_static_model(model=StaticModel.from_pretrained(static), freeze=freeze)
        model.fit(list(train.text), list(train.label), X_val=list(valid.text), y_val=list(valid.label), device="cpu")
        fitted.append(model.to_pipeline())
    max(fitted, key=lambda model: macro_f1(valid, model.predict(list(valid.text)))).save_pretrained(str(folder))


def peers(args, language, tables):
    """Return the folder of each peer and its function from texts to labels, making those that are missing."""
    static = args.out / "static"
    folders = {name: args.out / language / name for name in ("fastText", "model2vec")}
    if not static.exists():
        distil_static([text for rows in tables.values() for split in SPLITS for text in rows[split].text], static)
    if not folders["fastText"].exists():
        make_fasttext(tables[language], folders["fastText"])
    if not folders["model2vec"].exists():
        make_model2vec(tables[language], static, folders["model2vec"])
    quantized = fasttext.load_model(str(folders["fastText"] / "model.ftz"))
    return {
        "fastText": (folders["fastText"], partial(fasttext_answers, quantized)),
        "model2vec": (folders["model2vec"], StaticModelPipeline.from_pretrained(folders["model2vec"]).predict),
    }


def measure(folder, answer, test):
    texts = list(test.text)
    answer(texts[:8])
    seconds = []
    while sum(seconds) < TIMED_SECONDS:
        start = time.process_time()
        answers = answer(texts)
        seconds.append(time.process_time() - start)
    return {
        "MB": folder_size(folder) / 1e6,
        "texts/s": len(texts) / min(seconds),
        "F1": macro_f1(test, answers),
    }, answers


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--languages", nargs="+", default=LANGUAGES)
    parser.add_argument("--tokens", type=int, help="that each pocket model learns from, if not export's default")
    parser.add_argument("--also-without-corpus", action="store_true")
    args = parser.parse_args()

    read = partial(pd.read_csv, usecols=["text", "label"])
    tables = {
        language: {split: read(args.data / "nusax" / language / f"{split}.csv") for split in SPLITS}
        for language in args.languages
    }
    results = []
    for language, rows in tables.items():
        folders = our_models(args, language, rows)
        models = {name: (folder, partial(our_answers, lowlm.load(folder))) for name, folder in folders.items()}
        found = {
            name: measure(*model, rows["test"]) for name, model in (models | peers(args, language, tables)).items()
        }
        parent, wanted = found["quick"]
        for name, (figures, answers) in found.items():
            beside = {
                "x quick": figures["texts/s"] / parent["texts/s"],
                "agrees": 100 * np.mean(np.equal(answers, wanted)),
            }
            results.append({"language": language, "model": name} | figures | beside)
        print(pd.DataFrame(results[-len(found) :]).round(1).to_string(index=False), flush=True)
    table = pd.DataFrame(results)
    print(table.drop(columns="language").groupby("model", sort=False).mean().round(1).to_string())


if __name__ == "__main__":
    main()
