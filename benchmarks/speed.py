"""lowlm's training speed beside transformers' Trainer, in one run, on the same base and data.

python benchmarks/speed.py fine-tune DATA/nusax/javanese/train.csv
python benchmarks/speed.py masked DATA/raw/javanese.txt.xz --base FacebookAI/xlm-roberta-base

Each contender makes the same number of passes over the same texts. Times cover the training call, warm-up included,
and not loading. "Tuned" is Trainer with bf16 where the hardware has it, length grouping, and lowlm's batch size.
"""

import argparse
import tempfile
import time
from itertools import islice

import transformers
from transformers import AutoTokenizer, Trainer, TrainingArguments

import lowlm
from lowlm.models.hardware import Hardware
from lowlm.storage.memory import release_memory


def time_learner(learn, epochs):
    start = time.monotonic()
    with learn.no_bar(), learn.no_logging():
        learn.fit_stlr(epochs)
    return time.monotonic() - start


def time_trainer(network, rows, collator, epochs, **options):
    with tempfile.TemporaryDirectory() as home:
        quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True}
        arguments = TrainingArguments(home, num_train_epochs=epochs, **quiet, **options)
        trainer = Trainer(network, arguments, collator, rows)
        start = time.monotonic()
        trainer.train()
        return time.monotonic() - start


def fine_tune(args):
    data = lowlm.LabelledTexts.read(args.file)
    tokenizer = AutoTokenizer.from_pretrained(args.base)
    rows = [
        {**tokenizer(text, truncation=True), "label": y} for text, y in zip(data.texts, data.targets.argmax(1).tolist())
    ]

    def ours(bs):
        return time_learner(lowlm.classifier_learner(data, args.base, valid=0, bs=bs), args.epochs)

    def theirs(**options):
        network = transformers.AutoModelForSequenceClassification.from_pretrained(
            args.base, num_labels=len(data.labels)
        )
        return time_trainer(network, rows, transformers.DataCollatorWithPadding(tokenizer), args.epochs, **options)

    return len(data) * args.epochs, "texts", ours, theirs


def masked(args):
    corpus = lowlm.Corpus.read(args.file)
    tokenizer = AutoTokenizer.from_pretrained(args.base)
    ids = tokenizer(" ".join(islice(corpus.texts("train"), args.blocks * 10)), add_special_tokens=False)["input_ids"]
    blocks = [
        [tokenizer.cls_token_id, *ids[i * 126 : (i + 1) * 126], tokenizer.sep_token_id] for i in range(args.blocks)
    ]

    def ours(bs):  # the working vocabulary is that of the whole corpus, as in a real run
        learn = lowlm.lm_learner(corpus, args.base, bs=bs, mask_share=0.15)
        learn.dls.valid.n, steps = 0, args.blocks / bs
        return time_learner(learn, steps / len(learn.dls.train))

    def theirs(**options):
        network = transformers.AutoModelForMaskedLM.from_pretrained(args.base)
        collator = transformers.DataCollatorForLanguageModeling(tokenizer)
        return time_trainer(network, [{"input_ids": block} for block in blocks], collator, 1, **options)

    return args.blocks * 128, "tokens", ours, theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["fine-tune", "masked"])
    parser.add_argument("file")
    parser.add_argument("--base", default="sentence-transformers/LaBSE")
    parser.add_argument("--epochs", type=float, default=1, help="of fine-tuning")
    parser.add_argument("--blocks", type=int, default=128, help="of 128 tokens, for the masked job")
    parser.add_argument("--skip-tuned", action="store_true")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    amount, unit, ours, theirs = {"fine-tune": fine_tune, "masked": masked}[args.job](args)
    hardware, bs = Hardware.find(), 16 if args.job == "fine-tune" else 8
    tuned = {
        "bf16": hardware.precision == "bf16",
        "fp16": hardware.precision == "fp16",
        "use_cpu": hardware.device.type == "cpu",
    }
    tuned |= {"per_device_train_batch_size": bs, "train_sampling_strategy": "group_by_length"}
    contenders = {"lowlm": lambda: ours(bs)} | ({"lowlm at Trainer's batch of 8": lambda: ours(8)} if bs != 8 else {})
    contenders |= {"Trainer, defaults": theirs} | (
        {} if args.skip_tuned else {"Trainer, tuned": lambda: theirs(**tuned)}
    )
    seconds = {}
    for name, contender in contenders.items():
        seconds[name] = contender()
        release_memory()
    for name, taken in seconds.items():
        print(f"{name:30}{taken:8.1f} s{amount / taken:10.1f} {unit}/s{taken / seconds['lowlm']:8.1f}x lowlm's time")


if __name__ == "__main__":
    main()
