// Kernels that do next to nothing, and leave proof that they ran. See stages/probes/sums.py.
constexpr unsigned COUNTERS = 64;

extern "C" __global__ void count(unsigned* counters) {
  atomicAdd(counters + threadIdx.x, 2 * threadIdx.x + 1);
}

// Keeps its blocks' places for so many clock cycles. With no counters, it only delays a stream.
extern "C" __global__ void hold(unsigned* counters, long long cycles) {
  for (const long long began = clock64(); clock64() - began < cycles;) {
  }
  if (counters && blockIdx.x == 0 && threadIdx.x < COUNTERS) {
    atomicAdd(counters + threadIdx.x, 2 * threadIdx.x + 1);
  }
}
