"""Text classifiers and language models for low-resource languages, with honest scores."""

# The one hand-written module. Names load on first use, so that `import lowlm` does not import torch.
import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Other libraries give these on import, and they change nothing for a user.
warnings.filterwarnings("ignore", "IProgress not found")
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")

if TYPE_CHECKING:
    from .data.corpus.corpus import Corpus as Corpus
    from .data.labelled.rows import LabelledTexts as LabelledTexts
    from .data.corpus.sources import Source as Source
    from .evaluation.plots import plot_comparison as plot_comparison
    from .evaluation.plots import plot_confusion as plot_confusion
    from .evaluation.plots import plot_degradation as plot_degradation
    from .predictors.model import Model as Model
    from .pages.label import label as label
    from .recipes.load import load as load
    from .predictors.predictor import Predictor as Predictor
    from .models.tiny import tiny_base as tiny_base
    from .recipes.parts import PartRecipe as PartRecipe
    from .recipes.parts import register_part as register_part
    from .storage.folders import shipped as shipped
    from .recipes.estimator import TextClassifier as TextClassifier
    from .recipes.language_model import LanguageModel as LanguageModel
    from .recipes.evaluate import evaluate as evaluate
    from .experiments.compare import compare as compare
    from .experiments.compare import ensemble as ensemble
    from .experiments.degrade import degrade as degrade
    from .experiments.embed import embed as embed
    from .recipes.export import export as export
    from .recipes.pretrain import pretrain as pretrain
    from .recipes.push import push as push
    from .pages.serve import serve as serve
    from .experiments.review import mislabelled as mislabelled
    from .experiments.review import worth_labelling as worth_labelling
    from .recipes.train import train as train
    from .recipes.translate import translate as translate
    from .storage.messages import UserError as UserError
    from .tagging.learner import tagger_learner as tagger_learner
    from .tagging.tagger import Tagger as Tagger
    from .tagging.texts import TaggedTexts as TaggedTexts
    from .training.classifier import classifier_learner as classifier_learner
    from .training.language_model import lm_learner as lm_learner
    from .training.schedules import Stage as Stage
    from .vocab.tokenizers import train_tokenizer as train_tokenizer

_HOMES = {
    "Corpus": "data.corpus.corpus",
    "LabelledTexts": "data.labelled.rows",
    "LanguageModel": "recipes.language_model",
    "Model": "predictors.model",
    "PartRecipe": "recipes.parts",
    "Predictor": "predictors.predictor",
    "Source": "data.corpus.sources",
    "Stage": "training.schedules",
    "TaggedTexts": "tagging.texts",
    "Tagger": "tagging.tagger",
    "TextClassifier": "recipes.estimator",
    "UserError": "storage.messages",
    "classifier_learner": "training.classifier",
    "compare": "experiments.compare",
    "degrade": "experiments.degrade",
    "embed": "experiments.embed",
    "ensemble": "experiments.compare",
    "evaluate": "recipes.evaluate",
    "export": "recipes.export",
    "label": "pages.label",
    "lm_learner": "training.language_model",
    "load": "recipes.load",
    "mislabelled": "experiments.review",
    "plot_comparison": "evaluation.plots",
    "plot_confusion": "evaluation.plots",
    "plot_degradation": "evaluation.plots",
    "pretrain": "recipes.pretrain",
    "push": "recipes.push",
    "register_part": "recipes.parts",
    "serve": "pages.serve",
    "shipped": "storage.folders",
    "tagger_learner": "tagging.learner",
    "tiny_base": "models.tiny",
    "train": "recipes.train",
    "train_tokenizer": "vocab.tokenizers",
    "translate": "recipes.translate",
    "worth_labelling": "experiments.review",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lowlm' has no attribute {name!r}")
    return getattr(import_module(f"lowlm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
