// Pressure on one of an SM's pipelines. Each thread advances ILP independent chains of one
// instruction, so ILP and the geometry decide how full the pipeline is.
#pragma once
#include "job.cuh"

constexpr u32 STEPS = 32;   // of each chain, to an iteration
constexpr u32 STRIDE = 16;  // iterations between two looks at the clock

// `seed` comes from the host, so that no compiler can work a chain out in advance.
template <class Chain, u32 ILP>
DEVICE void press(const Job &job, u64 iterations, u32 seed) {
  Chain chains[ILP];
  for (u32 i = 0; i < ILP; i++) chains[i].start(seed, i);
  Block block(job);
  Pace pace(block);
  u64 first_cycle = cycles(), left = iterations;
  while (left && Chain::agree(pace.go_on())) {
    u32 stride = min(left, STRIDE);
    left -= stride;
#pragma unroll 1
    for (; stride; stride--)
#pragma unroll
      for (u32 step = 0; step < STEPS * ILP; step++) chains[step % ILP].advance(step / ILP);
  }
  u32 result = 0;
  for (Chain &chain : chains) result ^= chain.result();
  keep(job, result);
  block.finish(cycles() - first_cycle, iterations - left, 0);
}

// A chain whose threads need not stop together.
struct Independent {
  DEVICE static bool agree(bool go_on) { return go_on; }
};

#define PRESS(name, chain, ilp) \
  KERNEL name##_##ilp(Job job, u64 iterations, u32 seed) { press<chain, ilp>(job, iterations, seed); }
#define ANY_ILP(name, chain) PRESS(name, chain, 1) PRESS(name, chain, 2) PRESS(name, chain, 4) PRESS(name, chain, 8)
