// Searches an undirected graph breadth first. One cooperative launch, with one block per SM, runs
// whole searches without the CPU: its blocks meet at a barrier after each level.
//
// A small frontier follows its own edges (top down). It is a queue of pieces of neighbour lists, so
// that a hub's edges are spread over many warps. When the frontier has a large share of the
// remaining edges, each unseen vertex looks for a seen neighbour instead (bottom up).
//
// An SM's L1 cache does not see what other SMs write, so `fresh` reads everything that changes.
// Every loop, and every index that comes from memory, is bounded, so that a corrupted value gives
// wrong depths instead of a hang or a crash. graphs.py describes the graph's layout.
typedef unsigned u32;
typedef unsigned long long u64;

constexpr u32 THREADS = 1024;    // the most per block
constexpr u32 PIECE = 64;        // the most edges per queue entry
constexpr u32 FEW_EDGES = 20;    // a warp takes at least about this many, to share one atomic
constexpr u32 EDGES_SHARE = 40;  // go bottom up if the frontier has 1/40 of the unexplored edges
constexpr u32 SWEEP_SHARE = 32;  // and an edge per 32 vertices, since all vertices are then swept
constexpr u32 WORDS = 8;         // bitmap words that a warp takes at once
constexpr u32 PROBES = 4;        // neighbours that a thread tests at once
constexpr u32 OWN_PROBES = 32;   // neighbours that it tests alone, before its warp helps
constexpr u32 MOST_POLLS = 1u << 25;  // at the barrier: about ten seconds
constexpr u32 UNREACHED = ~0u, ALL = ~0u;
constexpr u64 STUCK = ~0ull;
constexpr u32 LINE = 16;  // 64-bit words, so that each counter has a cache line of its own

template <class T>
__device__ __forceinline__ T fresh(const T* place) {
  return *(const volatile T*)place;
}

template <class T>
__device__ __forceinline__ T running_sum(T value) {
#pragma unroll
  for (u32 step = 1; step < 32; step *= 2) {
    const T below = __shfl_up_sync(ALL, value, step);
    if (threadIdx.x % 32 >= step) value += below;
  }
  return value;
}

// Returns the lane that owns an item. `ends` is the running sum of the lanes' item counts.
__device__ __forceinline__ u32 owner_of(u32 item, u32 ends) {
  u32 owner = 0;
#pragma unroll
  for (u32 step = 16; step; step /= 2) {
    if (__shfl_sync(ALL, ends, owner + step - 1) <= item) owner += step;
  }
  return owner;
}

// Returns the position of the set bit that has `below` set bits under it.
__device__ __forceinline__ u32 set_bit(u32 word, u32 below) {
  u32 position = 0;
#pragma unroll
  for (u32 step = 16; step; step /= 2) {
    if ((u32)__popc(word & ((1u << (position + step)) - 1)) <= below) position += step;
  }
  return position;
}

struct Span {
  u32 begin, length;  // in the list of all neighbours
};

// A step is the work between two barriers. All 32 lanes of a warp call each method together,
// except for `span`, `neighbour` and `is_seen`.
struct Search {
  const u32 *offsets, *neighbours;
  u32 vertices, entries, capacity;
  u32 *seen, *other_seen;   // bitmaps
  u64 *queue, *next_queue;  // of pieces: length << 32 | begin
  u64* counters;            // the barrier's count, then three tallies that the steps rotate through
  u32* depths;
  u32 steps;

  __device__ u32 lane() const { return threadIdx.x % 32; }
  // Neighbouring warps are on different SMs, so that even a small frontier uses many.
  __device__ u32 warp() const { return threadIdx.x / 32 * gridDim.x + blockIdx.x; }
  __device__ u32 warps() const { return blockDim.x / 32 * gridDim.x; }
  __device__ u32 words() const { return (vertices + 31) / 32; }

  // A tally holds what a step has found: edges << 32 | pieces.
  __device__ u64* tally(u32 step) const { return counters + LINE * (1 + step % 3); }

  __device__ Span span(u32 vertex) const {
    const u32 end = min(__ldg(offsets + vertex + 1), entries);
    const u32 begin = min(__ldg(offsets + vertex), end);
    return {begin, end - begin};
  }

  __device__ u32 neighbour(u32 entry) const {
    return min(__ldg(neighbours + min(entry, entries - 1)), vertices - 1);
  }

  __device__ bool is_seen(u32 vertex) const { return fresh(seen + vertex / 32) >> vertex % 32 & 1; }

