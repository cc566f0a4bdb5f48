"""Asking a connected Ray cluster about its nodes, and for more of them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.cluster.hardware import Machine, TrialLayout, this_machine
from results.credentials import redact
from results.store.base import StoreError
from results.store.ledger import QUICK_RETRY_SECONDS
from results.store.records import Cost
from search_spaces.candidates import Candidate
from search_spaces.errors import InputError
from trainables.data.dataset import Dataset, Split
from trainables.job import Experiment
from trainables.worker.node import NodeRequirements

SURVEY_SECONDS = 180  # for a node to answer
COST_SECONDS = 300


class Node(NamedTuple):
    """What Ray may hand out of it."""

    id: str
    name: str
    cpus: int
    gpus: int
    memory: float


def alive() -> list[Node]:
    """Those that have a CPU to give."""
    found = []
    for node in ray.nodes():
        if node["Alive"] and (has := node["Resources"]).get("CPU", 0) >= 1:
            cpus, gpus, memory = int(has["CPU"]), int(has.get("GPU", 0)), has.get("memory", math.inf)
            found.append(Node(node["NodeID"], node["NodeManagerHostname"], cpus, gpus, memory))
    return found


@contextmanager
def demand(layout: TrialLayout, trials: int) -> Iterator[None]:
    """An autoscaler sees what it would see of so many pending trials."""
    groups = [ray.util.placement_group([layout.resources]) for _ in range(trials)]
    try:
        yield
    finally:
        for group in groups:
            ray.util.remove_placement_group(group)


def _look(admission: NodeRequirements) -> Machine | Exception:
    try:
        admission.enter(QUICK_RETRY_SECONDS)
    except (StoreError, InputError) as error:
        return error
    return this_machine()


def survey(wanted: TrialLayout, admission: NodeRequirements) -> list[Machine]:
    """The nodes that can hold such a trial. Raises if one has other code, or does not reach the store."""
    look, ticket = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_look), ray.put(admission)
    answers = {
        look.options(name="look at a node", scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, False)).remote(
            ticket
        ): node
        for node in alive()
        if wanted.fits(node.cpus, node.gpus)
    }
    ready, _ = ray.wait(list(answers), num_returns=len(answers), timeout=SURVEY_SECONDS)
    machines = []
    for answer in ready:
        node = answers[answer]
        try:
            found = ray.get(answer)
        except (ray.exceptions.RayTaskError, ray.exceptions.RaySystemError) as error:
            cause = redact(str(error).strip().splitlines()[-1])
            raise InputError(f"The node {node.name} cannot run attnsweep ({cause}). Install it on all.") from None
        except ray.exceptions.RayError:  # it has left
            continue
        if isinstance(found, Exception):
            raise found
        if wanted.gpus and not found.gpus:
            raise InputError(f"Ray lists a GPU on {node.name}, but torch finds none. Check the node's CUDA driver.")
        gpus = node.gpus if wanted.gpus else 0
        machines.append(replace(found, cpus=node.cpus, gpus=gpus, memory=min(found.memory, node.memory)))
    return machines


def _costs(admission: NodeRequirements, study: Experiment, candidates: Sequence[Candidate], device: str) -> list[Cost]:
    study = admission.settle(study)
    from trainables.models.costs import measure_costs

    return list(measure_costs(study, candidates, device))


def measure_costs(
    admission: NodeRequirements, study: Experiment, candidates: Sequence[Candidate], layout: TrialLayout
) -> list[Cost]:
    """With a whole GPU, if trials had any. Empty if no node obliges."""
    task = ray.remote(num_cpus=layout.cpus, num_gpus=math.ceil(layout.gpus), max_calls=1)(_costs)
    bare = replace(study, data=Dataset(study.data.names, Split(()), Split(()), Split(())))  # no image is fetched
    answer = task.options(name="measure latency").remote(ray.put(admission), bare, candidates, layout.device)
    with suppress(ray.exceptions.RayError):
        return list(ray.get(answer, timeout=COST_SECONDS))
    ray.cancel(answer, force=True)
    return []
