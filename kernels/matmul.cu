// A square single-precision matrix product, an element to a thread, in any geometry.
#include "job.cuh"

KERNEL matmul(Job job, const float *__restrict__ left, const float *__restrict__ right, float *product, u32 width) {
  Block block(job);
  Pace pace(block);
  u64 first_cycle = cycles(), done = 0, stride = u64(block_count()) * thread_count();
  for (u64 at = u64(block_index()) * thread_count() + thread_index(); at < u64(width) * width && pace.go_on(); at += stride) {
    const float *row = left + u32(at) / width * width, *column = right + u32(at) % width;
    float sum = 0;
#pragma unroll 8
    for (u32 k = 0; k < width; k++) sum = __builtin_fmaf(row[k], column[k * width], sum);
    product[at] = sum, done++;
  }
  block.finish_summed(first_cycle, done);
}
