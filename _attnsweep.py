"""The names by which a pickled model refers to attnsweep.

Ultralytics runs `pip install` on any module that a `.pt` file names and Python lacks. No package on PyPI can have a
name that starts with an underscore.
"""

from typing import Any


def apply_attention(layer: Any, _inputs: Any, output: Any) -> Any:
    """The forward hook of a layer that has an `attention` child."""
    return layer.attention(output)
