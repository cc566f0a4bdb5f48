"""The device that a worker trains on, and telling its faults from a candidate's."""

import os
import platform
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from results.store.records import Device
from search_spaces.recipe import Recipe

# cuDNN and cuBLAS report a lack of memory in their own words.
_OUT_OF_MEMORY = (
    "out of memory",
    "can't allocate memory",
    "_ALLOC_FAILED",
    "CUDNN_STATUS_INTERNAL_ERROR",
    "unable to find an engine",
)
_CUDA_ERRORS = ("CUDA error", "CUDA driver", "cuDNN error", "CUBLAS_STATUS", "NVIDIA driver", "No CUDA GPUs")


class DeviceError(Exception):
    """The GPU gave an error or a wrong result. This process cannot trust it again."""


def open_device(name: Device) -> torch.device:
    return torch.device(name)


def gpu_id() -> str:
    """Name the GPU that Ray has given to this process."""
    return f"GPU {os.environ.get('CUDA_VISIBLE_DEVICES', '0')} of {socket.gethostname()}"


def device_label(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"an {platform.machine()} CPU"


def describe_gpu() -> tuple[str, int]:
    """Check the first visible GPU. Returns its name and its free memory in bytes."""
    device = open_device("cuda")
    check_arithmetic(device)
    free, _ = torch.cuda.mem_get_info(device)
    return device_label(device), free


def has_native_bf16() -> bool:
    """Whether this CPU computes in bfloat16 without emulating it."""
    features = torch.cpu.get_capabilities()
    return platform.system() != "Darwin" and any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def memory_format(recipe: Recipe, device: torch.device) -> torch.memory_format:
    """Channels-last is faster, except on Windows with a GPU. There it is used only if the user asks for it."""
    is_slow_here = sys.platform == "win32" and device.type == "cuda"
    if not recipe.channels_last or (is_slow_here and "channels_last" not in recipe.model_fields_set):
        return torch.contiguous_format
    return torch.channels_last


@contextmanager
def true_float32() -> Iterator[None]:
    """Keep a GPU from rounding float32 convolutions to TF32, which has ten bits of precision."""
    before = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(text in str(error) for text in _OUT_OF_MEMORY)


def is_cuda_error(error: BaseException) -> bool:
    """Whether the error came from the GPU. After most of those, every later call in the process fails too."""
    return isinstance(error, DeviceError | torch.AcceleratorError) or any(text in str(error) for text in _CUDA_ERRORS)


def check_arithmetic(device: torch.device) -> None:
    """Raise DeviceError unless a small convolution on the device gives the CPU's result."""
    generator = torch.Generator().manual_seed(0)
    image, filters = torch.randn(2, 8, 16, 16, generator=generator), torch.randn(8, 8, 3, 3, generator=generator)
    try:
        found = torch.conv2d(image.to(device), filters.to(device)).cpu()
    except (RuntimeError, AssertionError) as error:
        raise DeviceError(first_line(error)) from error
    if not torch.allclose(found, torch.conv2d(image, filters), atol=0.1):
        raise DeviceError("It computes wrong results.")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
