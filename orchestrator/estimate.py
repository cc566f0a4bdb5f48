"""What the runs that are left will cost, for `--dry-run`."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import TypeAdapter

from orchestrator.cluster.hardware import TrialLayout
from results.store.records import RunRecord
from search_spaces.hashing import digest
from trainables.environment import cached
from trainables.job import Experiment

START_SECONDS = 20
SCORING = 1.08  # how much scoring, checkpoints and attention add to the baseline's steps
_DETECTION_BYTES = 34


@dataclass(frozen=True)
class Estimate:
    hours: float
    storage_gb: float  # once finished; checkpoints add to it for a while


def estimate(study: Experiment, layout: TrialLayout, runs: int, finished: Iterable[RunRecord]) -> Estimate:
    """From the study's finished runs if it has any, or else from a few timed steps."""
    if not runs:
        return Estimate(0, 0)
    recipe = study.recipe
    if known := [record.seconds for record in finished if record.status == "done"]:
        seconds = statistics.median(known)
    else:

        def measure() -> float:
            from trainables.training.timing import seconds_per_image

            return seconds_per_image(study, layout.device)

        key = digest(study.model.config, recipe.imgsz, recipe.batch, recipe.freeze, study.setup, layout.device)
        seconds = SCORING * cached("pace", key, TypeAdapter(float), measure) * len(study.data.train) * recipe.epochs
    size = 4 * study.model.parameters + _DETECTION_BYTES * recipe.max_det * len(study.data.val)
    return Estimate((START_SECONDS + math.ceil(runs / layout.slots) * seconds) / 3600, runs * size / 1e9)
