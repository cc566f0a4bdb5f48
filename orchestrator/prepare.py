"""From options to a checked sweep. The space, recipe, data and model are checked here, before any training."""

import importlib.metadata
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestrator.options import Options
from orchestrator.planning.planner import Planner
from results.credentials import redact
from results.store.ledger import Ledger
from results.store.records import Setup
from results.sweep import DataFacts, Evidence, Rules, SplitFacts, Sweep
from search_spaces.candidates import HostModel
from search_spaces.errors import InputError
from search_spaces.recipe import Recipe
from search_spaces.space import Space, find_space, load_space
from search_spaces.text import parse_yaml
from search_spaces.variants import VARIANTS
from trainables.attention.user_class import capture
from trainables.data import demo
from trainables.data.dataset import Dataset
from trainables.data.image_cache import cache_limit
from trainables.data.reading import read_dataset
from trainables.job import Experiment, recipe_key
from trainables.models.find import extra_parameters, find_model

_PACKAGES = ("attnsweep", "ultralytics", "torch", "ray", "optuna")


@dataclass(frozen=True)
class Draft:
    """A sweep whose input is checked. Unless the store has the recipe's setup, its own is a placeholder."""

    study: Experiment
    planner: Planner
    stored: bool
    opening: int  # runs that can train side by side at the start

    @property
    def sweep(self) -> Sweep:
        return self.planner.sweep

    @property
    def key(self) -> str:
        return recipe_key(self.study.recipe, self.study.model, self.study.data)

    def settled(self, setup: Setup, slots: int = 1) -> "Draft":
        if (setup, slots) == (self.study.setup, self.sweep.rules.slots):
            return self
        study, rules = replace(self.study, setup=setup), self.sweep.rules.model_copy(update={"slots": slots})
        sweep = self.sweep.model_copy(update={"study": study.id, "setup": setup, "rules": rules})
        return replace(self, study=study, planner=Planner(sweep))


def resolve_recipe(options: Options, space: Space) -> Recipe:
    """The command line overrides the space, which overrides the demonstration's settings."""
    given = dict(options.recipe)
    for assignment in options.assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not '{assignment}'.")
        if key in given:
            raise InputError(f"{key} is set twice on the command line.")
        given[key] = text if key in ("model", "pretrained") else parse_yaml(text, f"--set {key}")
    defaults: dict[str, Any] = {} if options.data else demo.RECIPE
    return Recipe.parse(defaults | space.recipe | given, "recipe")


def prepare(options: Options, ledger: Ledger, announce: Callable[[str], None]) -> Draft:
    path = find_space(options.space)
    space = load_space(path)
    recipe = resolve_recipe(options, space)
    rules = Rules.parse(({} if options.data else {"seeds": demo.SEEDS}) | options.rules, "")
    cache_limit()
    data = _read_data(options, announce).fraction(recipe.fraction)
    model = find_model(recipe, announce)
    own = {name: capture(name, [path.parent, Path()]) for name in space.axes.variant if name not in VARIANTS}
    sources = {source.digest: source for source in own.values()}
    host = HostModel(
        table=model.table, imgsz=recipe.imgsz, classes={name: each.describe() for name, each in own.items()}
    )

    stored = ledger.setup(recipe_key(recipe, model, data))
    study = Experiment(recipe, model, data, stored or Setup(precision="fp32", threads=1), sources)
    sweep = Sweep(
        name=path.stem,
        space=space,
        host=host,
        rules=rules,
        study=study.id,
        setup=study.setup,
        data=_facts(data, demonstration=not options.data),
        recipe=recipe.model_dump(mode="json"),
        architecture=model.config,
        command=redact(options.command),
        versions={name: importlib.metadata.version(name) for name in _PACKAGES},
    )
    planner = Planner(sweep)
    opening = planner.plan(Evidence())
    extra_parameters([*planner.listed, *opening.candidates.values()], host, sources)
    return Draft(study, planner, stored is not None, opening.blocking or len(opening.todo))


def _read_data(options: Options, announce: Callable[[str], None]) -> Dataset:
    if options.data and options.data.lower().startswith("s3:"):
        from trainables.data.mirror import read_s3_dataset  # boto3 is slow to import

        return read_s3_dataset(options.data, options.test_share, announce)
    return read_dataset(Path(options.data) if options.data else demo.demo_data(), options.test_share, announce)


def _facts(data: Dataset, demonstration: bool) -> DataFacts:
    splits = {"train": data.train, "val": data.val, "test": data.test}
    sizes = {}
    for name, each in splits.items():
        images, boxes = data.found[name]
        sizes[name] = SplitFacts(
            images=len(each), boxes=each.boxes, digest=each.digest, found_images=images, found_boxes=boxes
        )
    return DataFacts(classes=data.names, **sizes, notes=data.notes, demonstration=demonstration)
