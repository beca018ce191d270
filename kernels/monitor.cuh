// Reads the GPU clock as fast as it can. A jump above the threshold means that the thread did not
// run in between. `Clock` is TrueClock, except in the probes that test this loop.
#pragma once
#include "job.cuh"

// Caches are cold as an interval begins, and logging the gap before it takes time. So for its first
// SETTLE_NS, only a jump above SETTLE_THRESHOLD_NS counts.
constexpr u64 SETTLE_NS = 2000, SETTLE_THRESHOLD_NS = 10000;

// Reading the stop flag takes longer than the threshold, so a thread of another warp does it.
// That thread also writes the checkpoints.
constexpr u32 RELAY_THREAD = 32;
constexpr u64 POLL_NS = 100000;

struct TrueClock {
  DEVICE u64 next(u64) { return Timer::plain(); }
};

template <class Clock>
DEVICE void watch_clock(const Job &job, u64 threshold, Clock clock) {
  Block block(job);
  SHARED volatile u32 stopped;
  SHARED volatile u64 open_since;
  if (thread_index() == 0) stopped = block.stopping, open_since = block.start;
  __syncthreads();

  u64 now = block.start;
  if (thread_index() == 0) {
    Intervals intervals(block);
    while (!stopped) {
      u64 last;
      do last = now, now = clock.next(last);
      while ((now - last <= threshold) & !stopped);

      now = Timer::mend(last, now);
      bool settling = last - intervals.begin < SETTLE_NS;
      if (now - last > (settling ? max(threshold, SETTLE_THRESHOLD_NS) : threshold)) {
        open_since = now;
        intervals.gap(last, now);
      }
    }
    intervals.close(now);
  } else if (thread_index() == RELAY_THREAD) {
    u32 checkpoints = 0;
    while (!block.must_stop(now)) {
      for (u64 until = now + POLL_NS; now < until;) now = Timer::after(now);
      // This thread is preempted with the watching one. A checkpoint that spans a gap which that
      // thread has yet to log has the number of the interval before the gap, whose entry replaces it.
      if (u32 due = (now - block.start) >> CHECKPOINT_BITS; due != checkpoints) {
        u64 sequence = *(volatile u64 *)&job.state->intervals, begin = open_since;
        if (block_index() == 0 && job.intervals.entries && begin < now)
          job.intervals.put(sequence, begin, now, sequence == 0 ? FIRST_INTERVAL : 0, true);
        checkpoints = due;
      }
      block.poll(now, true);
    }
    stopped = 1;
  }
  block.finish(0, 0, 0);
}
