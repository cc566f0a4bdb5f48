"""The training settings that every candidate shares, in Ultralytics' names and with its defaults."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from search_spaces.errors import InputError, suggest
from search_spaces.hashing import key_fields
from search_spaces.strict import Strict

Share = Annotated[float, Field(ge=0, le=1)]
_OPTIMIZERS = ("auto", "SGD", "MuSGD", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop")
# What a run's key holds in store format 1. Never change this list: see `key_fields`.
_KEY_FIELDS = (
    *("cls_remap", "freeze", "epochs", "imgsz", "batch", "nbs", "fraction", "amp", "channels_last"),
    *("optimizer", "lr0", "lrf", "cos_lr", "momentum", "weight_decay"),
    *("warmup_epochs", "warmup_momentum", "warmup_bias_lr", "box", "cls", "cls_pw", "dfl"),
    *("hsv_h", "hsv_s", "hsv_v", "degrees", "translate", "scale", "shear", "perspective", "flipud", "fliplr", "bgr"),
    *("mosaic", "close_mosaic", "mixup", "cutmix", "conf", "iou", "max_det", "nms"),
)
_FILE_FIELDS = ("model", "pretrained")  # these count by the content of the files that they name
_REASONS = {
    "time": "every run must train equally long. Set epochs, or limit the sweep with --max-hours",
    "patience": "stopping early picks the best epoch, which makes the score too high. Set epochs",
    "seed": "the sweep chooses the seeds. Use --seeds",
    "device": "use --gpus-per-trial (0 for the CPU) and CUDA_VISIBLE_DEVICES",
    "workers": "use --cpus-per-trial. The cores that training does not use load the data",
    "cache": "decoded images are always cached",
    "resume": "repeat the command to resume",
    "data": "use --data",
    "project": "use --out",
    "name": "use --out",
}


def _optimizer(name: Any) -> str:
    for known in _OPTIMIZERS:
        if str(name).lower() == known.lower():
            return known
    raise InputError(f"Unknown optimizer {name!r}. {suggest(str(name), _OPTIMIZERS)}")


def _batch(size: Any) -> Any:
    if str(size).startswith(("-1", "0.", ".")):
        raise InputError("An automatic batch size would differ between candidates. Give a number of images.")
    return size


def _layers(layers: Any) -> Any:
    """A count stands for that many leading layers."""
    if layers == "None":
        return ()
    if str(layers).isdecimal() and int(layers) <= 1000:
        return tuple(map(str, range(int(layers))))
    return [str(layer) for layer in layers] if isinstance(layers, list | tuple) else layers or ()


def _amp(value: Any) -> Any:
    return {"true": "auto", "false": "fp32"}.get(str(value).lower(), value)


class Recipe(Strict):
    """The settings that attnsweep honours. Any other is refused, never ignored."""

    model: str = "yolo11n.pt"
    pretrained: Annotated[bool | str, Field(union_mode="left_to_right")] = True
    cls_remap: bool = True
    freeze: Annotated[tuple[str, ...], BeforeValidator(_layers)] = ()
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 100
    imgsz: Annotated[int, Field(ge=32, le=8192, multiple_of=32)] = 640
    batch: Annotated[PositiveInt, BeforeValidator(_batch)] = 16
    nbs: PositiveInt = 64
    fraction: Annotated[float, Field(gt=0, le=1)] = 1.0
    amp: Annotated[Literal["auto", "fp32", "bf16", "fp16"], BeforeValidator(_amp)] = "auto"
    channels_last: bool = True

    optimizer: Annotated[str, BeforeValidator(_optimizer)] = "auto"
    lr0: Annotated[float, Field(gt=0)] = 0.01
    lrf: Share = 0.01
    cos_lr: bool = False
    momentum: Annotated[float, Field(gt=0, lt=1)] = 0.937
    weight_decay: Share = 0.0005
    warmup_epochs: NonNegativeFloat = 3.0
    warmup_momentum: Share = 0.8
    warmup_bias_lr: Share = 0.1

    box: NonNegativeFloat = 7.5
    cls: NonNegativeFloat = 0.5
    cls_pw: Share = 0.0
    dfl: NonNegativeFloat = 1.5

    hsv_h: Share = 0.015
    hsv_s: Share = 0.7
    hsv_v: Share = 0.4
    degrees: Annotated[float, Field(ge=0, le=180)] = 0.0
    translate: Share = 0.1
    scale: Share = 0.5
    shear: Annotated[float, Field(ge=0, le=180)] = 0.0
    perspective: Share = 0.0
    flipud: Share = 0.0
    fliplr: Share = 0.5
    bgr: Share = 0.0
    mosaic: Share = 1.0
    close_mosaic: NonNegativeInt = 10
    mixup: Share = 0.0
    cutmix: Share = 0.0

    conf: Share = 0.001
    iou: Share = 0.7
    max_det: PositiveInt = 300
    nms: bool = True

    @classmethod
    def explain_unknown(cls, key: str) -> str:
        if key in _REASONS:
            return f"'{key}' is refused: {_REASONS[key]}."
        return f"'{key}' is not a setting that attnsweep honours. {suggest(key, cls.model_fields)}"

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        unused: tuple[str, ...] = ()
        if self.optimizer == "auto":
            unused = ("lr0", "momentum", "warmup_momentum", "warmup_bias_lr")
        elif "Adam" in self.optimizer:
            unused = ("warmup_momentum",)
        for key in unused:
            if key in self.model_fields_set:
                raise InputError(f"optimizer={self.optimizer} would ignore {key}. Remove it, or set optimizer=SGD.")
        return self

    def hyperparameters(self) -> dict[str, Any]:
        """Every setting but those that name files."""
        return self.model_dump(mode="json", exclude=set(_FILE_FIELDS))

    def key_fields(self) -> dict[str, Any]:
        """The settings as they go into a run's key."""
        return key_fields(self, always=_KEY_FIELDS, never=_FILE_FIELDS)
