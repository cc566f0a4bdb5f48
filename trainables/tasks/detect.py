"""Scoring weights as `yolo val` does, in float32, keeping the matches of each image."""

import copy
import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import torch
from ultralytics.models.yolo.detect import DetectionValidator
from ultralytics.utils import ops
from ultralytics.utils.metrics import ap_per_class
from ultralytics.utils.nms import non_max_suppression

from results.analysis.matches import Matches
from search_spaces.recipe import Recipe
from trainables.data.image_cache import ImageCache
from trainables.environment import cache_folder
from trainables.models.build import seed_everything
from trainables.training.batches import scoring_batches
from trainables.training.trainer import memory_format, to_device


class Scored(NamedTuple):
    map50: float
    map50_95: float
    matches: Matches


def curve_epochs(recipe: Recipe, train_images: int, val_images: int) -> set[int]:
    """The epochs, from 1, to score: up to ten, about one image for 25 trained on, and always the last."""
    count = min(math.ceil(recipe.epochs * train_images / (25 * val_images)), 10)
    return {math.ceil(recipe.epochs * point / count) for point in range(1, count + 1)}


@torch.no_grad()
def score(weights: Any, images: ImageCache, recipe: Recipe, device: torch.device) -> Scored:
    """`weights` is a detector, which is left as it is."""
    seed_everything(0)
    model = copy.deepcopy(weights).eval()
    model.end2end = not recipe.nms
    model = model.fuse(verbose=False).to(device, memory_format=memory_format(recipe))
    samples, limit = images.split.samples, recipe.max_det
    if limit == Recipe().max_det:  # as Ultralytics, which will not let its default cap recall
        limit = max(limit, *(len(sample.boxes) for sample in samples))
    model.set_head_attr(max_det=limit)
    validator = DetectionValidator(save_dir=cache_folder("settings"))
    validator.device = device
    parts: dict[str, list[Any]] = defaultdict(list)
    for raw in scoring_batches(images, recipe, max(int(model.stride.max()), 32)):
        batch = to_device(raw, device, recipe)
        # By default NMS gives up on the rest of a batch after some seconds, so a busy machine would score lower.
        detections = non_max_suppression(
            model(batch["img"]),
            recipe.conf,
            recipe.iou,
            multi_label=True,
            max_det=limit,
            max_time_img=math.inf,
            end2end=model.end2end,
        )
        for place, found in enumerate(detections):
            truth, index = validator._prepare_batch(place, batch), batch["index"][place]
            parts["correct"].append(validator._process_batch({"bboxes": found[:, :4], "cls": found[:, 5]}, truth)["tp"])
            parts["confidence"].append(found[:, 4].cpu().numpy())
            for side, boxes, kinds in (("", found[:, :4], found[:, 5]), ("target_", truth["bboxes"], truth["cls"])):
                pixels = ops.scale_boxes(truth["imgsz"], boxes.clone(), truth["ori_shape"], truth["ratio_pad"])
                parts[f"{side}box"].append(pixels.cpu().numpy())
                parts[f"{side}kind"].append(kinds.int().cpu().numpy())
                parts[f"{side}image"].append(np.full(len(kinds), index, np.int32))
    arrays = {name: np.concatenate(values) for name, values in parts.items()}
    confidence = arrays.pop("confidence")
    precision = ap_per_class(arrays["correct"], confidence, arrays["kind"], arrays["target_kind"])[5]
    order = np.argsort(-confidence)
    ranked = {name: values if name.startswith("target_") else values[order] for name, values in arrays.items()}
    sizes = np.array([(sample.height, sample.width) for sample in samples], np.int32)
    return Scored(float(precision[:, 0].mean()), float(precision.mean()), Matches(sizes=sizes, **ranked))
