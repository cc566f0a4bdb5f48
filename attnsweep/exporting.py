"""`attnsweep.export`."""

import os
from pathlib import Path
from typing import Literal

from attnsweep.display import Display
from attnsweep.driver import as_arguments, call

AnyPath = str | os.PathLike[str]


def export(
    out: AnyPath,
    *,
    candidate: str | None = None,
    format: Literal["pt", "onnx"] = "pt",
    to: AnyPath | None = None,
    imgsz: int | tuple[int, int] | None = None,
    dynamic: bool = False,
    verbose: bool = True,
) -> Path:
    """Write a trained model with its card, as `attnsweep export` does.

    Args:
        out: The sweep's output folder.
        candidate: The default is the one that the verdict supports.
        format: `pt` for Ultralytics, or `onnx`.
        to: The folder to write to. The default is `models` in the output folder.
        imgsz: For ONNX, the input's size, or its height and width. The default is the size of training.
        dynamic: For ONNX, whether it takes any batch and image size.
        verbose: Whether to print why this model was chosen.

    Returns:
        The model's file. Its card has the same name, with `.md` added.

    Raises:
        InputError: If there is no such sweep or candidate, or if the sweep is not finished.
        SweepError: If the store cannot be read, or if the file would not behave as the trained model does.
    """
    size = ",".join(map(str, imgsz)) if isinstance(imgsz, tuple | list) else imgsz
    options = {"candidate": candidate, "format": format, "to": to, "imgsz": size, "dynamic": dynamic}
    return Path(call(["export", *as_arguments(options), "--", os.fspath(out)], Display(verbose)))
