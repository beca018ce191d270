// The kernels that the harness puts around the work that it measures.
#include "device.cuh"

struct Reading {
  u64 cycles, ns;  // over one stretch, which gives the SM clock
  u64 gave_up;
};

// Returns just as the clock steps, so that even a coarse clock times a short stretch well.
DEVICE u64 next_step() {
  u64 first = Timer::now(), next;
  while ((next = Timer::after(first)) == first) {}
  return next;
}

// Holds its stream until the host sets `released`, or for `limit` ns, and measures the SM clock.
KERNEL hold(const volatile u32 *released, Reading *reading, u64 limit) {
  constexpr u64 SHORTEST = 4000;
  u64 start = next_step(), first_cycle = cycles(), now = start;
  bool gave_up = false;
  while (!gave_up && !*released) gave_up = (now = Timer::after(now)) - start > limit;
  while (now - start < SHORTEST) now = Timer::after(now);
  now = next_step();
  *reading = {cycles() - first_cycle, now - start, gave_up};
}

KERNEL empty() {}

// A hash of `size` bytes, in a part for each thread of a block.
KERNEL digest(const unsigned char *__restrict__ bytes, u64 size, u64 *parts) {
  u64 first = u64(block_index()) * thread_count() + thread_index(), stride = u64(block_count()) * thread_count();
  u64 sum = 0;
  auto add = [&](u64 place, u64 value) {
    u64 mixed = (value ^ place * 0x9E3779B97F4A7C15) * 0xD6E8FEB86659FD93;
    sum += mixed ^ mixed >> 32;
  };
#pragma unroll 4
  for (u64 word = first; word < size / 8; word += stride) add(8 * word, ((const u64 *)bytes)[word]);
  if (first < size % 8) add(size - 1 - first, bytes[size - 1 - first]);
  atomic_add(parts + thread_index(), sum);
}
