// Memory traffic of a chosen pattern, operation and width.
//
// Memory is a row of slots. A tile of threads visits one slot at a time, each thread its own item of
// it. The job's visits are dealt out to the tiles in runs of RUN_LENGTH. Loads bypass the L1, so
// every access reaches the L2, except in the kernels whose names start with `l1_`.
#include "job.cuh"

constexpr u32 RUN_LENGTH = 16;

struct Walk {
  char *from, *to;  // the same, except in a copy
  u64 slots, slot_bytes, visits;
  u32 tile, random;
};

// A swap replaces 0 with 0, so that every one succeeds.
template <u32 BYTES>
struct Item;

template <>
struct Item<4> {
  u32 word;
  DEVICE void load(const char *at) { asm volatile("ld.global.cg.u32 %0, [%1];" : "=r"(word) : "l"(at)); }
  DEVICE void load_l1(const char *at) { asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(word) : "l"(at)); }
  DEVICE void store(char *at) const { asm volatile("st.global.cg.u32 [%0], %1;" ::"l"(at), "r"(word)); }
  DEVICE void add(char *at) const { asm volatile("red.global.add.u32 [%0], %1;" ::"l"(at), "r"(word)); }
  DEVICE void swap(char *at) { asm volatile("atom.global.cas.b32 %0, [%1], 0, 0;" : "=r"(word) : "l"(at)); }
  DEVICE u32 fold() const { return word; }
};

template <>
struct Item<8> {
  u64 word;
  DEVICE void load(const char *at) { asm volatile("ld.global.cg.u64 %0, [%1];" : "=l"(word) : "l"(at)); }
  DEVICE void load_l1(const char *at) { asm volatile("ld.global.ca.u64 %0, [%1];" : "=l"(word) : "l"(at)); }
  DEVICE void store(char *at) const { asm volatile("st.global.cg.u64 [%0], %1;" ::"l"(at), "l"(word)); }
  DEVICE void add(char *at) const { asm volatile("red.global.add.u64 [%0], %1;" ::"l"(at), "l"(word)); }
  DEVICE void swap(char *at) { asm volatile("atom.global.cas.b64 %0, [%1], 0, 0;" : "=l"(word) : "l"(at)); }
  DEVICE u32 fold() const { return word ^ word >> 32; }
};

template <>
struct Item<16> {
  u64 word, high = 0;
  DEVICE void load(const char *at) {
    asm volatile("ld.global.cg.v2.u64 {%0, %1}, [%2];" : "=l"(word), "=l"(high) : "l"(at));
  }
  DEVICE void load_l1(const char *at) {
    asm volatile("ld.global.ca.v2.u64 {%0, %1}, [%2];" : "=l"(word), "=l"(high) : "l"(at));
  }
  DEVICE void store(char *at) const {
    asm volatile("st.global.cg.v2.u64 [%0], {%1, %2};" ::"l"(at), "l"(word), "l"(high));
  }
  DEVICE u32 fold() const { return Item<8>{word ^ high}.fold(); }
};

enum Op { READ, WRITE, COPY, CAS, ADD, CHASE };

// A slot drawn evenly from `slots`, by a hash of `key`.
DEVICE u64 draw(u64 key, u64 slots) {
  key *= 0x9E3779B97F4A7C15;
  key = (key ^ key >> 32) * 0xD6E8FEB86659FD93;
  return __nvvm_mulhi_ull(key ^ key >> 32, slots);
}

