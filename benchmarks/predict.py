"""Predicting a file, beside transformers' pipeline and ONNX Runtime, in one run on the same network.

python benchmarks/predict.py MODEL DATA/nusax/javanese/test.csv
python benchmarks/predict.py MODEL DATA/nusax/*/test.csv --texts 3000 --commands --batch-sizes 8 16 32

MODEL is a folder from the preset `standard`. lowlm runs its whole blend, and the peers only its network. Speeds include
tokenizing. They leave out loading and a first text, whose time is shown apart. Each contender is also scored.
With --commands, each is a new process from a file to a file, and is timed whole: `lowlm predict`, and a script that
gives sorted batches to a pipeline. The answers of `lowlm predict` are compared with lowlm's own in fp32.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from sklearn.metrics import f1_score

import lowlm
from lowlm.models.hardware import Hardware

DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
PIPELINE_SCRIPT = """
import csv, sys, transformers
model, source, out, dtype, batch_size = sys.argv[1:]
with open(source, encoding="utf-8", newline="") as file:
    texts = [row["text"] for row in csv.DictReader(file)]
classify = transformers.pipeline("text-classification", model, truncation=True, dtype=dtype, batch_size=int(batch_size))
ordered = sorted(texts, key=len)
labels = {text: answer["label"] for text, answer in zip(ordered, classify(ordered))}
with open(out, "w", encoding="utf-8", newline="") as file:
    csv.writer(file).writerows([["prediction"], *([labels[text]] for text in texts)])
"""


def ours(args, precision=None):
    model = lowlm.load(args.model, precision=precision or "auto")
    return lambda texts: list(model.predict(texts).prediction)


def pipeline(args, tuned=False):
    precision = Hardware.find(precision=args.precision).precision
    options = {"batch_size": args.batch_sizes[0], "dtype": DTYPES[precision]} if tuned else {}
    classify = transformers.pipeline("text-classification", args.model, truncation=True, **options)
    return lambda texts: [answer["label"] for answer in classify(texts)]


def sorted_pipeline(args):
    """The tuned pipeline, on texts in order of length, so that its batches have little padding."""
    in_given_order = pipeline(args, tuned=True)

    def classify(texts):
        order = np.argsort([len(text) for text in texts])
        answers = in_given_order([texts[i] for i in order])
        return [answers[i] for i in np.argsort(order)]

    return classify


def onnx_runtime(args):
    """Dynamic int8, on batches sorted by length."""
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    network = transformers.AutoModelForSequenceClassification.from_pretrained(args.model)
    tokenizer, table = (
        transformers.AutoTokenizer.from_pretrained(args.model),
        network.get_input_embeddings().weight.detach(),
    )

    class Body(torch.nn.Module):  # without the embedding table, which would take the file past ONNX's 2 GB
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, words, mask):
            return self.network(inputs_embeds=words, attention_mask=mask).logits

    with tempfile.TemporaryDirectory() as home:
        plain, small, axes = Path(home, "plain.onnx"), Path(home, "int8.onnx"), {0: "rows", 1: "length"}
        example, names = (table[torch.ones(2, 8).long()], torch.ones(2, 8).long().tril(6)), ["words", "mask"]
        torch.onnx.export(
            Body().eval(), example, plain, input_names=names, dynamic_axes=dict.fromkeys(names, axes), dynamo=False
        )
        quantize_dynamic(plain, small, per_channel=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(small, options)

    def classify(texts):
        order, found = np.argsort([len(ids) for ids in tokenizer(texts, truncation=True)["input_ids"]]), []
        for rows in np.array_split(order, -(-len(texts) // 16)):
            batch = tokenizer([texts[i] for i in rows], padding=True, truncation=True, return_tensors="np")
            found += session.run(None, {"words": table.numpy()[batch["input_ids"]], "mask": batch["attention_mask"]})
        return [network.config.id2label[i] for i in np.concatenate(found).argmax(1)[np.argsort(order)]]

    return classify


def macro_f1(rows, answers):
    return 100 * f1_score(rows.label, answers, average="macro")


def run_command(arguments):
    """Return the seconds, the CPU seconds and the peak megabytes of a new Python process."""
    start = time.monotonic()
    with tempfile.TemporaryFile() as messages:
        child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=messages, stderr=messages)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            messages.seek(0)
            sys.exit(messages.read().decode())
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def time_commands(args, rows):
    dtype = DTYPES[Hardware.find(precision=args.precision).precision]
    with tempfile.TemporaryDirectory() as home:
        source = Path(home, "texts.csv")
        out = Path(home, "answers.csv")
        rows[["text"]].to_csv(source, index=False)
        commands = {"lowlm predict": ["-m", "lowlm", "predict", args.model, source, "--out", out]}
        for size in args.batch_sizes:
            commands[f"pipeline, batches of {size}"] = ["-c", PIPELINE_SCRIPT, args.model, source, out, dtype, size]
        results = []
        for name, arguments in commands.items():
            seconds, cpu_seconds, megabytes = run_command(arguments)
            answers = pd.read_csv(out, dtype=str, keep_default_na=False).prediction
            out.unlink()
            results.append((seconds, answers))
            times = f"{seconds:7.1f} s{seconds / results[0][0]:6.2f}x as long{cpu_seconds:7.1f} s of CPU"
            print(f"{name:24}{times}{megabytes:6.0f} MB{macro_f1(rows, answers):7.2f} macro-F1", flush=True)
    exact = ours(args, "fp32")(list(rows.text))
    print(
        f"lowlm in fp32: {macro_f1(rows, exact):.2f} macro-F1, {(results[0][1] == exact).mean():.1%} the same answers"
    )


def read_rows(files, count):
    """A sample of `count` distinct texts, since lowlm reads a repeated one only once."""
    rows = pd.concat([lowlm.LabelledTexts.read(file).to_frame() for file in files]).drop_duplicates("text")
    if count and count > len(rows):
        sys.exit(f"The files have only {len(rows):,} distinct texts. Give more files, or fewer --texts.")
    return rows.sample(count, random_state=0) if count else rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("files", nargs="+")
    parser.add_argument("--texts", type=int, help="how many to draw from the files; by default all")
    parser.add_argument("--commands", action="store_true", help="time whole commands, with their start-up")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[16], help="each with --commands, else the first")
    parser.add_argument("--precision", default="auto", help="of the tuned pipeline; fp32 stands in for a laptop")
    parser.add_argument("--only", nargs="+", help="the contenders to run")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    rows = read_rows(args.files, args.texts)
    if args.commands:
        time_commands(args, rows)
        return
    first = None
    contenders = {
        "lowlm": lambda: ours(args),
        "lowlm-without-int8": lambda: ours(args, Hardware.find(precision=args.precision).precision),
        "pipeline-defaults": lambda: pipeline(args),
        "pipeline-tuned": lambda: pipeline(args, tuned=True),
        "pipeline-sorted": lambda: sorted_pipeline(args),
        "onnxruntime-int8": lambda: onnx_runtime(args),
    }
    for name in args.only or contenders:
        start, classify = time.monotonic(), contenders[name]()
        classify(["Enak tenan"])
        warm, answers = time.monotonic(), classify(list(rows.text))
        speed, score = len(rows) / (time.monotonic() - warm), macro_f1(rows, answers)
        first = first or speed
        found = f"{speed:8.1f} texts/s{first / speed:7.2f}x as long{warm - start:6.1f} s to start{score:7.1f} macro-F1"
        print(f"{name:22}{found}", flush=True)


if __name__ == "__main__":
    main()
