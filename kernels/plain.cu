// Kernels as a user would write them, with no stamps, for the harness's examples and benchmarks.
#include "device.cuh"

KERNEL wait_for(u64 ns) {
  for (u64 start = Timer::plain(); Timer::plain() - start < ns;) {}
}

template <typename Item>
DEVICE void move(const Item *from, Item *to, u64 count) {
  u64 stride = u64(block_count()) * thread_count();
  for (u64 at = u64(block_index()) * thread_count() + thread_index(); at < count; at += stride) to[at] = from[at];
}

KERNEL move_1(const unsigned char *from, unsigned char *to, u64 count) { move(from, to, count); }
KERNEL move_4(const u32 *from, u32 *to, u64 count) { move(from, to, count); }
KERNEL move_8(const u64 *from, u64 *to, u64 count) { move(from, to, count); }

using Wide = u32 __attribute__((ext_vector_type(4)));
KERNEL move_16(const Wide *from, Wide *to, u64 count) { move(from, to, count); }
