"""Finding the GPUs that torch can use, and saying what to install if it cannot use one."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orchestrator.cluster.processes import call_in_child

CHECK_SECONDS = 180  # for a GPU to do one small convolution
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"  # on the PCI bus


class Gpu(NamedTuple):
    id: str  # as in CUDA_VISIBLE_DEVICES
    name: str
    free_memory: float  # bytes


class GpuSurvey(NamedTuple):
    """See `Machine` for the fields."""

    usable: tuple[Gpu, ...] = ()
    problem: str | None = None
    hint: str | None = None


class Card(NamedTuple):
    """A GPU as NVIDIA's driver reports it, whether or not torch can use it."""

    name: str
    capability: tuple[int, int]
    driver: int  # its major version


class _Build(NamedTuple):
    """One of torch's builds for CUDA."""

    name: str
    least_driver: int
    oldest_capability: tuple[int, int]
    newest_capability: tuple[int, int]


_BUILDS = (_Build("cu130", 580, (7, 5), (99, 0)), _Build("cu126", 528, (5, 0), (9, 0)))  # the preferred one first


def survey_gpus() -> GpuSurvey:
    """Try each visible GPU in a process of its own."""
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1", "NoDevFiles"):  # the user or the scheduler has said that there is none
        return GpuSurvey()
    count = torch.cuda.device_count()
    ids = [part.strip() for part in visible.split(",")][:count] if visible else [str(index) for index in range(count)]
    with ThreadPoolExecutor(max(1, count)) as pool:
        results = list(pool.map(_try_gpu, ids))
    usable = sorted((gpu for gpu in results if isinstance(gpu, Gpu)), key=lambda gpu: -gpu.free_memory)
    faults = [fault for fault in results if isinstance(fault, str)]
    if usable:
        return GpuSurvey(tuple(usable), " ".join(faults) or None)

    cards = list_cards()
    if cards:
        advice = install_advice(cards[0], torch.__version__, torch.version.cuda)
        return GpuSurvey(problem=" ".join([f"torch cannot use this machine's {cards[0].name}.", *faults, advice]))
    if faults:
        return GpuSurvey(problem=" ".join(faults))
    if has_nvidia_hardware():
        return GpuSurvey(
            hint="This machine has an NVIDIA GPU, but its driver cannot be reached from here. "
            "In Docker, add `--gpus all`. In a job, ask for a GPU. Otherwise install NVIDIA's driver."
        )
    return GpuSurvey()


def _try_gpu(gpu_id: str) -> Gpu | str:
    """Return the GPU, or a sentence about its fault."""
    from trainables.training import devices

    try:
        name, free_memory = call_in_child(devices.describe_gpu, {"CUDA_VISIBLE_DEVICES": gpu_id}, CHECK_SECONDS)
    except ChildProcessError as error:
        return f"GPU {gpu_id} does not work: {str(error).rstrip('.'):.300}."
    return Gpu(gpu_id, name, free_memory)


def list_cards() -> list[Card]:
    """Ask NVIDIA's driver, not torch. Empty if there is no driver."""
    import pynvml

    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        driver = int(pynvml.nvmlSystemGetDriverVersion().partition(".")[0])
        handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        return [
            Card(pynvml.nvmlDeviceGetName(handle), tuple(pynvml.nvmlDeviceGetCudaComputeCapability(handle)), driver)
            for handle in handles
        ]
    return []


def has_nvidia_hardware(devices: Path = Path("/sys/bus/pci/devices")) -> bool:
    """A container sees the machine's PCI bus, even if it is not given the GPU."""
    with suppress(OSError):
        for device in devices.iterdir():
            vendor, kind = (device / "vendor").read_text().strip(), (device / "class").read_text()
            if vendor == _NVIDIA and kind.startswith(_DISPLAY_CLASS):
                return True
    return False


def install_advice(card: Card, torch_version: str, torch_cuda: str | None) -> str:
    """Say what would make torch work on a card. `torch_cuda` is the installed build's CUDA version, such as 13.0."""
    for_card = [build for build in _BUILDS if build.oldest_capability <= card.capability <= build.newest_capability]
    if not for_card:
        return "It is too old for any current build of torch."
    build = next((build for build in for_card if card.driver >= build.least_driver), None)
    steps = []
    if build is None:
        build = for_card[0]
        steps.append(f"Its driver is version {card.driver}. Update it to version {build.least_driver} or later.")
    if build.name != f"cu{(torch_cuda or '').replace('.', '')}":
        installed = f"for CUDA {torch_cuda}" if torch_cuda else "for the CPU only"
        version = torch_version.partition("+")[0]
        python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
        steps.append(
            f"The installed torch is {installed}. These two commands install a build that works here:\n"
            f"  {python} -m pip install uv\n"
            f"  {python} -m uv pip install --torch-backend {build.name} --reinstall-package torch "
            f"--reinstall-package torchvision torch=={version} torchvision\n"
        )
    return " ".join(steps) or "The installed torch suits it, so check it with nvidia-smi."
