"""Predicting a file, beside transformers' pipeline and ONNX Runtime, in one run on the same network.

python benchmarks/predict.py MODEL DATA/nusax/javanese/test.csv

MODEL is a folder from the preset `standard`. lowlm runs its whole blend, and the peers only its network. Speeds include
tokenizing. They leave out loading and a first text, whose time is shown apart. Each contender is also scored.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from sklearn.metrics import f1_score

import lowlm
from lowlm.models.hardware import Hardware


def ours(args, precision=None):
    model = lowlm.load(args.model, precision=precision or "auto")
    return lambda texts: list(model.predict(texts).prediction)


def pipeline(args, tuned=False):
    precision = Hardware.find(precision=args.precision).precision
    options = (
        {"batch_size": 16, "dtype": {"bf16": "bfloat16", "fp16": "float16"}.get(precision, "float32")} if tuned else {}
    )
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


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("file")
    parser.add_argument("--precision", default="auto", help="of the tuned pipeline; fp32 stands in for a laptop")
    parser.add_argument("--only", nargs="+", help="the contenders to run")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    rows, first = lowlm.LabelledTexts.read(args.file).to_frame(), None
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
        speed, score = len(rows) / (time.monotonic() - warm), 100 * f1_score(rows.label, answers, average="macro")
        first = first or speed
        found = f"{speed:8.1f} texts/s{first / speed:7.2f}x as long{warm - start:6.1f} s to start{score:7.1f} macro-F1"
        print(f"{name:22}{found}", flush=True)


if __name__ == "__main__":
    main()
