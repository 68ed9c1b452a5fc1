// Runs arithmetic with almost no memory traffic. Every block computes the same values, so a block
// that differs identifies its SM. arithmetic.py computes the same values on the CPU.
//
// Each thread repeats one short computation, a round, which the CPU can afford to do once.
typedef unsigned u32;

constexpr int THREADS = 1024;
constexpr int CHAINS = 8;  // independent of each other, to keep the pipelines full

struct Arguments {
  const u32* seeds;  // one for each thread
  uint2* results;    // for each thread: its first round's value, and any later one that differed
  u32* multiprocessors;  // for each block: the SM that ran it
  u32 turn;              // rotates the threads' work, so that launches differ
  u32 rounds;
  u32 steps;
  u32 zero;  // always 0, but the compiler cannot know that, so it cannot skip a round
};

__device__ u32 next(u32& state) { return state = state * 747796405u + 2891336453u; }

__device__ u32 rotated(u32 word) { return word << 13 | word >> 19; }

// Without the rotation, errors in the top bit of two words would cancel.
__device__ void fold(u32& value, u32 word) { value = rotated(value) * 0x9e3779b1u + word; }
__device__ void fold(u32& value, float number) { fold(value, __float_as_uint(number)); }
__device__ void fold(u32& value, double number) {
  fold(value, (u32)__double2loint(number));
  fold(value, (u32)__double2hiint(number));
}

// Draws a random number from 1 to 2.
__device__ void draw(u32& state, float& number) {
  number = __uint_as_float(0x3f800000u | next(state) >> 9);
}
__device__ void draw(u32& state, double& number) {
  const u32 high = 0x3ff00000u | next(state) >> 12;
  number = __hiloint2double(high, next(state));
}

// Runs an undamped oscillator, which never overflows and never loses an error.
template <typename Real>
struct Fma {
  __device__ static u32 round(u32 state, u32 steps, u32, u32) {
    Real factor, x[CHAINS], y[CHAINS];
    draw(state, factor);
    for (int chain = 0; chain < CHAINS; ++chain) {
      draw(state, x[chain]);
      draw(state, y[chain]);
    }
#pragma unroll 1
    for (u32 step = 0; step < steps; step += 32) {
#pragma unroll
      for (int unrolled = 0; unrolled < 32; ++unrolled) {
        for (int chain = 0; chain < CHAINS; ++chain) y[chain] = fma(factor, x[chain], -y[chain]);
        for (int chain = 0; chain < CHAINS; ++chain) x[chain] = fma(factor, y[chain], -x[chain]);
      }
    }
    u32 value = 0;
    for (int chain = 0; chain < CHAINS; ++chain) {
      fold(value, x[chain]);
      fold(value, y[chain]);
    }
    return value;
  }
};

// Multiplies, adds, rotates and XORs. Each step is invertible, so none loses an error.
struct Integer {
  __device__ static u32 round(u32 state, u32 steps, u32, u32) {
    const u32 factor = next(state) | 1;
    u32 x[CHAINS], y[CHAINS];
    for (int chain = 0; chain < CHAINS; ++chain) {
      x[chain] = next(state);
      y[chain] = next(state);
    }
#pragma unroll 16
    for (u32 step = 0; step < steps; ++step) {
      for (int chain = 0; chain < CHAINS; ++chain) {
        x[chain] = x[chain] * factor + y[chain];
        y[chain] = rotated(y[chain]) ^ x[chain];
      }
    }
    u32 value = 0;
    for (int chain = 0; chain < CHAINS; ++chain) {
      fold(value, x[chain]);
      fold(value, y[chain]);
    }
    return value;
  }
};

#define ADD_APPROXIMATION(function, argument)                             \
  {                                                                       \
    float result;                                                         \
    asm(function ".approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(argument)); \
    value += __float_as_uint(result) + (__float_as_uint(result) >> 16);   \
  }

// The results' bits are added as integers, so the sum shows every bit, yet stays near the CPU's.
// The top half is added twice, or a wrong sign would overflow out of the sum.
struct Special {
  __device__ static u32 round(u32 state, u32 steps, u32, u32) {
    u32 value = 0;
#pragma unroll 16
    for (u32 step = 0; step < steps; ++step) {
      float x;
      draw(state, x);
      ADD_APPROXIMATION("sin", x)
      ADD_APPROXIMATION("ex2", x)
      ADD_APPROXIMATION("lg2", 4 * x)
      ADD_APPROXIMATION("rcp", x)
      ADD_APPROXIMATION("rsqrt", x)
    }
    return value;
  }
};

// Fills `steps` rows of shared memory, and reads what another warp wrote. Every other round stores
// the complement, so each cell holds both values and a lost write shows.
struct Shared {
  __device__ static u32 round(u32 state, u32 steps, u32 thread, u32 number) {
    extern __shared__ uint4 cells[];
    const u32 flip = -(number & 1);
    for (u32 row = 0; row < steps; ++row) {
      const u32 x = next(state) ^ flip, y = next(state) ^ flip;
      const u32 z = next(state) ^ flip, w = next(state) ^ flip;
      cells[row * THREADS + thread] = make_uint4(x, y, z, w);
    }
    __syncthreads();
    u32 value = 0;
    for (u32 row = 0; row < steps; ++row) {
      const uint4 words = cells[row * THREADS + (thread + 32) % THREADS];
      fold(value, words.x ^ flip);
      fold(value, words.y ^ flip);
      fold(value, words.z ^ flip);
      fold(value, words.w ^ flip);
    }
    __syncthreads();
    return value;
  }
};

template <typename Work>
__device__ void repeat(const Arguments& given) {
  const u32 thread = (threadIdx.x + given.turn) % THREADS;
  const u32 seed = given.seeds[thread];
  u32 first = 0, other = 0;
#pragma unroll 1
  for (u32 number = 0; number < given.rounds; ++number) {
    const u32 value = Work::round(seed + (number & given.zero), given.steps, thread, number);
    if (number == 0) first = other = value;
    if (value != first) other = value;
  }
  given.results[blockIdx.x * THREADS + threadIdx.x] = make_uint2(first, other);
  if (threadIdx.x == 0) {
    u32 multiprocessor;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
    given.multiprocessors[blockIdx.x] = multiprocessor;
  }
}

#define KERNEL(name, Work)                                                                      \
  extern "C" __global__ void __launch_bounds__(THREADS, 1)                                      \
      name(const u32* seeds, uint2* results, u32* multiprocessors, u32 turn, u32 rounds,        \
           u32 steps, u32 zero) {                                                               \
    repeat<Work>({seeds, results, multiprocessors, turn, rounds, steps, zero});                 \
  }

KERNEL(compute_fma, Fma<float>)
KERNEL(compute_fma64, Fma<double>)
KERNEL(compute_integer, Integer)
KERNEL(compute_special, Special)
KERNEL(compute_shared, Shared)
