"""Detection's loss and its score. Scoring is that of `yolo val`, in float32, and keeps each image's matches."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from ultralytics.utils import ops
from ultralytics.utils.metrics import ap_per_class
from ultralytics.utils.nms import non_max_suppression

from results.analysis.matches import Matches
from search_spaces.recipe import Recipe
from trainables.data.image_cache import ImageCache
from trainables.models.build import seed_everything
from trainables.training.batches import Batch, scoring_batches, to_device
from trainables.training.devices import memory_format, true_float32
from trainables.ultralytics_internals import Matcher


class Scored(NamedTuple):
    map50: float
    map50_95: float
    matches: Matches


def batch_loss(criterion: Any, predictions: dict[str, Any], batch: Batch) -> Tensor:
    """Ultralytics' loss, summed over the batch. It is computed in float32, whatever the precision of training."""
    losses, _ = criterion(_in_float32(predictions), batch)
    total: Tensor = losses.sum()
    return total


def _in_float32(predictions: dict[str, Any]) -> dict[str, Any]:
    """bfloat16 cannot tell a box's edges apart past 256 pixels."""
    if "boxes" not in predictions:  # YOLO26 has two heads
        return {head: _in_float32(outputs) for head, outputs in predictions.items()}
    # The loss reads only the shape and type of the feature maps, so they need not be copied.
    shapes = [features.new_empty((), dtype=torch.float32).expand(features.shape) for features in predictions["feats"]]
    return {"boxes": predictions["boxes"].float(), "scores": predictions["scores"].float(), "feats": shapes}


@torch.no_grad()
def score(
    detector: Any, images: ImageCache, recipe: Recipe, device: torch.device, on_batch: Callable[[], None] = lambda: None
) -> Scored:
    """Score a detector on a split. The detector itself is left as it is."""
    seed_everything(0)
    samples, max_detections = images.split.samples, recipe.max_det
    if max_detections == Recipe().max_det:  # Ultralytics does not let its default limit the recall of crowded images
        max_detections = max(max_detections, *(len(sample.boxes) for sample in samples))
    model = copy.deepcopy(detector).eval()
    model.end2end = not recipe.nms
    model = model.fuse(verbose=False).to(device, memory_format=memory_format(recipe, device))
    model.set_head_attr(max_det=max_detections)

    matcher = Matcher(device)
    parts: dict[str, list[Any]] = defaultdict(list)
    for raw_batch in scoring_batches(images, recipe, max(int(model.stride.max()), 32)):
        on_batch()
        batch = to_device(raw_batch, device, recipe)
        with true_float32():
            predictions = model(batch["img"])
        detections = non_max_suppression(
            predictions,
            recipe.conf,
            recipe.iou,
            multi_label=True,
            max_det=max_detections,
            max_time_img=math.inf,  # by default NMS gives up after some seconds, so a busy machine would score lower
            end2end=model.end2end,
        )
        for place, found in enumerate(detections):
            for name, values in _match_image(matcher, batch, place, found).items():
                parts[name].append(values)

    arrays = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    confidence = arrays.pop("confidence")
    precision = ap_per_class(arrays["correct"], confidence, arrays["kind"], arrays["target_kind"])[5]
    most_confident_first = np.argsort(-confidence)
    for name in ("image", "kind", "box", "correct"):
        arrays[name] = arrays[name][most_confident_first]
    sizes = np.array([(sample.height, sample.width) for sample in samples], np.int32)
    return Scored(float(precision[:, 0].mean()), float(precision.mean()), Matches(sizes=sizes, **arrays))


def _match_image(matcher: Matcher, batch: Batch, place: int, detections: Tensor) -> dict[str, np.ndarray]:
    """Return one image's part of each array in `Matches`, and its confidences. `detections` is P × 6."""
    labels, index = matcher.labels_of(batch, place), batch["index"][place]

    def in_original_pixels(boxes: Tensor) -> np.ndarray:
        scaled = ops.scale_boxes(labels["imgsz"], boxes.clone(), labels["ori_shape"], labels["ratio_pad"])
        return np.asarray(scaled.cpu().numpy())

    return {
        "image": np.full(len(detections), index, np.int32),
        "kind": detections[:, 5].int().cpu().numpy(),
        "box": in_original_pixels(detections[:, :4]),
        "confidence": detections[:, 4].cpu().numpy(),
        "correct": matcher.correct(detections, labels),
        "target_image": np.full(len(labels["cls"]), index, np.int32),
        "target_kind": labels["cls"].int().cpu().numpy(),
        "target_box": in_original_pixels(labels["bboxes"]),
    }
