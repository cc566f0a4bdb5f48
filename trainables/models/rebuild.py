"""Rebuilding a trained network from a store alone. Nothing that the store holds is run as code."""

import copy
from collections.abc import Mapping
from typing import Any

import safetensors.torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv
from ultralytics.utils.torch_utils import initialize_weights

from results.store.records import RunRecord
from results.sweep import Sweep
from search_spaces.candidates import Candidate, Untrained
from search_spaces.errors import InputError
from trainables import ultralytics_internals
from trainables.attention.user_class import ClassSource
from trainables.edits import ultralytics_edits
from trainables.models.build import attach, build_detector
from trainables.models.probe import probe_outputs, probes_agree

_OTHER_CODE = (
    "The network that today's code builds is not the one that was trained. Ultralytics or a package of yours has "
    "changed since. Undo that change to export this sweep, or repeat the sweep's command to train with it."
)


def rebuild(
    sweep: Sweep, candidate: Candidate, record: RunRecord, weights: bytes, sources: Mapping[str, ClassSource]
) -> Any:
    """Return the network of a finished run, ready for inference. Raises InputError if it would not be the same."""
    if not record.probe and ultralytics_edits() != sweep.edits.get("ultralytics", ""):
        raise InputError(_OTHER_CODE)
    tensors = safetensors.torch.load(weights)
    architecture = sweep.start.architecture if sweep.start and isinstance(candidate, Untrained) else sweep.architecture
    model = _build_safely(architecture, sweep)
    attach(model, candidate.attachments, 0, sources)

    # A class branch that came from a checkpoint has that checkpoint's activation, which is nearly always SiLU.
    own_activation = next(module.act for module in model.model[-1].modules() if isinstance(module, Conv))
    activations = [own_activation, nn.SiLU()]
    if isinstance(sweep.recipe.get("pretrained"), str):
        activations.reverse()
    branches = _fit_class_branches(model, tensors)
    try:
        model.load_state_dict(tensors)
    except RuntimeError:
        raise InputError(_OTHER_CODE) from None
    for activation in activations:
        for module in (module for branch in branches for module in branch.modules() if isinstance(module, Conv)):
            module.act = copy.deepcopy(activation)
        if not record.probe or probes_agree(record.probe, probe_outputs(model, sweep.host.imgsz)):
            return model.eval()
    raise InputError(_OTHER_CODE)


def _build_safely(architecture: Mapping[str, Any], sweep: Sweep) -> Any:
    config = {key: value for key, value in architecture.items() if key != "attention"}  # that could hold source code
    try:
        for _, _, layer, _ in (*config["backbone"], *config["head"]):
            if layer.endswith(("Model", "Backend")):  # these are torch modules too, but they open files
                raise TypeError(f"{layer} is not a layer")
        with ultralytics_internals.building_without_eval():
            return build_detector(config, sweep.data.classes, 0)
    except KeyError as error:
        raise InputError(f"The stored model needs {error}, which this Ultralytics lacks. {_OTHER_CODE}") from None
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        cause = str(error).replace("ERROR ❌️ ", "")
        raise InputError(
            f"The stored model was not built: {cause.rstrip('.')}. A stored model may only name layers, and an "
            "activation such as nn.ReLU(), because export runs no code from a store."
        ) from None


def _fit_class_branches(model: Any, tensors: Mapping[str, Tensor]) -> list[nn.Module]:
    """Give the head's class branches the width that the weights have. Returns the branches that were replaced.

    Ultralytics keeps the branch of the checkpoint that it loads. That is wider if the checkpoint had more classes,
    and the architecture does not record it.
    """
    head, replaced = model.model[-1], []
    for name in ("cv3", "one2one_cv3"):
        prefix = f"model.{len(model.model) - 1}.{name}"
        branch, last_weight = getattr(head, name, None), tensors.get(f"{prefix}.0.2.weight")
        if branch is None or last_weight is None or last_weight.shape[1] == branch[0][-1].in_channels:
            continue
        width, is_legacy = last_weight.shape[1], f"{prefix}.0.0.conv.weight" in tensors
        input_channels = [level[0].conv.in_channels for level in head.cv2]
        branch = ultralytics_internals.class_branch(input_channels, width, is_legacy)
        for level in branch:
            level[-1] = nn.Conv2d(width, head.nc, 1)
        initialize_weights(branch)
        setattr(head, name, branch)
        replaced.append(branch)
    return replaced