  // Waits for all blocks, and returns the step's tally, or STUCK if a block never arrived.
  __device__ u64 end_step() {
    __shared__ u64 answer;
    __syncthreads();
    if (threadIdx.x == 0) {
      // This is safe to clear: every block had read it before the previous barrier.
      if (blockIdx.x == 0) *tally(steps + 1) = 0;
      __threadfence();
      u32* arrivals = (u32*)counters;
      atomicAdd(arrivals, 1u);
      const u32 due = (steps + 1) * gridDim.x;
      u32 polls = 0;
      while ((int)(fresh(arrivals) - due) < 0 && ++polls < MOST_POLLS) {
      }
      __threadfence();
      answer = polls < MOST_POLLS ? fresh(tally(steps)) : STUCK;
    }
    __syncthreads();
    ++steps;
    return answer;
  }

  __device__ void put(u32 place, Span list, u32 piece) const {
    const u32 skipped = piece * PIECE, length = min(list.length - skipped, PIECE);
    if (place + piece < capacity) {
      next_queue[place + piece] = (u64)length << 32 | (list.begin + skipped);
    }
  }

  // Adds each lane's list, which may be empty, to the next frontier.
  __device__ void enqueue(Span list) const {
    if (!__any_sync(ALL, list.length)) return;
    const u32 pieces = (list.length + PIECE - 1) / PIECE;
    const u64 sum = running_sum((u64)list.length << 32 | pieces);
    u32 first = 0;
    if (lane() == 31) first = (u32)atomicAdd(tally(steps), sum);
    const u32 place = __shfl_sync(ALL, first, 31) + (u32)sum - pieces;
    if (pieces) put(place, list, 0);
    for (u32 hubs = __ballot_sync(ALL, pieces > 1); hubs; hubs &= hubs - 1) {
      const u32 hub = __ffs(hubs) - 1, its_place = __shfl_sync(ALL, place, hub);
      const Span its = {__shfl_sync(ALL, list.begin, hub), __shfl_sync(ALL, list.length, hub)};
      for (u32 piece = 1 + lane(); piece * PIECE < its.length; piece += 32) {
        put(its_place, its, piece);
      }
    }
  }

  __device__ void visit(bool active, u32 vertex, u32 depth) const {
    Span list = {0, 0};
    if (active) {
      const u32 bit = 1u << vertex % 32, before = atomicOr(seen + vertex / 32, bit);
      list = span(vertex);  // loaded even if unneeded, so that it overlaps with the atomic
      if (before & bit) {
        list.length = 0;
      } else {
        depths[vertex] = depth;
      }
    }
    enqueue(list);
  }

  __device__ void reset(u32 result_words) const {
    const u32 thread = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
    for (u32 quad = thread; quad < result_words / 4; quad += threads) {
      ((uint4*)depths)[quad] = make_uint4(UNREACHED, UNREACHED, UNREACHED, UNREACHED);
    }
    for (u32 word = thread; word < words(); word += threads) seen[word] = 0;
  }

  // Each warp takes some pieces, and deals their edges out to its lanes.
  __device__ void top_down(u32 pieces, u32 edges, u32 depth) const {
    const u32 few = (u32)(FEW_EDGES * __fdividef(pieces, edges));
    const u32 taken = min(max(max((pieces + warps() - 1) / warps(), few), 1u), 32u);
    for (u32 first = warp() * taken; first < pieces; first += warps() * taken) {
      const bool has_one = lane() < taken && first + lane() < pieces;
      const u64 piece = has_one ? fresh(queue + first + lane()) : 0;
      const u32 length = min((u32)(piece >> 32), PIECE), ends = running_sum(length);
      const u32 total = __shfl_sync(ALL, ends, 31), shift = (u32)piece - (ends - length);
      for (u32 done = 0; done < total; done += 32) {
        const u32 item = done + lane();
        const u32 entry = item + __shfl_sync(ALL, shift, owner_of(item, ends));
        visit(item < total, item < total ? neighbour(entry) : 0, depth);
      }
    }
  }

  __device__ bool has_seen_neighbour(Span list) const {
    bool found = false;
    for (u32 done = 0; !found && done < min(list.length, OWN_PROBES); done += PROBES) {
      u32 others[PROBES];
#pragma unroll
      for (u32 probe = 0; probe < PROBES; ++probe) {
        others[probe] = neighbour(list.begin + min(done + probe, list.length - 1));
      }
#pragma unroll
      for (u32 probe = 0; probe < PROBES; ++probe) found |= is_seen(others[probe]);
    }
    const bool goes_on = !found && list.length > OWN_PROBES;
    for (u32 hubs = __ballot_sync(ALL, goes_on); hubs; hubs &= hubs - 1) {
      const u32 hub = __ffs(hubs) - 1;
      const Span its = {__shfl_sync(ALL, list.begin, hub), __shfl_sync(ALL, list.length, hub)};
      bool any = false;
      for (u32 done = OWN_PROBES; !any && done < its.length; done += 32) {
        any = __any_sync(ALL, is_seen(neighbour(its.begin + min(done + lane(), its.length - 1))));
      }
      if (lane() == hub) found = any;
    }
    return found;
  }

