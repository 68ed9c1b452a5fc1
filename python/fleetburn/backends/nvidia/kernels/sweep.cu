// Makes one pass over memory: writes a pattern, checks it, or checks it and writes its complement.
// numerics/patterns.py computes the same patterns on the CPU.
typedef unsigned u32;
typedef unsigned long long u64;

constexpr int THREADS = 256;
constexpr int LOADS = 4;      // per thread; with 2, reads are slower, and with 8, inversions are
constexpr u32 LINE = 8;       // 16-byte cells per line; the access orders permute whole lines
constexpr u32 STRIDE = 512;   // lines
constexpr int EXAMPLES = 4;
// Every block counts its words. On one counter, those atomics would hold up the reads that go
// through the same slice of the L2 cache, which cost an H200 7% of its rate.
constexpr int COUNTERS = 16;
constexpr int COUNTER_SPACING = 32;  // words

enum Access { SEQUENTIAL, STRIDED, RANDOM };
enum Action { FILL, CHECK, INVERT };

// The host zeroes this before the pass. Positions are indexes of 64-bit words.
struct Tally {
  u64 wrong;
  u64 bits;
  u64 not_first;  // the complement of the first wrong position
  u64 last;
  u64 threads;  // how many threads found a wrong word
  u64 examples[EXAMPLES][2];  // a position, and the bits that differ there
  u64 visited[COUNTERS][COUNTER_SPACING];  // so that a block that never ran cannot pass
};

// Returns the line to visit at a position. Each access order visits each line once.
__device__ u32 line_at(u32 position, u32 lines, int access) {
  if (access == STRIDED) {
    const u32 rows = lines / STRIDE;
    return position % rows * STRIDE + position / rows;
  }
  if (access == RANDOM) {
    // Permute within the next power of two, and repeat until the result is in range.
    const u32 width = 32 - __clz(lines - 1), mask = ~0u >> (32 - width);
    do {
      position = (position * 0x9e3779b1u + 1) & mask;
      position ^= position >> width / 2;
      position = position * 0x85ebca6bu & mask;
      position ^= position >> width / 2;
    } while (position >= lines);
  }
  return position;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    sweep(ulonglong2* memory, u32 lines, int access, int descending, int action, u64 multiplier,
          u64 addend, u64 fold, u64 flip, Tally* tally) {
  const u32 block = descending ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const u32 start = block * (THREADS * LOADS / LINE) + threadIdx.x / LINE;
  u32 line[LOADS];
  ulonglong2 found[LOADS];
  for (int n = 0; n < LOADS; ++n) line[n] = line_at(start + n * (THREADS / LINE), lines, access);
  const auto cell = [&](int n) { return (u64)line[n] * LINE + threadIdx.x % LINE; };
  const auto pattern = [&](u64 place) {
    const u64 word = place * multiplier + addend;
    return word ^ (word >> 32 & fold) ^ flip;
  };

  if (action != FILL) {
    for (int n = 0; n < LOADS; ++n) found[n] = __ldcg(memory + cell(n));
  }
  u64 bits = 0;
  for (int n = 0; n < LOADS; ++n) {
    const u64 x = pattern(2 * cell(n)), y = pattern(2 * cell(n) + 1);
    if (action == FILL) {
      memory[cell(n)] = make_ulonglong2(x, y);
    } else {
      if (action == INVERT) memory[cell(n)] = make_ulonglong2(~x, ~y);
      found[n].x ^= x;
      found[n].y ^= y;
      bits |= found[n].x | found[n].y;
    }
  }
  if (threadIdx.x == 0) atomicAdd(tally->visited[blockIdx.x % COUNTERS], 2ull * THREADS * LOADS);
  if (!bits) return;

  u64 wrong = 0, first = ~0ull, first_bits = 0, last = 0;
#pragma unroll
  for (int n = 0; n < 2 * LOADS; ++n) {
    const u64 difference = n % 2 ? found[n / 2].y : found[n / 2].x;
    const u64 place = 2 * cell(n / 2) + n % 2;
    if (!difference) continue;
    ++wrong;
    if (place < first) first = place, first_bits = difference;
    if (place > last) last = place;
  }
  atomicAdd(&tally->wrong, wrong);
  atomicOr(&tally->bits, bits);
  atomicMax(&tally->not_first, ~first);
  atomicMax(&tally->last, last);
  const u64 example = atomicAdd(&tally->threads, 1ull);
  if (example < EXAMPLES) {
    tally->examples[example][0] = first;
    tally->examples[example][1] = first_bits;
  }
}
