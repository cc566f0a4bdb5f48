"""Finding the model that a recipe names. What takes torch to learn is cached, so a repeated sweep needs none."""

import importlib.metadata
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from results.files import replacing
from search_spaces.candidates import Candidate, HostModel
from search_spaces.errors import InputError
from search_spaces.hashing import digest, sha256
from search_spaces.layers import LayerTable
from search_spaces.recipe import Recipe
from trainables.attention.user_class import ClassSource
from trainables.environment import cache_folder, cached, recall, remember

ULTRALYTICS = importlib.metadata.version("ultralytics")
# Part of every key. Raise it with any change to modules, batches, training or scoring that can change a result.
TRAINING_VERSION = 1


class Description(BaseModel, frozen=True):
    config: dict[str, Any]  # Ultralytics' architecture, without file names
    table: LayerTable
    parameters: int
    activations: float  # values that the layers put out, per input pixel
    modules: tuple[str, ...]  # every name that `freeze` may use


class Model(Description, frozen=True):
    weights: Path | None = None  # a copy in the cache, named by its SHA-256


def find_model(recipe: Recipe, announce: Callable[[str], None]) -> Model:
    """The architecture and starting weights. Fetches Ultralytics' published weights if they are named and absent."""
    path = Path(recipe.model).expanduser()
    if path.suffix not in (".pt", ".yaml", ".yml"):
        raise InputError(f"The model must be a .pt or .yaml file, such as yolo11n.pt, not '{recipe.model}'.")
    weights = _cached_weights(path, announce) if path.suffix == ".pt" else None
    description = _describe(weights or path, recipe.model)
    if isinstance(recipe.pretrained, str):
        weights = _cached_weights(Path(recipe.pretrained).expanduser(), announce)
        _describe(weights, recipe.pretrained)
    elif recipe.pretrained and not weights and "pretrained" in recipe.model_fields_set:
        raise InputError(f"{recipe.model} has no weights. Name a .pt file as the model, or set pretrained=FILE.pt.")
    for name in recipe.freeze:
        if name not in description.modules:
            raise InputError(f"freeze: {recipe.model} has no layer '{name}'.")
    if {name for name in description.modules if "." not in name} <= set(recipe.freeze):
        raise InputError("freeze leaves nothing for the baseline to train.")
    largest = max(layer.stride for layer in description.table.layers)
    if recipe.imgsz % largest or recipe.imgsz < 2 * largest:
        raise InputError(f"{recipe.model} needs an imgsz that is a multiple of {largest}, from {2 * largest} up.")
    return Model(**dict(description), weights=weights if recipe.pretrained else None)


def _describe(path: Path, shown: str) -> Description:
    def make() -> Description:
        from trainables.models.describe import describe_model

        return describe_model(path, shown)

    # A YAML's name gives the scale: yolo11s.yaml is yolo11.yaml at scale s, and need not exist itself.
    siblings = [] if path.suffix == ".pt" else sorted(path.parent.glob(f"{path.name[:1]}*{path.suffix}"))
    related = [file for file in siblings if file.is_file() and len(path.name) - len(file.name) in (0, 1)]
    key = digest(_code(), path.name, [sha256(file.read_bytes()) for file in related])
    return cached("models", key, TypeAdapter(Description), make)


def _cached_weights(path: Path, announce: Callable[[str], None]) -> Path:
    if not path.is_file():
        fetched = cache_folder("downloads") / path.name
        if path.parent != Path() or not fetched.is_file():
            from trainables.models.describe import fetch_weights

            fetch_weights(path, fetched, announce)
        path = fetched
    copy = cache_folder("weights") / f"{sha256(path.read_bytes())}.pt"
    if not copy.exists():
        with replacing(copy) as scratch:
            shutil.copyfile(path, scratch)
    return copy


@cache
def _code() -> str:
    """Changes with anything that a cached description depends on."""
    here = Path(__file__).parents[1]
    files = [here / "models/describe.py", *sorted(here.glob("attention/*.py"))]
    return digest(ULTRALYTICS, [sha256(file.read_bytes()) for file in files])


def extra_parameters(
    candidates: Sequence[Candidate], host: HostModel, sources: Mapping[str, ClassSource]
) -> dict[str, int]:
    """Parameters added, by candidate name. Each distinct module is tried once, so a broken one is an InputError."""
    shape = TypeAdapter(dict[str, int])
    counts = recall("parameters", _code(), shape) or {}
    known = len(counts)
    sides = {layer.index: host.imgsz // layer.stride for layer in host.table.layers}
    totals = dict.fromkeys((candidate.name for candidate in candidates), 0)
    for candidate in candidates:
        for each in candidate.attachments:
            key = digest(each.module, each.channels, each.arguments, sides[each.layer])
            if key not in counts:
                from trainables.models.describe import try_module

                counts[key] = try_module(candidate.name, each, sides[each.layer], sources)
            totals[candidate.name] += counts[key]
    if len(counts) > known:
        remember("parameters", _code(), shape, counts)
    return totals
