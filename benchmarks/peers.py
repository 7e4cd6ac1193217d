"""A whole run of another tool, from a labelled file to a saved model and its test macro-F1. quality.py calls this.

python benchmarks/peers.py trainer TRAIN TEST OUT

`trainer` is transformers' Trainer at its usual recipe of three epochs at 5e-5, with every speed option. `setfit` is
SetFit with two pairs for each text and the same speed options; its default of every pair would take days on a CPU. It
needs `pip install setfit`.
"""

import argparse
import json
import time
from pathlib import Path

import datasets
import numpy as np
import torch
import transformers
from sklearn.metrics import f1_score

import lowlm
from lowlm.models.hardware import Hardware
from lowlm.storage.settings import Settings

BATCH = 16


def trainer(args, data):
    tokenizer, precision = transformers.AutoTokenizer.from_pretrained(args.base), Hardware.find().precision
    network = transformers.AutoModelForSequenceClassification.from_pretrained(args.base, num_labels=len(data.labels))
    answers = (data.targets.astype(float) if data.multi_label else data.targets.argmax(1)).tolist()
    rows = [{**tokenizer(text, truncation=True), "label": answer} for text, answer in zip(data.texts, answers)]
    arguments = transformers.TrainingArguments(
        args.out,
        per_device_train_batch_size=BATCH,
        seed=args.seed,
        use_cpu=Hardware.find().device.type == "cpu",
        bf16=precision == "bf16",
        fp16=precision == "fp16",
        optim="adamw_torch_fused",
        train_sampling_strategy="group_by_length",
        save_strategy="no",
        report_to="none",
    )
    run = transformers.Trainer(network, arguments, train_dataset=rows, processing_class=tokenizer)
    run.train()
    run.save_model()
    run.args.train_sampling_strategy = "random"  # or the answers would come in the order of the groups

    def predict(texts):
        logits = run.predict([tokenizer(text, truncation=True) for text in texts]).predictions
        return logits > 0 if data.multi_label else logits.argmax(1)

    return predict


def setfit(args, data):
    import setfit

    model = setfit.SetFitModel.from_pretrained(
        args.base, multi_target_strategy="one-vs-rest" if data.multi_label else None
    )
    answers = (data.targets.astype(int) if data.multi_label else data.targets.argmax(1)).tolist()
    rows = datasets.Dataset.from_dict({"text": data.texts, "label": answers})
    arguments = setfit.TrainingArguments(
        str(args.out), BATCH, num_iterations=1, seed=args.seed, save_strategy="no", report_to="none"
    )
    with Hardware.find().autocast():
        torch.set_autocast_cache_enabled(False)  # or every step would read the 16-bit weights of the first
        setfit.Trainer(model, arguments, rows).train()
        model.save_pretrained(args.out)
    return lambda texts: np.asarray(model.predict(texts))


PEERS = {"trainer": trainer, "setfit": setfit}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", choices=PEERS)
    for name in ("train", "test", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--base", default=Settings.resolve().base)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    data = lowlm.LabelledTexts.read(args.train)
    test = lowlm.LabelledTexts.read(args.test).aligned(data.labels, data.multi_label)
    predict = PEERS[args.peer](args, data)
    start = time.monotonic()
    answers = predict(test.texts)
    score = f1_score(test.targets if data.multi_label else test.targets.argmax(1), answers, average="macro")
    metrics = {"scores": {"model": {"macro_f1": {"value": score}}}, "scoring_seconds": time.monotonic() - start}
    (args.out / "metrics.json").write_text(json.dumps(metrics))


if __name__ == "__main__":
    main()
