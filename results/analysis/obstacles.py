"""What keeps a sweep from giving a verdict. Some of it is known before any training."""

from typing import Literal

from results.store.records import Metric, Score
from results.sweep import Sweep

LEAST_IMAGES = 20  # with objects, among those that a verdict is reached on
LEAST_SCORE = 0.01  # a model that scores under one point has learnt nothing

Obstacle = Literal[
    "one seed",
    "too few images",
    "missing classes",
    "val repeats train",
    "faulty training",
    "unfinished",
    "failed runs",
    "diverged",
    "learnt nothing",
]


def obstacle_before_training(sweep: Sweep) -> Obstacle | None:
    """What rules out a verdict, whatever the runs may score."""
    if sweep.rules.seeds < 2:
        return "one seed"
    if sweep.revision < 2 and sweep.setup.precision == "fp16" and sweep.recipe.get("optimizer") == "SGD":
        return "faulty training"  # version 0.1 began such runs with garbage as their momentum
    if labelled_images(sweep) < LEAST_IMAGES:
        return "too few images"
    missing = missing_classes(sweep)
    if missing and 2 * len(missing) >= len(trained_classes(sweep)):
        return "missing classes"
    if sweep.data.val_repeats_train and (sweep.rules.grid or not sweep.has_test_split):
        return "val repeats train"
    return None


def labelled_images(sweep: Sweep) -> int:
    """How many of the images that the verdict is reached on have objects."""
    images = sweep.verdict_images
    return min(images.images, images.boxes) if images.labelled_images is None else images.labelled_images


def trained_classes(sweep: Sweep) -> list[int]:
    """The numbers of the classes that have objects in train."""
    return [number for number, objects in enumerate(sweep.data.train.objects) if objects]


def missing_classes(sweep: Sweep) -> list[str]:
    """The classes that are trained on, but that the verdict's images have no object of."""
    return [sweep.data.classes[number] for number in trained_classes(sweep) if not sweep.verdict_images.objects[number]]


def learnt_nothing(score: Score, metric: Metric) -> bool:
    return score.of(metric) < LEAST_SCORE
