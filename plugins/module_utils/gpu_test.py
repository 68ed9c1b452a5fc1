"""Computes on each NVIDIA GPU and checks the answer. It needs only the driver and Python 3.8.

It also runs on its own: `python3 gpu_test.py [SECONDS]` exits 0 if every GPU passes.
"""

from __future__ import annotations

import array
import contextlib
import ctypes
import json
import os
import re
import select
import signal
import subprocess
import sys
import time
from typing import Any

DEADLINE_S = 300.0  # Fabric Manager takes minutes to train a board's links
_BLOCKS, _THREADS = 1024, 256
_FACTOR = 2654435761
_NOT_READY = 802
_HINTS = {
    2: "another program holds its memory",
    46: "another program has exclusive use of it",
    100: "if MIG is on, it needs an instance",
    802: "Fabric Manager is not running, or does not match the driver",
    803: "the loaded module does not match the libraries",
}

# With x = words[i], it stores x * factor + i, xor the square of x's low 12 bits in FP32.
_PTX = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry mix(.param .u64 words, .param .u32 factor)
{
    .reg .u32 %i, %block, %size, %x, %k, %low;
    .reg .u64 %base, %offset;
    .reg .f32 %real;
    ld.param.u64 %base, [words];
    ld.param.u32 %k, [factor];
    cvta.to.global.u64 %base, %base;
    mov.u32 %block, %ctaid.x;
    mov.u32 %size, %ntid.x;
    mov.u32 %i, %tid.x;
    mad.lo.u32 %i, %block, %size, %i;
    mul.wide.u32 %offset, %i, 4;
    add.u64 %base, %base, %offset;
    ld.global.u32 %x, [%base];
    and.b32 %low, %x, 4095;
    cvt.rn.f32.u32 %real, %low;
    mul.rn.f32 %real, %real, %real;
    cvt.rzi.u32.f32 %low, %real;
    mad.lo.u32 %x, %x, %k, %i;
    xor.b32 %x, %x, %low;
    st.global.u32 [%base], %x;
    ret;
}
"""


class GpuTestError(Exception):
    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


class Cuda:
    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")

    def __call__(self, function: str, *arguments: Any) -> None:
        code = getattr(self._library, function)(*arguments)
        if code:
            name = ctypes.c_char_p()
            self._library.cuGetErrorName(code, ctypes.byref(name))
            error = (name.value or b"").decode()
            hint = f": {_HINTS[code]}" if code in _HINTS else ""
            raise GpuTestError(f"{function} returned {error} ({code}){hint}", code)


def run_test(seconds: float = DEADLINE_S) -> tuple[list[str], list[str]]:
    """Return the PCI addresses of the GPUs that passed, and a message for each problem."""
    end = time.monotonic() + seconds
    try:
        devices = _list_gpus(seconds)
    except (GpuTestError, OSError) as error:
        return [], [str(error)]
    # Each GPU has its own process, so that one that hangs or crashes does not stop the others.
    children = {name: _start(uuid, end) for name, uuid in devices.items()}
    passed, problems = [], []
    for name, (pid, pipe) in children.items():
        answer = _wait_for_answer(pid, pipe, end) or {"problem": f"no answer in {seconds:g} s"}
        if "problem" in answer:
            problems.append(f"{name}: {answer['problem']}")
        else:
            passed.append(answer["address"])
    return passed, problems


def _list_gpus(seconds: float) -> dict[str, str]:
    """Map each GPU to its UUID or, under MIG, to its first instance's, since CUDA needs that."""
    process = subprocess.Popen(
        ["nvidia-smi", "-L"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )
    try:
        text = process.communicate(timeout=seconds)[0]
    except subprocess.TimeoutExpired:
        process.kill()  # without waiting: a process that is stuck in the driver never ends
        raise GpuTestError(f"nvidia-smi gave no answer in {seconds:g} s") from None
    found = re.findall(r"^(GPU \d+):.*UUID: (\S+)\)(?:\n +MIG .*UUID: (\S+)\))?", text, re.M)
    if not found:
        raise GpuTestError(f"nvidia-smi lists no GPU: {' '.join(text.split())[:300]}")
    return {name: instance or whole for name, whole, instance in found}


def _start(uuid: str, end: float) -> tuple[int, int]:
    reading, writing = os.pipe()
    pid = os.fork()
    if pid:
        os.close(writing)
        return pid, reading
    try:
        for stream in (0, 1, 2):  # or a stuck child would keep the connection open
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        os.environ.update(CUDA_VISIBLE_DEVICES=uuid, CUDA_CACHE_DISABLE="1")
        try:
            answer = {"address": _compute(end)}
        except (GpuTestError, OSError) as error:
            answer = {"problem": str(error)}
        os.write(writing, json.dumps(answer).encode())
    finally:
        os._exit(0)


def _wait_for_answer(pid: int, pipe: int, end: float) -> dict[str, str] | None:
    with os.fdopen(pipe, "rb", buffering=0) as file:
        if not select.select([file], [], [], max(0, end - time.monotonic()))[0]:
            os.kill(pid, signal.SIGKILL)
            return None
        text = file.read(4096)
    # The child holds the GPU until it exits, and a burn that starts next would find the GPU busy.
    with contextlib.suppress(ChildProcessError):
        while not os.waitpid(pid, os.WNOHANG)[0] and time.monotonic() < end:
            time.sleep(0.02)
    return dict(json.loads(text)) if text else {"problem": "its process crashed"}


def _compute(end: float) -> str:
    cuda, ref = Cuda(), ctypes.byref
    _wait_for_fabric(cuda, end)
    device, address = ctypes.c_int(), ctypes.create_string_buffer(32)
    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    cuda("cuDeviceGet", ref(device), 0)
    cuda("cuDeviceGetPCIBusId", address, len(address), device)
    cuda("cuDevicePrimaryCtxRetain", ref(context), device)
    cuda("cuCtxSetCurrent", context)
    cuda("cuModuleLoadData", ref(module), _PTX)
    cuda("cuModuleGetFunction", ref(kernel), module, b"mix")

    operands = os.urandom(4 * _BLOCKS * _THREADS)
    size, results = ctypes.c_size_t(len(operands)), ctypes.create_string_buffer(len(operands))
    words, factor = ctypes.c_uint64(), ctypes.c_uint32(_FACTOR)
    parameters = (ctypes.c_void_p * 2)(ctypes.addressof(words), ctypes.addressof(factor))
    cuda("cuMemAlloc_v2", ref(words), size)
    cuda("cuMemcpyHtoD_v2", words, operands, size)
    cuda("cuLaunchKernel", kernel, _BLOCKS, 1, 1, _THREADS, 1, 1, 0, None, parameters, None)
    cuda("cuCtxSynchronize")
    cuda("cuMemcpyDtoH_v2", results, words, size)

    found = array.array("I", results.raw)
    wrong = sum(
        found[i] != ((x * _FACTOR + i) % 2**32) ^ (x % 4096) ** 2
        for i, x in enumerate(array.array("I", operands))
    )
    if wrong:
        raise GpuTestError(f"{wrong} of {len(found)} results are wrong")
    return address.value.decode().lower()


def _wait_for_fabric(cuda: Cuda, end: float) -> None:
    """Retry cuInit while the fabric trains. CUDA may remember a failure, so each try forks."""
    while time.monotonic() < end - 20:
        pid = os.fork()
        if not pid:
            try:
                cuda("cuInit", 0)
            except GpuTestError as failure:
                os._exit(failure.code == _NOT_READY)
            os._exit(0)
        if os.waitpid(pid, 0)[1] != 1 << 8:
            break
        time.sleep(2)
    cuda("cuInit", 0)


def main() -> int:
    passed, problems = run_test(float(sys.argv[1]) if sys.argv[1:] else DEADLINE_S)
    print("\n".join([*(f"{address}: passed" for address in passed), *problems]))
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
