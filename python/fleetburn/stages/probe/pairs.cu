// Computes Lennard-Jones and Ewald's short-range Coulomb forces over neighbour lists, in a periodic
// box. liquid.py computes the same on the CPU.
typedef unsigned u32;

constexpr int ATOMS = 1000;  // in a cell
constexpr int NEIGHBOURS = 144;
constexpr int LANES = 8;  // threads that share an atom
constexpr float SIDE = 3.125f, CUT_OFF = 0.90625f;
constexpr float C12 = 2.6e-6f, C6 = 2.6e-3f, COULOMB = 138.935f, EWALD = 3.4375f;
constexpr float TWO_OVER_ROOT_PI = 1.128379167f;

// Fills the box with copies of a cell, and lists each atom's neighbours, with one thread per entry.
extern "C" __global__ void tile(const float4* cell, const int4* cell_lists, int nx, int ny, int nz,
                                float4* atoms, int* lists) {
  const size_t entry = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  const int atom = entry / NEIGHBOURS, place = entry % NEIGHBOURS;
  const int copy = atom / ATOMS, own = atom % ATOMS;
  if (copy >= nx * ny * nz) return;
  const int x = copy / (ny * nz), y = copy / nz % ny, z = copy % nz;
  const int4 to = cell_lists[own * NEIGHBOURS + place];
  const int there = ((x + to.x + nx) % nx * ny + (y + to.y + ny) % ny) * nz + (z + to.z + nz) % nz;
  lists[entry] = there * ATOMS + to.w;
  const float4 a = cell[own];
  if (place == 0) atoms[atom] = make_float4(a.x + x * SIDE, a.y + y * SIDE, a.z + z * SIDE, a.w);
}

struct Side {
  float length, inverse;
  __device__ Side(int copies) : length(copies * SIDE), inverse(1 / length) {}
  __device__ float nearest(float apart) const { return apart - length * rintf(apart * inverse); }
};

// Adds the bits of each atom's force and energy to its sums, so that they show every launch.
extern "C" __global__ void pairs(const float4* __restrict__ atoms, const int* __restrict__ lists,
                                 int nx, int ny, int nz, uint4* sums) {
  const u32 thread = blockIdx.x * blockDim.x + threadIdx.x, atom = thread / LANES;
  if (atom >= nx * ny * nz * ATOMS) return;  // whole warps exit, since 4 divides ATOMS
  const Side x(nx), y(ny), z(nz);
  const float4 own = atoms[atom];
  const int* list = lists + (size_t)atom * NEIGHBOURS;
  float4 total = make_float4(0, 0, 0, 0);
#pragma unroll 6
  for (int place = thread % LANES; place < NEIGHBOURS; place += LANES) {
    const float4 other = atoms[list[place]];
    const float dx = x.nearest(own.x - other.x), dy = y.nearest(own.y - other.y),
                dz = z.nearest(own.z - other.z);
    const float r2 = dx * dx + dy * dy + dz * dz;
    if (r2 >= CUT_OFF * CUT_OFF) continue;
    const float over_r = rsqrtf(r2), over_r2 = over_r * over_r;
    const float over_r6 = over_r2 * over_r2 * over_r2, charge = COULOMB * own.w * other.w;
    const float repulsion = C12 * over_r6 * over_r6, attraction = C6 * over_r6;
    const float coulomb = charge * erfcf(EWALD * r2 * over_r) * over_r;
    const float screening = charge * TWO_OVER_ROOT_PI * EWALD * expf(-EWALD * EWALD * r2);
    const float push = (12 * repulsion - 6 * attraction + coulomb + screening) * over_r2;
    total.x += push * dx;
    total.y += push * dy;
    total.z += push * dz;
    total.w += repulsion - attraction + coulomb;
  }
  for (int step = LANES / 2; step; step /= 2) {
    total.x += __shfl_down_sync(~0u, total.x, step);
    total.y += __shfl_down_sync(~0u, total.y, step);
    total.z += __shfl_down_sync(~0u, total.z, step);
    total.w += __shfl_down_sync(~0u, total.w, step);
  }
  if (thread % LANES) return;
  const uint4 sum = sums[atom];
  sums[atom] = make_uint4(sum.x + __float_as_uint(total.x), sum.y + __float_as_uint(total.y),
                          sum.z + __float_as_uint(total.z), sum.w + __float_as_uint(total.w));
}
