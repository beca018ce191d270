// The monitor's own loop on clocks with a known flaw, for tests and benchmarks.
#include "monitor.cuh"

// Steps by 1,024 ns, as the clock of a chip before Hopper does.
struct CoarseClock {
  DEVICE u64 next(u64 last) { return last + ((Timer::plain() - last) & ~1023ull); }
};

// Holds the thread for `stall` ns, once every `period` ns.
struct StallingClock {
  u64 period, stall, due;

  DEVICE u64 next(u64 last) {
    if (last >= due) {
      due += period;
      while (Timer::low() - u32(last) < stall) {}
    }
    return Timer::plain();
  }
};

LEAN_KERNEL coarse_monitor(Job job, u64 threshold) { watch_clock(job, threshold, CoarseClock{}); }

LEAN_KERNEL stalling_monitor(Job job, u64 threshold, u64 period, u64 stall) {
  watch_clock(job, threshold, StallingClock{period, stall, Timer::now() + period});
}
