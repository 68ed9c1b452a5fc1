"""The GEMM engine of a real GPU."""

from collections import deque
from collections.abc import Sequence

import cupy
import numpy as np
from cupy.cuda import runtime

from ..hardware import Batch, HardwareError, Product
from ..numerics.digest import DigestWeights
from ..numerics.precision import Array, Precision
from ..numerics.reference import OperandPair, Shape
from .compiler import load_kernel
from .cublaslt import Matmul, library_version

_RESERVE_BYTES = 256 * 2**20  # the driver loads kernels on first use, and needs room for them
_MIN_SLOTS = 4
_DIGEST_THREADS = 256
_DIGEST_ROWS = 32  # for each block


class _Lane:
    """The events and digest buffers of one batch in flight."""

    def __init__(self, slots: int) -> None:
        # Blocking events put the thread to sleep; the default would spin a core.
        self.started, self.multiplied, self.digested = (
            cupy.cuda.Event(block=True) for _ in range(3)
        )
        self.on_device = cupy.cuda.Memory(8 * slots)
        self.on_host = np.frombuffer(cupy.cuda.alloc_pinned_memory(8 * slots), np.uint64, slots)
        self.count = 0


class CudaGemm:
    def __init__(
        self,
        precision: Precision,
        shape: Shape,
        pairs: Sequence[OperandPair],
        weights: DigestWeights,
        shares_system_memory: bool,
    ) -> None:
        self._shape = shape
        self._result_type = precision.result
        self._row_bytes = pairs[0].left[0].nbytes
        self.operations: float = shape.operations
        self.slot_bytes = shape.size**2 * np.dtype(precision.result).itemsize
        self.free_bytes: int = runtime.memGetInfo()[0]
        self.library = f"{library_version()}, CuPy {cupy.__version__}"

        # Products go first, so the digests fill the SMs that a product's last wave leaves idle.
        self._multiplying = cupy.cuda.Stream(non_blocking=True, priority=-1)
        self._digesting = cupy.cuda.Stream(non_blocking=True)
        self._matmul = Matmul(precision, shape)
        self._digest = load_kernel("digest")
        self._row_weights, self._column_weights = map(_upload, (weights.rows, weights.columns))
        self._quads = len(weights.columns) // 4
        # A rotation is an offset into the left operand, which has spare rows for it.
        self._operands = [
            (_upload(pair.left, shape.size + shape.period), _upload(pair.right, shape.size))
            for pair in pairs
        ]

        room = runtime.memGetInfo()[0] // (2 if shares_system_memory else 1) - _RESERVE_BYTES
        self.slots: int = room // self.slot_bytes
        if self.slots < _MIN_SLOTS:
            raise HardwareError(
                "not_run",
                f"only {self.free_bytes / 2**30:.1f} GiB of GPU memory is free, too little for "
                f"the operands and {_MIN_SLOTS} results; end what else uses this GPU",
            )
        self._ring = cupy.cuda.Memory(self.slots * self.slot_bytes)
        self._idle = deque(_Lane(self.slots) for _ in range(2))
        self._busy: deque[_Lane] = deque()
        runtime.deviceSynchronize()  # the uploads ran on a stream that ours do not wait for

    def submit(self, products: Sequence[Product], digest_slots: Sequence[int]) -> None:
        lane = self._idle.popleft()
        self._busy.append(lane)
        lane.started.record(self._multiplying)
        for product in products:
            left, right = self._operands[product.pair]
            rotated = left.ptr + product.rotation * self._row_bytes
            result = self._address(product.slot)
            self._matmul.launch(rotated, right.ptr, result, self._multiplying.ptr)
        lane.multiplied.record(self._multiplying)
        self._submit_digests(lane, digest_slots)

    def _submit_digests(self, lane: _Lane, slots: Sequence[int]) -> None:
        stream, size = self._digesting, lane.on_host.nbytes
        lane.count = len(slots)
        lane.on_host[:] = 0  # a copy that never arrives must not leave an old, right digest
        runtime.memsetAsync(lane.on_device.ptr, 0, size, stream.ptr)
        stream.wait_event(lane.started)
        grid = (-(-self._quads // _DIGEST_THREADS), self._shape.size // _DIGEST_ROWS)
        for position, slot in enumerate(slots):
            arguments = (
                np.uint64(self._address(slot)),
                np.int32(self._shape.size),
                np.int32(self._quads),
                np.uint64(self._row_weights.ptr),
                np.uint64(self._column_weights.ptr),
                np.uint64(lane.on_device.ptr + 8 * position),
            )
            self._digest(grid, (_DIGEST_THREADS,), arguments, stream=stream)
        runtime.memcpyAsync(
            lane.on_host.ctypes.data,
            lane.on_device.ptr,
            size,
            runtime.memcpyDeviceToHost,
            stream.ptr,
        )
        lane.digested.record(stream)

    def collect(self) -> Batch:
        lane = self._busy.popleft()
        lane.multiplied.synchronize()
        lane.digested.synchronize()
        self._idle.append(lane)
        seconds = cupy.cuda.get_elapsed_time(lane.started, lane.multiplied) / 1000
        return Batch(seconds, lane.on_host[: lane.count].tolist())

    def read(self, slot: int, rows: int) -> Array:
        matrix = np.empty((rows, self._shape.size), self._result_type)
        _download(matrix, self._address(slot))
        return matrix

    def flip_bit(self, slot: int, bit: int) -> None:
        address, byte = self._address(slot) + bit // 8, np.empty(1, np.uint8)
        _download(byte, address)
        byte ^= np.uint8(1 << bit % 8)
        runtime.memcpy(address, byte.ctypes.data, 1, runtime.memcpyHostToDevice)
        cupy.cuda.Stream.null.synchronize()

    def close(self) -> None:
        self._matmul.close()
        del self._ring, self._operands

    def _address(self, slot: int) -> int:
        return int(self._ring.ptr) + slot * self.slot_bytes


def _upload(rows: Array, count: int | None = None) -> cupy.cuda.Memory:
    """Copy rows to the GPU, repeating them until there are `count`."""
    size = rows.nbytes if count is None else count * rows[0].nbytes
    memory = cupy.cuda.Memory(size)
    runtime.memcpy(memory.ptr, rows.ctypes.data, rows.nbytes, runtime.memcpyHostToDevice)
    for offset in range(rows.nbytes, size, rows.nbytes):
        length = min(rows.nbytes, size - offset)
        runtime.memcpy(memory.ptr + offset, memory.ptr, length, runtime.memcpyDeviceToDevice)
    return memory


def _download(target: Array, address: int) -> None:
    runtime.memcpy(target.ctypes.data, address, target.nbytes, runtime.memcpyDeviceToHost)
