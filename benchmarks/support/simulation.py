"""Sweeps with made-up scores, through the real planner and the real verdict."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from orchestrator.planning.planner import Planner
from results.analysis.verdict import Verdict, judge
from results.store.records import Look, RunId, RunRecord, Setup
from results.sweep import DataFacts, Evidence, Plan, Rules, SplitFacts, Sweep
from search_spaces.candidates import BASELINE, Candidate, HostModel
from search_spaces.layers import Layer, LayerTable
from search_spaces.space import Space

SD = 0.01  # of the baseline's scores: one point
LEVEL = 0.4
# Channels enough that every reduction ratio builds a network of its own.
HOST = HostModel(
    table=LayerTable(
        layers=tuple(Layer(index=n, stride=2**n, channels=2**16, neck=False, block=True) for n in range(2, 6))
    ),
    imgsz=640,
)


def make_sweep(space: Mapping[str, Any], host: HostModel = HOST, test_images: int = 100, **rules: Any) -> Sweep:
    def split(name: str, images: int) -> SplitFacts:
        return SplitFacts(images=images, boxes=images, digest=name)

    return Sweep(
        name="simulated",
        space=Space.parse(space, "space"),
        host=host,
        rules=Rules(**rules),
        study="study",
        setup=Setup(precision="fp32", threads=1),
        data=DataFacts(
            classes=("a",), train=split("train", 100), val=split("val", 100), test=split("test", test_images)
        ),
        recipe={},
    )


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
    ratio: float = 1.0  # a candidate's SD over the baseline's
    correlation: float = 0.0  # between the runs of one seed


class World(Mapping[RunId, RunRecord]):
    """Holds every run: each is drawn when first asked for. Its test score is its val score."""

    def __init__(self, random: np.random.Generator, effect: Callable[[str], float], noise: Noise = Noise()) -> None:
        """`effect` gives a network's true gain, in SDs of the baseline."""
        self.random, self.effect, self.noise = random, effect, noise
        self.records: dict[RunId, RunRecord] = {}
        self.luck: dict[int, float] = {}
        self.looks: list[Look] = []

    def __getitem__(self, run: RunId) -> RunRecord:
        if run not in self.records:
            common = self.luck.setdefault(run.seed, self.random.standard_normal())
            share = self.noise.correlation
            draw = share**0.5 * common + (1 - share) ** 0.5 * self.random.standard_normal()
            gain = draw if run.network == BASELINE.network else self.effect(run.network) + self.noise.ratio * draw
            score = LEVEL + SD * gain
            self.records[run] = RunRecord(network=run.network, seed=run.seed, map50=score, map50_95=score, seconds=60)
        return self.records[run]

    def __contains__(self, run: object) -> bool:
        return True

    def __iter__(self) -> Iterator[RunId]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)

    def take_look(self, look: Look) -> int:
        self.looks += [look] * (look not in self.looks)
        return self.looks.index(look) + 1


class Outcome(NamedTuple):
    plan: Plan
    verdict: Verdict

    @property
    def chosen(self) -> Candidate:
        return next(each for each in self.plan.candidates.values() if each.name == self.verdict.candidate)


def simulate(planner: Planner, world: World) -> Outcome:
    evidence = Evidence(world, world)
    plan = planner.plan(evidence)
    return Outcome(plan, judge(planner.sweep, plan, evidence, world.take_look))