  // A seen neighbour of an unseen vertex must be in the frontier, so that needs no bitmap. This
  // copies `seen` to `other_seen` and adds the new vertices there. Each warp takes some words, and
  // deals their unseen vertices out to its lanes.
  __device__ void bottom_up(u32 depth) const {
    __shared__ u32 new_words[THREADS];
    u32* of_warp = new_words + threadIdx.x / 32 * 32;
    u32 edges = 0;
    for (u32 first = warp() * WORDS; first < words(); first += warps() * WORDS) {
      const bool has_one = lane() < WORDS && first + lane() < words();
      const u32 word = has_one ? fresh(seen + first + lane()) : ALL;
      of_warp[lane()] = word;
      __syncwarp();
      const u32 unseen = __popc(~word), ends = running_sum(unseen);
      const u32 total = __shfl_sync(ALL, ends, 31);
      for (u32 done = 0; done < total; done += 32) {
        const u32 item = done + lane(), owner = owner_of(item, ends);
        const u32 its_word = __shfl_sync(ALL, word, owner);
        const u32 bit = set_bit(~its_word, item - __shfl_sync(ALL, ends - unseen, owner));
        const u32 vertex = (first + owner) * 32 + bit;
        const Span list = item < total && vertex < vertices ? span(vertex) : Span{0, 0};
        if (has_seen_neighbour(list)) {
          depths[vertex] = depth;
          atomicOr(of_warp + owner, 1u << bit);
          edges += list.length;
        }
      }
      __syncwarp();
      if (has_one) other_seen[first + lane()] = of_warp[lane()];
    }
    edges = running_sum(edges);
    if (lane() == 31 && edges) atomicAdd(tally(steps), (u64)edges << 32);
  }

  // After a bottom-up step, the frontier is where the two bitmaps differ.
  __device__ void enqueue_frontier() const {
    for (u32 first = warp() * 32; first < words(); first += warps() * 32) {
      const u32 word = first + lane();
      u32 bits = word < words() ? fresh(seen + word) ^ fresh(other_seen + word) : 0;
      for (; __any_sync(ALL, bits); bits &= bits - 1) {
        enqueue(bits ? span(min(word * 32 + __ffs(bits) - 1, vertices - 1)) : Span{0, 0});
      }
    }
  }

  // Returns false if a barrier was stuck.
  __device__ bool run(u32 source, u32 result_words, u32 most_levels) {
    reset(result_words);
    if (end_step() == STUCK) return false;
    if (warp() == 0) visit(lane() == 0, min(source, vertices - 1), 0);
    u64 frontier = end_step();
    u32 unexplored = entries;
    bool queued = true;
    for (u32 depth = 1; depth <= most_levels && frontier >> 32 && frontier != STUCK; ++depth) {
      const u32 edges = frontier >> 32;
      unexplored -= min(edges, unexplored);
      if ((u64)edges * EDGES_SHARE > unexplored && (u64)edges * SWEEP_SHARE > vertices) {
        bottom_up(depth);
        u32* const before = seen;
        seen = other_seen, other_seen = before;
        queued = false;
      } else {
        if (!queued) {
          enqueue_frontier();
          if ((frontier = end_step()) == STUCK) break;
        }
        u64* const filled = next_queue;
        next_queue = queue, queue = filled;
        top_down(min((u32)frontier, capacity), edges, depth);
        queued = true;
      }
      frontier = end_step();
    }
    return frontier != STUCK;
  }
};

// Writes the depths from each source to a result of its own. `counters` must start as zeros.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    search(const u32* graph, u32 vertices, u32 entries, const u32* sources, u32 searches,
           u32 most_levels, u32* results, u32 result_words, u32* bitmaps, u64* queues,
           u32 capacity, u64* counters) {
  Search state = {graph,   graph + vertices + 1,           vertices, entries,           capacity,
                  bitmaps, bitmaps + (vertices + 31) / 32, queues,   queues + capacity, counters,
                  results, 0};
  for (u32 number = 0; number < searches; ++number, state.depths += result_words) {
    if (!state.run(sources[number], result_words, most_levels)) return;
  }
}
