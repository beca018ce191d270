// The chains for the pipelines that every chip has. The host passes a seed of 1.
#include "compute.cuh"

struct Fp32 : Independent {
  float value, factor;
  DEVICE void start(u32 seed, u32 chain) { value = thread_index() + chain, factor = seed * 0.999f; }
  DEVICE void advance(u32) { asm volatile("fma.rn.f32 %0, %0, %1, 0f3F000000;" : "+f"(value) : "f"(factor)); }
  DEVICE u32 result() const { return value; }
};

struct Fp64 : Independent {
  double value, factor;
  DEVICE void start(u32 seed, u32 chain) { value = thread_index() + chain, factor = seed * 0.999; }
  DEVICE void advance(u32) { asm volatile("fma.rn.f64 %0, %0, %1, 0d3FE0000000000000;" : "+d"(value) : "d"(factor)); }
  DEVICE u32 result() const { return value; }
};

// Rotates and exclusive ors: integer multiplies and adds can run on the floating-point pipeline.
struct Integer : Independent {
  u32 value, key;
  DEVICE void start(u32 seed, u32 chain) { value = thread_index() + chain, key = seed * 0x9E3779B9; }
  DEVICE void advance(u32 step) {
    if (step % 2) asm volatile("xor.b32 %0, %0, %1;" : "+r"(value) : "r"(key));
    else asm volatile("shf.l.wrap.b32 %0, %0, %0, %1;" : "+r"(value) : "r"(key));
  }
  DEVICE u32 result() const { return value; }
};

struct Special : Independent {
  float value;
  DEVICE void start(u32 seed, u32 chain) { value = thread_index() + chain + seed; }
  DEVICE void advance(u32) { asm volatile("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(value)); }
  DEVICE u32 result() const { return value; }
};

// Each load gives the address of the next. A thread keeps to its own bank, so none conflict.
struct Shared : Independent {
  u32 address;
  DEVICE void start(u32, u32 chain) {
    SHARED u32 cells[8 * 32];
    u32 *cell = cells + chain * 32 + thread_index() % 32;
    asm("{ .reg .u64 a; cvta.to.shared.u64 a, %1; cvt.u32.u64 %0, a; }" : "=r"(address) : "l"(cell));
    asm volatile("st.volatile.shared.u32 [%0], %0;" ::"r"(address));
  }
  DEVICE void advance(u32) { asm volatile("ld.volatile.shared.u32 %0, [%0];" : "+r"(address)); }
  DEVICE u32 result() const { return address; }
};

ANY_ILP(fp32, Fp32)
ANY_ILP(fp64, Fp64)
ANY_ILP(int, Integer)
ANY_ILP(sfu, Special)
ANY_ILP(shared, Shared)
