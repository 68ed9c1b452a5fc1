"""Repeats and times a training step on a GPU, or on the CPU of a simulated host."""

import ctypes
import time
from collections.abc import Callable

import torch
from torch import Tensor

Step = Callable[[], Tensor]

_WARM_UP_STEPS = 2


def cublas_version() -> str:
    """Return the loaded cuBLAS's version. It varies by host, and may affect rounding."""
    try:
        ask = ctypes.CDLL(torch._C.__file__).cublasGetProperty  # from a linked library
    except AttributeError:
        return "built in"
    parts = [ctypes.c_int() for _ in ("major", "minor", "patch")]
    for number, part in enumerate(parts):
        ask(number, ctypes.byref(part))
    return ".".join(str(part.value) for part in parts)


class GpuExecutor:
    def __init__(self) -> None:
        self.has_bf16 = torch.cuda.get_device_capability() >= (8, 0)
        cudnn = torch.backends.cudnn.version()
        self.libraries = f"CUDA {torch.version.cuda}, cuBLAS {cublas_version()}, cuDNN {cudnn}"

    def capture(self, step: Step) -> Step:
        """Capture the step as a CUDA graph, so that Python's speed does not matter."""
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):  # libraries set themselves up for each stream
            for _ in range(_WARM_UP_STEPS):
                step()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            loss = step()

        def replay() -> Tensor:
            graph.replay()
            return loss

        replay()  # the first launch uploads the graph
        torch.cuda.synchronize()
        return replay

    def mark(self) -> torch.cuda.Event:
        event = torch.cuda.Event(enable_timing=True, blocking=True)  # a wait sleeps, not spins
        event.record()
        return event

    def wait(self, mark: torch.cuda.Event) -> None:
        mark.synchronize()

    def seconds(self, start: torch.cuda.Event, end: torch.cuda.Event) -> float:
        return float(start.elapsed_time(end)) / 1000


class CpuExecutor:
    has_bf16 = False
    libraries = "on the CPU"

    def capture(self, step: Step) -> Step:
        return step

    def mark(self) -> float:
        return time.perf_counter()

    def wait(self, mark: float) -> None:
        """Do nothing, since the CPU's work is done when its call returns."""

    def seconds(self, start: float, end: float) -> float:
        return end - start
