// The small kernels with which a context is set up and checked.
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

// The longest that this thread did not run, within `span` ns.
KERNEL longest_gap(u64 *longest, u64 span) {
  u64 start = Timer::now(), most = 0;
  for (u64 last = start, now; last - start < span; last = now) most = max(most, (now = Timer::after(last)) - last);
  *longest = most;
}

// Marks its SM, and stays long enough that the other blocks must spread out.
KERNEL mark_sm(u32 *marks, u32 count) {
  if (thread_index() == 0 && sm_id() < count) marks[sm_id()] = 1;
  for (u32 start = Timer::low(); Timer::low() - start < 20000;) {}
}

KERNEL signal(u64 *flag, u64 value) { *flag = value; }
