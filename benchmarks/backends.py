"""What pretraining buys ULMFiT, and what a teacher buys a student.

python benchmarks/backends.py ulmfit DATA/raw/javanese.txt.xz DATA/tweets/javanese
python benchmarks/backends.py distil DATA/raw/russian.txt.xz
"""

import argparse
import tempfile
import time
from pathlib import Path

import lowlm
from lowlm.data.text import sentences
from lowlm.models.encoder import Encoder


def ulmfit(args, home):
    """The same recipe on a labelled set, with and without the corpus. The language model is trained once."""
    files = [args.labelled / f"{name}.csv" for name in ("train", "valid", "test")]
    corpus = lowlm.Corpus.read(args.corpus, exclude=files)
    options = {"preset": "ulmfit", "size": args.size}
    print(lowlm.pretrain(corpus, out=home / "lm", cpu_tokens=args.tokens or 4_000_000, **options)["scores"])
    for seed in range(3):
        for name, base in [("with", home / "lm"), ("without", None)]:
            model = lowlm.train(files[0], valid=files[1], test=files[2], base=base, seed=seed, **options)
            print(f"seed {seed}, {name} the corpus: {100 * model.metrics['scores']['model']['macro_f1']['value']:.1f}")


def seconds_to_read(backbone, texts):
    start = time.monotonic()
    Encoder(backbone)(texts)
    return time.monotonic() - start


def distil(args, home):
    """Two students with the same start, batches and schedule. Only one has a teacher."""
    corpus, tokens = lowlm.Corpus.read(args.corpus, shares=(90, 5, 5)), args.tokens or 200_000
    options = {
        "preset": "distilbert",
        "block": 128,
        "lm_stages": "all: 3 at 2e-4",
        "lm_warmup": 0.1,
        "cpu_tokens": tokens,
    }
    taught = lowlm.lm_learner(corpus, **options)
    teacher, student = taught.model.teachers[0].backbone, taught.model.backbone
    student.save(home / "student")
    alone = lowlm.lm_learner(corpus, home / "student", vocab="keep", distil=False, **options)
    texts = list(corpus.sample("test", 250_000))
    for name, lm in [("with the teacher", taught), ("alone", alone)]:
        start = time.monotonic()
        with lm.no_bar(), lm.no_logging():
            lm.fit_gradual()
        print(f"{name}: trained in {time.monotonic() - start:.0f} s, {lm.score(texts)}", flush=True)
    texts = [sentence for text in texts for sentence in sentences(text)][:300]
    slow, fast = (min(seconds_to_read(body, texts) for _ in range(3)) for body in (teacher.body, student.body))
    print(f"300 sentences: teacher {slow:.2f} s, student {fast:.2f} s, {slow / fast:.2f} times as fast")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["ulmfit", "distil"])
    parser.add_argument("corpus")
    parser.add_argument("labelled", nargs="?", type=Path, help="a labelled set's folder, for ulmfit")
    parser.add_argument("--size", default="tiny", help="of a network from scratch")
    parser.add_argument("--tokens", type=int, help="to train on, on a CPU")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        {"ulmfit": ulmfit, "distil": distil}[args.job](args, Path(home))


if __name__ == "__main__":
    main()
