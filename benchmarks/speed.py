"""lowlm's training speed beside its peers', in one run, on the same network, data and batch size.

python benchmarks/speed.py fine-tune masked masked-multilingual causal lstm --data DATA

Every network is built from its configuration, with random weights, so nothing is downloaded. Without --data, the texts
are the built-in sample's. Each contender runs in a process of its own. Speeds count real tokens, after the warm-up
steps, whose time is shown apart. lowlm runs through its Learners, with `replay` on, on a schedule of --schedule steps
that is stopped early. A tuned peer has 16-bit precision where the hardware does, a fused optimiser, length grouping,
loader processes on a GPU, and cuDNN's attention off where shapes vary. The compiled one adds torch.compile.
"""

import argparse
import json
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
import transformers
from fastai.callback.core import Callback, CancelFitException
from transformers import AutoTokenizer, Trainer, TrainerCallback, TrainingArguments

import lowlm
from lowlm.models.awd_lstm import AwdLstmConfig
from lowlm.models.hardware import Hardware
from lowlm.storage.folders import shipped
from lowlm.vocab.ids import token_ids

# For each job: the network, its sizes, its kind of tokenizer, and the batch size on a CPU and on a GPU.
JOBS = {
    "fine-tune": ("bert", {"vocab_size": 501_153}, "wordpiece", (16, 32)),  # LaBSE
    "masked": ("bert", {"vocab_size": 30_522}, "wordpiece", (8, 128)),  # BERT-base
    "masked-multilingual": ("xlm-roberta", {"vocab_size": 250_002, "max_position_embeddings": 514}, "unigram", (8, 64)),
    "causal": ("gpt2", {"vocab_size": 50_257}, "bpe", (4, 64)),
    "lstm": (AwdLstmConfig.model_type, {"vocab_size": 30_000}, "unigram", (16, 128)),
}


class Clock:
    "Times the steps of any loop, and says when there have been enough."

    def __init__(self, args):
        self.args = args
        self.start = time.monotonic()
        self.steps = 0
        self.tokens = 0

    def step(self, tokens):
        self.steps += 1
        if self.steps > self.args.warmup:
            self.tokens += tokens
        if self.steps in (self.args.warmup, self.args.warmup + self.args.steps) and torch.cuda.is_available():
            torch.cuda.synchronize()
        self.end = time.monotonic()
        if self.steps == self.args.warmup:
            self.warm = self.end
        return self.steps == self.args.warmup + self.args.steps

    def result(self):
        return {"speed": float(self.tokens) / (self.end - self.warm), "warm-up": self.warm - self.start}


class Timed(Callback):
    order = 99
    run_valid = False

    def __init__(self, clock):
        self.clock = clock

    def after_batch(self):
        if self.clock.step((self.xb[0] >= 0).sum()):
            raise CancelFitException


def build(job, args, home):
    "Write the job's network and corpus into `home`."
    family, sizes, kind, _ = JOBS[job]
    raw = args.data / "raw/javanese.txt.xz" if args.data else shipped("data/raw.txt")
    corpus = lowlm.Corpus.read(raw, out=home / "corpus")
    tokenizer = lowlm.train_tokenizer(
        corpus, kind, size=sizes["vocab_size"] if job != "masked-multilingual" else 16_000
    )
    ids = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("pad", "bos", "eos")}
    sizes = sizes | ({"num_hidden_layers": args.layers} if args.layers else {})
    config = transformers.AutoConfig.for_model(family, **sizes | ids)
    head = transformers.AutoModelForCausalLM if job in ("causal", "lstm") else transformers.AutoModelForMaskedLM
    head.from_config(config).save_pretrained(home / "base")
    tokenizer.save_pretrained(home / "base")


def labelled(args):
    return lowlm.LabelledTexts.read(
        args.data / "tweets/javanese/train.csv" if args.data else shipped("data/reviews.csv")
    )


def ours(job, args, home, bs):
    if job == "fine-tune":
        learn = lowlm.classifier_learner(labelled(args), home / "base", valid=0, bs=bs, precision=args.precision)
    else:
        options = {"block": 72} if job == "lstm" else {"mask_share": 0.15}
        learn = lowlm.lm_learner(home / "corpus", home / "base", bs=bs, precision=args.precision, **options)
    learn.replay = not args.no_replay
    clock = Clock(args)
    with learn.no_logging(), learn.no_bar():
        learn.fit_stlr(args.schedule / len(learn.dls.train), 1e-5, cbs=Timed(clock))
    return clock.result()


