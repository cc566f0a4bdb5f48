"""From options to a sweep that is ready to run. Every check of the user's input happens here, before any training."""

import importlib.metadata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from orchestrator.hardware import Layout, Request, this_machine
from orchestrator.options import Options
from orchestrator.planner import Planner
from results.credentials import redact
from results.ledger import Ledger
from results.records import Setup
from results.sweep import DataFacts, Evidence, Rules, SplitFacts, Sweep
from search_spaces.candidates import Host
from search_spaces.errors import InputError
from search_spaces.recipe import Recipe
from search_spaces.space import Space, find_space, load_space
from search_spaces.text import parse_yaml
from search_spaces.variants import VARIANTS
from trainables.data import demo
from trainables.data.dataset import Dataset
from trainables.data.image_cache import cache_limit
from trainables.data.reading import read_dataset
from trainables.job import Study, recipe_key
from trainables.models import extra_parameters, find_model
from trainables.user_class import capture

_PACKAGES = ("attnsweep", "ultralytics", "torch", "ray", "optuna")


@dataclass(frozen=True)
class Prepared:
    study: Study
    planner: Planner
    layout: Callable[[], Layout]  # put off until needed, since looking at the hardware imports torch
    device: Callable[[], str]

    @property
    def sweep(self) -> Sweep:
        return self.planner.sweep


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


def prepare(options: Options, ledger: Ledger, announce: Callable[[str], None]) -> Prepared:
    path = find_space(options.space)
    space = load_space(path)
    recipe = resolve_recipe(options, space)
    rules = Rules.parse(({} if options.data else {"seeds": demo.SEEDS}) | options.rules, "")
    cache_limit()
    data = read_dataset(Path(options.data) if options.data else demo.demo_data(), options.test_share, announce)
    data = data.fraction(recipe.fraction)
    model = find_model(recipe, announce)
    own = {name: capture(name, [path.parent, Path()]) for name in space.axes.variant if name not in VARIANTS}
    sources = {source.digest: source for source in own.values()}
    host = Host(table=model.table, imgsz=recipe.imgsz, classes={name: each.describe() for name, each in own.items()})

    @cache
    def request() -> Request:
        return Request(this_machine(), recipe, model, options.cpus_per_trial, options.gpus_per_trial)

    def planner_for(setup: Setup, slots: int = 1) -> Planner:
        sweep = Sweep(
            name=path.stem,
            space=space,
            host=host,
            rules=rules.model_copy(update={"slots": slots}),
            study=Study(recipe, model, data, setup).id,
            setup=setup,
            data=_facts(data, demonstration=not options.data),
            recipe=recipe.model_dump(mode="json"),
            architecture=model.config,
            command=redact(options.command),
            versions={name: importlib.metadata.version(name) for name in _PACKAGES},
        )
        return Planner(sweep)

    key = recipe_key(recipe, model, data)
    stored = ledger.setup(key)
    planner = planner_for(stored or Setup(precision="fp32", threads=1))
    opening = planner.plan(Evidence())
    extra_parameters([*planner.listed, *opening.candidates.values()], host, sources)
    setup = stored or request().setup(opening.blocking or len(opening.todo))
    if options.cpus_per_trial is not None or options.gpus_per_trial is not None:
        request().layout(setup)
    if not options.dry_run:
        ledger.check_access()
        setup = ledger.fix_setup(key, setup)
    if rules.max_hours:
        planner = planner_for(setup, request().layout(setup).slots)
        if begun := ledger.sweep(planner.sweep.id):  # hours become runs as they first did, on any machine
            planner = planner_for(setup, begun.rules.slots)
    elif setup != stored:
        planner = planner_for(setup)
    study = Study(recipe, model, data, setup, sources)
    return Prepared(study, planner, lambda: request().layout(setup), lambda: "cuda" if request().gpus else "cpu")


def _facts(data: Dataset, demonstration: bool) -> DataFacts:
    splits = {"train": data.train, "val": data.val, "test": data.test}
    sizes = {}
    for name, each in splits.items():
        images, boxes = data.found[name]
        sizes[name] = SplitFacts(
            images=len(each), boxes=each.boxes, digest=each.digest, found_images=images, found_boxes=boxes
        )
    return DataFacts(classes=data.names, **sizes, notes=data.notes, demonstration=demonstration)
