"""From a module's description to the module."""

import importlib
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from torch import nn
from ultralytics.utils.torch_utils import initialize_weights

from search_spaces.candidates import Attachment
from search_spaces.variants import VARIANTS
from trainables.attention.user_class import ClassSource


def describe(attachment: Attachment, sources: Mapping[str, ClassSource]) -> dict[str, Any]:
    """Plain data that is enough to build the module anywhere. `sources` holds users' classes by their digests."""
    own = {} if attachment.module in VARIANTS else {"source": sources[attachment.module].model_dump()}
    return asdict(attachment) | own


def build_module(description: Mapping[str, Any]) -> nn.Module:
    if "source" in description:
        kind = ClassSource(**description["source"]).load()
    else:
        file, _, name = VARIANTS[description["module"]].target.partition(":")
        kind = getattr(importlib.import_module(f"trainables.attention.{file}"), name)
    module: nn.Module = kind(description["channels"], **description["arguments"])
    initialize_weights(module)  # the detector's own batch-norm settings
    return module
