"""What keeps a sweep from giving a verdict. Some of it is known before any training."""

from typing import Literal

from results.store.records import Metric, Score
from results.sweep import DataFacts, SplitFacts, Sweep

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
    if sweep.revision < 2 and sweep.setup.precision == "fp16" and sweep.recipe.get("optimizer") == "SGD":
        return "faulty training"  # version 0.1 began such runs with garbage as their momentum
    if sweep.rules.seeds < 2:
        return "one seed"
    return obstacle_in_images(sweep.data, sweep.verdict_images)


def obstacle_in_images(data: DataFacts, images: SplitFacts) -> Obstacle | None:
    """What rules out any comparison on these images, which are the test split, val or a half of val."""
    if labelled_images(images) < LEAST_IMAGES:
        return "too few images"
    missing = missing_classes(data, images)
    if missing and 2 * len(missing) >= len(trained_classes(data)):
        return "missing classes"
    if data.val_repeats_train and images != data.test:
        return "val repeats train"
    return None


def labelled_images(images: SplitFacts) -> int:
    """How many of these images have objects. Version 0.1 did not count them, so for its sweeps this is a bound."""
    return min(images.images, images.boxes) if images.labelled_images is None else images.labelled_images


def trained_classes(data: DataFacts) -> list[int]:
    """The numbers of the classes that have objects in train."""
    return [number for number, objects in enumerate(data.train.objects) if objects]


def missing_classes(data: DataFacts, images: SplitFacts) -> list[str]:
    """The classes that are trained on, but that these images have no object of."""
    return [data.classes[number] for number in trained_classes(data) if not images.objects[number]]


def learnt_nothing(score: Score, metric: Metric) -> bool:
    return score.of(metric) < LEAST_SCORE
