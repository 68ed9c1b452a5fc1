// Runs chains of products on the tensor cores. tensor.py computes the same values on the CPU.
//
// Each warp adds A B0 and A B1 to a 16 x 64 matrix and subtracts them again, many times, and ends
// with both added. All operands are integers, and every sum stays within 2^24, so the result is
// exact on any chip. An error that comes and goes stays in the sum. One that always occurs shows in
// the last two products, which nothing cancels.
#include "rounds.cuh"

#if __CUDA_ARCH__ >= 750

constexpr int COLUMNS = 64;
constexpr int TILES = COLUMNS / 8;  // of 16 x 8 sums, of which a thread holds four
constexpr int B_CELLS = 2 * COLUMNS;
constexpr int PAUSE_PER_BURST = 2;

// Draws two integers from -256 to 255, which fill BF16's significand. Turing has only FP16.
__device__ u32 draw_pair(u32& state) {
  const u32 word = next(state);
  const float low = (int)word >> 23, high = (int)(word << 9) >> 23;
#if __CUDA_ARCH__ >= 800
  return __byte_perm(__float_as_uint(low), __float_as_uint(high), 0x7632);
#else
  u32 pair;
  asm("{.reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
      : "=r"(pair)
      : "f"(low), "f"(high));
  return pair;
#endif
}

// A sum starts as large as the products leave room for, so that many fill FP32's significand.
__device__ float draw_sum(u32& state) { return ((int)next(state) >> 10) * 7; }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#define FOUR_SUMS(tile) \
  "+f"(sums[tile][0]), "+f"(sums[tile][1]), "+f"(sums[tile][2]), "+f"(sums[tile][3])

// Only the warpgroup's instruction reaches the full rate of Hopper's tensor cores.
template <int SIGN>
__device__ void multiply(float (&sums)[TILES][4], const u32 (&a)[4], u64 b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, "
      "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
      "{%32, %33, %34, %35}, %36, 1, %37, 1, 0;"
      : FOUR_SUMS(0), FOUR_SUMS(1), FOUR_SUMS(2), FOUR_SUMS(3), FOUR_SUMS(4), FOUR_SUMS(5),
        FOUR_SUMS(6), FOUR_SUMS(7)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(SIGN));
}

// The products run in the background. This keeps the compiler from moving other uses across them.
__device__ void pin(float (&sums)[TILES][4], u32 (&a)[4]) {
  for (int tile = 0; tile < TILES; ++tile) asm volatile("" : FOUR_SUMS(tile)::"memory");
  for (int i = 0; i < 4; ++i) asm volatile("" : "+r"(a[i])::"memory");
}

__device__ u32 warpgroup_chain(u32 state, u32 (&a)[4], u32 steps) {
  // B's descriptor gives, in units of 16 bytes, its address and the strides between its blocks.
  const u64 b = __cvta_generic_to_shared(shared_cells) % (1 << 18) / 16 | 8 << 16 | 16ull << 32;
  float sums[TILES][4];
  for (int i = 0; i < 4 * TILES; ++i) sums[i / 4][i % 4] = draw_sum(state);
  pin(sums, a);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  multiply<1>(sums, a, b);
  multiply<1>(sums, a, b + B_CELLS);
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
#pragma unroll 1
  for (u32 step = 0; step < steps; ++step) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    multiply<-1>(sums, a, b);
    multiply<-1>(sums, a, b + B_CELLS);
    multiply<1>(sums, a, b);
    multiply<1>(sums, a, b + B_CELLS);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
  }
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums, a);
  u32 value = 0;
  for (int i = 0; i < 4 * TILES; ++i) fold(value, sums[i / 4][i % 4]);
  return value;
}

#endif

constexpr int TILES_AT_ONCE = 4;  // all of them would not fit in the registers

