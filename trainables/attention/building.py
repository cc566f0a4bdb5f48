"""From a module's description to the module."""

import importlib
from collections.abc import Mapping
from typing import Any

from torch import nn
from ultralytics.utils.torch_utils import initialize_weights

from search_spaces.candidates import Attachment
from search_spaces.variants import VARIANTS
from trainables.attention.user_class import ClassSource


def _import_class(target: str) -> type:
    file, _, name = target.partition(":")
    found: type = getattr(importlib.import_module(f"trainables.attention.{file}"), name)
    return found


# Imported now, because a user's own `results.py` may hide our packages by the time that a module is built.
_BUILT_IN = {name: _import_class(variant.target) for name, variant in VARIANTS.items()}


def describe(attachment: Attachment, sources: Mapping[str, ClassSource]) -> dict[str, Any]:
    """Return plain data that is enough to build the module anywhere. `sources` has users' classes by their digests."""
    description = attachment.as_dict()
    if attachment.module not in VARIANTS:
        description["source"] = sources[attachment.module].model_dump()
    return description


def build_module(description: Mapping[str, Any]) -> nn.Module:
    is_users_own = "source" in description
    module_class = ClassSource(**description["source"]).load() if is_users_own else _BUILT_IN[description["module"]]
    module: nn.Module = module_class(description["channels"], **description["arguments"])
    initialize_weights(module)  # gives its batch norms the detector's own settings
    return module
