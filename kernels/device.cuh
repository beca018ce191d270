// What every kernel needs from the chip. These files build with clang and no CUDA headers.
#pragma once

#define KERNEL extern "C" __attribute__((global, launch_bounds(1024))) void
// Few enough registers that threads alone decide how many blocks fit on an SM.
#define LEAN_KERNEL extern "C" __attribute__((global, launch_bounds(1024, 2))) void
#define SHARED __attribute__((shared))
#define DEVICE __attribute__((device, always_inline)) inline

using u32 = unsigned;
using u64 = unsigned long long;

DEVICE u64 min(u64 a, u64 b) { return a < b ? a : b; }
DEVICE u64 max(u64 a, u64 b) { return a > b ? a : b; }

DEVICE u32 sm_id() { return __nvvm_read_ptx_sreg_smid(); }
DEVICE u64 cycles() { return __nvvm_read_ptx_sreg_clock64(); }

DEVICE u64 atomic_add(u64 *sum, u64 term) { return __nvvm_atom_add_gen_ll((long long *)sum, term); }
DEVICE u64 atomic_take(u64 *sum) { return __nvvm_atom_xchg_gen_ll((long long *)sum, 0); }

// Threads and blocks are numbered along x, then y, then z.
DEVICE u32 thread_index() {
  return __nvvm_read_ptx_sreg_tid_x() +
         __nvvm_read_ptx_sreg_ntid_x() *
             (__nvvm_read_ptx_sreg_tid_y() + __nvvm_read_ptx_sreg_ntid_y() * __nvvm_read_ptx_sreg_tid_z());
}
DEVICE u32 block_index() {
  return __nvvm_read_ptx_sreg_ctaid_x() +
         __nvvm_read_ptx_sreg_nctaid_x() *
             (__nvvm_read_ptx_sreg_ctaid_y() + __nvvm_read_ptx_sreg_nctaid_y() * __nvvm_read_ptx_sreg_ctaid_z());
}
DEVICE u32 thread_count() {
  return __nvvm_read_ptx_sreg_ntid_x() * __nvvm_read_ptx_sreg_ntid_y() * __nvvm_read_ptx_sreg_ntid_z();
}
DEVICE u32 block_count() {
  return __nvvm_read_ptx_sreg_nctaid_x() * __nvvm_read_ptx_sreg_nctaid_y() * __nvvm_read_ptx_sreg_nctaid_z();
}

// The GPU's nanosecond clock. Some chips read its two words one after the other, so a plain read
// is 4.29 s off if the low word rolls over between them.
struct Timer {
  DEVICE static u32 low() {
    u32 word;
    asm volatile("mov.u32 %0, %%globaltimer_lo;" : "=r"(word));
    return word;
  }

  // Two reads that are close together and in order cannot have had a rollover tear either one.
  DEVICE static u64 now() {
    u64 first = plain(), second = plain();
    while (torn(first, second)) first = second, second = plain();
    return first;
  }

  // The same for a loop, where the last stamp serves as the first read.
  DEVICE static u64 after(u64 last) { return mend(last, plain()); }

  // A loop that leaves on any large jump can read plainly, and mend the stamp once it has left.
  DEVICE static u64 mend(u64 last, u64 stamp) { return __builtin_expect(torn(last, stamp), 0) ? now() : stamp; }
  DEVICE static u64 plain() {
    u64 stamp;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(stamp));
    return stamp;
  }

 private:
  DEVICE static bool torn(u64 first, u64 second) { return (second - first) >> 31; }
};
