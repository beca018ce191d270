// The constant-cycles spinner. An iteration is a chain of dependent multiply-adds in registers, so
// it costs the same cycles whatever the memory system is doing. The chain is a linear congruential
// generator: from its last value the host checks that every step was taken.
#include "job.cuh"

constexpr u32 STEPS = 8;     // to an iteration
constexpr u32 STRIDE = 32;   // iterations between two looks at the clock
constexpr u32 CHUNK = 1024;  // strides between two looks at the stop flag
constexpr u32 CHECKPOINT_CHUNKS = 16;  // chunks between two checkpoints

struct Chain {
  u32 multiplier, increment, value;

  template <u32 ITERATIONS>
  DEVICE void advance() {
#pragma unroll
    for (u32 step = 0; step < STEPS * ITERATIONS; step++)
      asm volatile("mad.lo.u32 %0, %0, %1, %2;" : "+r"(value) : "r"(multiplier), "r"(increment));
  }
};

// Each thread does `iterations`, or as many as fit in `span` ns from its start.
LEAN_KERNEL spin(Job job, u64 iterations, u64 span, u64 threshold, u32 multiplier, u32 increment) {
  Block block(job);
  Intervals intervals(block);
  Chain chain{multiplier, increment, 0};
  u64 now = block.start, left = iterations;
  bool stopped = block.must_stop(now);

  u64 first_cycle = cycles();
  while (!stopped && left >= STRIDE && now - block.start < span) {
    block.poll(now, thread_index() == 0);
    u32 strides = min(left / STRIDE, CHUNK);
    left -= strides * STRIDE;
    u64 last;
#pragma unroll 1
    do {
      chain.advance<STRIDE>();
      last = now, now = Timer::plain();
    } while (bool(--strides) & (now - last <= threshold) & (now - block.start < span));
    left += strides * STRIDE;
    now = Timer::mend(last, now);
    // Counted in iterations, since there is no register to spare for the time of the last one.
    bool due = u32(left) / (STRIDE * CHUNK) % CHECKPOINT_CHUNKS == 0 && (now - block.start) >> CHECKPOINT_BITS;
    if (bool is_gap = now - last > threshold; is_gap || due) intervals.mark(is_gap, last, now);
    stopped = block.must_stop(now);
  }
  if (left < STRIDE) {
#pragma unroll 1
    for (; left; left--) chain.advance<1>();
  }

  u64 spent = cycles() - first_cycle, end = Timer::after(now);
  if (end - now > threshold) intervals.gap(now, end);
  intervals.close(end);
  block.finish(spent, iterations - left, chain.value);
}
