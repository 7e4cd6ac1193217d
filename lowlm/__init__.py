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
    from .data.corpus import Corpus as Corpus
    from .data.labelled import LabelledTexts as LabelledTexts
    from .data.sources import Source as Source
    from .evaluation.figures import plot_comparison as plot_comparison
    from .evaluation.figures import plot_confusion as plot_confusion
    from .evaluation.figures import plot_degradation as plot_degradation
    from .models.model import Model as Model
    from .models.model import load as load
    from .models.predictors import Predictor as Predictor
    from .models.tiny import tiny_base as tiny_base
    from .recipes.parts import PartRecipe as PartRecipe
    from .recipes.parts import register_part as register_part
    from .storage.folders import shipped as shipped
    from .recipes.apply import evaluate as evaluate
    from .recipes.compare import compare as compare
    from .recipes.compare import ensemble as ensemble
    from .recipes.degrade import degrade as degrade
    from .recipes.embed import embed as embed
    from .recipes.export import export as export
    from .recipes.pretrain import pretrain as pretrain
    from .recipes.push import push as push
    from .recipes.review import mislabelled as mislabelled
    from .recipes.review import worth_labelling as worth_labelling
    from .recipes.train import train as train
    from .recipes.translate import translate as translate
    from .storage.errors import UserError as UserError
    from .training.classifier import classifier_learner as classifier_learner
    from .training.language_model import lm_learner as lm_learner
    from .training.schedules import Stage as Stage
    from .vocab.tokenizers import train_tokenizer as train_tokenizer

_HOMES = {
    "Corpus": "data.corpus",
    "LabelledTexts": "data.labelled",
    "Model": "models.model",
    "PartRecipe": "recipes.parts",
    "Predictor": "models.predictors",
    "Source": "data.sources",
    "Stage": "training.schedules",
    "UserError": "storage.errors",
    "classifier_learner": "training.classifier",
    "compare": "recipes.compare",
    "degrade": "recipes.degrade",
    "embed": "recipes.embed",
    "ensemble": "recipes.compare",
    "evaluate": "recipes.apply",
    "export": "recipes.export",
    "lm_learner": "training.language_model",
    "load": "models.model",
    "mislabelled": "recipes.review",
    "plot_comparison": "evaluation.figures",
    "plot_confusion": "evaluation.figures",
    "plot_degradation": "evaluation.figures",
    "pretrain": "recipes.pretrain",
    "push": "recipes.push",
    "register_part": "recipes.parts",
    "shipped": "storage.folders",
    "tiny_base": "models.tiny",
    "train": "recipes.train",
    "train_tokenizer": "vocab.tokenizers",
    "translate": "recipes.translate",
    "worth_labelling": "recipes.review",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lowlm' has no attribute {name!r}")
    return getattr(import_module(f"lowlm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
