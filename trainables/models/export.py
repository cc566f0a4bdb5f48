"""Writing a run's weights as a model for plain Ultralytics or ONNX Runtime, and checking what was written."""

import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from shutil import copyfile
from typing import Any

import safetensors.torch
import torch
import ultralytics

from results.files import replacing
from results.sweep import Sweep
from search_spaces.candidates import Candidate
from trainables.attention.user_class import ClassSource
from trainables.models.build import attach, build_detector

_ALLOWED = {"_attnsweep", "ultralytics", "torch", "builtins", "__builtin__", "collections"}


class ExportError(OSError):
    """The file would not have behaved as the trained model does. Nothing was written."""


def trained_model(sweep: Sweep, candidate: Candidate, weights: bytes, sources: Mapping[str, ClassSource]) -> Any:
    model = build_detector(sweep.architecture, sweep.data.classes, 0)
    attach(model, candidate.attachments, 0, sources)
    model.load_state_dict(safetensors.torch.load(weights))
    return model.eval()


def write_model(model: Any, path: Path, imgsz: tuple[int, int], dynamic: bool = False, nms: bool = True) -> None:
    """As `.pt` or `.onnx`, by the name. `imgsz` is height and width. Without `nms`, YOLO26's own head is used."""
    image = torch.rand(1, 3, *imgsz, generator=torch.Generator().manual_seed(0))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"), torch.no_grad():
        file = Path(folder, "model.pt")
        settings = {"task": "detect", "imgsz": max(imgsz)}
        torch.save({"model": model, "train_args": settings, "epoch": -1, "version": ultralytics.__version__}, file)
        named = {name.partition(".")[0] for name in torch.serialization.get_unsafe_globals_in_checkpoint(file)}
        if strangers := named - _ALLOWED:
            raise ExportError(f"The file would name {', '.join(strangers)}, which Ultralytics might try to install.")
        loaded = ultralytics.YOLO(file)
        if not torch.equal(loaded.model(image)[0], model(image)[0]):
            raise ExportError("The saved model's output differs from the trained model's.")
        if path.suffix == ".onnx":
            options = {"imgsz": imgsz, "dynamic": dynamic, "simplify": False, "device": "cpu", "nms": nms and None}
            try:
                file = Path(loaded.export(format="onnx", **options))
            except Exception as error:
                raise ExportError(
                    f"The model does not export to ONNX: {str(error).partition('Please')[0]:.300}"
                ) from None
            loaded.model.end2end = not nms
            larger = torch.rand(2, 3, imgsz[0] + 64, imgsz[1] + 128, generator=torch.Generator().manual_seed(1))
            for images in [image, *[larger] * dynamic]:
                if not agree(run_onnx(file, images), loaded.model(images)[0], loaded.model.end2end):
                    raise ExportError("The ONNX model's output differs from the trained model's.")
        with replacing(path) as scratch:
            copyfile(file, scratch)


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
    return bool(gaps[:, :4].max() <= 1 and gaps[:, 4:].max() <= 2e-3)
