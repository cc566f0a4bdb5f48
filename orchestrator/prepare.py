"""From options to checked input. The space, recipe, data and model are all checked here, before any training."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.listener import Listener
from orchestrator.options import Options
from orchestrator.planning.design import Design
from results.credentials import redact
from results.sweep import DataFacts, Rules, SplitFacts, ValHalf
from search_spaces.candidates import HostModel
from search_spaces.errors import InputError
from search_spaces.recipe import Recipe
from search_spaces.space import Space, find_space, load_space
from search_spaces.text import parse_yaml, printable
from search_spaces.variants import VARIANTS
from trainables import edits
from trainables.attention.capture import capture
from trainables.data import demo
from trainables.data.dataset import Dataset, Split
from trainables.data.image_cache import cache_limit
from trainables.data.reading import read_dataset
from trainables.experiment import Inputs
from trainables.models.find import extra_parameters, find_model, with_image_size


@dataclass(frozen=True)
class CheckedInput:
    """All of a sweep that depends on neither the hardware nor the store."""

    options: Options
    name: str
    inputs: Inputs
    design: Design
    data_facts: DataFacts
    val_half: ValHalf


def check_input(options: Options, listener: Listener) -> CheckedInput:
    """Raises InputError for anything that the user must put right. Writes only to this machine's cache."""
    path = find_space(options.space)
    space = load_space(path)
    recipe = resolve_recipe(options, space)
    default_rules = {} if options.data else {"seeds": demo.SEEDS}
    rules = Rules.parse(default_rules | options.rules, "")
    cache_limit()  # refuses a bad setting now, and not in a worker

    data = _read_data(options, listener).fraction(recipe.fraction)
    model = find_model(recipe, data.names, listener.note)
    recipe = with_image_size(recipe, model)
    folders = [path.parent, Path(), *options.module_folders]
    _warn_of_unused_clone(folders, listener)
    own_classes = {variant: capture(variant, folders) for variant in space.axes.variant if variant not in VARIANTS}
    sources = {source.digest: source for source in own_classes.values()}

    classes = {variant: source.describe() for variant, source in own_classes.items()}
    design = Design(space, HostModel(table=model.table, imgsz=recipe.imgsz, classes=classes), rules)
    extra_parameters(design.known_candidates, design.host, sources)  # tries each module
    held_out = Split(tuple(data.val.samples[index] for index in data.held_out))
    val_half = ValHalf(**dict(_split_facts(held_out, data)), indices=data.held_out)
    inputs = Inputs(recipe, model, data, sources)
    return CheckedInput(options, printable(path.stem), inputs, design, _data_facts(data, options), val_half)


def resolve_recipe(options: Options, space: Space) -> Recipe:
    """The command line overrides the space, which overrides the demonstration's settings."""
    given = dict(options.recipe)
    for assignment in options.assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not '{assignment}'.")
        if key in given:
            raise InputError(f"{key} is set twice on the command line.")
        names_a_file = key in ("model", "pretrained")
        given[key] = text if names_a_file else parse_yaml(text, f"--set {key}")
    defaults: dict[str, Any] = {} if options.data else demo.RECIPE
    return Recipe.parse(defaults | space.recipe | given, "recipe")


def _read_data(options: Options, listener: Listener) -> Dataset:
    if options.data and options.data.lower().startswith("s3:"):
        from trainables.data.mirror import read_s3_dataset  # boto3 is slow to import

        return read_s3_dataset(options.data, options.test_share, listener.note, options.skip_bad_files)
    path = Path(options.data) if options.data else demo.demo_data()
    return read_dataset(path, options.test_share, listener.note, options.skip_bad_files)


def _warn_of_unused_clone(folders: list[Path], listener: Listener) -> None:
    """A user's own scripts import the clone beside them, so the user may believe that attnsweep does too."""
    places = [folder.resolve() / inner for folder in folders for inner in ("ultralytics", "ultralytics/ultralytics")]
    for clone in dict.fromkeys(place for place in places if (place / "__init__.py").is_file()):
        if edits.ultralytics_edits_in(clone) != edits.ultralytics_edits():
            listener.warn(
                f"The Ultralytics in {clone} differs from the installed one, and is not used. "
                f"To train with it, run `pip install --no-deps -e {clone.parent}` in attnsweep's environment."
            )


def _split_facts(split: Split, data: Dataset, found: tuple[int, int] = (0, 0)) -> SplitFacts:
    return SplitFacts(
        images=len(split),
        boxes=split.boxes,
        digest=split.digest,
        found_images=found[0],
        found_boxes=found[1],
        labelled_images=len({sample.sha256 for sample in split.samples if len(sample.boxes)}),
        objects=tuple(split.objects_per_class(len(data.names)).tolist()),
    )


def _data_facts(data: Dataset, options: Options) -> DataFacts:
    return DataFacts(
        classes=data.names,
        train=_split_facts(data.train, data, data.found["train"]),
        val=_split_facts(data.val, data, data.found["val"]),
        test=_split_facts(data.test, data, data.found["test"]),
        notes=data.notes,
        demonstration=not options.data,
        source=redact(options.data or "the demonstration"),
        val_repeats_train=data.val_repeats_train,
    )
