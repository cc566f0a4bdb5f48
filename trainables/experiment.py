"""What all the runs of a sweep share, and the keys that are made from it. The driver needs no torch for this."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from results.store.records import Setup
from search_spaces.hashing import digest
from search_spaces.recipe import Recipe
from trainables.attention.user_class import ClassSource
from trainables.data.dataset import Dataset, Split
from trainables.edits import ULTRALYTICS_VERSION, ultralytics_edits
from trainables.models.description import Model

# Part of every key. Raise it with any change to modules, batches, training or scoring that can change a result.
TRAINING_VERSION = 1


@dataclass(frozen=True)
class Inputs:
    """The user's checked input: all that training needs, but for what depends on the hardware."""

    recipe: Recipe
    model: Model
    data: Dataset
    sources: dict[str, ClassSource] = field(default_factory=dict)  # the user's own classes, by digest
    ultralytics_edits: str = field(default_factory=ultralytics_edits)

    @cached_property
    def recipe_key(self) -> str:
        """A hash of all that decides a run's result, but its network, seed and precision. It holds no name or path."""
        library = f"{ULTRALYTICS_VERSION}+{self.ultralytics_edits}" if self.ultralytics_edits else ULTRALYTICS_VERSION
        starting_weights = None
        if self.model.weights:
            # Class names matter only in choosing which rows of a pretrained head are kept.
            starting_weights = (self.model.weights.stem, self.data.names if self.recipe.cls_remap else None)
        data = (len(self.data.names), self.data.train.digest, self.data.val.digest)
        return digest(TRAINING_VERSION, library, self.recipe.key_fields(), self.model.config, starting_weights, data)

    def with_setup(self, setup: Setup) -> "Experiment":
        return Experiment(self.recipe, self.model, self.data, self.sources, self.ultralytics_edits, setup=setup)


@dataclass(frozen=True, kw_only=True)
class Experiment(Inputs):
    """The inputs, and the precision and threads that they are trained with."""

    setup: Setup

    def without_images(self) -> "Experiment":
        """A small copy for work that only builds networks. Its id is of no use."""
        return replace(self, data=Dataset(self.data.names, Split(), Split(), Split()))

    @cached_property
    def id(self) -> str:
        if self.setup.precision == "fp16" and self.recipe.optimizer == "SGD":
            # Version 0.1 began such runs with garbage as their momentum, so its runs must not be reused.
            return digest(self.recipe_key, self.setup.precision, "zero momentum")
        return digest(self.recipe_key, self.setup.precision)
