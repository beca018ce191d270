// Kernels that relate the GPU's clock to the host's.
#include "device.cuh"

// The next `count` changes of the clock, in ns.
KERNEL timer_steps(u32 *steps, u32 count) {
  for (u32 i = 0; i < count; i++) {
    u32 first = Timer::low(), next;
    while ((next = Timer::low()) == first) {}
    steps[i] = next - first;
  }
}

// Answers each ping with the time. The host reads its own clock before the ping and after the
// answer, so the GPU's stamp was taken between the two.
//
//    host   before --ping--.              .--> after
//    GPU                    '--> stamp --'
KERNEL exchange(const volatile u64 *pings, volatile u64 *answers, u64 rounds, u64 stride, u64 limit) {
  u64 start = Timer::now(), stamp = start;
  for (u64 slot = 0; slot < rounds * stride; slot += stride) {
    while (!pings[slot])
      if ((stamp = Timer::after(stamp)) - start > limit) return;
    answers[slot] = stamp = Timer::after(stamp);
  }
}

// Holds its stream until the clock reads `until`, or for `limit` ns.
KERNEL gate(u64 until, u64 limit) {
  u64 now = Timer::now();
  for (until = min(until, now + limit); now < until;) now = Timer::after(now);
}
