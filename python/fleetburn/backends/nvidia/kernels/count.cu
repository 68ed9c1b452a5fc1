// These kernels do almost nothing but count their launches. stages/probe/sums.py checks the counts.
constexpr unsigned COUNTERS = 64;

extern "C" __global__ void count(unsigned* counters) {
  atomicAdd(counters + threadIdx.x, 2 * threadIdx.x + 1);
}

// Occupies its SMs for `cycles` clock cycles. Without counters, it only delays a stream.
extern "C" __global__ void hold(unsigned* counters, long long cycles) {
  for (const long long began = clock64(); clock64() - began < cycles;) {
  }
  if (counters && blockIdx.x == 0 && threadIdx.x < COUNTERS) {
    atomicAdd(counters + threadIdx.x, 2 * threadIdx.x + 1);
  }
}
