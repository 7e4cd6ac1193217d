"""Taggers on public data, beside a CRF, transformers' Trainer and its pipeline. Each run is a process of its own.

python benchmarks/tagging.py DATA quality --presets ngrams quick standard
python benchmarks/tagging.py DATA crf trainer pipeline --languages luo

DATA holds entities/LANGUAGE/{train,dev,test}.txt from MasakhaNER, and pos/javanese.conllu from UD Javanese-CSUI.

quality   test entity F1 of each preset, and its accuracy on parts of speech as `train` reports it
crf       `ngrams` beside CRFsuite with the usual features (pip install python-crfsuite)
trainer   a whole `standard` run beside a Trainer with batches sorted by length and frozen embeddings
pipeline  prediction for all the sentences as raw text, beside a pipeline with sorted batches. Run `trainer` first.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BASE = "sentence-transformers/LaBSE"
SPLITS = ("train", "dev", "test")


def measured(*command):
    """Run a Python command, and return its output and what it cost."""
    start = time.monotonic()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen([sys.executable, *map(str, command)], stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, command
        output.seek(0)
        cost = {
            "seconds": time.monotonic() - start,
            "cpu": usage.ru_utime + usage.ru_stime,
            "GB": usage.ru_maxrss / 2**20,
        }
        return output.read(), {key: round(value, 2) for key, value in cost.items()}


def ours(out, preset, train, dev=None, test=None):
    held = ["--valid", dev, "--test", test] if test else []
    _, cost = measured("-m", "lowlm", "train", train, *held, "--preset", preset, "--out", out, "--force")
    metrics = json.loads((out / "metrics.json").read_text())
    score, new = (part["scores"]["model"]["f1"]["value"] for part in (metrics, metrics["new"]))
    return {"score": round(100 * score, 1), "on new": round(100 * new, 1)} | cost


def peer(function, *arguments):
    output, cost = measured(__file__, "--peer", function.__name__, *arguments)
    return json.loads(output.splitlines()[-1]) | cost


def read(path):
    """Return the words and the tags of each sentence. The peers do not import lowlm."""
    blocks = Path(path).read_text(encoding="utf-8-sig").strip().split("\n\n")
    rows = ([line.split() for line in block.splitlines()] for block in blocks)
    return [([row[0] for row in block], [row[-1] for row in block]) for block in rows if block]


def entity_f1(sentences, answers):
    from nervaluate import Evaluator

    true = [tags for _, tags in sentences]
    labels = sorted({tag[2:] for tags in true for tag in tags} - {""})
    return round(100 * Evaluator(true, answers, tags=labels, loader="list").evaluate()["overall"]["strict"].f1, 1)


def crf_features(words):
    def own(word):
        return [f"w={word.lower()}", f"title={word.istitle()}", f"upper={word.isupper()}", f"digit={word.isdigit()}"]

    rows = []
    for i, word in enumerate(words):
        affixes = [f"{side}{n}={part}" for n in (2, 3, 4) for side, part in (("p", word[:n]), ("s", word[-n:]))]
        near = [f"{d}:{f}" for d in range(-2, 3) for f in (own(words[i + d]) if 0 <= i + d < len(words) else ["edge"])]
        rows.append(affixes + near)
    return rows


def crfsuite(out, train, test):
    import pycrfsuite

    trainer = pycrfsuite.Trainer(params={"c1": 0.1, "c2": 0.1, "max_iterations": 100}, verbose=False)
    for words, tags in read(train):
        trainer.append(crf_features(words), tags)
    trainer.train(out)
    tagger = pycrfsuite.Tagger()
    tagger.open(out)
    return {"score": entity_f1(read(test), [tagger.tag(crf_features(words)) for words, _ in read(test)])}


def trainer(out, train, test, epochs):
    import transformers as hf

    tags = sorted({tag for _, each in read(train) for tag in each})
    tokenizer = hf.AutoTokenizer.from_pretrained(BASE)
    hf.set_seed(0)
    model = hf.AutoModelForTokenClassification.from_pretrained(BASE, id2label=dict(enumerate(tags)))
    model.get_input_embeddings().requires_grad_(False)

    def encoded(words, own):
        row = tokenizer(words, is_split_into_words=True, truncation=True)
        places = row.word_ids()
        firsts = [place is not None and place != before for place, before in zip(places, [None, *places])]
        return dict(row) | {"labels": [tags.index(own[i]) if first else -100 for i, first in zip(places, firsts)]}

    options = {"learning_rate": 5e-5, "warmup_steps": 0.1, "num_train_epochs": float(epochs), "save_strategy": "no"}
    arguments = hf.TrainingArguments(out, train_sampling_strategy="group_by_length", report_to=[], **options)
    collator = hf.DataCollatorForTokenClassification(tokenizer)
    run = hf.Trainer(model, arguments, collator, [encoded(*pair) for pair in read(train)], processing_class=tokenizer)
    run.train()
    run.save_model(out)
    arguments.train_sampling_strategy = "sequential"  # or the answers would come back in another order
    sentences = sorted(read(test), key=lambda pair: len(pair[0]))
    logits, labels, _ = run.predict([encoded(*pair) for pair in sentences])
    answers = [[tags[i] for i in row[own != -100].argmax(-1)] for row, own in zip(logits, labels)]
    answers = [found + ["O"] * (len(words) - len(found)) for found, (words, _) in zip(answers, sentences)]
    return {"score": entity_f1(sentences, answers)}


def pipeline(folder, lines):
    import transformers

    tag = transformers.pipeline("token-classification", folder, aggregation_strategy="first", batch_size=16)
    return {"spans": sum(map(len, tag(sorted(Path(lines).read_text(encoding="utf-8").splitlines(), key=len))))}


def report(*what):
    print(*what, sep="\t", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="+", choices=["quality", "crf", "trainer", "pipeline"])
    parser.add_argument("--languages", nargs="+", default=["luo", "wol", "amh"])
    parser.add_argument("--presets", nargs="+", default=["ngrams", "quick", "standard"])
    parser.add_argument("--epochs", default=3, help="of the Trainer")
    parser.add_argument("--models", type=Path, default=Path(tempfile.gettempdir(), "lowlm-taggers"), help="a folder")
    args = parser.parse_args()
    args.models.mkdir(exist_ok=True)
    for language in args.languages:
        train, dev, test = (args.data / "entities" / language / f"{split}.txt" for split in SPLITS)
        home = {
            name: args.models / f"{language}-{name}" for name in (*args.presets, "ngrams", "standard", "crf", "trainer")
        }
        presets = args.presets if "quality" in args.jobs else []
        beside = [preset for job, preset in (("crf", "ngrams"), ("trainer", "standard")) if job in args.jobs]
        for preset in dict.fromkeys([*presets, *beside]):
            report(language, preset, ours(home[preset], preset, train, dev, test))
        if "crf" in args.jobs:
            report(language, "CRFsuite", peer(crfsuite, home["crf"], train, test))
        if "trainer" in args.jobs:
            report(language, "Trainer", peer(trainer, home["trainer"], train, test, args.epochs))
        if "pipeline" in args.jobs:
            lines = args.models / f"{language}.txt"
            sentences = [words for path in (test, dev, train) for words, _ in read(path)]
            lines.write_text("".join(" ".join(words) + "\n" for words in sentences), encoding="utf-8")
            report(language, "predict", measured("-m", "lowlm", "predict", home["standard"], lines)[1])
            report(language, "pipeline", peer(pipeline, home["trainer"], lines))
    for preset in args.presets if "quality" in args.jobs else []:
        report(
            "parts of speech", preset, ours(args.models / f"pos-{preset}", preset, args.data / "pos/javanese.conllu")
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
    else:
        main()
