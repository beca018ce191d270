// The chain for the tensor cores: a 16 x 8 x 8 half-precision product, added into floats.
// Needs sm_75 and ptx65.
#include "compute.cuh"

struct Tensor {
  float sums[4];
  u32 halves;

  DEVICE void start(u32 seed, u32 chain) {
    for (float &sum : sums) sum = chain;
    halves = seed * 0x20009C00 + thread_index() % 32;
  }
  DEVICE void advance(u32) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %4}, {%4}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(halves));
  }
  DEVICE u32 result() const { return sums[0] + sums[1] + sums[2] + sums[3]; }

  // The whole warp takes part in each product.
  DEVICE static bool agree(bool go_on) { return __nvvm_vote_all_sync(~0u, go_on); }
};

ANY_ILP(tensor, Tensor)
