"""A detector as a plain table of layers, and the stage names that point into it."""

from pydantic import BaseModel

from search_spaces.errors import InputError

STAGES = (*(f"p{level}" for level in range(2, 7)), *(f"neck_p{level}" for level in range(2, 7)))


class Layer(BaseModel, frozen=True):
    """One row of a model's YAML, and the feature map that it puts out."""

    index: int
    stride: int
    channels: int
    neck: bool
    block: bool  # C2f, C3k2 or their kin, as opposed to a convolution, a join or a pooling


class LayerTable(BaseModel, frozen=True):
    layers: tuple[Layer, ...]  # those whose output is one feature map

    def stages(self) -> dict[str, Layer]:
        """Each stage is the last block at its stride or, where there is no block, the last layer."""
        found = {}
        for layer in sorted(self.layers, key=lambda layer: (layer.block, layer.index)):
            level = layer.stride.bit_length() - 1  # stride 8 is level 3
            found[f"neck_p{level}" if layer.neck else f"p{level}"] = layer
        return {name: found[name] for name in STAGES if name in found}

    def resolve(self, stages: tuple[str, ...]) -> tuple[Layer, ...]:
        """The layers that stage names or layer numbers stand for, in the network's order."""
        named = self.stages()
        known = {str(layer.index): layer for layer in self.layers} | named
        for stage in stages:
            if stage not in known:
                raise InputError(
                    f"This model has no stage '{stage}'. It has {', '.join(named)} "
                    f"and layers {self.layers[0].index} to {self.layers[-1].index}."
                )
        layers = sorted({known[stage] for stage in stages}, key=lambda layer: layer.index)
        if len(layers) < len(stages):
            raise InputError(f"The stages [{', '.join(stages)}] name one layer twice.")
        return tuple(layers)
