"""What the driver knows about a model. It is plain data, so a repeated sweep needs no torch."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from results.sweep import StartingModel
from search_spaces.layers import LayerTable


class Description(BaseModel, frozen=True):
    """What building a model once has shown."""

    config: dict[str, Any]  # Ultralytics' architecture, without file names
    table: LayerTable
    parameters: int
    activations: float  # values that the layers put out, for each input pixel
    modules: tuple[str, ...]  # every name that `freeze` may use
    class_names: tuple[str, ...] = ()  # that a checkpoint predicts
    trained_imgsz: int | None = None  # at which a checkpoint was trained

    @property
    def stride(self) -> int:
        """The image size must be a multiple of this."""
        return max(layer.stride for layer in self.table.layers)


class Model(Description, frozen=True):
    """The architecture to train, and the weights to start from."""

    weights: Path | None = None  # a copy in the cache, named by its SHA-256
    start: StartingModel | None = None  # set if those weights may already predict the data's classes
