"""Asking a connected Ray cluster about its nodes, and for more of them."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.cluster.hardware import TrialLayout
from orchestrator.cluster.machine import Machine, this_machine
from results.credentials import redact
from results.store.address import QUICK_RETRY_SECONDS
from results.store.base import StoreError
from results.store.records import Cost, Device
from search_spaces.candidates import Candidate
from search_spaces.errors import InputError
from trainables.experiment import Experiment
from trainables.worker.node import NodeRequirements

SURVEY_SECONDS = 240  # for a node to answer
COST_SECONDS = 300


class Node(NamedTuple):
    """A node, and what Ray may hand out of it."""

    id: str
    name: str
    cpus: int
    gpus: int
    memory: float


def alive() -> list[Node]:
    """The nodes that have a CPU to give."""
    found = []
    for node in ray.nodes():
        resources = node["Resources"]
        if node["Alive"] and resources.get("CPU", 0) >= 1:
            cpus, gpus = int(resources["CPU"]), int(resources.get("GPU", 0))
            found.append(
                Node(node["NodeID"], node["NodeManagerHostname"], cpus, gpus, resources.get("memory", math.inf))
            )
    return found


@contextmanager
def demand(layout: TrialLayout, trials: int) -> Iterator[None]:
    """Within the block, an autoscaler sees what it would see if so many trials were waiting."""
    groups = [ray.util.placement_group([layout.resources]) for _ in range(trials)]
    try:
        yield
    finally:
        for group in groups:
            ray.util.remove_placement_group(group)


def _describe_node(requirements: NodeRequirements, wants_gpus: bool) -> Machine | Exception:
    """Runs on a node. It returns an error for the user, because Ray would wrap one that is raised."""
    try:
        requirements.open_store(QUICK_RETRY_SECONDS)
    except (StoreError, InputError) as error:
        return error
    return this_machine(wants_gpus)


def survey(smallest: TrialLayout, requirements: NodeRequirements, warn: Callable[[str], None]) -> list[Machine]:
    """Describe the nodes that can hold a trial. Raises if one has other code, or does not reach the store."""
    describe = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_describe_node)
    shared_requirements = ray.put(requirements)  # as an argument, the dashboard could show its keys
    nodes_by_answer = {}
    for node in alive():
        if smallest.trials_on(node.cpus, node.gpus):
            on_node = NodeAffinitySchedulingStrategy(node.id, soft=False)
            task = describe.options(name="look at a node", scheduling_strategy=on_node)
            nodes_by_answer[task.remote(shared_requirements, smallest.gpus > 0)] = node
    answers, _ = ray.wait(list(nodes_by_answer), num_returns=len(nodes_by_answer), timeout=SURVEY_SECONDS)

    machines, gpu_problems = [], []
    for answer in answers:
        node = nodes_by_answer[answer]
        machine = _read_answer(answer, node)
        if machine and smallest.gpus and not machine.gpus:
            reason = machine.gpu_problem or machine.gpu_hint or "Check the node's CUDA driver."
            gpu_problems.append(f"Ray lists a GPU on {node.name}, but torch finds none that works. {reason}")
        elif machine:
            gpus = machine.gpus[: node.gpus]
            gpus += gpus[-1:] * (node.gpus - len(gpus))  # Ray also counts a GPU that does not work
            machines.append(replace(machine, cpus=node.cpus, gpus=gpus, memory=min(machine.memory, node.memory)))
    if gpu_problems and not machines:
        raise InputError(gpu_problems[0])
    for problem in gpu_problems:
        warn(problem)
    return machines


def _read_answer(answer: ray.ObjectRef, node: Node) -> Machine | None:
    """None if the node has left meanwhile."""
    try:
        machine: Machine | Exception = ray.get(answer)
    except (ray.exceptions.RayTaskError, ray.exceptions.RaySystemError) as error:
        cause = redact(str(error).strip().splitlines()[-1])
        raise InputError(f"The node {node.name} cannot run attnsweep ({cause}). Install it on every node.") from None
    except ray.exceptions.RayError:
        return None
    if isinstance(machine, Exception):
        raise machine
    return machine


def _measure_on_node(
    requirements: NodeRequirements, experiment: Experiment, candidates: Sequence[Candidate], device: Device
) -> list[Cost]:
    experiment = requirements.with_local_files(experiment)
    from trainables.models.costs import measure_costs  # Ultralytics may be imported only after that

    return measure_costs(experiment, candidates, device)


def measure_costs(
    requirements: NodeRequirements, experiment: Experiment, candidates: Sequence[Candidate], layout: TrialLayout
) -> list[Cost]:
    """Time inference on a node, with a whole GPU if trials had any. Raises ChildProcessError if no node does it."""
    task = ray.remote(num_cpus=layout.cpus, num_gpus=math.ceil(layout.gpus), max_calls=1)(_measure_on_node)
    answer = task.options(name="measure latency").remote(ray.put(requirements), experiment, candidates, layout.device)
    try:
        return list(ray.get(answer, timeout=COST_SECONDS))
    except ray.exceptions.RayError as error:
        ray.cancel(answer, force=True)
        raise ChildProcessError(redact(str(error).strip().splitlines()[-1])) from None
