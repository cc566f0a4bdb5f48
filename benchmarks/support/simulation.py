"""Sweeps with made-up scores, through the real planner and the real verdict."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from orchestrator.planning.planner import Planner
from results.analysis.verdict import Verdict, judge, look_of
from results.plan import Evidence, Plan
from results.store.records import HalfScores, Look, RunId, RunRecord, Score, Setup
from results.sweep import REVISION, DataFacts, Rules, SplitFacts, Sweep, ValHalf
from search_spaces.candidates import BASELINE, Candidate, HostModel
from search_spaces.layers import Layer, LayerTable
from search_spaces.recipe import Recipe
from search_spaces.space import Space

SD = 0.01  # of the baseline's scores: one point
LEVEL = 0.4  # the baseline's true score
VAL_IMAGES = 100
# Channels enough that every reduction ratio builds a network of its own.
HOST = HostModel(
    table=LayerTable(
        layers=tuple(Layer(index=n, stride=2**n, channels=2**16, neck=False, block=True) for n in range(2, 6))
    ),
    imgsz=640,
)
Images = Literal["choosing half", "held-out half", "test"]
Value = TypeVar("Value")


def split_facts(name: str, images: int, classes: int = 1) -> SplitFacts:
    """A split in which every image has one object of each class."""
    boxes = images * classes
    return SplitFacts(images=images, boxes=boxes, digest=name, labelled_images=images, objects=(images,) * classes)


def make_sweep(space: Mapping[str, Any], host: HostModel = HOST, test_images: int = 100, **rules: Any) -> Sweep:
    """A sweep of the experiment "study", with data enough for a verdict. `rules` are fields of `Rules`."""
    return Sweep(
        name="simulated",
        space=Space.parse(space, "space"),
        host=host,
        rules=Rules(**rules),
        experiment="study",
        setup=Setup(precision="fp32", threads=1),
        data=DataFacts(
            classes=("a",),
            train=split_facts("train", 100),
            val=split_facts("val", VAL_IMAGES),
            test=split_facts("test", test_images),
        ),
        recipe=dict(Recipe(model="yolo11n.yaml", imgsz=host.imgsz)),
        versions={"ultralytics": "8"},
        revision=REVISION,
    )


def with_halved_val(sweep: Sweep) -> Sweep:
    """The same sweep, with every second image of val held out for the verdict."""
    indices = tuple(range(0, sweep.data.val.images, 2))
    facts = split_facts("half", len(indices), len(sweep.data.classes))
    return sweep.model_copy(update={"val_half": ValHalf(**dict(facts), indices=indices)})


def ratios(count: int) -> dict[str, Any]:
    """A space of this many candidates."""
    return {"axes": {"variant": ["se"], "stages": [["p3"]], "reduction": list(range(1, count + 1))}}


@cache
def planner_for(count: int, seeds: int, mode: str) -> Planner:
    """`mode` is grid, race, or search, which picks `count` of three times as many."""
    space = ratios(3 * count) | {"search": {"method": "optuna", "trials": count}} if mode == "search" else ratios(count)
    return Planner(make_sweep(space, seeds=seeds, grid=mode == "grid"))


@dataclass(frozen=True)
class Noise:
    """What moves a score besides the true gain. The unit is the SD of the baseline over seeds."""

    ratio: float = 1.0  # a candidate's SD over seeds
    correlation: float = 0.0  # between the runs of one seed
    images: float = 0.0  # the SD of a gain that a candidate has on every seed, but only on one split, such as val


class _OnDemand(Mapping[RunId, Value]):
    """Has a value for every run, which is made when it is first asked for."""

    def __init__(self, make: Callable[[RunId], Value]) -> None:
        self._make = make
        self._made: dict[RunId, Value] = {}

    def __getitem__(self, run: RunId) -> Value:
        if run not in self._made:
            self._made[run] = self._make(run)
        return self._made[run]

    def __contains__(self, run: object) -> bool:
        return True

    def __iter__(self) -> Iterator[RunId]:
        return iter(self._made)

    def __len__(self) -> int:
        return len(self._made)


class World:
    """Stands in for training and for a store. A run's luck is the same on all images, as it nearly is in practice."""

    def __init__(self, random: np.random.Generator, effect: Callable[[str], float], noise: Noise = Noise()) -> None:
        """`effect` gives a network's true gain, in SDs of the baseline."""
        self.random = random
        self.effect = effect
        self.noise = noise
        self.runs = _OnDemand(self.record)
        self.tests = _OnDemand(lambda run: self._score(run, "test"))
        self.halves = _OnDemand(self._half_scores)
        self.looks: dict[str, list[Look]] = {}  # by question
        self._draws: dict[object, float] = {}

    def evidence(self, sweep: Sweep) -> Evidence:
        return Evidence(self.runs, self.tests, halves=self.halves if sweep.val_half else None)

    def record(self, run: RunId) -> RunRecord:
        """A run with its score on val, which is the mean of its scores on the two halves."""
        score = (self._value(run, "choosing half") + self._value(run, "held-out half")) / 2
        return RunRecord(network=run.network, seed=run.seed, map50=score, map50_95=score, seconds=60)

    def look_number(self, question: str, look: Look) -> int:
        looks = self.looks.setdefault(question, [])
        if look not in looks:
            looks.append(look)
        return looks.index(look) + 1

    def _half_scores(self, run: RunId) -> HalfScores:
        choosing, held_out = self._score(run, "choosing half"), self._score(run, "held-out half")
        return HalfScores(network=run.network, seed=run.seed, choosing=choosing, held_out=held_out)

    def _score(self, run: RunId, images: Images) -> Score:
        score = self._value(run, images)
        return Score(network=run.network, seed=run.seed, map50=score, map50_95=score)

    def _value(self, run: RunId, images: Images) -> float:
        noise = self.noise
        luck = noise.correlation**0.5 * self._draw(run.seed) + (1 - noise.correlation) ** 0.5 * self._draw(run)
        if run.network == BASELINE.network:
            return LEVEL + SD * luck
        gain = self.effect(run.network) + noise.ratio * luck
        if noise.images:
            images_sd = noise.images if images == "test" else 2**0.5 * noise.images  # fewer images vary more
            gain += images_sd * self._draw((run.network, images))
        return LEVEL + SD * gain

    def _draw(self, key: object) -> float:
        """A standard normal number, which is always the same for one key."""
        if key not in self._draws:
            self._draws[key] = self.random.standard_normal()
        return self._draws[key]


class Outcome(NamedTuple):
    plan: Plan
    verdict: Verdict

    @property
    def chosen(self) -> Candidate:
        by_name = {candidate.name: candidate for candidate in self.plan.candidates.values()}
        return by_name[str(self.verdict.candidate)]


def simulate(planner: Planner, world: World) -> Outcome:
    """Run a whole sweep, and spend a look on its verdict."""
    sweep = planner.sweep
    evidence = world.evidence(sweep)
    plan = planner.plan(evidence)
    look = world.look_number(plan.question, look_of(sweep, plan))
    return Outcome(plan, judge(sweep, plan, evidence, look))
