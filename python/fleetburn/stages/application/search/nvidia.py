"""Runs breadth-first searches on a real GPU."""

from collections.abc import Sequence

import numpy as np
from cupy.cuda import driver, runtime

from ....backends.device import Buffer, CannotRunError, Timing
from ....backends.nvidia import bare_calls
from ....backends.nvidia.buffers import CudaBuffer, uploaded
from ....backends.nvidia.compiler import load_kernel
from ....backends.nvidia.device import CudaDevice
from ....backends.nvidia.streams import ResultWords, new_event, new_stream, seconds_between
from ..definition import SEARCH_KERNEL
from .engine import SearchDigests, SearchEngine
from .graphs import BLOCK_ROWS, MAX_LEVELS, ROW_WORDS, Graph, weights_for

_THREADS = 1024  # must match search.cu
_COUNTERS_BYTES = 512  # must match search.cu
_DIGEST_THREADS = 256
_DELAY_CYCLES = 300_000  # several times what the CPU needs to queue the launch
_NO_COOPERATIVE_LAUNCH = (720, 801)  # CUDA's errors: too large for our SMs, and not supported


class _Digester:
    """Launches the digest kernel on buffers of one size."""

    def __init__(self, words: int) -> None:
        weights, rows = weights_for(words), words // ROW_WORDS
        self._weights = uploaded(weights.rows), uploaded(weights.columns)
        self._kernel = load_kernel("digest")
        self._grid = ROW_WORDS // 4 // _DIGEST_THREADS, rows // BLOCK_ROWS
        self._arguments = np.int32(rows), np.int32(ROW_WORDS // 4), *map(_pointer, self._weights)

    def launch(self, buffer: Buffer, digest_address: np.uint64, stream: object) -> None:
        arguments = _pointer(buffer), *self._arguments, digest_address
        self._kernel(self._grid, (_DIGEST_THREADS,), arguments, stream=stream)


class CudaSearch(SearchEngine):
    def __init__(self, device: CudaDevice, graph: Graph, results: int) -> None:
        context, arena = device.cuda, device.arena
        self._size = size = graph.size
        self.graph: Buffer = arena.take(4 * size.graph_words)
        self.graph.write(0, graph.words)
        each = 4 * size.result_words
        whole = arena.take(results * each)
        self.results: Sequence[Buffer] = [
            CudaBuffer(whole, whole.address + place * each, each) for place in range(results)
        ]
        self._bitmaps = arena.take(2 * 4 * size.bitmap_words)
        self._queues = arena.take(2 * 8 * size.max_pieces)
        self._counters, self._sources = arena.take(_COUNTERS_BYTES), arena.take(4 * results)
        self._kernel, self._blocks = load_kernel(SEARCH_KERNEL), context.multiprocessors
        self._stream, self._started, self._ended = new_stream(), new_event(), new_event()
        delay = load_kernel("count", "hold"), 1, 1, self._stream.ptr, 0, _DELAY_CYCLES
        self._delay = bare_calls.launch(*delay)
        self._digesters = _Digester(size.graph_words), _Digester(size.result_words)
        self._digests = ResultWords(1 + results)
        try:
            self.search([])  # this also loads the kernel
        except driver.CUDADriverError as error:
            if error.status in _NO_COOPERATIVE_LAUNCH:
                raise CannotRunError(f"it needs all of the GPU's SMs at once ({error})") from None
            raise

    def search(self, sources: Sequence[int]) -> Timing:
        size, stream = self._size, self._stream
        if sources:
            self._sources.write(0, np.array(sources, np.uint32))
        arguments = (
            *(_pointer(self.graph), np.uint32(size.vertices), np.uint32(2 * size.edges)),
            *(_pointer(self._sources), np.uint32(len(sources)), np.uint32(MAX_LEVELS)),
            *(_pointer(self.results[0]), np.uint32(size.result_words), _pointer(self._bitmaps)),
            *(_pointer(self._queues), np.uint32(size.max_pieces), _pointer(self._counters)),
        )
        runtime.memsetAsync(self._counters.address, 0, _COUNTERS_BYTES, stream.ptr)
        bare_calls.run([self._delay])  # delays the stream, so that launching is not timed
        self._started.record(stream)
        self._kernel(
            (self._blocks,), (_THREADS,), arguments, stream=stream, enable_cooperative_groups=True
        )
        self._ended.record(stream)
        self._ended.synchronize()
        seconds = seconds_between(self._started, self._ended)
        return Timing(seconds, seconds)

    def digests(self, results: int) -> SearchDigests:
        (of_graph, of_result), words, stream = self._digesters, self._digests, self._stream
        words.reset(1 + results, stream)
        self._started.record(stream)
        of_graph.launch(self.graph, words.address(0), stream)
        for place, result in enumerate(self.results[:results], 1):
            of_result.launch(result, words.address(place), stream)
        self._ended.record(stream)
        words.copy_to_host(stream)
        graph, *each = words.wait().tolist()
        return SearchDigests(seconds_between(self._started, self._ended), graph, each)


def _pointer(buffer: Buffer) -> np.uint64:
    return np.uint64(buffer.address)


Engine = CudaSearch
