"""Text classifiers and language models for low-resource languages, with honest scores."""

# The one hand-written module. Names load on first use, so that `import lowlm` does not import torch.
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .storage.errors import UserError as UserError

_HOMES = {
    "UserError": "storage.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lowlm' has no attribute {name!r}")
    return getattr(import_module(f"lowlm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
