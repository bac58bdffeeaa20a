"""Where networks run, and in what precision."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ctsel.errors import CtselError, UsageError

Module = TypeVar("Module", bound=nn.Module)

# Only CUDA's allocator raises an error of its own type. MPS's and the CPU's say it in words.
OUT_OF_MEMORY = ("out of memory", "Invalid buffer size", "_ALLOC_FAILED", "DefaultCPUAllocator")

_TURN = threading.RLock()


def resolve_device(name: str) -> torch.device:
    present: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
    if name == "auto":
        if torch.utils.data.get_worker_info():  # forked, it cannot use its parent's GPU
            return torch.device("cpu")
        return torch.device(next(kind for kind, there in present.items() if there()))
    if name not in present or not present[name]():
        raise UsageError(f"PyTorch finds no {name} device here. Use --device auto or cpu.")
    return torch.device(name)


def training_dtype(device: torch.device) -> torch.dtype:
    """A 16-bit type where the hardware has one. Emulated, it is several times slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16"):
        return torch.bfloat16
    return torch.float32


def for_inference(module: Module, device: torch.device) -> Module:
    """Make a module fast and unfit for training. Parts that know how have a `freeze()`."""
    module.eval().requires_grad_(False).to(device)
    with torch.autocast(device.type, enabled=False):  # the caller's would round the weights
        for part in list(module.modules()):
            if callable(freeze := getattr(part, "freeze", None)):
                freeze()
    return module


@contextmanager
def inferring(device: torch.device) -> Iterator[None]:
    """In full fp32: with fewer bits, probabilities move by more than 0.01 and css picks anew."""
    with (
        torch.inference_mode(),
        torch.autocast(device.type, enabled=False),
        _full_precision(device),
        explaining_memory("Lower -m or --workers"),
    ):
        yield


@contextmanager
def _full_precision(device: torch.device) -> Iterator[None]:
    """These settings are the whole process's, so threads that change one take turns."""
    backends: Any = torch.backends
    operations = [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    if device.type == "cuda":
        operations = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    with ExitStack() as turn:
        turn.enter_context(_TURN)
        reduced = [one for one in operations if one.fp32_precision in ("tf32", "bf16")]
        for one in reduced:
            turn.callback(setattr, one, "fp32_precision", one.fp32_precision)
            one.fp32_precision = "ieee"
        if device.type == "cpu" and not reduced:
            turn.close()
        yield


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    pinned = device.type == "cuda"
    return (tensor.pin_memory() if pinned else tensor).to(device, non_blocking=pinned)


def is_out_of_memory(error: Exception) -> bool:
    in_words = isinstance(error, RuntimeError) and any(w in str(error) for w in OUT_OF_MEMORY)
    return in_words or isinstance(error, torch.OutOfMemoryError)


@contextmanager
def explaining_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        if "DefaultCPUAllocator" in str(error):
            raise CtselError(f"The computer ran out of memory. {remedy}.") from error
        raise CtselError(f"The GPU ran out of memory. {remedy}, or use --device cpu.") from error
