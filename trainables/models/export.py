"""A trained network as a file for plain Ultralytics or for ONNX Runtime. Each file is checked before it is used."""

import tempfile
import warnings
from pathlib import Path
from typing import Any, Literal

import torch
import ultralytics

Format = Literal["pt", "onnx"]
_ALLOWED_MODULES = {"_attnsweep", "ultralytics", "torch", "builtins", "__builtin__", "collections"}


class ExportError(OSError):
    """The file would not have behaved as the trained model does. Nothing was written."""


def export_model(model: Any, kind: Format, imgsz: tuple[int, int], dynamic: bool = False, nms: bool = True) -> bytes:
    """Return the content of a .pt or .onnx file.

    Args:
        model: A detector in evaluation mode.
        kind: The format.
        imgsz: The height and width of ONNX's input.
        dynamic: Whether ONNX takes any batch and image size.
        nms: If false, YOLO26 keeps its own head, which needs no NMS.
    """
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"), torch.no_grad():
        file = Path(folder, "model.pt")
        settings = {"task": "detect", "imgsz": max(imgsz)}
        torch.save({"model": model, "train_args": settings, "epoch": -1, "version": ultralytics.__version__}, file)
        named = {name.partition(".")[0] for name in torch.serialization.get_unsafe_globals_in_checkpoint(file)}
        if strangers := named - _ALLOWED_MODULES:
            raise ExportError(f"The file would name {', '.join(strangers)}, which Ultralytics might try to install.")

        loaded = ultralytics.YOLO(file)
        image = _random_images(1, *imgsz)
        if not torch.equal(loaded.model(image)[0], model(image)[0]):
            raise ExportError("The saved model's output differs from the trained model's.")
        return (_to_onnx(loaded, imgsz, dynamic, nms) if kind == "onnx" else file).read_bytes()


def _random_images(count: int, height: int, width: int) -> torch.Tensor:
    return torch.rand(count, 3, height, width, generator=torch.Generator().manual_seed(0))


def _to_onnx(loaded: Any, imgsz: tuple[int, int], dynamic: bool, nms: bool) -> Path:
    """Export with Ultralytics' own exporter, and compare the outputs."""
    head_option = None if nms else False  # True would put NMS into the graph
    try:
        file = Path(
            loaded.export(format="onnx", imgsz=imgsz, dynamic=dynamic, simplify=False, device="cpu", nms=head_option)
        )
    except Exception as error:
        cause = str(error).partition("Please")[0]
        raise ExportError(f"The model does not export to ONNX: {cause:.300}") from None

    height, width = imgsz
    batches = [_random_images(1, height, width)]
    if dynamic:
        batches.append(_random_images(2, height + 64, width + 128))
    loaded.model.end2end = not nms
    for images in batches:
        if not agree(run_onnx(file, images), loaded.model(images)[0], loaded.model.end2end):
            raise ExportError("The ONNX model's output differs from the trained model's.")
    return file


def run_onnx(file: Path, images: torch.Tensor) -> torch.Tensor:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    return torch.from_numpy(session.run(None, {"images": images.numpy()})[0])


def agree(found: torch.Tensor, expected: torch.Tensor, end_to_end: bool = False) -> bool:
    """Whether two outputs of a detector differ by no more than rounding: a pixel in a box, or 0.002 in a score."""
    if found.shape != expected.shape:
        return False
    gaps = (found - expected).abs()
    if end_to_end:  # that head sorts its boxes by score, so rounding may reorder them
        return bool(gaps[..., 4].max() <= 2e-3)
    # On a random image, YOLO26 can give boxes of a million pixels, and their rounding errors grow with them.
    box_scale = expected[:, :4].abs().amax(1, keepdim=True)
    allowed_pixels = (1e-3 * box_scale).clamp(min=1)
    return bool((gaps[:, :4] <= allowed_pixels).all() and gaps[:, 4:].max() <= 2e-3)