// The thread's next `COUNT` accesses. All the loads are issued before any is waited for.
template <Op OP, u32 BYTES, bool L1, u32 COUNT>
DEVICE u32 visit(const Walk &walk, u64 within, u64 &key, u64 &slot) {
  Item<BYTES> items[COUNT];
  u64 offsets[COUNT];
  u32 sum = 0;
#pragma unroll
  for (u32 i = 0; i < COUNT; i++) {
    if (OP != CHASE && walk.random) slot = draw(key++, walk.slots);
    offsets[i] = slot * walk.slot_bytes + within;
    items[i].word = 1;
    if constexpr (L1) items[i].load_l1(walk.from + offsets[i]);
    else if constexpr (OP == READ || OP == COPY || OP == CHASE) items[i].load(walk.from + offsets[i]);
    if constexpr (OP == CAS) items[i].swap(walk.to + offsets[i]);
    if constexpr (OP == ADD) items[i].add(walk.to + offsets[i]);
    slot = OP == CHASE ? items[i].fold() : slot + 1 == walk.slots ? 0 : slot + 1;
  }
#pragma unroll
  for (u32 i = 0; i < COUNT; i++) {
    if constexpr (OP == WRITE || OP == COPY) items[i].store(walk.to + offsets[i]);
    sum ^= items[i].fold();
  }
  return sum;
}

template <Op OP, u32 BYTES, bool L1>
DEVICE void traffic(const Job &job, const Walk &walk) {
  constexpr u32 IN_FLIGHT = BYTES == 16 || (OP == COPY && BYTES == 8) ? 4 : 8;  // as registers allow
  // Each job goes on from where the last left off, so a short one does not stay in the cache.
  SHARED u64 first_visit;
  if (thread_index() == 0) first_visit = job.state->launches * walk.visits;
  Block block(job);
  Pace pace(block);
  u64 first_cycle = cycles(), accesses = 0;

  u32 tiles = thread_count() / walk.tile, tile = thread_index() / walk.tile, sum = 0;
  u64 within = thread_index() % walk.tile * BYTES, stride = u64(block_count()) * tiles * RUN_LENGTH;
  u64 next = tile < tiles ? (u64(block_index()) * tiles + tile) * RUN_LENGTH : walk.visits;
  u64 slot = draw(first_visit + next, walk.slots);
  for (; next < walk.visits && pace.go_on(); next += stride) {
    u64 key = first_visit + next;
    if (OP != CHASE && !walk.random) slot = key % walk.slots;
    u32 left = min(RUN_LENGTH, walk.visits - next);
    accesses += left;
#pragma unroll 1
    for (; left >= IN_FLIGHT; left -= IN_FLIGHT) sum ^= visit<OP, BYTES, L1, IN_FLIGHT>(walk, within, key, slot);
#pragma unroll 1
    for (; left; left--) sum ^= visit<OP, BYTES, L1, 1>(walk, within, key, slot);
  }
  keep(job, sum);
  block.finish_summed(first_cycle, accesses);
}

#define TRAFFIC(name, op, bytes) \
  KERNEL name##_##bytes(Job job, Walk walk) { traffic<op, bytes, #name[0] == 'l'>(job, walk); }
#define NARROW(name, op) TRAFFIC(name, op, 4) TRAFFIC(name, op, 8)
#define ANY_WIDTH(name, op) NARROW(name, op) TRAFFIC(name, op, 16)

ANY_WIDTH(read, READ)
ANY_WIDTH(write, WRITE)
ANY_WIDTH(copy, COPY)
ANY_WIDTH(chase, CHASE)
ANY_WIDTH(l1_read, READ)
ANY_WIDTH(l1_chase, CHASE)
NARROW(cas, CAS)
NARROW(add, ADD)

// Links the slots into one cycle for the chase. A generator of full period over the next power of
// two visits every slot once, if the values past the last slot are stepped over.
KERNEL link(Walk walk, u64 item_bytes, u64 mask) {
  u64 stride = u64(block_count()) * thread_count();
  for (u64 slot = u64(block_index()) * thread_count() + thread_index(); slot < walk.slots; slot += stride) {
    u64 next = slot;
    do next = (next * 1664525 + 1013904223) & mask;
    while (next >= walk.slots);
    for (u32 lane = 0; lane < walk.tile; lane++) *(u32 *)(walk.from + slot * walk.slot_bytes + lane * item_bytes) = next;
  }
}
