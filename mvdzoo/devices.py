"""Where a model runs."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

import torch
from torch import Tensor, distributed
from torch.nn import functional as F

logger = logging.getLogger("mvdzoo")
DeviceLike = str | torch.device | None
# The first process may work alone for hours. NCCL would give up on it after ten minutes.
PATIENCE = timedelta(days=7)


def resolve_device(device: DeviceLike) -> torch.device:
    """`None` means CUDA where it works, and the CPU elsewhere."""
    if device is None:
        if not torch.cuda.is_available():
            return torch.device("cpu")
        if fault := _fault(torch.device("cuda")):
            logger.warning(f"Using the CPU, because CUDA does not work here: {fault}")
        return torch.device("cpu" if fault else "cuda")
    try:
        chosen = torch.device(device)
    except RuntimeError as error:
        raise ValueError(f"Unknown device {device!r}. Use cpu, cuda, cuda:N or mps.") from error
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"Device {device!r} was asked for, but PyTorch sees {torch.cuda.device_count()} "
            "CUDA devices. Use device 'cpu', or install a CUDA driver and build of torch."
        )
    if chosen.type != "cpu" and (fault := _fault(chosen)):
        raise ValueError(f"Device {device!r} does not work here: {fault} Use device 'cpu'.")
    return chosen


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """A CPU tensor on `device`. From pinned memory, the copy does not wait for a GPU's queue."""
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def has_fast_bfloat16(device: torch.device) -> bool:
    if os.environ.get("MVDZOO_FLOAT32"):
        return False
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    if not _has_onednn(device) or not torch.cpu._is_avx512_bf16_supported():
        return False
    return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())  # not under ONEDNN_MAX_CPU_ISA=AVX2


def has_fast_int8(device: torch.device) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return is_x86 and _has_onednn(device) and not os.environ.get("MVDZOO_FLOAT32")


def _has_onednn(device: torch.device) -> bool:
    onednn = torch.backends.mkldnn
    return bool(device.type == "cpu" and onednn.is_available() and onednn.enabled)


def _fault(device: torch.device) -> str | None:
    """Run something: `is_available` is also true of a card that this torch has no kernels for."""
    try:
        ones = torch.ones(1, 1, 2, 2, device=device)
        F.conv2d(ones, ones).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each of these
        return str(error).partition("\n")[0].partition(". ")[0].rstrip(".") + "."
    return None


@contextmanager
def process_group(device: torch.device, backend: str | None = None) -> Iterator[torch.device]:
    """Under torchrun, join the other processes. Yields this process's device."""
    launched = int(os.environ.get("WORLD_SIZE", "1")) > 1 and "RANK" in os.environ
    if launched and device.type == "cuda":
        device = resolve_device(f"cuda:{os.environ.get('LOCAL_RANK', '0')}")
    with ExitStack() as stack:
        if device.type == "cuda":  # seeds and collectives go to the current device
            stack.enter_context(torch.cuda.device(device))
        if launched and not distributed.is_initialized():
            backend = backend or ("nccl" if device.type == "cuda" else "gloo")
            distributed.init_process_group(backend, timeout=PATIENCE)
            stack.callback(distributed.destroy_process_group)
        yield device
