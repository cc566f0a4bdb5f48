"""Finding the model that a recipe names. What takes torch to learn is cached, so a repeated sweep needs none."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from results.files import write_file
from results.sweep import StartingModel
from search_spaces.candidates import Candidate, HostModel
from search_spaces.errors import InputError
from search_spaces.hashing import digest, sha256
from search_spaces.recipe import Recipe
from search_spaces.text import printable
from trainables import edits
from trainables.attention.user_class import ClassSource
from trainables.cache import cache_folder, cached, recall, remember
from trainables.models.description import Description, Model

_COUNTS = TypeAdapter(dict[str, int])


def find_model(recipe: Recipe, class_names: Sequence[str], announce: Callable[[str], None] = print) -> Model:
    """Find the architecture and the starting weights, for data with these classes.

    Weights that Ultralytics publishes are fetched if they are named and absent. `announce` is told of that.
    """
    path = Path(recipe.model).expanduser()
    if path.suffix not in (".pt", ".yaml", ".yml"):
        raise InputError(f"The model must be a .pt or .yaml file, such as yolo11n.pt, not '{recipe.model}'.")
    weights = _cached_weights(path, announce) if path.suffix == ".pt" else None
    description = _describe(weights or path, recipe.model)
    _check_freeze(recipe, description)

    weights_name = recipe.model
    if isinstance(recipe.pretrained, str):
        weights_name = recipe.pretrained
        weights = _cached_weights(Path(weights_name).expanduser(), announce)
    elif not recipe.pretrained:
        weights = None
    elif not weights and "pretrained" in recipe.model_fields_set:
        raise InputError(f"{recipe.model} has no weights. Name a .pt file as the model, or set pretrained=FILE.pt.")
    start = _starting_model(_describe(weights, weights_name), weights_name, class_names) if weights else None
    return Model(**dict(description), weights=weights, start=start)


def with_image_size(recipe: Recipe, model: Model) -> Recipe:
    """Return the recipe with the checkpoint's own image size, unless it gives one. Raises if the size cannot work."""
    if "imgsz" not in recipe.model_fields_set and model.trained_imgsz:
        step = max(model.stride, 32)
        recipe = recipe.model_copy(update={"imgsz": max(2, math.ceil(model.trained_imgsz / step)) * step})
    if recipe.imgsz % model.stride or recipe.imgsz < 2 * model.stride:
        raise InputError(
            f"{recipe.model} needs an imgsz that is a multiple of {model.stride}, from {2 * model.stride} up."
        )
    return recipe


def _check_freeze(recipe: Recipe, description: Description) -> None:
    for name in recipe.freeze:
        if name not in description.modules:
            raise InputError(f"freeze: {recipe.model} has no layer '{name}'.")
    layers = {name for name in description.modules if "." not in name}
    if layers <= set(recipe.freeze):
        raise InputError("freeze leaves nothing for the baseline to train.")


def _starting_model(checkpoint: Description, name: str, class_names: Sequence[str]) -> StartingModel | None:
    """None unless the checkpoint has every class of the data by name, or has just as many classes."""
    known = {known_name.strip().lower() for known_name in checkpoint.class_names}  # as Ultralytics compares them
    knows_names = all(class_name.strip().lower() in known for class_name in class_names)
    if not knows_names and len(checkpoint.class_names) != len(class_names):
        return None
    return StartingModel(name=printable(Path(name).name), architecture=checkpoint.config, knows_names=knows_names)


def _describe(path: Path, shown_name: str) -> Description:
    def build_and_describe() -> Description:
        from trainables.models.describe import describe_model  # it imports torch

        return describe_model(path, shown_name)

    # A checkpoint's name is its hash. A YAML's name gives the scale: yolo11s.yaml is yolo11.yaml at scale s.
    content = []
    if path.suffix != ".pt":
        siblings = sorted(path.parent.glob(f"{path.name[:1]}*{path.suffix}"))
        related = [file for file in siblings if file.is_file() and len(path.name) - len(file.name) in (0, 1)]
        bundled = edits.ultralytics_folder() / "cfg"
        content = [sha256(file.read_bytes()) for file in related]
        content.append(edits.digest_files(bundled, bundled.glob("**/*.yaml")))
    return cached("models", digest(_code_digest(), path.name, content), TypeAdapter(Description), build_and_describe)


def _cached_weights(path: Path, announce: Callable[[str], None]) -> Path:
    """Copy a checkpoint into the cache, so that training it further cannot change a sweep under way."""
    if not path.is_file():
        fetched = cache_folder("downloads") / path.name
        if path.parent != Path() or not fetched.is_file():
            from trainables.models.download import fetch_weights  # it imports torch

            fetch_weights(path, fetched, announce)
        path = fetched
    data = path.read_bytes()
    copy = cache_folder("weights") / f"{sha256(data)}.pt"
    if not copy.exists():
        write_file(copy, data)
    return copy


@cache
def _code_digest() -> str:
    """Changes with any code that a cached description depends on."""
    package = Path(__file__).parents[1]
    own_code = edits.digest_files(package, [*package.glob("models/*.py"), *package.glob("attention/*.py")])
    return digest(edits.ULTRALYTICS_VERSION, edits.ultralytics_edits(), own_code)


def extra_parameters(
    candidates: Sequence[Candidate], host: HostModel, sources: Mapping[str, ClassSource]
) -> dict[str, int]:
    """Count the parameters that each candidate adds, by its name.

    Each distinct module is built once on this machine, so a broken one raises InputError before any training.
    """
    counts = recall("parameters", _code_digest(), _COUNTS) or {}
    known = len(counts)
    sides = {layer.index: host.imgsz // layer.stride for layer in host.table.layers}
    totals = {}
    for candidate in candidates:
        total = 0
        for attachment in candidate.attachments:
            side = sides[attachment.layer]
            key = digest(attachment.module, attachment.channels, attachment.arguments, side)
            if key not in counts:
                from trainables.models.describe import try_module  # it imports torch

                counts[key] = try_module(candidate.name, attachment, side, sources)
            total += counts[key]
        totals[candidate.name] = total
    if len(counts) > known:
        remember("parameters", _code_digest(), _COUNTS, counts)
    return totals