template <int SIGN>
__device__ void multiply(float (&sums)[TILES_AT_ONCE][4], const u32 (&a)[4],
                         const u32 (&b)[TILES_AT_ONCE][2]) {
  constexpr u32 flip = SIGN < 0 ? 0x80008000u : 0;
  for (int tile = 0; tile < TILES_AT_ONCE; ++tile) {
    float* sum = sums[tile];
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a[0] ^ flip), "r"(a[1] ^ flip), "r"(a[2] ^ flip), "r"(a[3] ^ flip), "r"(b[tile][0]),
          "r"(b[tile][1]));
#else
    for (int half = 0; half < 2; ++half) {
      asm volatile(
          "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
          : "r"(a[2 * half] ^ flip), "r"(a[2 * half + 1] ^ flip), "r"(b[tile][half]));
    }
#endif
  }
}

__device__ u32 warp_chain(u32 state, u32 (&a)[4], u32 steps) {
  const u32* own_b = (const u32*)shared_cells + threadIdx.x % 32;
  u32 value = 0;
#pragma unroll 1
  for (int first = 0; first < TILES; first += TILES_AT_ONCE) {
    float sums[TILES_AT_ONCE][4];
    u32 b[2][TILES_AT_ONCE][2];
    for (int i = 0; i < 4 * TILES_AT_ONCE; ++i) sums[i / 4][i % 4] = draw_sum(state);
    for (int i = 0; i < 2 * TILES_AT_ONCE; ++i) {
      b[0][i / 2][i % 2] = own_b[32 * (2 * first + i)];
      b[1][i / 2][i % 2] = own_b[32 * (2 * first + i) + 4 * B_CELLS];
    }
    multiply<1>(sums, a, b[0]);
    multiply<1>(sums, a, b[1]);
#pragma unroll 1
    for (u32 step = 0; step < steps; ++step) {
      multiply<-1>(sums, a, b[0]);
      multiply<-1>(sums, a, b[1]);
      multiply<1>(sums, a, b[0]);
      multiply<1>(sums, a, b[1]);
    }
    for (int i = 0; i < 4 * TILES_AT_ONCE; ++i) fold(value, sums[i / 4][i % 4]);
  }
  return value;
}

template <u32 chain(u32, u32 (&)[4], u32)>
struct Chains : Work {
  // Thread n draws column n of each B. In each block of 8 x 8 elements, a column takes one cell.
  __device__ static void prepare(u32 seed, const Round& at) {
    u32 state = ~seed;
    for (int part = 0; part < 4 && at.thread < COLUMNS; ++part) {
      const u32 x = draw_pair(state), y = draw_pair(state);
      const u32 z = draw_pair(state), w = draw_pair(state);
      const u32 block = at.thread / 8 * 2 + part % 2;
      shared_cells[part / 2 * B_CELLS + block * 8 + at.thread % 8] = make_uint4(x, y, z, w);
    }
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
    __syncthreads();
  }

  __device__ static u32 round(u32 state, const Round& at) {
    u32 a[4];
    for (int i = 0; i < 4; ++i) a[i] = draw_pair(state);
    return chain(state, a, at.steps);
  }
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
using Tensor = Chains<warpgroup_chain>;
#else
using Tensor = Chains<warp_chain>;
#endif
// On Hopper, GEMMs use wgmma, but attention still uses mma.
using TensorMma = Chains<warp_chain>;

// Under a steady load the power limit lowers the clock. Bursts far shorter than the limit's
// response draw a third of the power, so the tensor cores work flat out at the top clock.
struct TensorBursts : Tensor {
  __device__ static u32 round(u32 state, const Round& at) {
    __syncthreads();
    const u32 began = clock();
    const u32 value = Tensor::round(state, at);
    __syncthreads();
    // If another process had the GPU meanwhile, the burst only seems long.
    const u32 ended = clock(), pause = PAUSE_PER_BURST * min(ended - began, 1u << 22);
    while ((u32)clock() - ended < pause) asm volatile("nanosleep.u32 500;");
    return value;
  }
};

KERNEL(units_tensor, Tensor)
KERNEL(units_tensor_bursts, TensorBursts)
KERNEL(units_tensor_mma, TensorMma)

#endif
