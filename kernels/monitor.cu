// The GPU-clock monitor.
#include "monitor.cuh"

LEAN_KERNEL monitor(Job job, u64 threshold) { watch_clock(job, threshold, TrueClock{}); }
