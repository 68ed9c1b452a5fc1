// Adds a matrix's digest to *digest: the sum of word * row weight * column weight, modulo 2^64.
// numerics/digest.py computes the same sum on the CPU. This file includes no header, so a host
// needs no toolkit.
//
// A thread owns four adjacent columns, so its loads are 16 bytes wide and it needs the column
// weights only once. `quads` is the row length in such groups. gridDim.y must divide `rows`.
extern "C" __global__ void digest(const uint4* __restrict__ matrix, int rows, int quads,
                                  const unsigned* __restrict__ row_weights,
                                  const unsigned long long* __restrict__ column_weights,
                                  unsigned long long* digest) {
  const int quad = blockIdx.x * blockDim.x + threadIdx.x;
  const int share = rows / gridDim.y;
  const int first = blockIdx.y * share;
  unsigned long long sum = 0;

  if (quad < quads) {
    unsigned long long x = 0, y = 0, z = 0, w = 0;
#pragma unroll 8
    for (int row = first; row < first + share; ++row) {
      // A streaming load: the result is read once, and must not push the operands out of L2.
      const uint4 words = __ldcs(matrix + (unsigned long long)row * quads + quad);
      const unsigned long long weight = row_weights[row];
      x += words.x * weight;
      y += words.y * weight;
      z += words.z * weight;
      w += words.w * weight;
    }
    const unsigned long long* weights = column_weights + 4 * quad;
    sum = x * weights[0] + y * weights[1] + z * weights[2] + w * weights[3];
  }

  for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_down_sync(0xffffffffu, sum, lanes);
  if (threadIdx.x % 32 == 0) atomicAdd(digest, sum);
}
