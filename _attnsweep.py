"""The only names by which a saved model refers to attnsweep, or to a user's class.

Ultralytics runs `pip install` on any module that a `.pt` file names and Python lacks. No package on PyPI can have a
name that starts with an underscore, and no import made from here may end in a `ModuleNotFoundError`.
"""

import copy
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

_ROOT = Path(__file__).parent


@contextmanager
def _own_packages_first() -> Iterator[None]:
    """Import our packages even beside a user's `results.py`, and leave that name to the user afterwards."""

    def is_hidden(package: str) -> bool:
        spec = importlib.util.find_spec(package)
        return spec is not None and spec.origin != str(_ROOT / package / "__init__.py")

    def remove_modules() -> dict[str, Any]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in hidden}

    hidden = set(filter(is_hidden, ("results", "search_spaces", "trainables")))
    users_modules = remove_modules()
    sys.path.insert(0, str(_ROOT))
    try:
        yield
    finally:
        sys.path.remove(str(_ROOT))
        remove_modules()
        sys.modules.update(users_modules)


try:
    from ultralytics.nn import tasks

    with _own_packages_first():
        from trainables.attention.building import build_module
except ImportError as error:
    raise ImportError(f"This model needs attnsweep, which did not load ({error}). Install it again.") from None

_parse_model = tasks.parse_model


class Attention(nn.Module):
    """Holds one module. It is pickled as its description and its tensors, so that a file names no other class."""

    def __init__(self, description: dict[str, Any]) -> None:
        """`description` is plain data: an `Attachment`'s fields, and for a user's class its `source`."""
        super().__init__()
        self.description = description
        self.module = build_module(description)

    def forward(self, x: Tensor) -> Tensor:
        attended: Tensor = self.module(x)
        return attended

    def __getstate__(self) -> dict[str, Any]:
        return {"description": self.description, "tensors": self.state_dict(), "training": self.training}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with torch.random.fork_rng(devices=[]):
            Attention.__init__(self, state["description"])
        self.load_state_dict(state["tensors"], assign=True)
        self.train(state["training"])
        # Further training builds the model anew from its `yaml`, and would lose the attention without this patch.
        tasks.parse_model = _parse_with_attention

    def __deepcopy__(self, memo: dict[int, Any]) -> "Attention":
        """Copy it as any module is copied, and not by pickling."""
        twin = memo[id(self)] = Attention.__new__(Attention)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


def apply_attention(layer: Any, _inputs: Any, output: Any) -> Any:
    """The forward hook of a layer that has an `attention` child."""
    return layer.attention(output)


def insert(layers: nn.Sequential, description: dict[str, Any]) -> None:
    """Add a module as a child of its layer, so that every other tensor keeps its name."""
    layer = layers[description["layer"]]
    layer.attention = Attention(description)
    runs_its_children = type(layer).forward is nn.Sequential.forward
    if not runs_its_children:
        layer.register_forward_hook(apply_attention)


def _parse_with_attention(config: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
    layers, saved = _parse_model(config, *args, **kwargs)
    for description in config.get("attention", ()):
        insert(layers, description)
    return layers, saved