def trainer(job, args, home, bs, tuned=False, compiled=False):
    tokenizer = AutoTokenizer.from_pretrained(home / "base")
    hardware = Hardware.find(precision=args.precision)
    if job == "fine-tune":
        data = labelled(args)
        rows = [{**tokenizer(text), "label": y} for text, y in zip(data.texts, data.targets.argmax(1).tolist())]
        network = transformers.AutoModelForSequenceClassification.from_pretrained(
            home / "base", num_labels=len(data.labels)
        )
        collator = transformers.DataCollatorWithPadding(tokenizer)
        options = {"train_sampling_strategy": "group_by_length"}
        torch.backends.cuda.enable_cudnn_sdp(not tuned)
    else:
        ids = token_ids(lowlm.Corpus(home / "corpus"), tokenizer).ids
        rows = [{"input_ids": block.tolist()} for block in np.resize(ids, (max(len(ids) // 128 // bs, 100) * bs, 128))]
        head = transformers.AutoModelForCausalLM if job == "causal" else transformers.AutoModelForMaskedLM
        network = head.from_pretrained(home / "base")
        options = {}
        collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=job != "causal")
    on_gpu = hardware.device.type == "cuda"
    clock = Clock(args)
    options |= {"bf16": hardware.precision == "bf16", "fp16": hardware.precision == "fp16", "torch_compile": compiled}
    options |= {"optim": "adamw_torch_fused", "logging_nan_inf_filter": False}
    if on_gpu:
        options["dataloader_num_workers"] = 4
        options["dataloader_persistent_workers"] = True
        options["dataloader_multiprocessing_context"] = "fork"
    known = TrainingArguments.__dataclass_fields__
    options = {key: value for key, value in options.items() if tuned and key in known}
    quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True, "logging_strategy": "no"}
    arguments = TrainingArguments(
        home / "trainer",
        max_steps=args.schedule,
        per_device_train_batch_size=bs,
        use_cpu=not on_gpu,
        **quiet,
        **options,
    )

    class Counting(Trainer):
        def training_step(self, model, inputs, *others):
            self.tokens = inputs["attention_mask"].sum()
            return super().training_step(model, inputs, *others)

    class Stop(TrainerCallback):
        def on_step_end(self, _, state, control, **others):
            control.should_training_stop = clock.step(run.tokens)

    run = Counting(network, arguments, collator, rows, callbacks=[Stop()])
    run.remove_callback(transformers.PrinterCallback)
    clock.start = time.monotonic()
    run.train()
    return clock.result()


def fastai_lstm(job, args, home, bs, tuned=False):
    from fastai.text import all as text

    ids = token_ids(lowlm.Corpus(home / "corpus"), AutoTokenizer.from_pretrained(home / "base")).ids
    hardware = Hardware.find(precision=args.precision)
    stream = torch.tensor(np.resize(ids, 72 * bs * 150 + 1)).long()
    loaders = [text.LMDataLoader([part], bs=bs, seq_len=72) for part in (stream, stream[: 72 * bs + 1])]
    model = text.get_language_model(text.AWD_LSTM, JOBS[job][1]["vocab_size"])
    dls = text.DataLoaders(*loaders, device=hardware.device)
    options = {}
    if tuned:
        options["opt_func"] = text.partial(text.OptimWrapper, opt=torch.optim.AdamW, fused=True)
    learn = text.LMLearner(dls, model.to(hardware.device), loss_func=text.CrossEntropyLossFlat(), **options)
    if tuned and hardware.device.type == "cuda":
        learn.to_fp16()
    clock = Clock(args)
    with learn.no_logging(), learn.no_bar():
        learn.fit(100, 1e-5, cbs=Timed(clock))
    return clock.result()


def quietly(function, *arguments, **options):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return function(*arguments, **options)


def alone(*arguments, **options):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(quietly, *arguments, **options).result()


def main():
    on_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="+", choices=JOBS)
    parser.add_argument("--data", type=Path, help="the folder of public data")
    parser.add_argument("--precision", default="auto", help="fp32 stands in for a laptop, and fp16 for a T4")
    parser.add_argument("--warmup", type=int, default=40 if on_gpu else 2, help="steps")
    parser.add_argument("--steps", type=int, default=60 if on_gpu else 8)
    parser.add_argument("--schedule", type=int, default=20_000, help="the steps that each run expects to take")
    parser.add_argument("--layers", type=int, help="in place of the network's own number")
    usual_peers = ["defaults", "tuned", "compiled"] if on_gpu else ["defaults", "tuned"]
    parser.add_argument("--peers", nargs="*", default=usual_peers)
    parser.add_argument("--no-replay", action="store_true", help="on a GPU, time lowlm without recorded steps")
    args = parser.parse_args()
    multiprocessing.set_forkserver_preload(["__main__", "lowlm.recipes.pretrain", "lowlm.training.classifier"])
    for job in args.jobs:
        peer = fastai_lstm if job == "lstm" else trainer
        cpu_bs, gpu_bs = JOBS[job][3]
        bs = gpu_bs if on_gpu else cpu_bs
        peers = {"defaults": {}, "tuned": {"tuned": True}}
        if job not in ("lstm", "fine-tune"):
            peers["compiled"] = {"tuned": True, "compiled": True}
        with tempfile.TemporaryDirectory() as home:
            alone(build, job, args, Path(home))
            found = {"lowlm": alone(ours, job, args, Path(home), bs)}
            found |= {
                name: alone(peer, job, args, Path(home), bs, **peers[name]) for name in args.peers if name in peers
            }
        for name, result in found.items():
            result |= {"lowlm's lead": found["lowlm"]["speed"] / result["speed"]}
            print(f"{job:20}{name:10}", json.dumps({key: round(x, 2) for key, x in result.items()}), flush=True)


if __name__ == "__main__":
    main()
