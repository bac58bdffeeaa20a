"""Where networks run, and in what precision."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import torch
from torch import Tensor, nn

from ctsel.errors import CtselError, UsageError

Module = TypeVar("Module", bound=nn.Module)

_GPU_TURN = threading.Lock()


def resolve_device(name: str) -> torch.device:
    present: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
    if name == "auto":
        return torch.device(next(kind for kind, there in present.items() if there()))
    if name not in present or not present[name]():
        raise UsageError(f"PyTorch finds no {name} device here. Use --device auto or cpu.")
    return torch.device(name)


def training_dtype(device: torch.device) -> torch.dtype:
    """A 16-bit type where the hardware has one. Emulated, it is several times slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


def for_inference(module: Module, device: torch.device) -> Module:
    """Make a module fast and unfit for training. Parts that know how have a `freeze()`."""
    module.eval().requires_grad_(False).to(device)
    for part in list(module.modules()):
        if callable(freeze := getattr(part, "freeze", None)):
            freeze()
    return module


@contextmanager
def inferring(device: torch.device) -> Iterator[None]:
    """In full fp32: with fewer bits, probabilities move by more than 0.01 and css picks anew."""
    with torch.inference_mode(), explaining_memory("Lower -m or --workers"), ExitStack() as stack:
        if device.type != "cpu":
            stack.enter_context(_GPU_TURN)  # the flags are the whole process's
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
        yield


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    pinned = device.type == "cuda"
    return (tensor.pin_memory() if pinned else tensor).to(device, non_blocking=pinned)


@contextmanager
def explaining_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise CtselError(f"The GPU ran out of memory. {remedy}, or use --device cpu.") from error
